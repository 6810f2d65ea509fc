"""A `Refresh` header or its `<meta>`, by the HTML Standard."""

import re
from typing import NamedTuple

# One in `<noscript>` leads to a page that asks for JavaScript.
META = 'meta[http-equiv="refresh" i][content]:not(noscript *)'

_ORDER = re.compile(r"\s*(?=[0-9.])([0-9]*+)[0-9.]*+(?=[;,\s])\s*+[;,]?+\s*+(?:url\s*=\s*+)?+(.+)", re.A | re.I | re.S)


class Refresh(NamedTuple):
    at_once: bool
    reference: str


def read_refresh(order: str | None) -> Refresh | None:
    """None unless it names a URL."""
    match = _ORDER.match(order or "")
    if match is None:
        return None
    seconds, reference = match.groups()
    if reference[0] in "'\"":
        reference = reference[1:].partition(reference[0])[0]
    return Refresh(not seconds.strip("0"), reference)
