"""The output's table: making it, keeping its columns in step with the items, and turning items into its rows."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...items import to_json
from ...kinds import Kind
from ...remote.database import (
    OFFSET,
    PLACE,
    Column,
    Conflict,
    Database,
    Refusal,
    Row,
    Shape,
    index_name,
    quote_table,
)
from ..keys import keys_of, places_of
from ..output import Batch
from .values import EXACT_IN_FLOAT, column_kind, offsets_of, stored

log = logging.getLogger("asynccrawl")

_NAME_BYTES = 63  # PostgreSQL cuts a longer name without a word
_RESERVED = {PLACE, "_key", "_widened", "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"}

Filled = dict[str, Sequence[Any]]  # by the name of a column, what the driver is given for it


@dataclass
class Rows:
    """Items that have the same fields."""

    indexes: list[int]
    columns: list[Column]
    rows: list[Row]

    def part(self, start: int, end: int | None) -> "Rows":
        return Rows(self.indexes[start:end], self.columns, self.rows[start:end])


def check_name(name: str) -> None:
    if not 0 < len(name.encode()) <= _NAME_BYTES or "\0" in name:
        raise ValueError(f"{name[:80]!r} cannot name a table or a column, which takes 1 to {_NAME_BYTES} bytes")


class Table:
    def __init__(self, database: Database, name: str, key: tuple[str, ...]) -> None:
        self.name = name
        self.quoted = quote_table(database, name)
        self.shape: Shape | None = None
        self.conflict: Conflict | None = None  # None if nothing in the table can tell one item from another
        self.key = key
        self.keeps_text = database.keeps_text
        self._database = database
        self._retyped = 0
        self._used: set[str] = set()  # the columns that are known to hold more than nulls

    @property
    def is_ours(self) -> bool:
        return self.shape is None or PLACE in self.shape.columns

    async def load(self) -> None:
        self.shape = await self._database.describe(self.name)
        if self.shape is not None:
            self._folded = {name.lower(): column for name, column in self.shape.columns.items()}
            self.conflict = self._find_conflict(self.shape)

    def column(self, field: str) -> Column | None:
        if self.shape is None:
            return None
        folds = self._database.folds_case or not self.is_ours
        return self.shape.columns.get(field) or (self._folded.get(field.lower()) if folds else None)

    def offset_column(self, column: Column) -> Column | None:
        return self.column(column.name + OFFSET) if column.kind == "datetime" and not self.keeps_text else None

    def ready_column(self, field: str) -> Column | None:
        """The field's column, unless the table must change first."""
        column = self.column(field)
        return None if column is None or self._is_reserved(field) or self._lacks_offset(column) else column

    def stays_text(self, column: Column, field: str, texts: Iterable[str | None], items: Batch) -> bool:
        """A text column that has had only nulls may be about to learn that its strings are datetimes."""
        if column.name not in self._used:
            for entry, text in zip(items.entries, texts, strict=True):
                if text is not None:
                    if column_kind(text, Batch(0, [entry]).hints[0].get(field)) != "text":
                        return not self.is_ours
                    self._used.add(column.name)
                    break
        return True

    def _find_conflict(self, shape: Shape) -> Conflict | None:
        names = tuple(column.name if (column := self.column(field)) else field for field in self.key) or (PLACE,)
        hashed = bool(self.key) and index_name(self.name, names) in shape.uniques
        if hashed or frozenset(names) in shape.uniques.values():
            return Conflict(names, hashed, len(shape.uniques) == 1)
        if self.key:
            listed = ", ".join(map(self._database.quote, names))
            raise ValueError(
                f"The table {self.name} in {self._database.name} has no unique index on {listed}, which key= needs. "
                f"Name another table, or run: CREATE UNIQUE INDEX {self._database.quote(self.name + '_key')} "
                f"ON {self.quoted} ({listed})"
            )
        return None

    async def rows(self, items: Batch, crawl: str) -> list[Rows]:
        """In an order that leaves the last of each key standing."""
        if self.shape is None:
            await self._create(items)
        while True:
            retyped = self._retyped
            made = await self._rows(items, crawl)
            # Otherwise some values were made ready for a type that their column no longer has.
            if retyped == self._retyped:
                return made
            items.rejected.clear()

    async def _rows(self, items: Batch, crawl: str) -> list[Rows]:
        places = places_of(items, crawl)
        made = []
        for indexes, columns in self._groups(items):
            filled: Filled = {}
            for field, values in columns.items():
                await self._fill(filled, items, indexes, field, values)
            if self.is_ours:
                filled[PLACE] = places if len(indexes) == len(items) else [places[index] for index in indexes]
            made.append((indexes, filled))
        return [rows for indexes, filled in made if (rows := self._accepted(items, indexes, filled)).indexes]

    def _groups(self, items: Batch) -> list[tuple[list[int], dict[str, Sequence[Any]]]]:
        keys = keys_of(items, self.key) if self.key else {}
        indexes = list(keys) if self.key else list(range(len(items)))
        repeats = len(set(keys.values())) < len(keys)
        # No statement may touch a row twice, so a key that comes again begins a new round.
        groups = defaultdict[tuple[int, tuple[str, ...]], list[int]](list)
        seen, turn = set[Any](), 0
        for index in indexes:
            if repeats:
                if keys[index] in seen:
                    seen, turn = set(), turn + 1
                seen.add(keys[index])
            groups[turn, tuple(items[index])].append(index)
        return [
            (group, dict(zip(names, zip(*(items[index].values() for index in group), strict=True), strict=True)))
            for (_, names), group in groups.items()
        ]

    def _accepted(self, items: Batch, indexes: list[int], filled: Filled) -> Rows:
        if not filled:
            for index in indexes:
                items.rejected.setdefault(index, f"it has none of the columns of {self.name}")
        rows = dict(zip(indexes, zip(*filled.values(), strict=True), strict=False))
        kept = [index for index in indexes if index not in items.rejected]
        columns = [self.shape.columns[name] for name in filled] if self.shape else []
        return Rows(kept, columns, [rows[index] for index in kept])

    async def _create(self, items: Batch) -> None:
        """With only the key, since every other column is added in the one way. That waits for an item that has it."""
        key = []
        if self.key:
            keys = keys_of(items, self.key)
            if not keys:
                return
            index = next(iter(keys))
            key = [Column(name, column_kind(items[index][name], items.hints[index].get(name))) for name in self.key]
        try:
            await self._database.create(self.name, key)
        except Refusal as refusal:
            # Most likely another crawl made it at the same moment, which the next try will find.
            raise OSError(f"The table {self.name} cannot be made: {refusal}") from None
        await self.load()

    async def _fill(self, filled: Filled, items: Batch, indexes: list[int], field: str, values: Sequence[Any]) -> None:
        """Add one field's values to `filled`, and reject the items whose values have no place."""
        try:
            if self._is_reserved(field):
                raise ValueError("the table needs that name for itself")
            column = self.column(field) or await self._add(field, values, _hints(items, indexes, field))
            if column.name in filled:
                raise ValueError("another of its fields differs only in case, and has that column")
        except (ValueError, Refusal) as error:
            for index, value in zip(indexes, values, strict=True):
                if value is not None:
                    items.rejected.setdefault(index, f"its field {field[:80]!r} has no column: {error}")
            return
        column, converted = await self._convert(items, indexes, field, values, column)
        if self._lacks_offset(column):
            with suppress(ValueError, Refusal):
                await self._add_column(column.name + OFFSET, "text")
        if any(value is not None for value in converted):
            self._used.add(column.name)
        filled[column.name] = converted
        if offset := self.offset_column(column):
            filled[offset.name] = offsets_of(values)

    def _is_reserved(self, field: str) -> bool:
        return self.is_ours and (field.lower() in _RESERVED or field.lower().endswith(OFFSET))

    def _lacks_offset(self, column: Column) -> bool:
        wants_one = column.kind == "datetime" and self.is_ours and not self.keeps_text
        return wants_one and not self.offset_column(column)

    async def _convert(
        self, items: Batch, indexes: list[int], field: str, values: Sequence[Any], column: Column
    ) -> tuple[Column, list[Any]]:
        hints = _hints(items, indexes, field)
        if self.is_ours and field not in self.key:
            column = await self._make_room(
                column, items, field, _first_kind(values, hints), set(map(column_kind, values, hints))
            )
        converted = []
        keeps_text, lenient = self.keeps_text, not self.is_ours
        for index, value, hint in zip(indexes, values, hints, strict=True):
            try:
                converted.append(stored(value, hint, column, keeps_text=keeps_text, lenient=lenient))
            except ValueError:
                shown = to_json(value).decode()
                reason = f"its {field!r} is {shown[:60]}, which the {column.kind} column cannot hold unchanged"
                items.rejected.setdefault(index, reason)
                converted.append(None)
        return column, converted

    async def _add(self, field: str, values: Sequence[Any], hints: list[Kind | None]) -> Column:
        if not self.is_ours:
            raise ValueError(f"add one to {self.name}, or leave the field out")
        await self._add_column(field, _first_kind(values, hints) or next(filter(None, hints), None) or "text")
        return self.shape.columns[field]  # type: ignore[union-attr]

    async def _add_column(self, name: str, kind: Kind) -> None:
        check_name(name)
        database = self._database
        await database.run(f"ALTER TABLE {self.quoted} ADD COLUMN {database.quote(name)} {database.types[kind]}")
        await self.load()

    async def _make_room(
        self, column: Column, items: Batch, field: str, wanted: Kind | None, kinds: set[Kind | None]
    ) -> Column:
        """A text column with only nulls takes the kind of its first value, and one of integers widens for fractions."""
        name = self._database.quote(column.name)
        with suppress(Refusal):
            if wanted and wanted != column.kind and column.name not in self._used:
                if column.kind == "text" and not await self._has(f"{name} IS NOT NULL"):
                    column = await self._retype(column, wanted, empty=True)
                self._used.add(column.name)
            if column.kind == "int" and kinds & {"float", "decimal"}:
                exact = (
                    "decimal" in kinds
                    or any(type(value := item.get(field)) is int and abs(value) > EXACT_IN_FLOAT for item in items)
                    or await self._has(f"{name} NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT}")
                )
                column = await self._retype(column, "decimal" if exact else "float", empty=False)
        return column

    async def _has(self, condition: str) -> bool:
        return bool(await self._database.run(f"SELECT 1 FROM {self.quoted} WHERE {condition} LIMIT 1"))

    async def _retype(self, column: Column, kind: Kind, empty: bool) -> Column:
        await self._database.retype(self.name, column.name, kind, empty)
        self._retyped += 1
        log.info("The column %r of %s now holds %s values", column.name, self.name, kind)
        await self.load()
        return self.column(column.name) or column


def _hints(items: Batch, indexes: list[int], field: str) -> list[Kind | None]:
    return [items.hints[index].get(field) for index in indexes]


def _first_kind(values: Sequence[Any], hints: Iterable[Kind | None]) -> Kind | None:
    return next(
        (column_kind(value, hint) for value, hint in zip(values, hints, strict=True) if value is not None), None
    )
