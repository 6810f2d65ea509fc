"""The kinds of value that outputs give columns to, and the hints that carry them through JSON.

JSON writes a datetime, a date, a Decimal and bytes as strings, and a model's empty field as a bare null. A hint names
the kind of such a field. Most items need none.
"""

import dataclasses
import typing
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

import msgspec

Kind = Literal["text", "int", "float", "bool", "json", "decimal", "datetime", "date", "bytes"]

JSON_KINDS: dict[type, Kind] = {str: "text", bool: "bool", int: "int", float: "float", list: "json", dict: "json"}
SPELT_KINDS: dict[type, Kind] = {
    datetime: "datetime",
    date: "date",
    Decimal: "decimal",
    bytes: "bytes",
    bytearray: "bytes",
}
_KINDS: dict[type, Kind] = JSON_KINDS | SPELT_KINDS | {tuple: "json", set: "json", frozenset: "json"}
_TYPES = {kind: cls for cls, kind in reversed(SPELT_KINDS.items())}


def kind_of(value: Any, hint: Kind | None) -> Kind | None:
    """The kind of a JSON value. None for a null with no hint."""
    if value is None:
        return hint
    if type(value) is int and hint in ("float", "decimal"):
        return hint
    if type(value) is str and hint in _TYPES:
        try:
            revived(value, hint)
        except ValueError:
            # A model's own serializer may write a datetime in any way that it likes.
            return "text"
        return hint
    return JSON_KINDS[type(value)]


def revived(text: str, kind: Kind) -> Any:
    """The datetime, date, Decimal or bytes that JSON wrote as `text`. Raises ValueError."""
    value: Any = msgspec.convert(text, _TYPES[kind])
    if kind == "decimal" and not value.is_finite():
        raise ValueError(f"{text} is not a number")
    return value


def hints_for(item: Any) -> bytes:
    """A JSON object of field names and kinds, or nothing."""
    if isinstance(item, dict):
        return _hints(None, tuple(item), tuple(map(type, item.values())))
    model: type = type(item)
    names, attributes = _names(model)
    types: list[type] = [type(getattr(item, attribute, None)) for attribute in attributes]
    return _hints(model, names, tuple(types))


@lru_cache(256)
def _names(model: type) -> tuple[tuple[str, ...], list[str]]:
    fields = _fields(model)
    return tuple(fields), [attribute for attribute, _ in fields.values()]


@lru_cache(1024)
def _hints(model: type | None, names: tuple[Any, ...], types: tuple[type, ...]) -> bytes:
    hints = {}
    for name, held in zip(names, types, strict=True):
        kind, declared = _kind_of_type(held), _fields(model)[name][1] if model else None
        if held is NoneType or (held is int and declared in ("float", "decimal")):
            kind = declared
        elif kind not in _TYPES:
            continue
        # pydantic writes bytes as text, where msgspec writes base64.
        if kind and isinstance(name, str) and not (kind == "bytes" and hasattr(model, "model_dump")):
            hints[name.encode(errors="replace").decode()] = kind
    return msgspec.json.encode(hints) if hints else b""


@lru_cache(256)
def _fields(model: type) -> dict[str, tuple[str, Kind | None]]:
    """For each field's name in JSON, its attribute and its declared kind."""
    if hasattr(model, "model_fields"):
        return {name: (name, _declared(field.annotation)) for name, field in model.model_fields.items()}
    try:
        annotations = typing.get_type_hints(model)
    except (NameError, TypeError):
        # The annotations are strings that name something local. The values still tell their own kinds.
        annotations = {}
    if issubclass(model, msgspec.Struct):
        attributes = dict(zip(model.__struct_encode_fields__, model.__struct_fields__, strict=True))
    elif dataclasses.is_dataclass(model):
        attributes = {field.name: field.name for field in dataclasses.fields(model)}
    else:
        attributes = {}
    return {name: (attribute, _declared(annotations.get(attribute))) for name, attribute in attributes.items()}


def _declared(annotation: Any) -> Kind | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _declared(arguments[0])
    if origin in (Union, UnionType):
        kinds = {_declared(argument) for argument in arguments if argument is not NoneType}
        return kinds.pop() if len(kinds) == 1 else None
    cls = origin or annotation
    return _kind_of_type(cls) if isinstance(cls, type) else None


def _kind_of_type(cls: type) -> Kind | None:
    return next((_KINDS[base] for base in cls.__mro__ if base in _KINDS), None)
