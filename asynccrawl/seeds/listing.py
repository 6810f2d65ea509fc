"""What a sitemap or a feed lists."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from ..disk import in_thread
from ..extract.dates import parse_datetime


class Entry(Struct, gc=False):
    url: str
    date: str | None
    number: int  # of its line in a text, or among the entries of XML
    title: str | None = None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    is_index: bool = False
    fault: str | None = None  # why the entries may not be all
    unit: str = "line"
    find_lines: Callable[[], list[int]] | None = None
    _lines: list[int] | None = None

    async def place_of(self, entry: Entry) -> str:
        """Where a person would look for it. A sitemap is parsed again for that, since few have a bad entry."""
        if self.find_lines is None:
            return f"{self.unit} {entry.number}"
        if self._lines is None:
            self._lines = await in_thread(self.find_lines)
        return f"line {self._lines[entry.number]}"


def moment_of(text: str | None) -> datetime | None:
    try:
        return parse_datetime(text[:100]) if text else None
    except ValueError:
        return None
