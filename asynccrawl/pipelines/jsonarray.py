"""Items in one JSON array."""

from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from .spooled import Batches, Spooled


class JsonArray(Spooled):
    def _build(self, batches: Batches, file: BinaryIO) -> None:
        file.write(b"[")
        for batch in batches():
            file.write(b",\n" if batch.start else b"\n")
            file.write(b",\n".join(batch.lines))
        file.write(b"\n]\n")

    def _read(self) -> Iterator[bytes]:
        try:
            items = msgspec.json.decode(self.path.read_text("utf-8-sig"), type=list[msgspec.Raw])
        except ValueError as error:
            raise ValueError(f"it is not a JSON array in UTF-8 ({error})") from None
        for item in items:
            yield msgspec.json.format(item, indent=-1)
