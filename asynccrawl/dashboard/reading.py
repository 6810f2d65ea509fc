"""Asking a slow question often, without the askers piling up."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Generic, TypeVar

from .errors import explained

T = TypeVar("T")

# Just under the page's own period, so that each of its polls gets a new answer from a state that is quick.
FRESH_FOR = 0.9
# The most of the time that reads may take. Those of a state in memory hold up the loop, and with it the crawl.
SHARE = 0.05
SHARE_OF_LOOP = 0.01


class Reading(Generic[T]):
    """The latest answer. One read is under way at most, and the longer it took, the later the next one comes."""

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self.value: T | None = None
        self.error: str | None = None  # of the latest read; `value` is then an older one
        self.at = 0.0  # when the read that gave `value` began
        self._read = read
        self._due = 0.0
        self._changes = 0
        self._task: asyncio.Task[None] | None = None

    def expire(self) -> None:
        """The user has changed something, and is waiting to see it."""
        self._changes += 1
        self._due = 0.0

    async def refresh(self, patience: float) -> None:
        """Read again if that is due. After `patience` seconds the read goes on, and the caller has the old answer."""
        if self._task is None and monotonic() >= self._due:
            self._task = asyncio.create_task(self._take(), name="asynccrawl-dashboard")
        if self._task is not None and patience:
            await asyncio.wait([self._task], timeout=patience)

    async def _take(self) -> None:
        began, changes = monotonic(), self._changes
        turned = asyncio.Event()
        asyncio.get_running_loop().call_soon(turned.set)
        try:
            self.value = await self._read()
            self.at, self.error = began, None
        except Exception as error:
            self.error = explained(error)
        finally:
            self._task = None
        if changes == self._changes:
            share = SHARE if turned.is_set() else SHARE_OF_LOOP
            # A state that timed out is not busy with our question, and its return should be noticed soon.
            self._due = began + max(FRESH_FOR, 0 if self.error else (monotonic() - began) / share)

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
