"""The Arrow type that holds all of a column's values unchanged, and arrays of that type."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate, chain, compress
from types import NoneType
from typing import Any

import msgspec

from ..extras import require
from ..items import to_json
from ..kinds import JSON_KINDS, SPELT_KINDS, Kind, kind_of

_STRINGS = {"text", *SPELT_KINDS.values()}


@dataclass
class ArrowColumn:
    kinds: set[Kind | None] = field(default_factory=set)
    declared: Kind | None = None  # by a model, for a field that is null
    elements: set[type] = field(default_factory=set)  # the types within its lists; `dict` too if it has objects
    largest: int = 0  # of its integers
    digits: int = 1  # of its decimals, before the point
    scale: int = 0
    zoned: set[bool] = field(default_factory=set)
    is_json: bool = False  # which no later value can change, so those need not be decoded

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
            lists = filter(None, values) if types == {list} else (value for value in values if type(value) is list)
            elements = list(chain.from_iterable(lists))
            self.elements.update(within := set(map(type, elements)) - {NoneType})
            integers += [element for element in elements if type(element) is int] if int in within else []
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
            self._type, self.is_json = arrow.json_(), True
        return self._type

    def array(self, arrow: Any, values: Sequence[Any]) -> Any:
        if self._revive_as is datetime:
            # Arrow parses the usual spellings many times faster than it takes datetimes from Python.
            with suppress(arrow.ArrowInvalid):
                return arrow.array(values, arrow.string()).cast(self._type)
        if self._revive_as:
            values = msgspec.convert(values, list[self._revive_as | None])  # type: ignore[name-defined]
        elif self.is_json:
            values = [None if value is None else to_json(value) for value in values]
        return arrow.array(values, self._type)

    def array_of_json(self, arrow: Any, raw: Sequence[Any]) -> Any:
        ends = array("i", list(accumulate(map(len, raw), initial=0)))
        buffers = [arrow.py_buffer(ends), arrow.py_buffer(b"".join(raw))]
        texts = arrow.Array.from_buffers(arrow.string(), len(raw), [None, *buffers])
        valid = require("pyarrow.compute", "parquet").not_equal(texts, "null").buffers()[1]
        return arrow.Array.from_buffers(self._type, len(raw), [valid, *buffers])

    def type_to_parse(self, arrow: Any) -> Any:
        """None if only a look at each value can tell whether it suits the column."""
        if not self.kinds:
            return arrow.null()
        if self._revive_as is datetime:
            return arrow.string()
        plain = self._type in (arrow.string(), arrow.bool_(), arrow.int64(), arrow.float64())
        return self._type if plain or (self._type == arrow.list_(arrow.string()) and self.elements) else None

    def take(self, arrow: Any, parsed: Any, hints: list[Kind | None]) -> Any:
        """Raises ValueError where Arrow was more lenient than `survey` is. `hints` is empty if there are none."""
        compute = require("pyarrow.compute", "parquet")
        if not self.kinds:
            if not self.declared and any(hints):
                raise ValueError
            return arrow.nulls(len(parsed), self._type)
        if self._revive_as is datetime:
            hints = hints or [None] * len(parsed)
            hinted = set(compress(hints, parsed.is_valid().to_pylist()) if None in hints else hints)
            shortest = compute.min(compute.binary_length(parsed)).as_py()
            if hinted - {"datetime"} or (shortest is not None and shortest < len("2024-01-02T03:04:05")):
                raise ValueError
            return parsed.cast(self._type)
        if self.kinds <= {"int", "float"}:
            largest = max(abs(end or 0) for end in compute.min_max(parsed).as_py().values())
            if self.kinds == {"int"} and largest < 2**63 and not {"float", "decimal"} & set(hints):
                self.largest = max(self.largest, largest)
            elif self.kinds == {"int"} or largest >= 2**53 or "decimal" in hints:
                raise ValueError
        return parsed
