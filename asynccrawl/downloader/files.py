"""Streaming a body into a folder."""

import hashlib
import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from time import monotonic
from typing import BinaryIO
from urllib.parse import unquote

from ..disk import DiskThreads, create
from ..hop import Fault, Hop
from ..response import SavedFile

_WRITE_SIZE = 2**18
_UNSAFE = re.compile(r"[^\w.-]+")
_EXTENSION = re.compile(r"(\.tar)?\.[A-Za-z0-9]{1,8}$")

_parts_in_use: set[str] = set()


def file_name(url: str, body: bytes | None = None) -> str:
    """Short, safe on any file system, and distinct for distinct requests, even where case is ignored."""
    last = _UNSAFE.sub("_", unquote(url.partition("?")[0].rpartition("/")[2]))
    extension = match[0] if (match := _EXTENSION.search(last)) else ""
    stem = last.removesuffix(extension).replace(".", "_").strip("_-")[:40] or "index"
    return f"{stem}-{hashlib.sha256(url.encode() + b' ' + (body or b'')).hexdigest()[:20]}{extension}"


async def save(hop: Hop, folder: str, pieces: AsyncIterator[bytes], disks: DiskThreads) -> SavedFile:
    """The file appears under its name only when it is complete."""
    final = file_name(hop.url, hop.body)
    disk = disks.of(final)
    # The same name each time, so that what a killed run left is overwritten and does not pile up.
    name = next(name for n in count() if (name := os.path.join(folder, f".{final}.{n}.part")) not in _parts_in_use)
    _parts_in_use.add(name)
    part, buffer = _Part(name), bytearray()
    try:
        async for piece in pieces:
            buffer += piece
            if len(buffer) >= _WRITE_SIZE:
                await disk.run(part.write, buffer)
                buffer = bytearray()
                hop.deadline = monotonic() + hop.site.timeout
        return await disk.run(part.finish, buffer, Path(folder, final))
    except BaseException as error:
        disk.submit(part.discard)
        if isinstance(error, OSError) and type(error).__module__ == "builtins":
            raise Fault(f"the file cannot be saved in {folder}: {error}", passing=False) from None
        raise
    finally:
        _parts_in_use.discard(name)


class _Part:
    """A file being written. Its methods run in order on one thread, so `discard` follows any that is under way."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._digest = hashlib.sha256()
        self._size = 0

    def write(self, data: bytearray) -> BinaryIO:
        if self._file is None:
            self._file = create(self._path)
        self._file.write(data)
        self._digest.update(data)
        self._size += len(data)
        return self._file

    def finish(self, last: bytearray, path: Path) -> SavedFile:
        with self.write(last) as file:
            file.flush()
            os.fsync(file.fileno())
        os.replace(self._path, path)
        return SavedFile(path, self._size, self._digest.hexdigest())

    def discard(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
            with suppress(OSError):
                os.unlink(self._path)
