"""Items: what counts as one, and how one is written down."""

import copy
import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

import msgspec

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})


class Drop(Exception):
    """Raise this in a function pipeline to leave the item out."""


def check_item(item: object) -> None:
    if isinstance(item, type) or not (
        isinstance(item, dict | msgspec.Struct) or dataclasses.is_dataclass(item) or hasattr(item, "model_dump")
    ):
        raise TypeError(f"An item is a dict, dataclass, msgspec Struct or pydantic model, not {type(item).__name__}")


def snapshot(value: Any) -> Any:
    """A copy that later changes do not reach, since processors often fill one dict again for each row."""
    kind = type(value)
    if kind is dict:
        return {key: inner if type(inner) in _ATOMS else snapshot(inner) for key, inner in value.items()}
    if kind is list:
        return [inner if type(inner) in _ATOMS else snapshot(inner) for inner in value]
    if hasattr(value, "getall"):
        raise TypeError("An item holds a Selection; call .get(), .getall() or .text() on it")
    if dataclasses.is_dataclass(value):
        duplicate = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(duplicate, field.name, snapshot(getattr(value, field.name)))
        return duplicate
    return copy.deepcopy(value)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"An item holds a {type(value).__name__}, which cannot be written as JSON")


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def encode(item: Any) -> bytes:
    """One line of JSON, without the line break."""
    try:
        return _encoder.encode(item)
    except UnicodeEncodeError:
        # UTF-8 cannot hold half of a surrogate pair. It becomes U+FFFD, as it does in a browser.
        text = json.dumps(msgspec.to_builtins(item, enc_hook=_plain), ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
