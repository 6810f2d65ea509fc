"""Reading the body of a sitemap or a feed. These calls take time, and belong off the loop."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from msgspec import Struct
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
_URLSET = re.compile(r"""<urlset(?:\s++[\w:]++=(?:"[^"<]*+"|'[^'<]*+'))*+\s*+>""")
# An entry with the protocol's own elements in their order, which hold printable ASCII and no markup.
_GAP, _WORD = r"[ \t\r\n]*+", r"[!-%'-;=?-~]*+"
_PLAIN_ENTRY = re.compile(
    rf"{_GAP}<url>{_GAP}<loc>(http{_WORD}(?:&amp;{_WORD})*+)</loc>{_GAP}(?:<lastmod>({_WORD})</lastmod>{_GAP})?+"
    rf"(?:<changefreq>{_WORD}</changefreq>{_GAP})?+(?:<priority>{_WORD}</priority>{_GAP})?+</url>"
)
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class Entry(Struct, gc=False):
    url: str
    date: str | None
    number: int  # of its line in a text, or among the entries of XML
    title: str | None = None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    is_index: bool = False
    fault: str | None = None  # why the entries may not be all
    unit: str = "line"
    find_lines: Callable[[], list[int]] | None = None
    _lines: list[int] | None = None

    async def place_of(self, entry: Entry) -> str:
        """Where a person would look for it. A sitemap is parsed again for that, since few have a bad entry."""
        if self.find_lines is None:
            return f"{self.unit} {entry.number}"
        if self._lines is None:
            self._lines = await in_thread(self.find_lines)
        return f"line {self._lines[entry.number]}"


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
        return Listing([Entry(line, None, number) for number, line in lines if line])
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
    listing = _parse_sitemap(text, lines_above, url)
    if listing.fault and text.count("&") <= _MOST_MENDED:
        return _parse_sitemap(mended(text), lines_above, url)
    return listing


def _parse_sitemap(text: str, lines_above: int, url: str) -> Listing:
    """The tree is built in C, and emptied after each slice. `XMLParser` would refuse a prefix that is not declared."""
    find_lines = partial(_lines_of_entries, text, lines_above)
    plain, text = _take_plain_entries(text)
    listing = Listing(plain, find_lines=find_lines)
    builder, parser = TreeBuilder(), expat.ParserCreate(intern=None)
    document, count = builder.start("", {}), len(plain)
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        for piece in _slices(text):
            parser.Parse(piece, not piece)
            for root in document:
                # The last entry may still be open.
                listing.entries += _entries(ended := root[:-1], count, url)
                count += len(ended)
                _prune(root)
    except expat.ExpatError as error:
        line = lines_above + error.lineno
        listing.fault = f"it is not well-formed XML from line {line} on ({expat.ErrorString(error.code)})"
    # This lands in whatever is still open, so the last child of a root that is open is never a whole entry.
    builder.start("", {})
    root, is_closed = document[0], len(document) > 1
    listing.entries += _entries(root[:] if is_closed else root[:-1], count, url)
    listing.is_index = root.tag.lower().endswith("sitemapindex")
    # What a cache or a plug-in has added below the root costs no entry.
    if listing.fault and is_closed and "<loc>" not in text.partition("</urlset>")[2]:
        listing.fault = None
    return listing


def _take_plain_entries(text: str) -> tuple[list[Entry], str]:
    """The plain entries at the start, which in most sitemaps are all, and the text with only their line breaks left.

    A pattern reads them in half the time that a parser takes.
    """
    entries: list[Entry] = []
    if (root := _URLSET.match(text)) is None:
        return entries, text
    end = root.end()
    while match := _PLAIN_ENTRY.match(text, end):
        url, date = match.groups()
        entries.append(Entry(url.replace("&amp;", "&"), date or None, len(entries)))
        end = match.end()
    lines = text.count("\n", root.end(), end) or text.count("\r", root.end(), end)
    return entries, root[0] + "\n" * lines + text[end:]


def _slices(text: str) -> Iterator[str]:
    """The last is empty."""
    return (text[start : start + _SLICE] for start in range(0, len(text) + _SLICE, _SLICE))


def _entries(elements: list[Element], first_number: int, base: str) -> Iterator[Entry]:
    """Takes `loc` and `lastmod` only from right under an entry and with its prefix, which leaves out `image:loc`."""
    tag = loc = lastmod = None
    for number, element in enumerate(elements, first_number):
        if element.tag != tag:
            tag = element.tag
            loc, lastmod = _parts_of(tag)
        if loc is None:
            continue
        url = date = None
        for part in element:
            name = part.tag
            while len(part):
                part = part[-1]
            if name == loc and url is None:
                url = (part.text or "").strip(BLANKS)
            elif name == lastmod and date is None:
                date = (part.text or "").strip(BLANKS)
        if url and url[0] == "/":
            url = absolute(url, base) or url
        yield Entry(url or "", date or None, number)


def _parts_of(tag: str) -> tuple[str, str] | tuple[None, None]:
    prefix = tag[: tag.find(":") + 1]
    return (prefix + "loc", prefix + "lastmod") if tag.removeprefix(prefix) in ("url", "sitemap") else (None, None)


def _prune(root: Element) -> None:
    """Keep only what may still be open, and the last entry's own values, so that no shape of XML can fill memory."""
    element = root
    for depth in range(_MOST_DEPTH):
        if not len(element):
            return
        wanted = _parts_of(element.tag) if depth == 1 else ()
        element[:-1] = [*{part.tag: part for part in reversed(element[:-1]) if part.tag in wanted}.values()]
        element = element[-1]
    raise ValueError("it is nested far deeper than a sitemap is")


def _lines_of_entries(text: str, lines_above: int) -> list[int]:
    parser, depth = expat.ParserCreate(), 0
    lines: list[int] = []

    def step(change: int, *_: object) -> None:
        nonlocal depth
        depth += change
        if (depth, change) == (2, 1):
            lines.append(lines_above + parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = partial(step, 1), partial(step, -1)
    with suppress(expat.ExpatError):
        for piece in _slices(text):
            parser.Parse(piece, not piece)
    return lines


def _feed(text: str, url: str) -> Listing | None:
    from turbohtml.extract import feed

    # The parser takes only version 2.0, which the older ones are a part of.
    text = _RSS_VERSION.sub(r'<rss version="2.0"\1', text, count=1)
    parsed = feed(mended(text) if text.count("&") <= _MOST_MENDED else text)
    if parsed is None:
        return None
    entries = [
        Entry(absolute(entry.link, url) or entry.link, entry.published or entry.updated, number, entry.title)
        for number, entry in enumerate(parsed.entries, 1)
        if entry.link
    ]
    return Listing(entries, unit="entry")
