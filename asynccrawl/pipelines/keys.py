"""What makes an item the same item: its `key=` fields, or else its place in the journal."""

from collections.abc import Sequence
from typing import Any

from ..remote.address import take_option
from .output import Batch

Key = str | Sequence[str] | None

_ENDINGS = [f"{number:02d}" for number in range(100)]


def checked_key(key: Key) -> tuple[str, ...]:
    if key is None:
        return ()
    fields = tuple(key) if isinstance(key, list | tuple) else (key,)
    if not fields or not all(isinstance(name, str) and name for name in fields) or len(set(fields)) < len(fields):
        raise ValueError(f"key must be the name of a field, or a list of distinct names, not {key!r}")
    return fields


def take_key(options: dict[str, str], key: Key) -> tuple[str, ...]:
    named = take_option(options, "key", None if key is None else "")
    return checked_key(key if key is not None or named is None else [name.strip() for name in named.split(",")])


def are_keys(values: Sequence[Any]) -> bool:
    return {str, int, float, bool}.issuperset(map(type, values)) and "" not in values


def keys_of(items: Batch, key: tuple[str, ...]) -> dict[int, tuple[Any, ...]]:
    """By index, the key of each item. One that has none is rejected, since all such would replace each other."""
    columns = [[item.get(name) for item in items] for name in key]
    keys = dict(enumerate(zip(*columns, strict=True)))
    for name, column in zip(key, columns, strict=True):
        if not are_keys(column):
            for index, value in enumerate(column):
                if value is None or value == "" or isinstance(value, list | dict):
                    fault = "is not a single value" if value else "is missing or empty"
                    items.reject(index, f"its key {name!r} {fault}")
                    keys.pop(index, None)
    return keys


def place_name(crawl: str, place: int) -> str:
    """It is unique among all crawls, and sorts in the journal's order."""
    return f"{crawl}-{place:012d}"


def state_is_behind(output: str, advice: str) -> ValueError:
    return ValueError(
        f"{output} holds items that the crawl's state does not know, so the state has gone back in time. "
        f"An output with a key= is safe from that. {advice}"
    )


def places_of(items: Batch, crawl: str) -> list[str]:
    """What `place_name` gives for each. Formatting them takes several times as long as joining them."""
    skipped = items.start % len(_ENDINGS)
    places: list[str] = []
    for round_place in range(items.start - skipped, items.start + len(items), len(_ENDINGS)):
        beginning = place_name(crawl, round_place)[:-2]
        places += [beginning + ending for ending in _ENDINGS]
    return places[skipped : skipped + len(items)]
