"""Items as Parquet, with a type for each column that holds all of its values unchanged."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any, BinaryIO

import msgspec

from ..extras import require
from ..items import encode, to_json
from ..kinds import JSON_KINDS, SPELT_KINDS, Kind, kind_of
from .output import Batch
from .spooled import Blocks, Spooled, batches_in

_ROW_GROUP_BYTES = 32 * 2**20
_STRINGS = {"text", *SPELT_KINDS.values()}


class Parquet(Spooled):
    _needs_hints = True

    def __init__(self, path: str | os.PathLike[str], *, every: float = 30) -> None:
        super().__init__(path, every=every)
        self._arrow, self._parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")

    def _build(self, blocks: Blocks, file: BinaryIO) -> None:
        # Most often the first items settle every type, and then the spool is read only once.
        columns: dict[str, _Column] = {}
        batches = batches_in(blocks)
        if not self._write(columns, batches, file):
            for batch in batches:
                _survey(columns, batch)
            file.seek(0)
            file.truncate()
            self._write(columns, batches_in(blocks), file)

    def _write(self, columns: dict[str, "_Column"], batches: Iterator[Batch], file: BinaryIO) -> bool:
        """False if a batch needs other types than those before it."""
        arrow = self._arrow
        with ExitStack() as stack:
            writer, group, held = None, [], 0
            for batch in batches:
                values = _survey(columns, batch)
                schema = arrow.schema([(name, column.choose_type(arrow)) for name, column in columns.items()])
                writer = writer or stack.enter_context(self._parquet.ParquetWriter(file, schema))
                if schema != writer.schema:
                    return False
                nulls = [None] * len(batch)
                arrays = [column.array(arrow, values.get(name, nulls)) for name, column in columns.items()]
                group.append(arrow.record_batch(arrays, schema=schema))
                held += group[-1].get_total_buffer_size()
                if held >= _ROW_GROUP_BYTES:
                    writer.write_table(arrow.Table.from_batches(group))
                    group, held = [], 0
            if writer is None:
                self._parquet.write_table(arrow.table({}), file)
            elif group:
                writer.write_table(arrow.Table.from_batches(group))
        return True

    def _read(self) -> Iterator[bytes]:
        with self._parquet.ParquetFile(self.path) as file:
            as_json = [column.name for column in file.schema_arrow if isinstance(column.type, self._arrow.JsonType)]
            for batch in file.iter_batches(2000, use_threads=False):
                for item in batch.to_pylist():
                    yield encode(item | {name: msgspec.json.decode(item[name] or "null") for name in as_json})


def _survey(columns: dict[str, "_Column"], batch: Batch) -> dict[str, Sequence[Any]]:
    values, hinted = batch.columns(), set(chain.from_iterable(batch.hints))
    for name, held in values.items():
        columns.setdefault(name, _Column()).survey(held, batch.hints_of(name) if name in hinted else None)
    return values


@dataclass
class _Column:
    kinds: set[Kind | None] = field(default_factory=set)
    declared: Kind | None = None  # by a model, for a field that is null
    elements: set[type] = field(default_factory=set)  # the types within its lists; `dict` too if it has objects
    largest: int = 0  # of its integers
    digits: int = 1  # of its decimals, before the point
    scale: int = 0
    zoned: set[bool] = field(default_factory=set)

    def survey(self, values: Sequence[Any], hints: list[Kind | None] | None) -> None:
        types = set(map(type, values)) - {NoneType}
        if hints is None:
            self.kinds.update(JSON_KINDS[held] for held in types)
        else:
            self._survey_hinted(values, hints)
        if dict in types:
            self.elements.add(dict)
        integers = [value for value in values if type(value) is int] if int in types else []
        if list in types:
            elements = list(chain.from_iterable(value for value in values if type(value) is list))
            self.elements.update(set(map(type, elements)) - {NoneType})
            integers += [element for element in elements if type(element) is int]
        self.largest = max(self.largest, max(map(abs, integers), default=0))

    def _survey_hinted(self, values: Sequence[Any], hints: list[Kind | None]) -> None:
        held = set(zip(map(type, values), hints, strict=True))
        self.declared = self.declared or next((hint for _, hint in held if hint), None)
        held = {pair for pair in held if pair[0] is not NoneType}
        if held <= {(str, None)}:
            self.kinds.update("text" for _ in held)
            return
        if held == {(str, "datetime")}:
            with suppress(ValueError):
                self.zoned |= {at.tzinfo is not None for at in msgspec.convert(values, list[datetime | None]) if at}
                self.kinds.add("datetime")
                return
        for value, hint in zip(values, hints, strict=True):
            if value is None:
                continue
            self.kinds.add(kind := kind_of(value, hint))
            if kind == "datetime":
                self.zoned.add(msgspec.convert(value, datetime).tzinfo is not None)
            elif kind == "decimal":
                number = Decimal(value)
                self.digits = max(self.digits, number.adjusted() + 1)
                self.scale = max(self.scale, -int(number.as_tuple().exponent))

    def choose_type(self, arrow: Any) -> Any:
        kinds = self.kinds or {self.declared or "text"}
        precision = max(self.digits, len(str(self.largest))) + self.scale
        scalars = {str: arrow.string(), bool: arrow.bool_(), int: arrow.int64(), float: arrow.float64()}
        self._revive_as: Any = None
        if kinds == {"bool"}:
            self._type = scalars[bool]
        elif kinds == {"int"} and self.largest < 2**63:
            self._type = scalars[int]
        elif "float" in kinds and kinds <= {"int", "float"} and self.largest <= 2**53:
            self._type = scalars[float]
        elif kinds <= {"int", "decimal"} and precision <= 76:
            self._type = arrow.decimal128(38, self.scale) if precision <= 38 else arrow.decimal256(76, self.scale)
            self._revive_as = Decimal
        elif kinds == {"datetime"} and len(self.zoned) < 2:
            self._type, self._revive_as = arrow.timestamp("us", None if False in self.zoned else "UTC"), datetime
        elif kinds == {"date"}:
            self._type, self._revive_as = arrow.date32(), date
        elif kinds == {"bytes"}:
            self._type, self._revive_as = arrow.binary(), bytes
        elif kinds <= _STRINGS:
            self._type = scalars[str]
        elif kinds == {"json"} and len(self.elements) < 2 and self.elements <= set(scalars) and self.largest < 2**63:
            self._type = arrow.list_(scalars[next(iter(self.elements), str)])
        else:
            self._type = arrow.json_()
        return self._type

    def array(self, arrow: Any, values: Sequence[Any]) -> Any:
        if self._revive_as is datetime:
            # Arrow parses the usual spellings many times faster than it takes datetimes from Python.
            with suppress(arrow.ArrowInvalid):
                return arrow.array(values, arrow.string()).cast(self._type)
        if self._revive_as:
            values = msgspec.convert(values, list[self._revive_as | None])  # type: ignore[name-defined]
        elif isinstance(self._type, arrow.JsonType):
            values = [None if value is None else to_json(value) for value in values]
        return arrow.array(values, self._type)
