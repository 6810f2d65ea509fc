"""Items in one JSON array."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

import msgspec

from .batch import Batch
from .building import Block, Format
from .spooled import Spooled

# The spool has its commas already, so that building is copying.
_BETWEEN = b",\n"


class JsonArray(Spooled):
    def _format(self) -> Format:
        return _Array()

    def _spooled(self, items: Batch) -> bytes:
        return items.joined(_BETWEEN)

    def _read(self) -> Iterator[bytes]:
        try:
            items = msgspec.json.decode(self.path.read_text("utf-8-sig"), type=list[msgspec.Raw])
        except ValueError as error:
            raise ValueError(f"it is not a JSON array in UTF-8 ({error})") from None
        for item in items:
            yield msgspec.json.format(item, indent=-1) + _BETWEEN


class _Array:
    block_bytes = 2**19

    def begin(self, file: BinaryIO, stack: ExitStack) -> None:
        self._file, self._between = file, b""
        file.write(b"[\n")

    def add(self, block: Block) -> bool:
        self._file.write(self._between)
        self._file.write(memoryview(block.data)[: -len(_BETWEEN)])
        self._between = _BETWEEN
        return True

    def survey(self, block: Block) -> None:
        pass

    def end(self) -> None:
        self._file.write(b"\n]\n")
