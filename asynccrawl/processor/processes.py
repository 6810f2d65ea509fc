"""A worker that is a process of our own.

The standard pool breaks for good when one worker dies, cannot stop one that hangs, and needs a `__main__` guard.
"""

import asyncio
import logging
import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from time import monotonic
from typing import BinaryIO

import msgspec

from ..job import Download, Processed
from .child import INDEX, LENGTH, PROGRESS_SIZE, SINCE, TRAY_SIZE, Order, Reply, Setup
from .shipping import pack, unship
from .work import failure, overdue

log = logging.getLogger("asynccrawl")

_START = "import sys; sys.path[:] = sys.argv[4:]; from {}.child import main; main(*map(int, sys.argv[1:4]))"
_START_TIMEOUT = 120.0
_START_TRIES = 8
_GRACE = 0.5
_decode_reply = msgspec.msgpack.Decoder(Reply).decode


class _Channel(asyncio.Protocol):
    """One message out, one reply back. The reply is None if the worker has gone."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.closed = False
        self._buffer = bytearray()
        self._reply: asyncio.Future[Reply | None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def ask(self, message: bytes) -> asyncio.Future[Reply | None]:
        self._reply = asyncio.get_running_loop().create_future()
        if self.closed:
            self._reply.set_result(None)
        else:
            self.transport.writelines((LENGTH.pack(len(message)), message))
        return self._reply

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        if len(buffer) >= LENGTH.size and len(buffer) >= LENGTH.size + LENGTH.unpack_from(buffer)[0]:
            self._buffer = bytearray()
            self._answer(_decode_reply(memoryview(buffer)[LENGTH.size :]))

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._answer(None)

    def _answer(self, reply: Reply | None) -> None:
        if self._reply is not None and not self._reply.done():
            self._reply.set_result(reply)


class ProcessWorker:
    def __init__(self, shipped: bytes, live: bool, timeout: float) -> None:
        self._shipped = shipped
        self._live = live
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._channel = _Channel()
        self._held = ExitStack()
        self._busy = False
        self._suspects: list[Download] = []  # pages of the current batch that a worker has died with

    async def start(self) -> None:
        """A worker that dies as it starts may have been killed from outside, which must not end the crawl."""
        for _ in range(_START_TRIES):
            if reply := await self._launch():
                break
        if reply is None or reply.error:
            cause = reply.error if reply else f"it {_how_it_ended(await self.close())}"
            raise RuntimeError(f"A worker process could not load the processor: {cause}")
        _log(reply)
        self._busy = False

    async def _launch(self) -> Reply | None:
        await self.close()
        ours, theirs = socket.socketpair()
        self._held.enter_context(ours)
        their_lifeline, our_lifeline = os.pipe()
        self._held.callback(os.close, our_lifeline)
        with theirs, _memory_file() as shared, open(their_lifeline, "rb", buffering=0):
            shared.truncate(PROGRESS_SIZE + TRAY_SIZE)
            self._shared = self._held.enter_context(mmap.mmap(shared.fileno(), 0))
            self._progress = memoryview(self._shared)[:PROGRESS_SIZE].cast("d")
            self._held.callback(self._progress.release)
            fds = (theirs.fileno(), shared.fileno(), their_lifeline)
            command = [sys.executable, "-c", _START.format(__package__), *map(str, (*fds, *sys.path))]
            # In a session of its own, so that Ctrl-C cannot reach it while it starts.
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=fds, start_new_session=True)
        self._busy = True
        _, self._channel = await asyncio.get_running_loop().create_unix_connection(_Channel, sock=ours)
        setup = Setup(self._shipped, self._live, [os.fsencode(part) for part in sys.argv], _log_levels())
        return await asyncio.wait_for(self._channel.ask(msgspec.msgpack.encode(setup)), _START_TIMEOUT)

    async def run(self, downloads: list[Download]) -> list[Processed | None]:
        if self._process is None or self._channel.closed:
            await self.start()
        progress = self._progress
        progress[SINCE], progress[INDEX] = monotonic(), -1
        self._busy = True
        answer = self._channel.ask(self._serve(downloads))
        while not answer.done():
            index, waited = int(progress[INDEX]), max(0.0, monotonic() - progress[SINCE])
            if waited >= self._timeout:
                await self.close()
                return _blame(index, overdue(self._timeout))
            await asyncio.wait([answer], timeout=self._timeout - waited)
        self._busy = False
        reply = answer.result()
        if reply is None:
            return await self._died(downloads, int(progress[INDEX]))
        self._suspects.clear()
        if reply.logs:
            _log(reply)
        return [_with_live_items(result) for result in reply.results] if self._live else [*reply.results]

    def _serve(self, downloads: list[Download]) -> bytes:
        """Lay the pages on the tray, one at a time so that each is copied while the CPU's cache still holds it."""
        tray, room = self._shared, TRAY_SIZE
        tray.seek(PROGRESS_SIZE)
        order: Order = []
        for packed in map(pack, downloads):
            if len(packed) <= room:
                room -= len(packed)
                order.append(tray.write(packed))
            else:
                order.append(packed)
        return pack(order)

    async def _died(self, downloads: list[Download], index: int) -> list[Processed | None]:
        """One death proves nothing against the page in hand: the system may have been short of memory."""
        code = await self.close()
        if index >= 0 and not any(suspect is downloads[index] for suspect in self._suspects):
            self._suspects.append(downloads[index])
            log.warning("A worker process %s, so it is replaced and its pages run again", _how_it_ended(code))
            return []
        self._suspects.clear()
        return _blame(index, Processed(error=f"its worker process {_how_it_ended(code)}"))

    async def close(self) -> int | None:
        """Returns the process's exit code."""
        process = self._process
        if hasattr(self._channel, "transport"):
            self._channel.transport.abort()
        if process is not None:
            # An idle worker leaves by itself, and runs the exit handlers of the user's modules.
            kill_at = monotonic() + (0 if self._busy else _GRACE)
            while process.poll() is None:
                if monotonic() >= kill_at:
                    process.kill()
                await asyncio.sleep(0.001)
        await asyncio.sleep(0)
        self._process, self._channel = None, _Channel()
        with suppress(OSError):
            self._held.close()
        return None if process is None else process.returncode


def _memory_file() -> BinaryIO:
    return open(os.memfd_create("asynccrawl"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _blame(index: int, result: Processed) -> list[Processed | None]:
    """Only the page in hand fails. The results of those before it went with the worker, so they run again."""
    return [*[None] * index, result] if index >= 0 else []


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
