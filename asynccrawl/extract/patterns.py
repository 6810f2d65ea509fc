"""Regular expressions as selectors."""

import re
from functools import lru_cache

from .errors import SelectorError

Pattern = str | re.Pattern[str]


@lru_cache(maxsize=512)
def compile_regex(pattern: Pattern) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise SelectorError(f"The pattern {pattern!r} is not a regular expression: {error}") from None


def find_all(pattern: re.Pattern[str], text: str, *, markup: bool) -> list[str]:
    """As in parsel: of each match the group named `extract`, or else every group, or else all of it."""
    if "extract" in pattern.groupindex:
        found = [match["extract"] for match in pattern.finditer(text) if match["extract"] is not None]
    else:
        found = pattern.findall(text)
        if pattern.groups > 1:
            found = [group for groups in found for group in groups]
    if not markup:
        return found
    from w3lib.html import replace_entities

    # What was matched is still markup, so that a selector can follow.
    return [replace_entities(value, keep=("lt", "amp")) if "&" in value else value for value in found]
