"""Items in a file, one JSON object to a line."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from typing import BinaryIO

from ..disk import DiskThread, in_thread
from .appended import CHUNK_BYTES, AppendedFile
from .files import OutputChanged, output_path, refuse_existing, refuse_if_busy
from .output import Batch, Opening

_GZIP = 31  # zlib's `wbits` for it
_GZIP_START = b"\x1f\x8b\x08"


class JsonLines:
    """Appends. If the name ends in `.gz`, each batch is whole members of a gzip file."""

    bulk = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = output_path(path)
        self.name = str(self.path)
        self._gzipped = os.fspath(path).lower().endswith(".gz")
        self._file = AppendedFile(self.path)
        self._checked: Opening | None = None

    @property
    def mark(self) -> bytes:
        return self._file.mark

    async def check(self, opening: Opening) -> None:
        self._lacks_line_end = await in_thread(self._inspect, opening)
        self._checked = opening

    async def open(self, opening: Opening) -> None:
        if self._checked is not opening:
            await self.check(opening)
        self._checked = None
        async with AsyncExitStack() as stack:
            self._disk = DiskThread()
            stack.push_async_callback(self._disk.close)
            await self._file.open(stack, self._disk, opening.durable)
            if self._lacks_line_end:
                await self._append([b"\n"])
            self._stack = stack.pop_all()

    async def write(self, items: Batch) -> None:
        await self._append(part.joined() for part in items.parts(CHUNK_BYTES))

    async def close(self) -> None:
        try:
            if self._gzipped and not self._file.size:
                # Not kept in the mark: to the next run it is a torn tail that holds nothing.
                await self._append([b""])
        finally:
            await self._stack.aclose()

    async def _append(self, texts: Iterable[bytes]) -> None:
        await self._file.append((zlib.compress(text, 6, _GZIP) for text in texts) if self._gzipped else texts)

    def _inspect(self, opening: Opening) -> bool:
        """Choose what to keep of the file. True if that does not end with a line break."""
        refuse_existing(self.path, opening)
        refuse_if_busy(self.path, self.path)
        if opening.mark is not None:
            if not (self._file.keep_marked(opening.mark) and self._tail_is_from(opening.unwritten)):
                raise OutputChanged.of(self.path)
            return False
        self._file.keep(*([] if opening.append else [0]))
        if not self._file.size:
            return False
        try:
            with gzip.open(self.path) if self._gzipped else self.path.open("rb") as file:
                _check_first_line(file)
                file.seek(0 if self._gzipped else self._file.size - 1)
                # A gzip file is read to its end, which also tells whether it is whole.
                last = b"\n"
                while block := file.read(CHUNK_BYTES):
                    last = block[-1:]
                return last != b"\n"
        except (gzip.BadGzipFile, zlib.error, EOFError):
            raise ValueError(f"Nothing can be added to {self.path}: it is not a whole gzip file") from None
        except ValueError as error:
            raise ValueError(f"Nothing can be added to {self.path}: {error}") from None

    def _tail_is_from(self, unwritten: Batch) -> bool:
        """Whether all that follows the mark is the start of what the journal has next."""
        if not self.path.exists():
            return True
        expected, at = unwritten.joined(), 0
        with self.path.open("rb") as file:
            file.seek(self._file.size)
            try:
                for block in _inflate(file) if self._gzipped else [file.read(len(expected) + 1)]:
                    if not expected.startswith(block, at):
                        return False
                    at += len(block)
            except zlib.error:
                return False
            except EOFError:
                pass
        return True


def _check_first_line(file: io.BufferedIOBase) -> None:
    line = next(filter(None, (line.removeprefix(codecs.BOM_UTF8).strip() for line in file)), b"{}")
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("it is UTF-16. Save it as UTF-8")
    if line.startswith(b"["):
        raise ValueError("it holds a JSON array, and not one object to a line. Give it a name that ends in .json")
    # The json module, since it takes the NaN that it writes.
    with suppress(ValueError):
        if isinstance(json.loads(line.decode()), dict):
            return
    raise ValueError("its first line is not a whole JSON object in UTF-8. Name another file")


def _inflate(file: BinaryIO) -> Iterator[bytes]:
    """Unlike the gzip module, this gives all that a torn member holds before it raises EOFError."""
    member = None
    while data := file.read(2**16):
        while data:
            if member is None:
                if not _GZIP_START.startswith(data[:3]):
                    raise zlib.error("not gzip")
                member = zlib.decompressobj(_GZIP)
            yield member.decompress(data)
            data = member.unused_data
            if member.eof:
                member = None
    if member is not None:
        raise EOFError
