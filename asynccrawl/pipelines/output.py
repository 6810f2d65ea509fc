"""What an output is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, overload

import msgspec


class Batch(Sequence[dict[str, Any]]):
    """Items from the journal, as dicts of JSON values. `lines` has them as JSON; `start` is the first one's place."""

    def __init__(self, start: int, lines: list[bytes]) -> None:
        self.start = start
        self.lines = lines

    @cached_property
    def _items(self) -> list[dict[str, Any]]:
        return list(map(msgspec.json.decode, self.lines))

    def __len__(self) -> int:
        return len(self.lines)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...

    def __getitem__(self, index: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return self._items[index]


@dataclass(frozen=True)
class Opening:
    """What an output is told as a run starts."""

    crawl: str  # with a batch's `start`, this names an item among those of all crawls
    mark: bytes | None  # the output's own `mark` as of its cursor; None if this crawl has never opened it
    overwrite: bool
    append: bool


class Output(Protocol):
    """Writes batches. If `write` raises, it is given the same batch again.

    All else is optional. `async check(opening)` may refuse before any output has changed anything.
    `async open(opening)` and `async close()` are called as each run starts and ends. `name` ties it to its cursor.
    `mark`, as bytes, is saved with the cursor after `open` and each `write`, and comes back in the next `Opening`.
    """

    async def write(self, items: Batch) -> None: ...
