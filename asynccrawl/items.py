"""Items: what counts as one, and how one is written down."""

import copy
import dataclasses
import json
import os
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from .kinds import JSON_KINDS, hints_for

_ATOMS = frozenset({str, int, float, bool, bytes, type(None), date, datetime, Decimal})
_OWN_COPYING = frozenset(
    {"__slots__", "__new__", "__copy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"}
)
_TAB, _LINE_FEED = b"\t\n"
_need_no_hints = frozenset({*JSON_KINDS, type(None)}).issuperset


class Drop(Exception):
    """Raise this in a function pipeline to leave the item out."""


def check_item(item: object) -> None:
    if isinstance(item, type) or not (
        isinstance(item, dict | msgspec.Struct) or dataclasses.is_dataclass(item) or hasattr(item, "model_dump")
    ):
        raise TypeError(f"An item is a dict, dataclass, msgspec Struct or pydantic model, not {type(item).__name__}")


def snapshot(value: Any) -> Any:
    """A copy that later changes do not reach, since processors often fill one dict again for each row."""
    kind: type = type(value)
    if kind is dict:
        return {key: inner if type(inner) in _ATOMS else snapshot(inner) for key, inner in value.items()}
    if kind is list:
        return [inner if type(inner) in _ATOMS else snapshot(inner) for inner in value]
    if hasattr(value, "getall"):
        if isinstance(value, Mapping):
            return dict(value)  # as `page.headers` is
        raise TypeError("An item holds a Selection; call .get(), .getall() or .text() on it")
    if not hasattr(kind, "__dataclass_fields__"):
        return copy.deepcopy(value)
    names, is_its_dict = _shape(kind)
    if is_its_dict:
        duplicate: Any = object.__new__(kind)
        duplicate.__dict__.update(value.__dict__)
    else:
        duplicate = copy.copy(value)
    for name in names:
        if type(inner := getattr(value, name)) not in _ATOMS:
            object.__setattr__(duplicate, name, snapshot(inner))
    return duplicate


@lru_cache(256)
def _shape(model: type) -> tuple[list[str], bool]:
    """A dataclass's fields, and whether the slower `copy.copy` would take its `__dict__` and no more."""
    is_its_dict = all(_OWN_COPYING.isdisjoint(vars(base)) for base in model.__mro__[:-1])
    return [field.name for field in dataclasses.fields(model)], is_its_dict


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        return value.isoformat()
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"An item holds a {type(value).__name__}, which cannot be written as JSON")


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def encode(item: Any) -> bytes:
    """The item as the journal holds it: a JSON object on one line, then, if it needs hints, a tab and those."""
    line = to_json(item)
    if _LINE_FEED in line or _TAB in line:
        # Only from a `msgspec.Raw`, which is copied as it is.
        line = msgspec.json.format(line, indent=-1)
    if type(item) is dict and _need_no_hints(map(type, item.values())):
        return line
    if not line.startswith(b"{"):
        raise TypeError(f"An item is written as a JSON object, and a {type(item).__name__} is not")
    hints = hints_for(item)
    return line + b"\t" + hints if hints else line


def json_of(entry: bytes) -> bytes:
    """What `encode` made, without its hints."""
    return entry.partition(b"\t")[0]


def to_json(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        # UTF-8 cannot hold half of a surrogate pair. It becomes U+FFFD, as it does in a browser.
        text = json.dumps(msgspec.to_builtins(value, enc_hook=_plain), ensure_ascii=False, separators=(",", ":"))
        # That spelt NaN and the infinities in a way that JSON does not have.
        return _encoder.encode(json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))
