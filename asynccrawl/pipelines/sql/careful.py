"""The sure way to rows, for any items: it changes the table to suit them, and rejects those that still do not fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...items import to_json
from ...kinds import Kind
from ...remote.database import PLACE, Column, Refusal, Row
from ..batch import Batch
from ..keys import keys_of, places_of
from .table import Table
from .values import EXACT_IN_FLOAT, column_kind, go_in_as_they_are, offsets_of, stored


@dataclass
class Rows:
    """Items that have the same fields."""

    indexes: list[int]
    columns: list[Column]
    rows: list[Row]

    def part(self, start: int, end: int | None) -> "Rows":
        return Rows(self.indexes[start:end], self.columns, self.rows[start:end])


async def careful_rows(table: Table, items: Batch, crawl: str) -> list[Rows]:
    """In an order that leaves the last of each key standing."""
    if table.shape is None:
        await _create(table, items)
    places = places_of(items, crawl)
    while True:
        retyped = table.retyped
        groups = [_Group(table, items, indexes) for indexes in _alike(items, table.key)]
        for group in groups:
            await group.fill(places)
        # Otherwise some values were made ready for a type that their column no longer has.
        if retyped == table.retyped:
            return [rows for group in groups if (rows := group.accepted()).indexes]
        items.rejected.clear()


async def _create(table: Table, items: Batch) -> None:
    """A table with a key waits for an item that has one, and so tells its type."""
    if not table.key:
        await table.create([])
    elif keys := keys_of(items, table.key):
        index = next(iter(keys))
        item, hints = items[index], items.hints[index]
        await table.create([Column(name, column_kind(item[name], hints.get(name))) for name in table.key])


def _alike(items: Batch, key: tuple[str, ...]) -> list[list[int]]:
    keys = keys_of(items, key)
    groups = defaultdict[tuple[int, tuple[str, ...]], list[int]](list)
    seen, turn = set[Any](), 0
    for index in keys if key else range(len(items)):
        if key:
            # No statement may touch a row twice, so a key that comes again begins a new round.
            if keys[index] in seen:
                seen, turn = set(), turn + 1
            seen.add(keys[index])
        groups[turn, tuple(items[index])].append(index)
    return list(groups.values())


class _Group:
    def __init__(self, table: Table, items: Batch, indexes: list[int]) -> None:
        self._table, self._items, self._indexes = table, items, indexes
        self._filled: dict[str, Sequence[Any]] = {}  # by the name of a column, what the driver is given for it

    async def fill(self, places: list[str]) -> None:
        items = [self._items[index] for index in self._indexes]
        for field, values in zip(items[0], zip(*map(dict.values, items), strict=True), strict=True):
            await self._fill(field, values)
        if self._table.is_ours:
            self._filled[PLACE] = [places[index] for index in self._indexes]

    def accepted(self) -> Rows:
        rejected, shape = self._items.rejected, self._table.shape
        if not self._filled:
            for index in self._indexes:
                rejected.setdefault(index, f"it has none of the columns of {self._table.name}")
        rows = dict(zip(self._indexes, zip(*self._filled.values(), strict=True), strict=False))
        kept = [index for index in self._indexes if index not in rejected]
        columns = [shape.columns[name] for name in self._filled] if shape else []
        return Rows(kept, columns, [rows[index] for index in kept])

    async def _fill(self, field: str, values: Sequence[Any]) -> None:
        table, items = self._table, self._items
        hints: list[Kind | None] = [None] * len(values)
        if field in items.hinted:
            hints = [items.hints[index].get(field) for index in self._indexes]
        pairs = zip(values, hints, strict=True)
        first = next((column_kind(value, hint) for value, hint in pairs if value is not None), None)
        try:
            column = await table.column_for(field, first or next(filter(None, hints), None) or "text")
            if column.name in self._filled:
                raise ValueError("another of its fields differs only in case, and has that column")
        except (ValueError, Refusal) as error:
            for index, value in zip(self._indexes, values, strict=True):
                if value is not None:
                    items.rejected.setdefault(index, f"its field {field[:80]!r} has no column: {error}")
            return
        if table.is_ours and field not in table.key and first:
            column = await self._widened(await table.settle(column, first), field, values, hints)
        as_they_are = go_in_as_they_are(values, column)
        self._filled[column.name] = values if as_they_are else self._converted(column, field, values, hints)
        if offset := await table.offset_column_for(column):
            self._filled[offset.name] = offsets_of(values)

    async def _widened(self, column: Column, field: str, values: Sequence[Any], hints: list[Kind | None]) -> Column:
        if column.kind != "int" or go_in_as_they_are(values, column):
            return column
        kinds = set(map(column_kind, values, hints))
        if not kinds & {"float", "decimal"}:
            return column
        is_large = any(type(value := item.get(field)) is int and abs(value) > EXACT_IN_FLOAT for item in self._items)
        return await self._table.widen(column, exact=is_large or "decimal" in kinds)

    def _converted(self, column: Column, field: str, values: Sequence[Any], hints: list[Kind | None]) -> list[Any]:
        converted = []
        keeps_text, lenient = self._table.keeps_text, not self._table.is_ours
        for index, value, hint in zip(self._indexes, values, hints, strict=True):
            try:
                converted.append(stored(value, hint, column, keeps_text=keeps_text, lenient=lenient))
            except ValueError:
                shown = to_json(value).decode()
                reason = f"its {field!r} is {shown[:60]}, which the {column.kind} column cannot hold unchanged"
                self._items.rejected.setdefault(index, reason)
                converted.append(None)
        return converted
