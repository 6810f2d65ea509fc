"""Checks on arguments, whose errors name the argument."""

import math
import re
from collections.abc import Mapping

from .redact import redact
from .urls import absolute

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_IN_HEADERS = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def check_type(name: str, value: object, kind: type | tuple[type, ...], described: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {described}, not {type(value).__name__}")


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        check_type(name, value, bool, "True or False")


def check_count(name: str, value: object, least: int, most: int = 2**53) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be {f'at least {least}' if value < least else f'at most {most}'}, not {value}")


def check_seconds(name: str, value: object, *, zero: bool) -> None:
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of seconds, not {value!r}")
    if not math.isfinite(value) or value < 0 or (value == 0 and not zero):
        raise ValueError(f"{name} must be {'zero or more' if zero else 'more than zero'} seconds, not {value}")


def check_token(name: str, value: object) -> None:
    if not isinstance(value, str) or not _TOKEN.fullmatch(value):
        raise ValueError(f"{name} must be one word as HTTP spells it, not {value!r}")


def check_header_value(name: str, value: object) -> None:
    # The value may be a secret, so the error leaves it out.
    if not isinstance(value, str) or _NOT_IN_HEADERS.search(value):
        raise ValueError(f"{name} must be a string without line breaks or control characters")


def checked_headers(name: str, headers: Mapping[str, str]) -> dict[str, str]:
    """A copy with names in `Title-Case`, so that plain dicts of headers merge as HTTP would merge them."""
    check_type(name, headers, Mapping, "a mapping of names to values")
    for header, value in headers.items():
        check_token(f"A name in {name}", header)
        check_header_value(f"{name}[{header!r}]", value)
    return {header.title(): value for header, value in headers.items()}


def checked_url(url: str) -> str:
    normalised = absolute(url)
    if normalised is None:
        hint = "" if "://" in url else "; start it with https:// or http://"
        raise ValueError(f"{redact(url)[:200]!r} is not an absolute http(s) URL{hint}")
    return normalised
