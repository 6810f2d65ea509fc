"""Workers that are threads of our own, or of a caller's executor."""

import asyncio
import logging
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import lru_cache, partial
from queue import SimpleQueue
from time import monotonic
from typing import Any

from ..job import Download, Processed
from ..redact import redact
from .shipping import pack_downloads, ship, unpack_downloads, unship
from .work import Processor, overdue, process

log = logging.getLogger("asynccrawl")

_GRACE = 1.0


class Batch:
    """Pages, and the progress on them, which the loop can watch while another thread works."""

    def __init__(self, processor: Processor, downloads: list[Download], live: bool) -> None:
        self.results: list[Processed] = []
        self.page_began: float | None = None
        self.abandoned = False
        self._processor = processor
        self._downloads = downloads
        self._live = live

    def __call__(self) -> None:
        for download in self._downloads:
            if self.abandoned:
                return
            self.page_began = monotonic()
            self.results.append(process(self._processor, download, self._live))


class DaemonThread(Executor):
    """The standard pool's threads are joined at exit, so one hung page would keep the program from ending."""

    def __init__(self) -> None:
        self._calls = SimpleQueue[tuple[Future[Any], Any] | None]()
        self.thread = threading.Thread(target=self._serve, name="asynccrawl-processor", daemon=True)
        self.thread.start()

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = Future[Any]()
        self._calls.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        for future, function in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                future.set_result(function())
            del future, function


class ThreadWorker:
    def __init__(self, processor: Processor, live: bool, timeout: float, lent: ThreadPoolExecutor | None) -> None:
        self._processor = processor
        self._live = live
        self._timeout = timeout
        self._lent = lent
        self._own: DaemonThread | None = None

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        if self._lent is None and self._own is None:
            self._own = DaemonThread()
        batch = Batch(self._processor, downloads, self._live)
        done = asyncio.get_running_loop().run_in_executor(self._lent or self._own, batch)
        try:
            while not done.done():
                waited = 0.0 if batch.page_began is None else monotonic() - batch.page_began
                if waited < self._timeout:
                    await asyncio.wait([done], timeout=self._timeout - waited)
                elif len(results := batch.results.copy()) < len(downloads):
                    self._abandon(downloads[len(results)])
                    return [*results, overdue(self._timeout)]
                else:
                    break
        finally:
            batch.abandoned = True
            done.cancel()
        return [*batch.results]

    def _abandon(self, download: Download) -> None:
        log.warning("A thread is stuck on %s and is left behind; processes can be stopped", redact(download.job.target))
        if self._own is not None:
            self._own.shutdown()
            self._own = None

    async def close(self) -> None:
        if self._own is not None:
            self._own.shutdown()
            give_up = monotonic() + _GRACE
            while self._own.thread.is_alive() and monotonic() < give_up:
                await asyncio.sleep(0.001)


class RemoteWorker:
    """Runs batches on a caller's executor that may be anywhere, and so shows no progress within a batch."""

    def __init__(self, shipped: bytes, live: bool, timeout: float, executor: Executor) -> None:
        self._shipped = shipped
        self._live = live
        self._timeout = timeout
        self._executor = executor

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        future = self._executor.submit(_run_remotely, self._shipped, pack_downloads(downloads), self._live)
        try:
            async with asyncio.timeout(self._timeout):
                results: list[Processed | None] = unship(await asyncio.wrap_future(future))
                return results
        except TimeoutError:
            if len(downloads) == 1:
                return [overdue(self._timeout)]
        return [result for download in downloads for result in await self.run([download])]

    async def close(self) -> None:
        pass


_unship_once = lru_cache(maxsize=8)(unship)


def _run_remotely(shipped: bytes, packed: bytes, live: bool) -> bytes:
    processor = _unship_once(shipped)
    return ship([process(processor, download, live) for download in unpack_downloads(packed)])
