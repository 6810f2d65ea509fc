"""Data that is already structured: JSON bodies, JSON-LD and OpenGraph."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from ..redact import redact
from .errors import MarkupError, SelectorError

if TYPE_CHECKING:
    from .selection import Selection

_WRAPPER = re.compile(r"^\s*(?:/[/*]\s*)?(?:<!\[CDATA\[|<!--)(?:\s*\*/)?|(?:/[/*]\s*)?(?:\]\]>|-->)(?:\s*\*/)?\s*$")
_OPENGRAPH_TYPES = ("og:", "article:", "book:", "music:", "product:", "profile:", "video:")


def read_json(text: str, query: str | None, url: str) -> Any:
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        # msgspec is stricter than the servers: it refuses NaN, and half an emoji in a text that was cut short.
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise MarkupError(f"{redact(url)} did not give JSON ({error}). It starts: {text[:40]!r}") from None
    if query is None:
        return value
    import jmespath

    try:
        return jmespath.search(query, value)
    except jmespath.exceptions.JMESPathError as error:
        raise SelectorError(f"The JMESPath {query!r} failed on {redact(url)}: {error}") from None


def json_ld(page: "Selection") -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for script in page.css('script[type*="ld+json" i]::text').getall():
        try:
            # Sites often leave line breaks inside strings, and a semicolon after the value.
            found += _objects(json.JSONDecoder(strict=False).raw_decode(_WRAPPER.sub("", script).strip())[0])
        except (ValueError, RecursionError):
            continue
    return found


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for inner in value:
            yield from _objects(inner)
    elif isinstance(value, dict):
        if "@graph" not in value or "@type" in value:
            yield value
        yield from _objects(value.get("@graph"))


def metas(page: "Selection") -> dict[str, str]:
    """The first content given for each `<meta>` name, in lower case."""
    found: dict[str, str] = {}
    for meta in page.css("meta[content]"):
        attributes = meta.attrib
        if content := attributes["content"].strip():
            for kind in ("property", "name", "itemprop", "http-equiv"):
                for name in attributes.get(kind, "").lower().split():
                    found.setdefault(name, content)
    return found


def opengraph(page: "Selection") -> dict[str, str]:
    return {name.removeprefix("og:"): value for name, value in metas(page).items() if name.startswith(_OPENGRAPH_TYPES)}
