"""What is known of the crawl: live from its spider if that is here, and otherwise from its state."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from statistics import fmean
from time import monotonic, time

from .. import CrawlState, Node, Recurring, Spider, Summary
from .reading import Reading

HISTORY_SECONDS = 300
BACKLOGS = 50

# How often a spider's dashboard that nobody has open looks whether other nodes have joined.
_LOOK_FOR_NODES = 30.0


@dataclass(frozen=True)
class Stored:
    summary: Summary
    causes: dict[str, int]
    nodes: list[Node]
    node_rates: dict[str, float]  # pages each second, over the last few readings


class History:
    """Pages and items each second, from counts that only grow while their `source` stays the same."""

    def __init__(self, length: int) -> None:
        self.points = deque[tuple[float, float, float]](maxlen=length)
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
        self.history = History(HISTORY_SECONDS)
        self.stored = Reading[Stored](self._read_state)
        self.recurring = Reading[list[Recurring]](self._read_recurring)
        # Whether the spider here is the whole crawl, so that its live counts are the crawl's.
        self.is_alone = self.spider is not None
        self._state = target.state if isinstance(target, Spider) else target
        self._stack = AsyncExitStack()
        self._connecting = asyncio.Lock()
        self._connected = False
        self._node_histories: dict[str, History] = {}

    async def state(self) -> CrawlState:
        """On one connection, made when first needed: until then, a spider's state may not exist."""
        async with self._connecting:
            if not self._connected:
                await self._stack.enter_async_context(self._state)
                self._connected = True
        return self._state

    @property
    def is_running_here(self) -> bool:
        return self.spider is not None and self.spider.status in ("running", "paused")

    def changed(self) -> None:
        self.stored.expire()
        self.recurring.expire()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Monitor"]:
        async with self._stack, AsyncExitStack() as tasks:
            if self.spider is None:
                # A state that is missing is an error now, and not a page that stays empty.
                await self.state()
            tasks.push_async_callback(self.stored.close)
            tasks.push_async_callback(self.recurring.close)
            sampler = asyncio.create_task(self._sample(), name="asynccrawl-dashboard")
            tasks.push_async_callback(asyncio.wait, [sampler])
            tasks.callback(sampler.cancel)
            yield self

    async def _sample(self) -> None:
        """Runs whether or not a page is open, so that one that opens has the last minutes to show."""
        spider, looked = self.spider, monotonic()
        while True:
            if spider is not None:
                spider.activity(hosts=0, items=0)
            if spider is not None and self.is_alone:
                self.history.note(spider.stats, spider.stats.pages, spider.stats.items)
            if not self.is_alone or monotonic() - looked >= _LOOK_FOR_NODES:
                looked = monotonic()
                await self.stored.refresh(0)
            await asyncio.sleep(1)

    async def _read_state(self) -> Stored:
        state, was_here = await self.state(), self.is_running_here
        summary = await state.summary(hosts=BACKLOGS)
        if not self.is_alone:
            self.history.note(self, summary.total.pages, summary.total.items)
        nodes = await state.nodes()
        own = was_here or self.is_running_here
        self.is_alone = self.spider is not None and len(nodes) <= own and not any(node.role for node in nodes)
        rates = self._rates(nodes)
        return Stored(summary, await state.causes() if summary.failures else {}, nodes, rates)

    def _rates(self, nodes: list[Node]) -> dict[str, float]:
        histories = self._node_histories = {one.name: self._node_histories.get(one.name, History(5)) for one in nodes}
        for node in nodes:
            histories[node.name].note(self, node.pages, node.items)
        return {name: fmean(point[1] for point in one.points) for name, one in histories.items() if one.points}

    async def _read_recurring(self) -> list[Recurring]:
        return await (await self.state()).recurring()
