"""Items as Parquet, with a type for each column that holds all of its values unchanged."""

import os
from collections.abc import Iterator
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
from .spooled import Batches, Spooled

_ROW_GROUP_BYTES = 32 * 2**20
_STRINGS = {"text", *SPELT_KINDS.values()}


class Parquet(Spooled):
    def __init__(self, path: str | os.PathLike[str], *, every: float = 30) -> None:
        super().__init__(path, every=every)
        self._arrow, self._parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")

    def _build(self, batches: Batches, file: BinaryIO) -> None:
        arrow = self._arrow
        columns: dict[str, _Column] = {}
        for batch in batches():
            hinted = set(chain.from_iterable(batch.hints))
            for name in dict.fromkeys(chain.from_iterable(batch)):
                hints = [hints.get(name) for hints in batch.hints] if name in hinted else None
                columns.setdefault(name, _Column()).survey(_values(batch, name), hints)
        schema = arrow.schema([(name, column.choose_type(arrow)) for name, column in columns.items()])
        with self._parquet.ParquetWriter(file, schema) as writer:
            group: list[Any] = []
            held = 0
            for batch in batches():
                arrays = [column.array(arrow, _values(batch, name)) for name, column in columns.items()]
                group.append(arrow.record_batch(arrays, schema=schema))
                held += group[-1].nbytes
                if held >= _ROW_GROUP_BYTES:
                    writer.write_table(arrow.Table.from_batches(group))
                    group, held = [], 0
            if group:
                writer.write_table(arrow.Table.from_batches(group))

    def _read(self) -> Iterator[bytes]:
        with self._parquet.ParquetFile(self.path) as file:
            as_json = [column.name for column in file.schema_arrow if isinstance(column.type, self._arrow.JsonType)]
            for batch in file.iter_batches(2000, use_threads=False):
                for item in batch.to_pylist():
                    yield encode(item | {name: msgspec.json.decode(item[name] or "null") for name in as_json})


def _values(batch: Batch, name: str) -> list[Any]:
    return [item.get(name) for item in batch]


@dataclass
class _Column:
    kinds: set[Kind | None] = field(default_factory=set)
    declared: Kind | None = None  # by a model, for a field that is null
    elements: set[type] = field(default_factory=set)  # the types within its lists; `dict` too if it has objects
    largest: int = 0  # of its integers
    digits: int = 1  # of its decimals, before the point
    scale: int = 0
    zoned: set[bool] = field(default_factory=set)

    def survey(self, values: list[Any], hints: list[Kind | None] | None) -> None:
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

    def _survey_hinted(self, values: list[Any], hints: list[Kind | None]) -> None:
        if set(hints) == {"datetime"}:
            try:
                moments = msgspec.convert(values, list[datetime])
            except ValueError:
                pass
            else:
                self.kinds.add("datetime")
                self.zoned.update([moment.tzinfo is not None for moment in moments])
                return
        for value, hint in zip(values, hints, strict=True):
            if value is None:
                self.declared = self.declared or hint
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

    def array(self, arrow: Any, values: list[Any]) -> Any:
        if self._revive_as:
            values = msgspec.convert(values, list[self._revive_as | None])  # type: ignore[name-defined]
        elif isinstance(self._type, arrow.JsonType):
            values = [None if value is None else to_json(value) for value in values]
        return arrow.array(values, self._type)
