"""The file that keeps the items that an output could not store."""

import os
from pathlib import Path

import msgspec

from ..items import to_json
from .files import naming
from .keys import places_of
from .output import Batch, Output

_START = b'{"output":'


def rejects_path(output: Output) -> Path:
    return Path(getattr(output, "rejects", None) or "rejected-items.jsonl").expanduser().absolute()


def holds_something_else(path: Path) -> bool:
    """Blocks. A crash may have cut even the first record short."""
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return not _START.startswith(file.readline(len(_START)).strip())


class _Record(msgspec.Struct):
    output: str
    place: str
    reason: str
    item: msgspec.Raw


class Rejects:
    def __init__(self, path: Path, output: str, crawl: str) -> None:
        self.path = path
        self._output = output
        self._crawl = crawl
        self._kept: set[str] | None = None  # by earlier runs, which may have died before their cursors moved

    def keep(self, items: Batch) -> None:
        """Blocks. Append the batch's rejected items, each once."""
        places = places_of(items, self._crawl)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with naming(self.path), self.path.open("a+b") as file:
            lines = []
            if self._kept is None:
                self._kept, line = set(), b"\n"
                file.seek(0)
                for line in file:
                    self._recall(line, self._kept)
                if not line.endswith(b"\n"):
                    lines.append(b"")
            for index, reason in sorted(items.rejected.items()):
                if places[index] not in self._kept:
                    lines.append(to_json(_Record(self._output, places[index], reason, msgspec.Raw(items.lines[index]))))
            file.write(b"\n".join([*lines, b""]))
            file.flush()
            os.fsync(file.fileno())

    def _recall(self, line: bytes, kept: set[str]) -> None:
        try:
            record = msgspec.json.decode(line, type=_Record)
        except msgspec.DecodeError:
            return
        if record.output == self._output and record.place.startswith(self._crawl):
            kept.add(record.place)
