"""File work off the loop, in a crawl that may be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..disk import DiskThread

T = TypeVar("T")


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
