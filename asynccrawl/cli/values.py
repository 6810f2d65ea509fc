"""Values as people type them. Each reader takes text, and leaves ranges to the library's own checks."""

import re
from datetime import UTC, datetime, timedelta

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmg", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_AMOUNT = re.compile(r"\s*(-?(?:\d{1,99}(?:\.\d*)?|\.\d+)(?:e[+-]?\d\d?)?)\s*([a-z]*)\s*")
_SECOND_URL = re.compile(r"\S\s+https?://", re.IGNORECASE)


class UsageError(Exception):
    """A mistake of the user's, already put in the command line's words."""


class HelpShown(Exception):
    """The command has printed its help, and has no more to do."""


def whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"must be a whole number, not {text!r}") from None


def seconds(text: str) -> float:
    _refuse_months(text, "M")
    return _amount(text, _SECONDS, "a time such as 2, 0.5, 250ms, 10m, 6h or 1d")


def _refuse_months(text: str, letters: str) -> None:
    if re.fullmatch(rf"\s*[\d.]+\s*[{letters}]\s*", text):
        raise ValueError(f"is {text!r}, which may be minutes or months; write it as 6min or 180d")


def size(text: str) -> int:
    if re.fullmatch(r"\s*\d*\.(?!0\b)\d+\s*[bB]?\s*", text):
        raise ValueError(f"is {text!r}, and a byte has no parts; write it as 500000, 500kB or 1.5MB")
    return round(_amount(text, _BYTES, "a size such as 500000, 500kB or 32MiB"))


def _amount(text: str, units: dict[str, float], described: str) -> float:
    found = _AMOUNT.fullmatch(text.lower())
    if not found or found[2] not in units:
        raise ValueError(f"must be {described}, not {text!r}")
    return float(found[1]) * units[found[2]]


def moment(text: str) -> datetime:
    """A date, which is in UTC unless it says otherwise, or a time ago."""
    _refuse_months(text := text.strip(), "mM")
    try:
        if text[-1:].isalpha() and "-" not in text:
            return datetime.now(UTC) - timedelta(seconds=seconds(text))
        given = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError(f"must be a date such as 2024-06-28, or an age such as 7d, not {text!r}") from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def statuses(text: str) -> list[int]:
    found: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d{3})(?:-(\d{3}))?\s*", part)
        if not span or span[1] > (span[2] or span[1]):
            raise ValueError(f"must be statuses such as 404, 404,410 or 400-499, not {text!r}")
        found += range(int(span[1]), int(span[2] or span[1]) + 1)
    return found


def url(text: str) -> str:
    """A URL parser would join several into one."""
    if _SECOND_URL.search(text):
        raise ValueError("has several URLs in one pair of quotes; give each its own")
    return text


def login(text: str) -> tuple[str, str]:
    user, colon, password = text.partition(":")
    if not colon:
        raise ValueError("must be USER:PASSWORD")
    return user, password


def header(text: str) -> list[tuple[str, str]]:
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError("must be 'NAME: VALUE'")
    return [(name.strip(), value.strip())]


def cookies(text: str) -> list[tuple[str, str]]:
    """One, or a whole Cookie header as a browser shows it."""
    text = re.sub(r"(?i)^\s*cookie:\s", "", text)
    pairs = [part.partition("=") for part in text.split(";") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("must be NAME=VALUE")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def field(text: str) -> list[tuple[str, str]]:
    name, equals, selector = text.partition("=")
    # In `a[href=x]` and `//a[@id='x']` the "=" is the selector's own.
    if not (equals and name.strip() and selector.strip()) or "[" in name.replace("[]", ""):
        raise ValueError(f"must be NAME=SELECTOR, such as price=.price, not {text!r}")
    return [(name.strip(), selector.strip())]


def nearest(name: str, names: list[str]) -> str | None:
    from difflib import get_close_matches

    longer = [known for known in names if len(name.strip("-")) > 2 and name.strip("-") in known]
    found = get_close_matches(name, names, 1, 0.8) or longer or get_close_matches(name, names, 1, 0.6)
    return found[0] if found else None
