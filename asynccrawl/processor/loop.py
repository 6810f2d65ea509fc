"""A worker that runs an `async def` processor on the loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from ..job import Download, Processed
from ..page import Page
from ..request import Request
from .work import Processor, failure, overdue, results_of

Fetch = Callable[[Request], Awaitable[Download]]


class LoopWorker:
    def __init__(self, processor: Processor, live: bool, timeout: float, fetch: Fetch) -> None:
        self._processor = processor
        self._live = live
        self._timeout = timeout
        self._fetch = fetch

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        deadline = asyncio.timeout(self._timeout)
        clock = _Clock(deadline, self._fetch)
        try:
            page = downloads[0].page()
            page.fetcher = clock.fetch
            async with deadline:
                returned = self._processor(page)
                if inspect.isawaitable(returned):
                    returned = await returned
            return [results_of(page, returned, self._live)]
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task is not None and task.cancelling():
                raise asyncio.CancelledError from error
            return [overdue(self._timeout) if deadline.expired() else failure(error)]
        finally:
            clock.running = False

    async def close(self) -> None:
        pass


class _Clock:
    """Stops `process_timeout` while the processor waits for `page.fetch()`, which has limits of its own."""

    def __init__(self, deadline: asyncio.Timeout, fetch: Fetch) -> None:
        self.running = True
        self._deadline = deadline
        self._fetch = fetch
        self._fetches = 0
        self._left = 0.0

    async def fetch(self, request: Request) -> Page:
        now = asyncio.get_running_loop().time
        self._fetches += 1
        if self._fetches == 1 and self._is_ticking():
            self._left = (self._deadline.when() or now()) - now()
            self._deadline.reschedule(None)
        try:
            page = (await self._fetch(request)).page()
        finally:
            self._fetches -= 1
            if not self._fetches and self._is_ticking():
                self._deadline.reschedule(now() + self._left)
        page.fetcher = self.fetch
        return page

    def _is_ticking(self) -> bool:
        return self.running and not self._deadline.expired()
