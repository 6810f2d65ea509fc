"""Running a spider in front of a person: progress, signals, the dashboard, the summary and the exit code."""

import asyncio
import logging
import os
import shlex
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, field

from .. import CrawlState, Report, Spider, Success, redacted, run_script
from . import exits
from .logs import logging_to
from .progress import Progress
from .scraper import ARTICLE, ONLY, Scraper
from .screen import Screen
from .settings import Values
from .summary import Causes, Closing
from .wording import as_options, count

log = logging.getLogger("asynccrawl.progress")

# After the second signal, how long outputs get to close. One may be stuck on a pipe that nobody reads.
_LAST_CHANCE = 1.5


class BrokeOff(Exception):
    """A crawl that was under way ended with the error that is this one's cause."""


class _PageLog:
    def on_success(self, success: Success) -> None:
        page = redacted(success.url)
        logging.getLogger("asynccrawl").debug("%s %s (%s)", success.status, page, count(success.items, "item"))


@dataclass
class Run:
    spider: Spider
    given: Values
    scraper: Scraper | None = None
    job_file: str | None = None
    python_file: str | None = None  # its author has written arguments, and so is told of them rather than of options
    beside: Callable[[], AbstractAsyncContextManager[None]] = nullcontext  # is entered for as long as the crawl runs
    screen: Screen = field(default_factory=Screen)
    interrupted: bool = False

    def to_the_end(self) -> int:
        spider, given, causes = self.spider, self.given, Causes()
        reword: Callable[[str], str] = str if self.python_file else as_options
        self._progress = Progress(spider, given.get("max_pages"))
        spider.listen(causes)
        if given.get("verbose") or given.get("log_level") == "debug":
            spider.listen(_PageLog())
        with logging_to(self.screen, given, reword, self.python_file) as matched:
            try:
                with self.screen.live():
                    report = run_script(self._crawl, self._stop)
            except KeyboardInterrupt:
                self._say_stopped_at_once()
                return exits.INTERRUPTED
            except BrokenPipeError:
                if self._outputs():
                    self.screen.say(f"Standard output was closed, so the crawl ended early. {self._resuming()}")
                raise
            except Exception as error:
                log.error("The crawl broke off: %s", redacted(str(error)))
                if spider.stats.pages:
                    raise BrokeOff(self._resuming()) from error
                raise
            log.info("%s", report)
        code = self._exit_code(report)
        if not given.get("quiet") or code == exits.NOTHING_CRAWLED:
            # A master counts its workers' pages, and sees none of them.
            has_looked = report.pages and given.get("role") != "master"
            unmatched = self.scraper.missing(matched) if self.scraper and has_looked else {}
            advice = self._advice(report, causes, unmatched)
            closing = Closing(report, spider.stats, causes, reword, self._outputs(), unmatched, advice)
            for line in closing.lines():
                self.screen.say(*line)
        return code

    def _exit_code(self, report: Report) -> int:
        if self.interrupted and report.reason == "stopped":
            return exits.INTERRUPTED
        # A resumed crawl may be at its page limit already.
        if report.ok or (report.reason == "max_pages" and not report.failed):
            return exits.OK
        return exits.SOME_FAILED if report.pages or report.items else exits.NOTHING_CRAWLED

    async def _crawl(self) -> Report:
        async with self.beside(), AsyncExitStack() as stack:
            if any(self.given.get(key) for key in ("dashboard", "dashboard_port", "dashboard_host")):
                await serve_dashboard(stack, self.spider, self.given, self.screen)
            showing = asyncio.create_task(self._progress.keep_showing(None if self.given.get("quiet") else self.screen))
            stack.callback(showing.cancel)
            crawl = asyncio.create_task(self.spider.run())
            await asyncio.sleep(0)
            # A signal that came while the dashboard started found no run to stop.
            if self.interrupted:
                self.spider.stop()
            try:
                return await asyncio.shield(crawl)
            except asyncio.CancelledError:
                crawl.cancel()
                if (await asyncio.wait([crawl], timeout=_LAST_CHANCE))[1]:
                    self._say_stopped_at_once()
                    os._exit(exits.INTERRUPTED)
                raise

    def _stop(self) -> None:
        self.interrupted = self._progress.stopping = True
        self.spider.stop()

    def _say_stopped_at_once(self) -> None:
        self.screen.end_live()
        pages = count(self.spider.stats.pages, "page")
        self.screen.say(("Stopped at once", "bold yellow"), f" after {pages}. {self._resuming()}")

    def _outputs(self) -> list[str]:
        return [redacted(output) for output in self.given.get("output", ()) if output != "-"]

    def _resuming(self) -> str:
        if self.python_file:
            return "If the spider has a state=, run the same command again to resume."
        if "state" not in self.given:
            return "With --state crawl.db, a crawl can resume where it stopped."
        return f"To resume, run the same command again{' without --fresh' * self.given.get('fresh', False)}."

    def _advice(self, report: Report, causes: Causes, unmatched: dict[str, str]) -> list[str]:
        advice, given = [], self.given
        if unmatched and not unmatched.keys() & {ONLY, ARTICLE}:
            example = shlex.quote(redacted(given["urls"][0])) if given.get("urls") else "URL"
            advice.append(f"To try selectors: asynccrawl shell {example}")
        if report.failed > causes.of_seeds and "state" in given:
            state = self.job_file or shlex.quote(redacted(given["state"]))
            named = f" --name {shlex.quote(given['name'])}" if "name" in given and not self.job_file else ""
            advice.append(f"To list the failures: asynccrawl failures {state}{named}")
        if report.reason == "max_pages":
            if report.pending and "state" in given:
                advice.append("To go on, run it again with a higher --max-pages, or with none.")
        elif report.reason != "finished":
            advice.append(self._resuming())
        return advice


async def serve_dashboard(stack: AsyncExitStack, target: Spider | CrawlState, given: Values, screen: Screen) -> None:
    from .. import Dashboard

    where = {key: given[f"dashboard_{key}"] for key in ("host", "port") if f"dashboard_{key}" in given}
    token = os.environ.get("ASYNCCRAWL_DASHBOARD_TOKEN") or None
    dashboard = await stack.enter_async_context(Dashboard(target, token=token, **where))
    screen.say("Dashboard: ", (dashboard.url, "cyan"))
