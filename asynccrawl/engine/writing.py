"""The output stage: each output follows the journal at its own pace."""

import asyncio
import logging
from contextlib import suppress

from ..calls import call, describe
from ..pipelines.output import Batch, Output
from ..redact import redact
from ..scheduler.dispatcher import Dispatcher
from ..scheduler.store import Store

log = logging.getLogger("asynccrawl")

BATCH_ITEMS = 2000
WAITS_BEFORE_RETRIES = (0.1, 0.4, 1.0)

# A crawl at full speed commits hundreds of times a second, and each write is a trip to a thread or a server.
_GATHER_FOR = 0.02


class Writer:
    def __init__(self, name: str, output: Output, store: Store, dispatcher: Dispatcher) -> None:
        self._name = name
        self._output = output
        self._store = store
        self._dispatcher = dispatcher
        self._news = asyncio.Event()
        self._hurry = asyncio.Event()
        self._finishing = False

    def notify(self, others_done: bool) -> None:
        self._news.set()
        if others_done or self._finishing:
            self._hurry.set()

    def finish(self) -> None:
        """Make `run` return once the journal is empty."""
        self._finishing = True
        self.notify(True)

    async def run(self) -> None:
        while True:
            last = self._finishing
            self._news.clear()
            if not last:
                self._hurry.clear()
            start, lines = await self._store.read_items(self._name, BATCH_ITEMS)
            if lines:
                await self._write(Batch(start, lines))
                await self._store.advance(self._name, start + len(lines), getattr(self._output, "mark", None))
                self._dispatcher.wake()
                if len(lines) < BATCH_ITEMS:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_GATHER_FOR):
                            await self._hurry.wait()
            elif last:
                return
            else:
                await self._news.wait()

    async def _write(self, batch: Batch) -> None:
        for wait in (*WAITS_BEFORE_RETRIES, None):
            try:
                await call(self._output.write, batch)
                return
            except Exception as error:
                if wait is None or isinstance(error, BrokenPipeError):
                    error.add_note(
                        f"The output {redact(self._name)} keeps failing. Its items are kept for the next run."
                    )
                    raise
                log.warning("The output %s failed, and is tried again: %s", redact(self._name), describe(error))
            await asyncio.sleep(wait)
