"""The output's table: making it, and keeping its columns in step with the items."""

import logging
from contextlib import suppress

from ...kinds import Kind
from ...remote.database import OFFSET, PLACE, Column, Conflict, Database, Refusal, Shape, index_name, quote_table
from .values import EXACT_IN_FLOAT

log = logging.getLogger("asynccrawl")

_NAME_BYTES = 63  # PostgreSQL cuts a longer name without a word
_RESERVED = {PLACE, "_key", "_widened", "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"}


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
        self.retyped = 0  # how often a column has changed its type
        self.settled: set[str] = set()  # the columns that have, or are about to get, more than nulls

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

    async def create(self, key: list[Column]) -> None:
        """With only the key, since every other column is added in the one way."""
        try:
            await self._database.create(self.name, key)
        except Refusal as refusal:
            # Most likely another crawl made it at the same moment, which the next try will find.
            raise OSError(f"The table {self.name} cannot be made: {refusal}") from None
        await self.load()

    async def column_for(self, field: str, kind: Kind) -> Column:
        """It is added if need be. Raises ValueError or Refusal."""
        if self._is_reserved(field):
            raise ValueError("the table needs that name for itself")
        return self.column(field) or await self._add(field, kind)

    async def offset_column_for(self, column: Column) -> Column | None:
        if self._lacks_offset(column):
            with suppress(ValueError, Refusal):
                await self._add(column.name + OFFSET, "text")
        return self.offset_column(column)

    async def settle(self, column: Column, kind: Kind) -> Column:
        """A text column with only nulls takes the kind of its first value."""
        is_open = column.kind == "text" != kind and column.name not in self.settled
        self.settled.add(column.name)
        if is_open and not await self._has(column, "IS NOT NULL"):
            return await self._retype(column, kind, empty=True)
        return column

    async def widen(self, column: Column, exact: bool) -> Column:
        """From integers to fractions."""
        exact = exact or await self._has(column, f"NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT}")
        return await self._retype(column, "decimal" if exact else "float", empty=False)

    def _is_reserved(self, field: str) -> bool:
        return self.is_ours and (field.lower() in _RESERVED or field.lower().endswith(OFFSET))

    def _lacks_offset(self, column: Column) -> bool:
        wants_one = column.kind == "datetime" and self.is_ours and not self.keeps_text
        return wants_one and not self.offset_column(column)

    async def _add(self, name: str, kind: Kind) -> Column:
        if not self.is_ours:
            raise ValueError(f"add one to {self.name}, or leave the field out")
        check_name(name)
        database = self._database
        await database.run(f"ALTER TABLE {self.quoted} ADD COLUMN {database.quote(name)} {database.types[kind]}")
        await self.load()
        return self.shape.columns[name]  # type: ignore[union-attr]

    async def _has(self, column: Column, condition: str) -> bool:
        name = self._database.quote(column.name)
        return bool(await self._database.run(f"SELECT 1 FROM {self.quoted} WHERE {name} {condition} LIMIT 1"))

    async def _retype(self, column: Column, kind: Kind, empty: bool) -> Column:
        try:
            await self._database.retype(self.name, column.name, kind, empty)
        except Refusal:
            return column
        self.retyped += 1
        log.info("The column %r of %s now holds %s values", column.name, self.name, kind)
        await self.load()
        return self.column(column.name) or column
