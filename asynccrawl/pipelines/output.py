"""What an output is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, repeat
from typing import Any, Protocol, overload

import msgspec

from ..kinds import Kind
from ..remote.outage import Outage as Outage

_decode = msgspec.json.Decoder().decode


@lru_cache(1024)
def _decode_hints(text: bytes) -> Any:
    return _decode(text or b"{}")


@lru_cache(64)
def _row_decoder(fields: tuple[str, ...]) -> Callable[[bytes], msgspec.Struct]:
    """For objects with exactly these fields. It builds no dicts, and so takes a third less time."""
    names = {f"_{number}": name for number, name in enumerate(fields)}
    row = msgspec.defstruct("Row", names, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode


class Batch(Sequence[dict[str, Any]]):
    """Items from the journal, as dicts of JSON values. `start` is the first one's place."""

    def __init__(self, start: int, entries: list[bytes]) -> None:
        self.start = start
        self.entries = entries  # as `items.encode` made them
        self.rejected: dict[int, str] = {}

    def reject(self, index: int, reason: str) -> None:
        """This item can never be stored. Once `write` has returned, it is reported as a failure and kept aside."""
        self.rejected[range(len(self))[index]] = reason

    @cached_property
    def lines(self) -> list[bytes]:
        """Each item as JSON."""
        return [entry.partition(b"\t")[0] for entry in self.entries]

    @cached_property
    def hints(self) -> list[dict[str, Kind]]:
        """For each item, the kinds of the fields whose JSON values do not tell them. Not to be changed."""
        return [_decode_hints(entry[len(line) :]) for line, entry in zip(self.lines, self.entries, strict=True)]

    def hints_of(self, name: str) -> list[Kind | None]:
        return list(map(dict.get, self.hints, repeat(name)))

    @cached_property
    def uniform(self) -> dict[str, Sequence[Any]] | None:
        """`columns()`, if every item has the same fields."""
        fields = tuple(_decode(self.lines[0])) if self.entries else ()
        try:
            rows = list(map(_row_decoder(fields), self.lines))
        except ValueError:
            # Also for a name that a Struct cannot have, such as one with a quote in it.
            return None
        return dict(zip(fields, zip(*map(msgspec.structs.astuple, rows), strict=True), strict=True))

    def columns(self) -> dict[str, Sequence[Any]]:
        """For each field that any item has, its value in every item, or None."""
        return self.uniform or {name: self.column(name) for name in dict.fromkeys(chain.from_iterable(self))}

    def column(self, name: str) -> Sequence[Any]:
        return (self.uniform or {}).get(name) or [item.get(name) for item in self]

    @cached_property
    def _items(self) -> list[dict[str, Any]]:
        return list(map(_decode, self.lines))

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._items)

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
    mark: bytes | None = None  # the output's own `mark` as of its cursor; None if this crawl has never opened it
    overwrite: bool = False
    append: bool = False
    durable: bool = False  # the state outlives this process
    unwritten: Batch = field(default_factory=lambda: Batch(0, []))  # what a crash may have left half written
    shared: bool = False  # other machines may have written this output, and may take it over


class Output(Protocol):
    """Writes batches. If `write` raises, it is given the same batch again.

    All else is optional. `async check(opening)` may refuse before any output has changed anything.
    `async open(opening)` and `async close()` are called as each run starts and ends. `name` ties it to its cursor.
    `mark`, as bytes, is saved with the cursor after `open` and each `write`, and comes back in the next `Opening`.
    `remote = True` lets a stopping crawl cancel a `write` that hangs. `rejects` is the file for rejected items.
    """

    async def write(self, items: Batch) -> None: ...
