"""A worker process, and the messages that it trades with its parent."""

import gc
import logging
import math
import mmap
import os
import signal
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from itertools import count
from time import monotonic
from typing import Any, BinaryIO

import msgspec

from ..calls import traceback_of
from ..job import Download, Processed
from .shipping import ship, unpack_download, unship
from .work import YOUNG_OBJECTS, failure, keep_heap_warm, process

LENGTH = struct.Struct("<Q")
# Shared memory starts with three doubles, which can be read after a crash: the batch and the page in hand, and since
# when. Each is set in one store, where `struct.pack_into` would first zero them in plain view of the other process.
BATCH, INDEX, SINCE, PROGRESS_SIZE = 0, 1, 2, 24
# Two trays follow, which carry batches in turn. A socket holds only 200 kB, so the worker would wait for each piece.
TRAY_SIZE = 16 * 2**20
SHARED_SIZE = PROGRESS_SIZE + 2 * TRAY_SIZE
# A batch: for each page its length on the tray, or the page itself if the tray had no room for it.
Order = list[int | bytes]
_decode_order = msgspec.msgpack.Decoder(Order).decode


class Setup(msgspec.Struct):
    processor: bytes
    live: bool
    argv: list[bytes]
    log_levels: dict[str, int]


class Reply(msgspec.Struct, array_like=True):
    """With `live`, each result's items are one shipped list."""

    results: list[Processed] = []
    logs: list[dict[str, Any]] = []
    error: str | None = None


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[dict[str, Any]] = []

    def emit(self, record: logging.LogRecord) -> None:
        fields = {name: value for name, value in vars(record).items() if type(value) in (str, int, float, bool)}
        fields |= {"msg": self.format(record), "exc_text": None, "stack_info": None}
        self.records.append({_sendable(str(name)): _sendable(value) for name, value in fields.items()})


def _sendable(value: Any) -> Any:
    """MessagePack holds neither half of a surrogate pair nor a huge integer."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return str(value) if type(value) is int and value.bit_length() > 63 else value


def tray_of(batch: int) -> int:
    return PROGRESS_SIZE + batch % 2 * TRAY_SIZE


def main(channel_fd: int, shared_fd: int, lifeline_fd: int) -> None:
    # A service manager signals every process, and the parent decides how the crawl ends. A handler, unlike SIG_IGN, is
    # not inherited by programs that the processor starts.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    for fd in (channel_fd, shared_fd, lifeline_fd):
        os.set_inheritable(fd, False)
    _die_with_parent(lifeline_fd)
    keep_heap_warm()
    with socket.socket(fileno=channel_fd) as channel, channel.makefile("rb") as incoming:
        try:
            _serve(channel, incoming, memoryview(mmap.mmap(shared_fd, 0)))
        except (EOFError, ConnectionError):
            return


def _die_with_parent(lifeline_fd: int) -> None:
    """The pipe closes when the parent ends, however it ends."""
    if sys.platform == "linux":
        import fcntl

        # The kernel does the killing, so it works even in a regular expression that never lets go of the GIL.
        fcntl.fcntl(lifeline_fd, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline_fd, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline_fd, fcntl.F_SETFL, os.O_ASYNC)
    else:
        threading.Thread(target=lambda: os.read(lifeline_fd, 1) or os._exit(1), daemon=True).start()


def _serve(channel: socket.socket, incoming: BinaryIO, shared: memoryview) -> None:
    progress = shared[:PROGRESS_SIZE].cast("d")
    collector = _Collector()
    encode = msgspec.msgpack.Encoder().encode

    def reply(results: list[Processed], error: str | None = None) -> None:
        logs, collector.records = collector.records, []
        message = encode(Reply(results, logs, error))
        sys.stdout.flush()
        channel.sendall(LENGTH.pack(len(message)) + message)

    setup = msgspec.msgpack.decode(_read(incoming), type=Setup)
    sys.argv = list(map(os.fsdecode, setup.argv))
    for name, level in setup.log_levels.items():
        logging.getLogger(name).setLevel(level)
    logging.getLogger().addHandler(collector)
    try:
        processor = unship(setup.processor)
    except BaseException as error:
        return reply([], traceback_of(error))
    # This process is ours, and what is loaded by now lives as long as it does.
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    reply([])
    for batch in count():
        progress[SINCE], progress[INDEX], progress[BATCH] = monotonic(), -1, batch
        results = []
        for index, download in enumerate(_downloads(_decode_order(_read(incoming)), shared[tray_of(batch) :])):
            progress[SINCE], progress[INDEX] = monotonic(), index
            result = process(processor, download, setup.live)
            if setup.live and result.items:
                try:
                    result.items = [ship(result.items)]
                except Exception as error:
                    result = failure(error)
            results.append(result)
        progress[SINCE] = math.inf
        reply(results)


def _downloads(order: Order, tray: memoryview) -> Iterator[Download]:
    end = 0
    for page in order:
        yield unpack_download(tray[end : (end := end + page)] if isinstance(page, int) else page)


def _read(incoming: BinaryIO) -> bytes:
    header = incoming.read(LENGTH.size)
    size = LENGTH.unpack(header)[0] if len(header) == LENGTH.size else 0
    message = incoming.read(size)
    if not size or len(message) < size:
        raise EOFError
    return message
