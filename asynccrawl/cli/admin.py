"""`status`, `add`, `failures`, `retry` and `dashboard`: a crawl's state, whether or not the crawl is running."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from .. import Counts, CrawlState, SeedError, printable, redacted, run_script
from . import exits, values
from .arguments import Parser
from .logs import logging_to
from .running import serve_dashboard
from .screen import Screen
from .seeds import seeds_for
from .settings import GROUPS, SETTINGS, Setting, Values
from .values import UsageError
from .wording import as_options, count, duration, shortened

_STATE = "STATE is a state file, a redis:// URL with --name, or a job file that has one.\nThe crawl may be running."
_JSON = Setting("json", None, "print JSON")
_CAUSE = Setting("cause", "TEXT", "only failures whose cause has this text, such as 503")
_ROWS = 5


def _parser(command: str, more: str, about: str, examples: list[str], settings: list[Setting]) -> Parser:
    listed = "".join(f"\n  asynccrawl {command} {example}" for example in examples)
    parser = Parser(command, f"STATE {more}[options]", f"{about}\n\n{_STATE}\n\nexamples:{listed}")
    parser.positional("state", "STATE")
    parser.group("options", [*settings, SETTINGS["name"]])
    return parser


def _on_state(given: Values, work: Callable[[CrawlState], Awaitable[None]]) -> int:
    if given["state"].lower().endswith(".toml"):
        from .jobfile import read_job

        job = read_job(given["state"], only=("state", "name"))
        if "state" not in job:
            raise UsageError(f"{given['state']} has no state key, so its crawl keeps nothing to look at")
        given = job | given | {"state": job["state"]}

    async def main() -> None:
        async with CrawlState(given["state"], name=given.get("name"), create=given.get("create", False)) as state:
            await work(state)

    with logging_to(Screen(), given, as_options):
        run_script(main)
    return exits.OK


def _print_json(value: Any) -> None:
    print(printable(json.dumps(value, ensure_ascii=False, default=lambda when: when.isoformat())))


def status(argv: Sequence[str]) -> int:
    examples = ["crawl.db", "redis://localhost --name news --json"]
    given = _parser("status", "", "Show how far a crawl has got.", examples, [_JSON]).read(argv)

    async def show(state: CrawlState) -> None:
        summary, causes, recurring = await state.summary(), await state.causes(), await state.recurring()
        if given.get("json"):
            days = {day.isoformat(): asdict(counts) for day, counts in summary.days.items()}
            return _print_json(asdict(summary) | {"days": days, "causes": causes})
        say = Screen(sys.stdout).say
        word = "Running" if summary.running else "Not running" if summary.pending or summary.unwritten else "Finished"
        unwritten = f", {count(summary.unwritten, 'item')} to write" * bool(summary.unwritten)
        say(
            (word, "bold yellow" if word == "Not running" else "bold green"),
            f": {summary.pending:,} pending{unwritten}",
        )
        say()
        say((" " * 12 + "".join(f"{name:>12}" for name in asdict(summary.total)), "dim"))
        today = summary.days.get(datetime.now(UTC).date(), Counts())
        for label, counts in (("Today (UTC)", today), ("All time", summary.total)):
            say(f"{label:<12}", *(f"{number:>12,}" for number in asdict(counts).values()))
        for title, rows in (
            ("Longest queues", [(f"{number:,}", host) for host, number in summary.hosts.items()]),
            ("Failures that can be retried", [(f"{number:,}", as_options(cause)) for cause, number in causes.items()]),
            ("Recurring", [(f"every {duration(one.every)}", one.url) for one in recurring]),
        ):
            if rows:
                say("\n", (title, "bold"))
            widest = max((len(left) for left, _ in rows[:_ROWS]), default=0)
            for left, right in rows[:_ROWS]:
                say(f"  {left:>{widest}}  {shortened(right, 200)}")
            if rows[_ROWS:]:
                say(("  and more", "dim"))

    return _on_state(given, show)


def add(argv: Sequence[str]) -> int:
    settings = [SETTINGS[key] for key in ("seeds", "seeds_column", "seeds_encoding", "priority", "every", "revisit")]
    settings.append(Setting("create", None, "make the state if there is none"))
    examples = ["crawl.db https://example.org/new --priority 10", "news.toml --seeds lists.txt --every 10m"]
    parser = _parser("add", "URL... ", "Add seeds to a crawl.", examples, settings)
    parser.positional("urls", "URL", "*")
    given = parser.read(argv)
    if not (seeds := seeds_for(given)):
        raise UsageError("There is nothing to add. Give URLs after the state, or --seeds FILE")

    faults: list[str] = []

    async def push(state: CrawlState) -> None:
        screen = Screen()
        try:
            added = await state.add(seeds)
        except SeedError as error:
            added = error.added
            faults.extend([str(error), *getattr(error, "__notes__", ())])
        for fault in faults:
            screen.error(redacted(as_options(fault)))
        known = added < len(given.get("urls", ())) or not (added or faults)
        hint = " The crawl has seen the rest; --revisit fetches them again." * (known and "revisit" not in given)
        screen.say(f"Added {count(added, 'seed')}.{hint}{await _when(state) if added else ''}")

    _on_state(given, push)
    return exits.SOME_FAILED if faults else exits.OK


async def _when(state: CrawlState) -> str:
    return "" if (await state.summary(hosts=0)).running else " The crawl is not running; run it again to fetch them."


async def _causes(state: CrawlState, given: Values) -> Sequence[str | None]:
    if "cause" not in given:
        return [None]
    text = given["cause"].lower()
    return [cause for cause in await state.causes() if text in cause.lower() or text in as_options(cause).lower()]


def failures(argv: Sequence[str]) -> int:
    about = "List the requests that were given up: id, time, URL and cause, apart by tabs."
    examples = ["crawl.db", "crawl.db --cause 404 --json"]
    given = _parser("failures", "", about, examples, [_CAUSE, _JSON]).read(argv)

    async def show(state: CrawlState) -> None:
        listed = 0
        for cause in await _causes(state, given):
            after = 0
            while page := await state.failures(cause=cause, after=after, limit=1000):
                after, listed = page[-1].id, listed + len(page)
                for one in page:
                    if given.get("json"):
                        _print_json(
                            {key: getattr(one, key) for key in ("id", "at", "url", "cause", "status", "traceback")}
                        )
                    else:
                        why = " ".join(as_options(one.cause).split())
                        print(printable(f"{one.id}\t{one.at:%Y-%m-%dT%H:%M:%SZ}\t{one.url}\t{why}"))
        if not listed:
            Screen().say("No failure has that cause." if "cause" in given else "There are no failures.")

    return _on_state(given, show)


def retry(argv: Sequence[str]) -> int:
    about = "Queue failures again: all of them, or those with these ids or this cause."
    parser = _parser("retry", "[ID...] ", about, ["crawl.db", "crawl.db --cause 503", "crawl.db 12 15"], [_CAUSE])
    parser.positional("ids", "ID", "*")
    given = parser.read(argv)
    try:
        ids = list(map(values.whole, given.get("ids", ()))) or None
    except ValueError as error:
        raise UsageError(f"An ID {error}. 'asynccrawl failures' lists them") from None

    async def queue(state: CrawlState) -> None:
        queued = sum([await state.retry(ids, cause=cause) for cause in await _causes(state, given)])
        Screen().say(f"Queued {count(queued, 'failure')} again.{await _when(state) if queued else ''}")

    return _on_state(given, queue)


def dashboard(argv: Sequence[str]) -> int:
    about = "Serve a page on which to watch and steer a crawl, until Ctrl-C."
    where = [replace(one, flags=(one.option.replace("dashboard-", ""),)) for one in GROUPS["dashboard"] if one.metavar]
    given = _parser("dashboard", "", about, ["crawl.db", "redis://localhost --name news --port 8080"], where).read(argv)

    async def serve(state: CrawlState) -> None:
        async with AsyncExitStack() as stack:
            await serve_dashboard(stack, state, given, Screen())
            await asyncio.Event().wait()

    try:
        return _on_state(given, serve)
    except KeyboardInterrupt:
        return exits.OK
