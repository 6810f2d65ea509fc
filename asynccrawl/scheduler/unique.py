"""Telling items apart by one of their fields."""

from collections.abc import Container
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from ..items import json_of
from .store import Done

_encode = msgspec.json.Encoder(order="sorted").encode


class ItemKeys:
    def __init__(self, field: str) -> None:
        self.field = field
        self._prefix = _encode(field)
        only_field = msgspec.defstruct("OnlyField", [("value", Any, None)], rename={"value": field})
        self._decode = msgspec.json.Decoder(only_field).decode

    def of_value(self, value: Any) -> bytes | None:
        """None for a value that identifies nothing, so that items which lack one are not taken for each other."""
        if value is None or value == "":
            return None
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return xxh3_128_digest(self._prefix + _encode(value))

    def of_line(self, line: bytes) -> bytes | None:
        item: Any = self._decode(json_of(line))
        return self.of_value(item.value)


def firsts(keys: list[bytes | None], known: Container[bytes], added: set[bytes]) -> list[bool]:
    """For each item, whether its key is in neither set. The keys of those that are new join `added`."""
    verdicts = []
    for key in keys:
        verdicts.append(is_new := key is None or not (key in known or key in added))
        if is_new and key is not None:
            added.add(key)
    return verdicts


def without_repeats(done: Done, known: Container[bytes], added: set[bytes]) -> tuple[list[bytes], int]:
    """A page's lines that are new, and how many of its items are not."""
    if done.keys is None:
        return done.items, 0
    verdicts = firsts(done.keys, known, added)
    return [line for line, is_new in zip(done.items, verdicts, strict=False) if is_new], verdicts.count(False)
