"""Reading a source, once or on a period, inside a crawl or on its own."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from time import monotonic

from ..checks import check_seconds
from ..page import Page
from ..redact import redact
from ..request import Request
from ..source import Crawl, SeedError, reading
from ..spider import Spider

log = logging.getLogger("asynccrawl")

Requests = AsyncGenerator[Request]

_MOST_REMEMBERED = 10_000
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0


def checked_poll(poll: float | None) -> float | None:
    if poll is not None:
        check_seconds("poll", poll, zero=False)
    return poll


async def in_rounds(read: Callable[[Crawl], Requests], poll: float | None = None) -> Requests:
    crawl = _Reader(polled=poll is not None)
    while True:
        began = monotonic()
        async with aclosing(read(crawl)) as requests:
            async for request in requests:
                yield request
        crawl.end_round()
        if poll is None:
            return
        await asyncio.sleep(began + poll - monotonic())


class Patience:
    """Waiting out the outages of a source's server."""

    def __init__(self) -> None:
        self._wait = 0.0

    def after(self, source: str, outage: Exception) -> float:
        """The seconds until the next try."""
        if not self._wait:
            log.warning("Waiting for the seeds of %s: %s", source, redact(str(outage)))
        self._wait = min(max(2 * self._wait, _FIRST_WAIT), _LONGEST_WAIT)
        return self._wait

    def answered(self, source: str) -> None:
        if self._wait:
            log.warning("The seeds of %s are back", source)
        self._wait = 0.0


class _Reader:
    """The crawl that is reading at each moment, or with none, a spider with default settings."""

    def __init__(self, polled: bool) -> None:
        self._polled = polled
        self._spider: Spider | None = None
        self._faults: set[str] = set()
        self._old_faults: set[str] = set()
        self._first_unreported = ""
        self._unreported = 0

    async def fetch(self, request: Request) -> Page:
        if crawl := reading.get():
            return await crawl.fetch(request)
        if self._spider is None:
            self._spider = Spider(lambda page: None)
        return await self._spider.fetch(request)

    async def fail(self, where: str, cause: str) -> None:
        fault = redact(f"{where}: {cause}")
        if self._polled and len(self._faults) < _MOST_REMEMBERED:
            self._faults.add(fault)
        if fault in self._old_faults:
            return
        if crawl := reading.get():
            await crawl.fail(where, redact(cause))
        else:
            log.warning("Failed: %s", fault)
            self._first_unreported = self._first_unreported or fault
            self._unreported += 1

    async def stored(self) -> None:
        if crawl := reading.get():
            await crawl.stored()

    def end_round(self) -> None:
        """A fault that lasts is reported in its first round only."""
        self._old_faults, self._faults = self._faults, set()
        if self._unreported and not self._polled:
            more = f" (and {self._unreported - 1:,} more, which are in the log)" if self._unreported > 1 else ""
            raise SeedError(self._first_unreported + more)
