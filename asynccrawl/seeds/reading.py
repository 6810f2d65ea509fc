"""Reading the body of a sitemap or a feed. These calls take time, and belong off the loop."""

import gzip
import io
import re
import zlib

from w3lib.encoding import html_to_unicode

from ..disk import in_thread
from ..extract.xml import mended
from ..page import Page
from ..urls import absolute
from .entries import BLANKS
from .listing import Entry, Listing
from .sitemap_xml import MOST_MENDED, read_sitemap

# The protocol allows 50 MiB.
MOST_INFLATED = 64 * 2**20

_MOST_LAYERS = 3
_ROOT = re.compile(r"<!--.*?(?:-->|\Z)|<(?:[\w.-]+:)?([A-Za-z][\w.-]*)", re.DOTALL)
_RSS_VERSION = re.compile(r"""<rss\b(?:([^<>]*?)\sversion\s*=\s*["'][^"'<>]*["'])?""")
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


async def read_listing(page: Page) -> Listing | None:
    """None for a page of any other kind."""
    try:
        return await in_thread(_read, page)
    except ValueError as error:
        return Listing(fault=str(error))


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
        return read_sitemap(text[root.start() :], text.count("\n", 0, root.start()), page.url)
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


def _feed(text: str, url: str) -> Listing | None:
    from turbohtml.extract import feed

    # The parser takes only version 2.0, which the older ones are a part of.
    text = _RSS_VERSION.sub(r'<rss version="2.0"\1', text, count=1)
    parsed = feed(mended(text) if text.count("&") <= MOST_MENDED else text)
    if parsed is None:
        return None
    entries = [
        Entry(absolute(entry.link, url) or entry.link, entry.published or entry.updated, number, entry.title)
        for number, entry in enumerate(parsed.entries, 1)
        if entry.link
    ]
    return Listing(entries, unit="entry")
