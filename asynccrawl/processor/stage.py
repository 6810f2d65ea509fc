"""The processor stage: workers that take waiting pages in batches."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from time import monotonic
from typing import Any, Literal, Protocol

from ..gil import has_gil
from ..job import Download, Lease, Processed
from .loop import Fetch, LoopWorker
from .shipping import ship_processor
from .threads import RemoteWorker, ThreadWorker
from .turn import Turn
from .work import Processor, is_async, keep_heap_warm

ExecutorChoice = Literal["thread", "process", "auto"] | Executor
Waiting = tuple[int, int, Lease, Download]
Finished = list[tuple[Lease, Download, Processed]]

MAX_BATCH = 64
# Batches are sized to take about this long, so that slow pages still spread over all workers.
_BATCH_SECONDS = 0.1
_LARGE_BATCH = 16


class Worker(Protocol):
    """It may have an `async start()`. While its `takes_two` is true, a second `run` may overlap the first."""

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        """Results, in order. A page whose result is None or missing is offered again."""

    async def close(self) -> object: ...


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_workers(
    processor: Processor,
    executor: ExecutorChoice,
    count: int | None,
    *,
    concurrency: int,
    live: bool,
    timeout: float,
    fetch: Fetch,
) -> list[Worker]:
    keep_heap_warm()
    if is_async(processor):
        return [LoopWorker(processor, live, timeout, fetch) for _ in range(count or concurrency)]
    if executor == "thread" or (executor == "auto" and (os.name != "posix" or cpu_count() == 1)):
        turn = Turn() if count is None and has_gil() else None
        return [ThreadWorker(processor, live, timeout, turn=turn) for _ in range(count or 2)]
    if executor == "auto":
        from .auto import AutoWorker, Growth

        growth = Growth(processor, count := count or min(cpu_count(), concurrency))
        return [AutoWorker(growth, place, processor, live, timeout) for place in range(count)]
    if isinstance(executor, str):
        from .processes import ProcessWorker

        shipped = ship_processor(processor)
        return [ProcessWorker(shipped, live, timeout) for _ in range(count or min(cpu_count(), concurrency))]
    count = count or getattr(executor, "_max_workers", None) or cpu_count()
    if isinstance(executor, ThreadPoolExecutor):
        return [ThreadWorker(processor, live, timeout, executor) for _ in range(count)]
    shipped = ship_processor(processor)
    return [RemoteWorker(shipped, live, timeout, executor) for _ in range(count)]


class Feeder:
    """Keeps one worker supplied. It takes what is waiting, and never waits to fill a batch."""

    def __init__(
        self,
        worker: Worker,
        pages: asyncio.Queue[Waiting],
        finish: Callable[[Finished], Awaitable[None]],
    ) -> None:
        self._worker = worker
        self._pages = pages
        self._finish = finish
        self._most = 1 if isinstance(worker, LoopWorker) else MAX_BATCH
        self._size = 1
        self._each = 0.0
        self._last_end = 0.0
        self._lanes_at_work = 0
        self._ahead_until = 0.0
        self._large_batch = asyncio.Event()

    def lanes(self) -> list[Coroutine[Any, Any, None]]:
        """A second lane has a batch ready for when the loop is too busy to hear that the first is done."""
        return (
            [self._start_and_feed(), self._feed()] if hasattr(self._worker, "takes_two") else [self._start_and_feed()]
        )

    async def _start_and_feed(self) -> None:
        if start := getattr(self._worker, "start", None):
            self._lanes_at_work += 1
            await start()
            self._lanes_at_work -= 1
        await self._feed()

    async def _feed(self) -> None:
        while True:
            if self._lanes_at_work:
                await self._backlog()
            self._lanes_at_work += 1
            await self._run(await self._take())
            self._lanes_at_work -= 1

    async def _backlog(self) -> None:
        """Until pages pile up behind a batch of quick ones. Waiting in the queue would take them from idle workers."""
        while True:
            if monotonic() > self._ahead_until:
                self._large_batch.clear()
                await self._large_batch.wait()
            elif self._pages.qsize() >= _LARGE_BATCH:
                return
            else:
                await asyncio.sleep(0.001)

    async def _take(self) -> list[Waiting]:
        pages, self._ahead_until = self._pages, 0.0
        batch = [await pages.get()]
        batch += [pages.get_nowait() for _ in range(min(self._size - 1, pages.qsize()))]
        if len(batch) >= _LARGE_BATCH and getattr(self._worker, "takes_two", False):
            self._ahead_until = monotonic() + 2 * _BATCH_SECONDS
            self._large_batch.set()
        return batch

    async def _run(self, batch: list[Waiting]) -> None:
        while batch:
            began = monotonic()
            results = await self._worker.run([page[3] for page in batch])
            self._learn(began, len(batch))
            paired = list(zip(batch, results, strict=False))
            await self._finish([(page[2], page[3], result) for page, result in paired if result])
            batch = [page for page, result in paired if not result] + batch[len(results) :]

    def _learn(self, began: float, pages: int) -> None:
        began, self._last_end = max(began, self._last_end), monotonic()
        self._each += ((self._last_end - began) / pages - self._each) / 2
        self._size = max(1, min(self._most, self._size * 2, int(_BATCH_SECONDS / (self._each or 1e-9))))
