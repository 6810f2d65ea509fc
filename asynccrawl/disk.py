"""A thread for file work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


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
