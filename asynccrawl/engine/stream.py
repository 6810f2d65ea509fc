"""`spider.items()`: a crawl that runs at its consumer's pace."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Self

from ..report import Report
from .engine import Engine
from .settling import Consumer


class ItemStream:
    """Iterate over it, alone or inside `async with`. `report` is set once the crawl has ended.

    A page is committed only when all of its items have been taken, so leaving early loses none: it stays pending.
    """

    def __init__(self, start: Callable[[Consumer], Awaitable[Engine]]) -> None:
        self.report: Report | None = None
        self._start = start
        self._iterating: AsyncGenerator[Any] | None = None
        self._held = False

    async def __aenter__(self) -> Self:
        self._held = True
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> AsyncGenerator[Any]:
        # Unless something is sure to close it, only the loop may refer to the generator: leaving that then closes it.
        iterating = self._iterating or self._items()
        if self._held:
            self._iterating = iterating
        return iterating

    async def __anext__(self) -> Any:
        self._held = True
        return await anext(aiter(self))

    async def aclose(self) -> None:
        if self._iterating is not None:
            await self._iterating.aclose()

    async def _items(self) -> AsyncGenerator[Any]:
        counter = _Counter()
        engine = await self._start(counter.offer)
        engine.task.add_done_callback(lambda _: counter.stocked.set())
        try:
            while counter.items or not engine.task.done():
                if counter.items:
                    yield counter.take()
                else:
                    counter.stocked.clear()
                    await counter.stocked.wait()
        finally:
            # Let a page whose last item was just taken be settled. What is in flight besides goes back to the store.
            try:
                await asyncio.sleep(0)
            finally:
                engine.abandon()
                self.report = await engine.result()


class _Counter:
    """Where one page's items at a time change hands."""

    def __init__(self) -> None:
        self.items = deque[Any]()
        self.stocked = asyncio.Event()
        self._taken = asyncio.Event()

    async def offer(self, items: list[Any]) -> None:
        self.items.extend(items)
        self._taken.clear()
        self.stocked.set()
        await self._taken.wait()

    def take(self) -> Any:
        if len(self.items) == 1:
            self._taken.set()
        return self.items.popleft()
