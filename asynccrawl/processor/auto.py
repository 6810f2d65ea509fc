"""Workers that start as threads, and become processes once the crawl has shown that they would pay."""

import asyncio
import logging
from time import monotonic

from ..calls import describe
from ..job import Download, Processed
from .processes import ProcessWorker
from .shipping import ship_processor
from .threads import ThreadWorker
from .work import Processor

log = logging.getLogger("asynccrawl")

THREADS = 2
# Starting a process costs about a tenth of a second of CPU, which a crawl that has been flat out this long earns back.
PROOF_SECONDS = 0.4
_BUSY_SHARE = 0.6


class Growth:
    """How many workers should be processes: none at first, and twice as many each time that all have been kept busy."""

    def __init__(self, processor: Processor, most: int) -> None:
        self.wanted = [asyncio.Event() for _ in range(most)]
        self.starting = 0
        self._processor = processor
        self._shipped: bytes | None = None
        self._processes = 0
        self._failed = False
        self._since: float | None = None
        self._busy = 0.0

    def worked(self, began: float) -> None:
        now, most = monotonic(), len(self.wanted)
        if self._processes == most or self._failed or self.starting:
            return
        if self._since is None:
            self._since = began
        self._busy += now - began
        if now - self._since < PROOF_SECONDS:
            return
        if self._busy >= _BUSY_SHARE * (self._processes or min(THREADS, most)) * (now - self._since):
            self._processes = min(most, 2 * self._processes or THREADS)
            log.info("The processor is kept busy, so it now runs in %d processes", self._processes)
            for event in self.wanted[: self._processes]:
                event.set()
            self._since = None
        else:
            # Spells follow on with no gap, or one that a single long batch fills would never hold two workers' time.
            self._since = now
        self._busy = 0.0

    def shipped(self) -> bytes:
        self._shipped = self._shipped or ship_processor(self._processor)
        return self._shipped

    def give_up(self, error: Exception) -> None:
        if not self._failed:
            log.warning("The crawl goes on without more worker processes: %s", describe(error))
        self._failed = True


class AutoWorker:
    """Its thread keeps taking pages until its process is ready. One that has no thread waits for its process."""

    def __init__(self, growth: Growth, place: int, processor: Processor, live: bool, timeout: float) -> None:
        self._growth = growth
        self._place = place
        self._live = live
        self._timeout = timeout
        self._thread = ThreadWorker(processor, live, timeout)
        self._last_end = 0.0
        self._process: ProcessWorker | None = None
        self._ready = asyncio.Event()
        self._moving: asyncio.Task[None] | None = None

    @property
    def takes_two(self) -> bool:
        return self._ready.is_set()

    async def start(self) -> None:
        self._moving = asyncio.create_task(self._move(), name="asynccrawl-worker")
        if self._place >= THREADS:
            await self._ready.wait()

    async def _move(self) -> None:
        growth = self._growth
        await growth.wanted[self._place].wait()
        growth.starting += 1
        try:
            self._process = ProcessWorker(growth.shipped(), self._live, self._timeout)
            await self._process.start()
        except Exception as error:
            growth.give_up(error)
        else:
            self._ready.set()
        finally:
            growth.starting -= 1

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        worker = self._process if self._process and self._ready.is_set() else self._thread
        began = monotonic()
        results = await worker.run(downloads)
        self._growth.worked(max(began, self._last_end))
        self._last_end = monotonic()
        return results

    async def close(self) -> None:
        if self._moving is not None:
            self._moving.cancel()
            await asyncio.wait([self._moving])
        await self._thread.close()
        if self._process is not None:
            await self._process.close()
