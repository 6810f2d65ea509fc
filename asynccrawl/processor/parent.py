"""One worker process from its start to its end, as its parent sees it."""

import asyncio
import mmap
import os
import socket
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack, suppress
from time import monotonic
from typing import BinaryIO, NamedTuple

import msgspec

from ..calls import describe
from ..job import Download
from .child import BATCH, INDEX, LENGTH, PROGRESS_SIZE, SHARED_SIZE, SINCE, TRAY_SIZE, Order, Reply, Setup, tray_of
from .shipping import pack

_START = "import sys; sys.path[:] = sys.argv[4:]; from {}.child import main; main(*map(int, sys.argv[1:4]))"
_START_TIMEOUT = 120.0
_GRACE = 0.5
_decode_reply = msgspec.msgpack.Decoder(Reply).decode


class Lost(NamedTuple):
    """The process ended before it answered a batch."""

    page: int | None  # the index of the page in hand, if that was of this batch
    overdue: bool


def _read_reply(message: bytearray) -> Reply:
    try:
        return _decode_reply(message)
    except Exception as error:
        return Reply(error=f"the reply of its worker process cannot be read: {describe(error)}")


class _Channel(asyncio.Protocol):
    """Each message gets one reply, in order. The reply is None if the worker has gone."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.closed = False
        self.awaited = deque[asyncio.Future[Reply | None]]()
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def ask(self, message: bytes) -> asyncio.Future[Reply | None]:
        reply: asyncio.Future[Reply | None] = asyncio.get_running_loop().create_future()
        if self.closed:
            reply.set_result(None)
        else:
            self.awaited.append(reply)
            if not self.transport.is_closing():
                self.transport.writelines((LENGTH.pack(len(message)), message))
        return reply

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= LENGTH.size and len(buffer) >= (end := LENGTH.size + LENGTH.unpack_from(buffer)[0]):
            self._answer(_read_reply(buffer[LENGTH.size : end]))
            del buffer[:end]

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        while self.awaited:
            self._answer(None)

    def _answer(self, reply: Reply | None) -> None:
        if not (awaited := self.awaited.popleft()).done():
            awaited.set_result(reply)


class Child:
    """It may be given a second batch while it works on one, and no more."""

    def __init__(self, timeout: float) -> None:
        self.exit_code: int | None = None
        self.is_ready = False
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._channel = _Channel()
        self._held = ExitStack()
        self._batches = 0
        self._in_hand: tuple[int, int] | None = None  # the batch and the page, once it is ending
        self._overdue = False
        self._kill_at = 0.0

    @property
    def is_usable(self) -> bool:
        return self.is_ready and self._in_hand is None and not self._channel.closed

    async def launch(self, setup: Setup) -> Reply | None:
        ours, theirs = socket.socketpair()
        self._held.enter_context(ours)
        their_lifeline, our_lifeline = os.pipe()
        self._held.callback(os.close, our_lifeline)
        with theirs, _memory_file() as shared, open(their_lifeline, "rb", buffering=0):
            shared.truncate(SHARED_SIZE)
            self._shared = self._held.enter_context(mmap.mmap(shared.fileno(), 0))
            self._progress = memoryview(self._shared)[:PROGRESS_SIZE].cast("d")
            self._held.callback(self._progress.release)
            self._progress[INDEX] = -1
            fds = (theirs.fileno(), shared.fileno(), their_lifeline)
            command = [sys.executable, "-c", _START.format(__package__), *map(str, (*fds, *sys.path))]
            # In a session of its own, so that Ctrl-C cannot reach it while it starts.
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=fds, start_new_session=True)
        _, self._channel = await asyncio.get_running_loop().create_unix_connection(_Channel, sock=ours)
        reply = await asyncio.wait_for(self._channel.ask(msgspec.msgpack.encode(setup)), _START_TIMEOUT)
        self.is_ready = reply is not None and not reply.error
        return reply

    async def run(self, downloads: list[Download]) -> Reply | Lost:
        progress, number = self._progress, self._batches
        if not self._channel.awaited:
            progress[SINCE] = monotonic()
        answer = self._channel.ask(self._serve(downloads, number))
        self._batches += 1
        while not answer.done() and self._in_hand is None:
            in_hand, waited = self._look(), max(0.0, monotonic() - progress[SINCE])
            if waited < self._timeout:
                await asyncio.wait([answer], timeout=self._timeout - waited)
            else:
                self._in_hand, self._overdue = in_hand, True
        if answer.done() and (reply := answer.result()):
            return reply
        await self.end()
        assert self._in_hand is not None
        batch, index = self._in_hand
        return Lost(index if batch == number and index >= 0 else None, self._overdue)

    def _look(self) -> tuple[int, int]:
        return int(self._progress[BATCH]), int(self._progress[INDEX])

    def _serve(self, downloads: list[Download], number: int) -> bytes:
        """Lay the pages on a tray, one at a time so that each is copied while the CPU's cache still holds it."""
        tray, room = self._shared, TRAY_SIZE
        tray.seek(tray_of(number))
        order: Order = []
        for packed in map(pack, downloads):
            if len(packed) <= room:
                room -= len(packed)
                order.append(tray.write(packed))
            else:
                order.append(packed)
        return pack(order)

    async def end(self) -> None:
        if self._in_hand is None:
            self._in_hand = self._look() if self._process else (-1, -1)
            if self.is_ready and not self._channel.awaited:
                # An idle worker leaves by itself, and runs the exit handlers of the user's modules.
                self._kill_at = monotonic() + _GRACE
        if hasattr(self._channel, "transport"):
            self._channel.transport.abort()
        while self._process is not None and self._process.poll() is None:
            if monotonic() >= self._kill_at:
                self._process.kill()
            await asyncio.sleep(0.001)
        await asyncio.sleep(0)
        self.exit_code = self._process.returncode if self._process else None
        with suppress(OSError):
            self._held.close()


def _memory_file() -> BinaryIO:
    return open(os.memfd_create("asynccrawl"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
