"""The entries of a sitemap in XML, in bounded memory."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..extract.xml import mended
from ..urls import absolute
from .entries import BLANKS
from .listing import Entry, Listing

MOST_MENDED = 1_000_000

_MOST_DEPTH = 64
# The parser holds the GIL, and between two slices the loop gets its turn.
_SLICE = 2**15
_URLSET = re.compile(r"""<urlset(?:\s++[\w:]++=(?:"[^"<]*+"|'[^'<]*+'))*+\s*+>""")
# An entry with the protocol's own elements in their order, which hold printable ASCII and no markup.
_GAP, _WORD = r"[ \t\r\n]*+", r"[!-%'-;=?-~]*+"
_PLAIN_ENTRY = re.compile(
    rf"{_GAP}<url>{_GAP}<loc>(http{_WORD}(?:&amp;{_WORD})*+)</loc>{_GAP}(?:<lastmod>({_WORD})</lastmod>{_GAP})?+"
    rf"(?:<changefreq>{_WORD}</changefreq>{_GAP})?+(?:<priority>{_WORD}</priority>{_GAP})?+</url>"
)


def read_sitemap(text: str, lines_above: int, url: str) -> Listing:
    listing = _parse_sitemap(text, lines_above, url)
    if listing.fault and text.count("&") <= MOST_MENDED:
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
