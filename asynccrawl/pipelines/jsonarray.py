"""Items in one JSON array."""

from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from .spooled import Blocks, Spooled


class JsonArray(Spooled):
    def _build(self, blocks: Blocks, file: BinaryIO) -> None:
        file.write(b"[\n")
        for number, block in enumerate(blocks()):
            file.write(b",\n" if number else b"")
            file.write(memoryview(block.replace(b"\n", b",\n"))[:-2])
        file.write(b"\n]\n")

    def _read(self) -> Iterator[bytes]:
        try:
            items = msgspec.json.decode(self.path.read_text("utf-8-sig"), type=list[msgspec.Raw])
        except ValueError as error:
            raise ValueError(f"it is not a JSON array in UTF-8 ({error})") from None
        for item in items:
            yield msgspec.json.format(item, indent=-1)
