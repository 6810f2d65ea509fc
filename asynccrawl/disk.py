"""Threads for file work."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")

# Given its size, `open` does not ask whether the file is a terminal.
BUFFER = 8192


def create(path: str, folder_mode: int = 0o777) -> BinaryIO:
    """Open a file for writing, in few system calls: after each one, a thread waits its turn for the GIL."""
    try:
        return open(path, "wb", BUFFER)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), folder_mode, exist_ok=True)
        return open(path, "wb", BUFFER)


class DiskThread(ThreadPoolExecutor):
    """Runs calls in order, off the loop. The loop's own executor would leave its threads behind after a crawl."""

    def __init__(self) -> None:
        super().__init__(1, "asynccrawl-disk")

    def run(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self, function, *arguments)

    async def close(self) -> None:
        if self._threads:
            # Once this has run the thread is idle, and joining it takes no time.
            await self.run(int)
        self.shutdown()


class DiskThreads:
    """For separate pieces of work that each wait on the disk, which does several at once. A thread starts on use."""

    def __init__(self, count: int) -> None:
        self._threads = [DiskThread() for _ in range(count)]

    def of(self, name: str) -> DiskThread:
        """Always the same for a name, so that the work on one file stays in order."""
        return self._threads[hash(name) % len(self._threads)]

    async def close(self) -> None:
        for thread in self._threads:
            await thread.close()


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """For work that is too rare to keep a thread for."""
    with DiskThread() as disk:
        return await seen_through(disk.run(function, *arguments))


async def seen_through(work: Awaitable[T]) -> T:
    """A thread cannot be cancelled, so a cancellation waits for it. Otherwise what it opens would stay open."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    finally:
        if not future.done():
            await asyncio.wait([future])
