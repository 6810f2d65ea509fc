"""Workers that are threads of our own, or of a caller's executor."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import lru_cache
from queue import SimpleQueue
from time import monotonic

from ..job import Download, Processed
from ..redact import redact
from .shipping import pack, ship, unpack_download, unship
from .turn import Turn
from .work import Processor, overdue, process

log = logging.getLogger("asynccrawl")

_GRACE = 1.0


class Batch:
    """Pages, and the progress on them, which the loop can watch while another thread works."""

    def __init__(self, processor: Processor, downloads: list[Download], live: bool) -> None:
        self.downloads = downloads
        self.results: list[Processed] = []
        self.page_began: float | None = None
        self.abandoned = False
        self._processor = processor
        self._live = live

    def __call__(self) -> None:
        for download in self.downloads:
            if self.abandoned:
                return
            self.page_began = monotonic()
            self.results.append(process(self._processor, download, self._live))


class DaemonThread:
    """The standard pool's threads are joined at exit, so one hung page would keep the program from ending."""

    def __init__(self, turn: Turn | None) -> None:
        self._turn = turn
        self._calls = SimpleQueue[tuple[Batch, Callable[[], None]] | None]()
        self.thread = threading.Thread(target=self._serve, name="asynccrawl-processor", daemon=True)
        self.thread.start()

    def submit(self, batch: Batch, then: Callable[[], None]) -> None:
        self._calls.put((batch, then))

    def shutdown(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        for batch, then in iter(self._calls.get, None):
            with self._turn.taken(len(batch.downloads)) if self._turn else nullcontext():
                batch()
            then()
            del batch, then


class ThreadWorker:
    def __init__(
        self,
        processor: Processor,
        live: bool,
        timeout: float,
        lent: ThreadPoolExecutor | None = None,
        turn: Turn | None = None,
    ) -> None:
        self._processor = processor
        self._live = live
        self._timeout = timeout
        self._lent = lent
        self._turn = turn
        self._own: DaemonThread | None = None
        self._stuck: list[Processed] | None = None  # the results before the page that is overdue

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        batch = Batch(self._processor, downloads, self._live)

        def tell(*_: object) -> None:
            # A thread that was left behind may end after its loop.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        if self._lent is not None:
            self._lent.submit(batch).add_done_callback(tell)
        else:
            self._own = self._own or DaemonThread(self._turn)
            self._own.submit(batch, tell)
        self._timer = loop.call_later(self._timeout, self._check, batch, ended)
        try:
            await ended.wait()
        finally:
            batch.abandoned = True
            self._timer.cancel()
        stuck, self._stuck = self._stuck, None
        if stuck is None or len(stuck) == len(downloads):
            return [*batch.results]
        self._abandon(downloads[len(stuck)])
        return [*stuck, overdue(self._timeout)]

    def _check(self, batch: Batch, ended: asyncio.Event) -> None:
        waited = 0.0 if batch.page_began is None else monotonic() - batch.page_began
        if waited < self._timeout:
            self._timer = asyncio.get_running_loop().call_later(self._timeout - waited, self._check, batch, ended)
        else:
            self._stuck = batch.results.copy()
            ended.set()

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
        future = self._executor.submit(_run_remotely, self._shipped, [*map(pack, downloads)], self._live)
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


def _run_remotely(shipped: bytes, packed: list[bytes], live: bool) -> bytes:
    processor = _unship_once(shipped)
    return ship([process(processor, download, live) for download in map(unpack_download, packed)])
