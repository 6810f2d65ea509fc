"""What is known of the crawl: live from its spider if that is here, and otherwise from its state."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from time import monotonic, time

from .. import CrawlState, Recurring, Spider, Summary
from .reading import Reading

HISTORY_SECONDS = 300
BACKLOGS = 50

# Of the time, for reading the state. In the crawl's own process, that time may be taken from the crawl.
_SHARE_INSIDE = 0.01
_SHARE_OUTSIDE = 0.1


@dataclass(frozen=True)
class Stored:
    summary: Summary
    causes: dict[str, int]


class History:
    """Pages and items each second, from counts that only grow while their `source` stays the same."""

    def __init__(self) -> None:
        self.points = deque[tuple[float, float, float]](maxlen=HISTORY_SECONDS)
        self._last: tuple[object, float, int, int] | None = None

    def note(self, source: object, pages: int, items: int) -> None:
        now = monotonic()
        if self._last is not None and self._last[0] is source:
            _, then, pages_then, items_then = self._last
            if now - then < 0.5:
                return
            pages_rate, items_rate = (max(0, gain) / (now - then) for gain in (pages - pages_then, items - items_then))
            self.points.append((round(time(), 2), round(pages_rate, 2), round(items_rate, 2)))
        self._last = (source, now, pages, items)


class Monitor:
    def __init__(self, target: Spider | CrawlState) -> None:
        self.spider = target if isinstance(target, Spider) else None
        self.history = History()
        self._target = target
        share = _SHARE_INSIDE if self.spider else _SHARE_OUTSIDE
        self.stored = Reading[Stored](self._read_state, share)
        self.recurring = Reading[list[Recurring]](lambda: self.state.recurring(), share)

    @property
    def state(self) -> CrawlState:
        return self._target.state if isinstance(self._target, Spider) else self._target

    def changed(self) -> None:
        self.stored.expire()
        self.recurring.expire()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Monitor"]:
        async with AsyncExitStack() as stack:
            if self.spider is None:
                # A state that is missing is an error now, and not a page that stays empty.
                await stack.enter_async_context(self.state)
            stack.push_async_callback(self.stored.close)
            stack.push_async_callback(self.recurring.close)
            sampler = asyncio.create_task(self._sample(), name="asynccrawl-dashboard")
            stack.push_async_callback(asyncio.wait, [sampler])
            stack.callback(sampler.cancel)
            yield self

    async def _sample(self) -> None:
        """Runs whether or not a page is open, so that one that opens has the last minutes to show."""
        while True:
            if self.spider is None:
                await self.stored.refresh(0)
            else:
                self.spider.activity(hosts=0, items=0)
                stats = self.spider.stats
                self.history.note(stats, stats.pages, stats.items)
            await asyncio.sleep(1)

    async def _read_state(self) -> Stored:
        async with self.state as state:
            summary = await state.summary(hosts=BACKLOGS)
            if self.spider is None:
                self.history.note(self._target, summary.total.pages, summary.total.items)
            return Stored(summary, await state.causes() if summary.failures else {})
