"""Between JSON values and a column's own. A value goes in only if it would come out the same."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import msgspec

from ...items import to_json
from ...kinds import Kind, kind_of, revived
from ...remote.database import Column

EXACT_IN_FLOAT = 2**53
LARGEST_INT = 2**63 - 1

_NATIVE: dict[Kind | None, type] = {"text": str, "int": int, "float": float, "bool": bool}
# No zero in front, since 007 is not 7.
_is_number = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII).fullmatch
_find_offset = re.compile(r"([-+]\d\d)(?::?(\d\d))?\Z").search
_EPOCH, _ZONED_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_NUMBERS = ("int", "float", "decimal")


def go_in_as_they_are(values: Sequence[Any], column: Column) -> bool:
    """The common case, told without a look at each value from Python."""
    if not {NoneType, _NATIVE.get(column.kind)}.issuperset(map(type, values)):
        return False
    return column.kind != "int" or max(map(abs, filter(None, values)), default=0) <= LARGEST_INT


def column_kind(value: Any, hint: Kind | None) -> Kind | None:
    kind = kind_of(value, hint)
    return "decimal" if type(value) is int and abs(value) > LARGEST_INT else kind


def stored(value: Any, hint: Kind | None, column: Column, *, keeps_text: bool, lenient: bool) -> Any:
    """What to give the driver. Raises ValueError.

    A column that the user declared is `lenient`: it takes the text "5" as a number, and the number 5 as text.
    """
    kind, held = column.kind, type(value)
    if value is None:
        return None
    if kind == "json" or (lenient and kind == "text" and held is not str):
        return to_json(value).decode()
    if kind is None:
        return to_json(value).decode() if held is dict or (held is list and keeps_text) else value
    if (kind, held) in (("text", str), ("bool", bool)) or (lenient and (kind, held) == ("int", bool)):
        return int(value) if kind == "int" else value
    if lenient and kind == "bool" and held is int and value in (0, 1):
        return bool(value)
    if kind in _NUMBERS and (held in (int, float) or (held is str and (lenient or hint == "decimal"))):
        return _number(value, column, keeps_text)
    if kind == "bytes" and held is str and (hint == "bytes" or lenient):
        return revived(value, "bytes") if hint == "bytes" else value.encode()
    if kind == "date" and held is str:
        day = revived(value, "date")
        return value if keeps_text else day
    if kind == "datetime" and held is str:
        moment = datetime.fromisoformat(value) if lenient else revived(value, "datetime")
        return value if keeps_text else _in_utc([moment], column.zoned)[0]
    raise ValueError


def _number(value: int | float | str, column: Column, keeps_text: bool) -> Any:
    if not _is_number(str(value)):
        raise ValueError
    exact = Decimal(str(value))
    if column.kind == "int" and exact == int(exact) and abs(exact) <= LARGEST_INT:
        return int(exact)
    if column.kind == "float" and Decimal(repr(float(exact))) == exact:
        return float(exact)
    if column.kind == "decimal" and (column.scale is None or not 10**column.scale % exact.as_integer_ratio()[1]):
        return str(value) if keeps_text else exact
    raise ValueError


def stored_moments(values: Sequence[Any], column: Column, keeps_text: bool) -> Sequence[Any]:
    """What `stored` gives for each, if all are datetimes as JSON spells them. Raises ValueError."""
    moments = msgspec.convert(values, list[datetime | None])
    if keeps_text:
        return values
    # A column of instants takes any zone.
    is_ready = column.zoned and all(moment.tzinfo for moment in moments if moment)
    return moments if is_ready else _in_utc(moments, column.zoned)


def _in_utc(moments: Sequence[datetime | None], zoned: bool) -> list[datetime | None]:
    """One without a zone keeps the time on its clock."""
    # Arithmetic is several times as fast as `astimezone` and `replace`.
    start = _ZONED_EPOCH if zoned else _EPOCH
    try:
        return [moment and start + (moment - (_ZONED_EPOCH if moment.tzinfo else _EPOCH)) for moment in moments]
    except OverflowError:
        raise ValueError from None


def offsets_of(texts: Sequence[Any]) -> list[str | None]:
    """Such as "+08:00", from datetimes in JSON. None for one without a zone."""
    ends = [("Z" if text[-1] == "Z" else text[-6:]) if type(text) is str and len(text) > 16 else "" for text in texts]
    offsets = {end: _offset(end) for end in set(ends)}
    return list(map(offsets.__getitem__, ends))


def _offset(end: str) -> str | None:
    if end[-1:] in ("Z", "z"):
        return "+00:00"
    found = _find_offset(end)
    return found and f"{found[1]}:{found[2] or '00'}"


def as_json(value: Any, column: Column, offset: str | None, has_offsets: bool) -> Any:
    """A stored value, as it was in its item."""
    if column.kind == "json" and isinstance(value, str | bytes):
        return msgspec.json.decode(value)
    if column.kind == "bool" and value in (0, 1):
        return bool(value)
    if isinstance(value, Decimal) and column.scale == 30:
        # MySQL pads to the column's scale.
        return f"{value:f}".rstrip("0").rstrip(".")
    if isinstance(value, datetime) and has_offsets:
        value = value.replace(tzinfo=None)
        if offset:
            zone = datetime.fromisoformat(f"{date.min}T00:00{offset}")
            value = (value + (zone.utcoffset() or timedelta())).replace(tzinfo=zone.tzinfo)
    return msgspec.to_builtins(value, enc_hook=str)
