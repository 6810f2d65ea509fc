"""The fast way to rows, for items that are all alike and suit the table as it is. The decoder checks their types."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from operator import add, attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ...kinds import Kind
from ...remote.database import PLACE, Column, Parts, Refusal, Row
from ..batch import Batch, row_decoder
from ..keys import are_keys, places_of
from .table import Table
from .values import EXACT_IN_FLOAT, LARGEST_INT, column_kind, offsets_of, stored, stored_moments

Usual = tuple[list[Column], Parts]

# Many small values should stay in the processor's cache. A few long ones are not worth a trip to the database.
_PART_BYTES, _PART_BYTES_IF_LONG, _LONG_ITEM_BYTES = 2**18, 2**20, 4096
_DECODED_AS: dict[Kind | None, Any] = {
    "text": str | None,
    "int": Annotated[int, Meta(ge=-LARGEST_INT, le=LARGEST_INT)] | None,
    # Beyond that, an integer might have been rounded on its way in.
    "float": Annotated[float, Meta(gt=-EXACT_IN_FLOAT, lt=EXACT_IN_FLOAT)] | None,
    "bool": bool | None,
    "json": msgspec.Raw,
}


def usual_rows(table: Table, items: Batch, crawl: str) -> Usual | None:
    """Made a part at a time. None if the first part is not usual. If a later one is not, the parts raise Refusal."""
    try:
        layout = _Layout(table, list(items.fields()), crawl)
        size = _PART_BYTES_IF_LONG if len(items.entries[0]) > _LONG_ITEM_BYTES else _PART_BYTES
        parts = map(layout.rows, items.parts(size))
        return layout.columns, chain([next(parts)], parts)
    except (Refusal, ValueError):
        return None


class Ahead:
    """The next batch's rows, made while the database works on this one. A context manager for that time."""

    def __init__(self, table: Table, items: Batch | None, crawl: str) -> None:
        self._table, self._items, self._crawl = table, items, crawl
        self._making: asyncio.Task[None] | None = None
        self._usual: Usual | None = None

    def start(self) -> None:
        if self._items and not self._making:
            self._making = asyncio.create_task(self._make(self._items), name="asynccrawl-output")

    def start_after(self, parts: Parts) -> Parts:
        yield from parts
        self.start()

    def rows_of(self, items: Batch) -> Usual | None:
        is_same = self._items and (self._items.start, self._items.entries) == (items.start, items.entries)
        return self._usual if is_same else None

    async def __aenter__(self) -> "Ahead":
        return self

    async def __aexit__(self, *_: object) -> None:
        """The parts that are left are made in their own batch's waits."""
        if self._making:
            self._making.cancel()
            await asyncio.wait([self._making])

    async def _make(self, items: Batch) -> None:
        # What was just sent must get under way, for which a thread needs the GIL.
        await asyncio.sleep(0.001)
        if usual := usual_rows(self._table, items, self._crawl):
            columns, parts = usual
            made: list[list[Row]] = []
            self._usual = columns, chain(made, parts)
            try:
                for part in parts:
                    made.append(part)
                    await asyncio.sleep(0)
            except Exception:
                # Its own batch will meet that again, and deal with it.
                self._usual = None


class _Layout:
    """A row has the item's fields, then the offsets of its datetimes, then its place."""

    def __init__(self, table: Table, fields: list[str], crawl: str) -> None:
        self._table, self._fields, self._crawl = table, fields, crawl
        self._own = own = [column for field in fields if (column := table.ready_column(field))]
        if not own or len({column.name for column in own}) < len(fields) or not set(table.key) <= set(fields):
            raise Refusal("the table does not suit the items")
        self.columns = [*own, *filter(None, map(table.offset_column, own))]
        if table.is_ours:
            self.columns.append(Column(PLACE, "text"))
        types = [_DECODED_AS.get(column.kind, Any) for column in own]
        self._decode = row_decoder(tuple(zip(fields, types, strict=True))).decode

    def rows(self, items: Batch) -> list[Row]:
        try:
            records = list(map(self._decode, items.lines))
            self._check_keys(records)
            more = list(self._convert(records, items))
        except ValueError:
            raise Refusal("the items differ") from None
        if self._table.is_ours:
            more.append(places_of(items, self._crawl))
        rows = map(msgspec.structs.astuple, records)
        return list(map(add, rows, zip(*more, strict=True)) if more else rows)

    def _check_keys(self, records: list[Any]) -> None:
        """No statement may touch a row twice."""
        columns = [list(_values(records, self._fields.index(field))) for field in self._table.key]
        if columns and not (all(map(are_keys, columns)) and len(set(zip(*columns, strict=True))) == len(records)):
            raise ValueError

    def _convert(self, records: list[Any], items: Batch) -> Iterator[Sequence[Any]]:
        """Changes the values that the driver cannot take as they were decoded. Yields the columns of offsets."""
        table, keeps_text = self._table, self._table.keeps_text
        for at, (field, column) in enumerate(zip(self._fields, self._own, strict=True)):
            if column.kind == "text" and column.name not in table.settled and table.is_ours:
                self._settle_as_text(column, field, _values(records, at), items)
            if column.kind in ("text", "int", "float", "bool"):
                continue
            values = list(_values(records, at))
            if column.kind == "json":
                converted: Sequence[Any] = [None if (text := str(raw, "utf-8")) == "null" else text for raw in values]
            elif column.kind == "datetime":
                converted = stored_moments(values, column, keeps_text)
                if table.offset_column(column):
                    yield offsets_of(values)
            else:
                converted = [
                    stored(value, hint, column, keeps_text=keeps_text, lenient=not table.is_ours)
                    for value, hint in zip(values, items.hints_of(field), strict=True)
                ]
            if converted is not values:
                deque(map(setattr, records, repeat(f"_{at}"), converted), 0)

    def _settle_as_text(self, column: Column, field: str, texts: Iterator[str | None], items: Batch) -> None:
        """A column that has had only nulls may be about to learn that its strings are datetimes."""
        for index, text in enumerate(texts):
            if text is not None:
                if field not in self._table.key and column_kind(text, items.hints[index].get(field)) != "text":
                    raise ValueError
                self._table.settled.add(column.name)
                return


def _values(records: list[Any], at: int) -> Iterator[Any]:
    return map(attrgetter(f"_{at}"), records)
