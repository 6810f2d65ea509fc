"""The lines of a file or a pipe, read off the loop and a piece at a time."""

import codecs
import io
import os
import select
import stat
from collections import deque
from pathlib import Path

from ..disk import DiskThread
from ..source import SeedError

_PIECE = 2**16
_LONGEST_LINE = 2**24
# A thread cannot be cancelled, so it waits for a silent pipe only this long at a time.
_WAIT = 0.02


class Lines:
    """With no `path`, standard input. Whatever was read stays in `waiting` until it is taken, even if cancelled."""

    def __init__(self, path: Path | None, name: str, encoding: str) -> None:
        self.waiting: deque[str] = deque()
        self.number = 1  # of the first line that is waiting
        self.ended = False
        self.is_pipe = path is None
        self._path = path
        self._name = name
        self._encoding = encoding
        self._file: io.FileIO | None = None
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("surrogateescape"), True)
        self._rest = ""

    def take(self) -> str:
        self.number += 1
        return self.waiting.popleft()

    async def read(self, disk: DiskThread) -> None:
        await disk.run(self._read)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _read(self) -> None:
        if self._file is None:
            self._file = io.FileIO(0, closefd=False) if self._path is None else io.FileIO(self._path, opener=_at_once)
            self.is_pipe = self.is_pipe or not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        if self.is_pipe and os.name == "posix" and not _is_ready(self._file):
            return
        piece = self._file.read(_PIECE)
        if piece is None:
            return
        try:
            text = self._decoder.decode(piece, final=not piece)
        except UnicodeError as error:
            raise SeedError(f"{self._name} is not {self._encoding} ({error}); pass its encoding=") from None
        *whole, self._rest = (self._rest + text).split("\n")
        self.waiting += whole
        if len(self._rest) > _LONGEST_LINE:
            number = self.number + len(self.waiting)
            raise SeedError(f"{self._name}, line {number}: it is over 16 MB long; give each seed its own line")
        if not piece:
            self.waiting.append(self._rest)
            self.ended = True


def _at_once(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for its writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _is_ready(file: io.FileIO) -> bool:
    # Unlike `select`, this takes the high descriptors of a process with many sockets.
    poll = select.poll()
    poll.register(file, select.POLLIN)
    return bool(poll.poll(_WAIT * 1000))
