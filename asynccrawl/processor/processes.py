"""A worker that is a process of our own.

The standard pool breaks for good when one worker dies, cannot stop one that hangs, and needs a `__main__` guard.
"""

import asyncio
import logging
import os
import signal
import sys

from ..job import Download, Processed
from .child import Reply, Setup
from .parent import Child, Lost
from .shipping import unship
from .work import failure, overdue

log = logging.getLogger("asynccrawl")

_START_TRIES = 8


class ProcessWorker:
    takes_two = True

    def __init__(self, shipped: bytes, live: bool, timeout: float) -> None:
        self._shipped = shipped
        self._live = live
        self._timeout = timeout
        self._child = Child(timeout)
        self._starting = asyncio.Lock()
        self._suspects: dict[int, Download] = {}  # by `id`: unfinished pages that a worker has died with

    async def start(self) -> None:
        """A worker that dies as it starts may have been killed from outside, which must not end the crawl."""
        setup = Setup(self._shipped, self._live, [os.fsencode(part) for part in sys.argv], _log_levels())
        for _ in range(_START_TRIES):
            await self._child.end()
            self._child = Child(self._timeout)
            if reply := await self._child.launch(setup):
                break
        if reply is None or reply.error:
            await self._child.end()
            cause = reply.error if reply else f"it {_how_it_ended(self._child.exit_code)}"
            raise RuntimeError(f"A worker process could not load the processor: {cause}")
        _log(reply)

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        async with self._starting:
            if not self._child.is_usable:
                await self.start()
        child = self._child
        reply = await child.run(downloads)
        if isinstance(reply, Lost):
            return self._blame(downloads, reply, child)
        for download in downloads if self._suspects else ():
            self._suspects.pop(id(download), None)
        if reply.error and len(downloads) == 1:
            return [Processed(error=reply.error)]
        if reply.error:
            return [result for download in downloads for result in await self.run([download]) or [None]]
        if reply.logs:
            _log(reply)
        return [_with_live_items(result) for result in reply.results] if self._live else [*reply.results]

    def _blame(self, downloads: list[Download], lost: Lost, child: Child) -> list[Processed | None]:
        """Only the page in hand fails. The results of those before it went with the worker, so they run again."""
        if lost.page is None:
            return []
        in_hand, ending = downloads[lost.page], _how_it_ended(child.exit_code)
        # One death proves nothing against a page: the system may have been short of memory.
        if self._suspects.pop(id(in_hand), None) is None and not lost.overdue:
            self._suspects[id(in_hand)] = in_hand
            log.warning("A worker process %s, so it is replaced and its pages run again", ending)
            return []
        result = overdue(self._timeout) if lost.overdue else Processed(error=f"its worker process {ending}")
        return [*[None] * lost.page, result]

    async def close(self) -> None:
        await self._child.end()


def _with_live_items(result: Processed) -> Processed:
    try:
        result.items = unship(result.items[0]) if result.items else []
    except Exception as error:
        return failure(error)
    return result


def _how_it_ended(code: int | None) -> str:
    if code is not None and code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code}"


def _log_levels() -> dict[str, int]:
    loggers = list(logging.root.manager.loggerDict.items())
    levels = {name: logger.level for name, logger in loggers if isinstance(logger, logging.Logger) and logger.level}
    return {"": logging.root.level} | levels


def _log(reply: Reply) -> None:
    for fields in reply.logs:
        logging.getLogger(fields["name"]).handle(logging.makeLogRecord(fields))
