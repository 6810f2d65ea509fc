"""Whether a body is markup: by its Content-Type, or else by the WHATWG MIME Sniffing Standard."""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal["html", "xhtml", "xml", "other"]

_RESOURCE_HEADER = 1445
_UNKNOWN = frozenset({"", "unknown/unknown", "application/unknown"})
_HEADER_VALUE = re.compile(r'(?:"(?:[^"\\]|\\.)*"?|[^",])+')
_ESSENCE = re.compile(r"[\w!#$%&'*+.^`|~-]+/[\w!#$%&'*+.^`|~-]+(?=\s*(?:;|$))")
_BINARY = re.compile(r"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_NOT_MARKUP = ("%PDF-", "%!PS-Adobe-", "GIF87a", "GIF89a", "{", "[")
# The standard lists sixteen tags; any tag is taken here, since a crawler runs no scripts and risks nothing by it.
_HTML_START = re.compile(r"<(?:!--|!doctype\s+html|[a-z][a-z0-9-]*[\s/>])", re.IGNORECASE)
_XML_START_OF_HTML = re.compile(r"(?:<\?.*?\?>\s*|<!--.*?-->\s*)*+<(?:!doctype\s+)?html[\s>]", re.I | re.DOTALL)


@lru_cache(maxsize=64)
def chosen_type(joined: str) -> str:
    """Of several, the one that counts by the Fetch Standard: the last, with the charset of an earlier one like it."""
    chosen, essence = "", None
    for value in map(str.strip, _HEADER_VALUE.findall(joined.encode("ascii", "ignore").decode())):
        match = _ESSENCE.match(value.lower())
        if match and match[0] != "*/*" and (match[0] != essence or "charset=" in value.lower()):
            chosen, essence = value, match[0]
    return chosen


@lru_cache(maxsize=256)
def declared_kind(content_type: str) -> Kind | None:
    """For what `chosen_type` gave. None when the header is absent or says nothing."""
    essence = content_type.partition(";")[0].strip().lower()
    if essence in _UNKNOWN:
        return None
    if essence == "text/html":
        return "html"
    if essence == "application/xhtml+xml":
        return "xhtml"
    return "xml" if essence in ("text/xml", "application/xml") or essence.endswith("+xml") else "other"


def sniffed_kind(text: str, *, known_text: bool) -> Kind:
    """`known_text` is for a body whose caller vouches that it is text, and so may be a scrap of HTML."""
    start = text[:_RESOURCE_HEADER].lstrip("\t\n\f\r ")
    if start.startswith("<?xml"):
        return "xhtml" if _XML_START_OF_HTML.match(start) else "xml"
    if _HTML_START.match(start):
        return "html"
    return "html" if known_text and not start.startswith(_NOT_MARKUP) and not _BINARY.search(start) else "other"
