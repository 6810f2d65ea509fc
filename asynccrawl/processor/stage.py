"""The processor stage: workers that take waiting pages in batches."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from time import monotonic
from typing import Literal, Protocol

from ..job import Download, Lease, Processed
from .loop import Fetch, LoopWorker
from .shipping import ship_processor
from .threads import RemoteWorker, ThreadWorker
from .turn import Turn
from .work import Processor, is_async, keep_heap_warm

ExecutorChoice = Literal["thread", "process", "auto"] | Executor
Finished = list[tuple[Lease, Download, Processed]]

MAX_BATCH = 64
# Batches are sized to take about this long, so that slow pages still spread over all workers.
_BATCH_SECONDS = 0.1


class Worker(Protocol):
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
        turn = Turn() if count is None and getattr(sys, "_is_gil_enabled", lambda: True)() else None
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


async def keep_busy(
    worker: Worker,
    pages: asyncio.Queue[tuple[int, int, Lease, Download]],
    finish: Callable[[Finished], Awaitable[None]],
) -> None:
    """Take what is waiting, and never wait to fill a batch."""
    size, each = 1, 0.0
    most = 1 if isinstance(worker, LoopWorker) else MAX_BATCH
    if start := getattr(worker, "start", None):
        await start()
    while True:
        batch = [await pages.get()]
        batch += [pages.get_nowait() for _ in range(min(size - 1, pages.qsize()))]
        while batch:
            began = monotonic()
            results = await worker.run([page[3] for page in batch])
            each += ((monotonic() - began) / len(batch) - each) / 2
            size = max(1, min(most, size * 2, int(_BATCH_SECONDS / (each or 1e-9))))
            await finish([(page[2], page[3], result) for page, result in zip(batch, results, strict=False) if result])
            batch = [page for page, result in zip(batch, results, strict=False) if not result] + batch[len(results) :]
