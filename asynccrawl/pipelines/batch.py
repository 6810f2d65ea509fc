"""A batch of items, decoded only as far as an output asks."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import chain, repeat
from operator import attrgetter, iadd
from typing import Any, overload

import msgspec
from msgspec import UNSET

from ..items import json_of
from ..kinds import Kind

Columns = dict[str, Sequence[Any]]  # for each field, its value in every item

_decode = msgspec.json.Decoder().decode
_encode_lines = msgspec.json.Encoder().encode_lines


@lru_cache(1024)
def _decode_hints(text: bytes) -> Any:
    return _decode(text or b"{}")


@lru_cache(64)
def row_decoder(fields: tuple[tuple[Any, ...], ...]) -> "msgspec.json.Decoder[Any]":
    """For objects with no other fields than these, each a name, a type and perhaps a default.

    It builds no dicts and checks the types as it goes. A row is a Struct with the attributes `_0`, `_1` and so on.
    Raises ValueError for a name that a Struct cannot have, such as one with a quote in it.
    """
    attributes: list[Any] = [(f"_{number}", *field[1:]) for number, field in enumerate(fields)]
    names = {attribute[0]: field[0] for attribute, field in zip(attributes, fields, strict=True)}
    return msgspec.json.Decoder(
        msgspec.defstruct("Row", attributes, rename=names, forbid_unknown_fields=True, gc=False)
    )


class Batch(Sequence[dict[str, Any]]):
    """Items from the journal, as dicts of JSON values. `start` is the first one's place."""

    following: "Batch | None" = None  # the next batch, for an output that `reads_ahead`, if it is waiting whole

    def __init__(self, start: int, entries: list[bytes]) -> None:
        self.start = start
        self.entries = entries  # as `items.encode` made them
        self.rejected: dict[int, str] = {}

    def reject(self, index: int, reason: str) -> None:
        """This item can never be stored. Once `write` has returned, it is reported as a failure and kept aside."""
        self.rejected[range(len(self))[index]] = reason

    def parts(self, size: int) -> Iterator["Batch"]:
        """Of at most about `size` bytes each. A power of two long, so that their statements come again."""
        sample = self.entries[:: 1 + len(self) // 50]
        count = 2 ** (size * len(sample) // (1 + sum(map(len, sample))) // 2).bit_length()
        return (Batch(self.start + at, self.entries[at : at + count]) for at in range(0, len(self), count))

    def joined(self, end: bytes = b"\n") -> bytes:
        """Each item as JSON, with `end` after it."""
        # If the first has hints, joining the entries to look for any would be in vain.
        if self.entries and b"\t" not in self.entries[0] and b"\t" not in (text := end.join([*self.entries, b""])):
            return text
        return end.join([*self.lines, b""])

    @cached_property
    def lines(self) -> list[bytes]:
        """Each item as JSON."""
        return [entry.partition(b"\t")[0] for entry in self.entries]

    @cached_property
    def hints(self) -> list[dict[str, Kind]]:
        """For each item, the kinds of the fields whose JSON values do not tell them. Not to be changed."""
        return list(map(_decode_hints, self._tails))

    @cached_property
    def hinted(self) -> set[str]:
        """The fields that have a hint in any item."""
        return set(chain.from_iterable(map(_decode_hints, self._distinct_tails)))

    @cached_property
    def _tails(self) -> list[bytes]:
        return list(map(bytes.removeprefix, self.entries, self.lines))

    @cached_property
    def _distinct_tails(self) -> set[bytes]:
        return set(self._tails)

    def hints_of(self, name: str) -> list[Kind | None]:
        kinds = {tail: _decode_hints(tail).get(name) for tail in self._distinct_tails}
        return list(map(kinds.__getitem__, self._tails))

    def columns(self, expected: Collection[str], raw: Collection[str] = ()) -> Columns:
        """The `expected` fields, then any others. None stands for a missing value.

        The fields in `raw` are left as JSON: their values are buffers, and never None.
        """
        try:
            return self._columns(expected, raw)
        except ValueError:
            names = dict.fromkeys(chain(expected, chain.from_iterable(self)))
            columns: Columns = {name: [item.get(name) for item in self] for name in names}
            return columns | {name: list(map(msgspec.json.encode, columns[name])) for name in raw}

    def _columns(self, names: Collection[str], raw: Collection[str]) -> Columns:
        fields = tuple((name, msgspec.Raw, b"null") if name in raw else (name, Any, None) for name in names)
        rows = row_decoder(fields).decode_lines(self.joined())
        cells: list[Any] = reduce(iadd, map(msgspec.structs.astuple, rows), [])
        return {name: cells[at :: len(names)] for at, name in enumerate(names)}

    def without(self, taken: Collection[str], kept: Collection[str]) -> tuple[bytes, Columns]:
        """Lines of JSON with only the `kept` fields, and the `taken` ones as `columns` gives them raw.

        No value is decoded. Raises ValueError if an item has any other field.
        """
        fields = [(name, msgspec.Raw, b"null") for name in taken] + [(name, msgspec.Raw, UNSET) for name in kept]
        rows = row_decoder(tuple(fields)).decode_lines(self.joined())
        columns: Columns = {}
        for at, name in enumerate(taken):
            columns[name] = list(map(attrgetter(f"_{at}"), rows))
            deque(map(setattr, rows, repeat(f"_{at}"), repeat(UNSET)), 0)
        return _encode_lines(rows), columns

    def fields(self) -> Collection[str]:
        """Those of the first item."""
        return _decode(json_of(self.entries[0])) if self.entries else ()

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
