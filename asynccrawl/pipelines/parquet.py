"""Items as Parquet, with a type for each column that holds all of its values unchanged."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, compress
from types import NoneType
from typing import Any, BinaryIO

import msgspec

from ..disk import DiskThread
from ..extras import require
from ..items import encode, to_json
from ..kinds import JSON_KINDS, SPELT_KINDS, Kind, kind_of
from .output import Batch
from .spooled import Blocks, Spooled, batches_in

_ROW_GROUP_BYTES = 4 * 2**20
_LONG_VALUE_BYTES = 300
_STRINGS = {"text", *SPELT_KINDS.values()}
_is_simple = re.compile(r"(large_)?string|bool|u?int\d+|float|double|null").fullmatch


class Parquet(Spooled):
    _needs_hints = True

    def __init__(self, path: str | os.PathLike[str], *, every: float = 30) -> None:
        super().__init__(path, every=every)
        self._arrow, self._parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
        self._json = require("pyarrow.json", "parquet")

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
        with ExitStack() as stack:
            writer, writing, group, held = None, None, [], 0
            for batch in batches:
                table = self._parsed(columns, batch) if writer else None
                if table is None:
                    table = self._converted(columns, batch)
                if writer is None:
                    # Long texts seldom repeat, and looking for repeats takes time.
                    short = [name for name in columns if table[name].nbytes < _LONG_VALUE_BYTES * len(table)]
                    writer = stack.enter_context(self._parquet.ParquetWriter(file, table.schema, use_dictionary=short))
                    # A row group is compressed while the next is parsed.
                    thread = stack.enter_context(DiskThread())
                if table.schema != writer.schema:
                    return False
                group.append(table)
                held += table.get_total_buffer_size()
                if held >= _ROW_GROUP_BYTES:
                    if writing:
                        writing.result()
                    writing = thread.submit(writer.write_table, self._arrow.concat_tables(group))
                    group, held = [], 0
            if writing:
                writing.result()
            if writer is None:
                self._parquet.write_table(self._arrow.table({}), file)
            elif group:
                writer.write_table(self._arrow.concat_tables(group))
        return True

    def _converted(self, columns: dict[str, "_Column"], batch: Batch) -> Any:
        arrow, values, nulls = self._arrow, _survey(columns, batch), [None] * len(batch)
        schema = arrow.schema([(name, column.choose_type(arrow)) for name, column in columns.items()])
        arrays = [column.array(arrow, values.get(name, nulls)) for name, column in columns.items()]
        return arrow.table(arrays, schema=schema)

    def _parsed(self, columns: dict[str, "_Column"], batch: Batch) -> Any:
        """What `_converted` would give, in half the time and without the GIL. None unless no type needs to change."""
        arrow, json = self._arrow, self._json
        types = {name: column.type_to_parse(arrow) for name, column in columns.items()}
        if not types or any(held is None for held in types.values()):
            return None
        text = b"\n".join(batch.lines)
        try:
            table = json.read_json(
                arrow.BufferReader(text),
                json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                json.ParseOptions(explicit_schema=arrow.schema(types), unexpected_field_behavior="error"),
            )
            return arrow.table({name: column.take(arrow, table[name], batch, name) for name, column in columns.items()})
        except ValueError:
            return None

    def _read(self) -> Iterator[bytes]:
        with self._parquet.ParquetFile(self.path) as file:
            as_json = [column.name for column in file.schema_arrow if isinstance(column.type, self._arrow.JsonType)]
            for batch in file.iter_batches(2000, use_threads=False):
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    if fault := self._lost_in_json(column):
                        raise ValueError(f"its column {name!r} holds {fault}, which would not stay the same")
                for item in batch.to_pylist():
                    yield encode(item | {name: msgspec.json.decode(item[name] or "null") for name in as_json})

    def _lost_in_json(self, column: Any) -> str | None:
        """What another program may have written, and an item cannot hold."""
        types, held = self._arrow.types, column.type
        if types.is_dictionary(held):
            return self._lost_in_json(column.dictionary)
        if types.is_list(held) or types.is_large_list(held):
            return self._lost_in_json(column.flatten()) if _is_simple(str(held.value_type)) else f"{held} values"
        if types.is_floating(held):
            finite = all(math.isfinite(value) for value in column.to_pylist() if value is not None)
            return None if finite else "NaN or an infinity"
        if types.is_timestamp(held) and held.unit == "ns":
            whole = all(value % 1000 == 0 for value in column.cast("int64").to_pylist() if value)
            return None if whole else "nanoseconds"
        return f"{held} values" if types.is_nested(held) or types.is_time(held) or types.is_duration(held) else None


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

    def type_to_parse(self, arrow: Any) -> Any:
        """None if only a look at each value can tell whether it suits the column."""
        if not self.kinds:
            return arrow.null()
        if self._revive_as is datetime:
            return arrow.string()
        plain = self._type in (arrow.string(), arrow.bool_(), arrow.int64(), arrow.float64())
        return self._type if plain or (self._type == arrow.list_(arrow.string()) and self.elements) else None

    def take(self, arrow: Any, parsed: Any, batch: Batch, name: str) -> Any:
        """Raises ValueError where Arrow was more lenient than `survey` is."""
        compute = require("pyarrow.compute", "parquet")
        if not self.kinds:
            if not self.declared and any(batch.hints_of(name)):
                raise ValueError
            return arrow.nulls(len(parsed), self._type)
        if self._revive_as is datetime:
            hints = batch.hints_of(name)
            hinted = set(compress(hints, parsed.is_valid().to_pylist()) if None in hints else hints)
            shortest = compute.min(compute.binary_length(parsed)).as_py()
            if hinted - {"datetime"} or (shortest is not None and shortest < len("2024-01-02T03:04:05")):
                raise ValueError
            return parsed.cast(self._type)
        if self.kinds <= {"int", "float"}:
            largest = max(abs(end or 0) for end in compute.min_max(parsed).as_py().values())
            if self.kinds == {"int"} and largest < 2**63 and not {"float", "decimal"} & set(batch.hints_of(name)):
                self.largest = max(self.largest, largest)
            elif self.kinds == {"int"} or largest >= 2**53 or "decimal" in batch.hints_of(name):
                raise ValueError
        return parsed
