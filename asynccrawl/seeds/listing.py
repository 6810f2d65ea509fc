"""Reading the body of a sitemap or a feed. These calls take time, and belong off the loop."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from xml.parsers import expat

from w3lib.encoding import html_to_unicode

from ..disk import in_thread
from ..extract.dates import parse_datetime
from ..extract.xml import mended
from ..page import Page
from ..urls import absolute
from .entries import BLANKS

# The protocol allows 50 MiB.
MOST_INFLATED = 64 * 2**20

_MOST_LAYERS = 3
_MOST_DEPTH = 64
_MOST_MENDED = 1_000_000
# The parser holds the GIL, and between two slices the loop gets its turn.
_SLICE = 2**15
_ROOT = re.compile(r"<!--.*?(?:-->|\Z)|<(?:[\w.-]+:)?([A-Za-z][\w.-]*)", re.DOTALL)
_RSS_VERSION = re.compile(r"""<rss\b(?:([^<>]*?)\sversion\s*=\s*["'][^"'<>]*["'])?""")
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class Entry(NamedTuple):
    url: str
    date: str | None
    place: str  # where a person would look for it
    title: str | None = None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    is_index: bool = False
    fault: str | None = None  # why the entries may not be all


async def read_listing(page: Page) -> Listing | None:
    """None for a page of any other kind."""
    try:
        return await in_thread(_read, page)
    except ValueError as error:
        return Listing(fault=str(error))


def moment_of(text: str | None) -> datetime | None:
    try:
        return parse_datetime(text[:100]) if text else None
    except ValueError:
        return None


def _read(page: Page) -> Listing | None:
    body = _inflated(page.body)
    text = page.text if body is page.body else html_to_unicode(None, body + b"\n")[1]
    if text.lstrip(BLANKS)[:8].lower().startswith(("http://", "https://")):
        lines = enumerate((line[1].strip(BLANKS) for line in _LINE.finditer(text)), 1)
        return Listing([Entry(line, None, f"line {number}") for number, line in lines if line])
    root = next((tag for tag in _ROOT.finditer(text, 0, 2**16) if tag[1]), None)
    if root is None or root[1].lower() not in ("urlset", "sitemapindex", "rss", "feed", "rdf"):
        return None
    if "<!ENTITY" in text[: root.start()]:
        raise ValueError("it declares XML entities, which are never expanded")
    if root[1].lower() in ("urlset", "sitemapindex"):
        # Without what is above the root, where blank lines and a server's notices gather, and with its line numbers.
        return _sitemap(text[root.start() :], text.count("\n", 0, root.start()), page.url)
    return _feed(text, page.url)


def _inflated(body: bytes) -> bytes:
    for _ in range(_MOST_LAYERS):
        if not body.startswith(b"\x1f\x8b"):
            break
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_INFLATED + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"it is not valid gzip ({error})") from None
        if len(body) > MOST_INFLATED:
            raise ValueError(f"it inflates to more than {MOST_INFLATED // 2**20} MB, and a sitemap may have 50")
    return body


def _sitemap(text: str, lines_above: int, url: str) -> Listing:
    listing = _SitemapParser(lines_above, url).parse(text)
    if listing.fault and text.count("&") <= _MOST_MENDED:
        return _SitemapParser(lines_above, url).parse(mended(text))
    return listing


class _SitemapParser:
    """Takes `loc` and `lastmod` only from right under an entry and with its prefix, which leaves out `image:loc`."""

    def __init__(self, lines_above: int, url: str) -> None:
        self._lines_above = lines_above
        self._url = url
        self._listing = Listing()
        self._depth = self._line = 0
        self._prefix = ""
        self._closed = False
        self._values: dict[str, str] = {}
        self._text: list[str] = []
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append

    def parse(self, text: str) -> Listing:
        try:
            for start in range(0, len(text), _SLICE):
                self._parser.Parse(text[start : start + _SLICE])
            self._parser.Parse("", True)
        except expat.ExpatError as error:
            # What a cache or a plug-in has added below the root costs no entry.
            if not self._closed or "<loc>" in text.partition("</urlset>")[2]:
                line = self._lines_above + error.lineno
                self._listing.fault = f"it is not well-formed XML from line {line} on ({expat.ErrorString(error.code)})"
        finally:
            # The handlers make a cycle, which would keep the entries until the next full collection.
            del self._parser
        return self._listing

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._text.clear()
        if self._depth == 1:
            self._listing.is_index = name.lower().endswith("sitemapindex")
        elif self._depth == 2:
            self._prefix, self._values = name[: name.find(":") + 1], {}
            self._line = self._lines_above + self._parser.CurrentLineNumber
        elif self._depth > _MOST_DEPTH:
            raise ValueError("it is nested far deeper than a sitemap is")

    def _end(self, name: str) -> None:
        if self._depth == 3:
            self._values.setdefault(name, "".join(self._text).strip(BLANKS))
        elif self._depth == 2 and name.removeprefix(self._prefix) in ("url", "sitemap"):
            url, date = self._values.get(self._prefix + "loc", ""), self._values.get(self._prefix + "lastmod")
            if url.startswith("/"):
                url = absolute(url, self._url) or url
            self._listing.entries.append(Entry(url, date or None, f"line {self._line}"))
        self._depth -= 1
        self._closed = not self._depth


def _feed(text: str, url: str) -> Listing | None:
    from turbohtml.extract import feed

    # The parser takes only version 2.0, which the older ones are a part of.
    text = _RSS_VERSION.sub(r'<rss version="2.0"\1', text, count=1)
    parsed = feed(mended(text) if text.count("&") <= _MOST_MENDED else text)
    if parsed is None:
        return None
    entries = [
        Entry(absolute(entry.link, url) or entry.link, entry.published or entry.updated, f"entry {number}", entry.title)
        for number, entry in enumerate(parsed.entries, 1)
        if entry.link
    ]
    return Listing(entries)
