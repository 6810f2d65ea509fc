"""What the standard library's writers put into a seed file, a sitemap or a feed is what comes out."""

import asyncio
import csv
import gzip
import io
import json
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynccrawl import Page, SeedError, SeedFile
from asynccrawl.seeds import lines
from asynccrawl.seeds.listing import moment_of
from asynccrawl.seeds.reading import read_listing
from asynccrawl.urls import absolute
from tests.properties.strategies import in_order, joined, one_of

URLS = in_order("https://a.test/", joined(*"aé中/?=&,;|'\"", "%20", "&copy=", "http://b.test/", most=5), "z")
CELLS = joined(*"aé中,;|\t\"'# \n", "url", "\u2028", "\x85", most=6)
NEWLINES = one_of("\n", "\r\n", "\r")


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(name, text, piece=2**16, encoding="utf-8"):
        async def seeds():
            return [(request.url, request.extra) async for request in SeedFile(tmp_path / name, encoding=encoding)]

        monkeypatch.setattr(lines, "_PIECE", piece)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return asyncio.run(seeds())

    return read


@given(
    st.lists(st.tuples(URLS, CELLS, CELLS), min_size=1, max_size=4),
    st.permutations(["url", "title", "#"]),
    st.integers(0, 2),
    one_of(*",;\t|"),
    one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    NEWLINES,
    one_of("", "\ufeff", "My list\n\n", "# a comment\n"),
    one_of(7, 2**16),
    one_of("utf-8", "utf-16"),
)
def test_a_table(read, rows, names, others, delimiter, quoting, newline, above, piece, encoding):
    extras = ["title", "#"][:others]
    records = [dict(zip(["url", *extras], row, strict=False)) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, [name for name in names if name in records[0]], delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(records)
    content = (above + text.getvalue()).replace("\r\n", "\n").replace("\n", newline)
    expected = [(absolute(one["url"]), {name: one[name].strip(" \t\n") for name in extras}) for one in records]
    assert read("seeds.csv", content, piece, encoding) == expected


@given(st.lists(st.tuples(URLS, one_of("{}", " {}\t", "<{}>", "{} # note", "\n#x\n{}")), max_size=5), NEWLINES)
def test_a_list(read, entries, newline):
    content = "\n".join(line.format(url) for url, line in entries).replace("\n", newline)
    assert read("seeds.txt", content, 5) == [(absolute(url), {}) for url, _ in entries]


@given(st.lists(st.tuples(URLS, CELLS | st.integers(-9, 9) | st.none()), max_size=4), st.booleans(), st.booleans())
def test_json_lines(read, rows, as_ascii, as_objects):
    values = [{"n": other, "url": url} if as_objects else url for url, other in rows]
    content = "\n".join(
        json.dumps(value, ensure_ascii=as_ascii).replace("/", "\\/" if as_ascii else "/") for value in values
    )
    assert read("seeds.jsonl", content) == [(absolute(url), {"n": other} if as_objects else {}) for url, other in rows]


@given(
    joined(*'\n\n,;"{}[]:# \0', "url", "https://a.test/", '"url"', "1e999", "\\ud800", most=14), one_of("s", "s.csv")
)
def test_any_file_gives_seeds_or_a_seed_error(read, content, name):
    with suppress(SeedError):
        assert all(url == absolute(url) for url, _ in read(name, content))


def test_quoting_that_only_a_writer_adds_is_undone(read):
    quoted = [("https://a.test/?q=%22x%22", {})]
    assert read("s.csv", 'url\n"https://a.test/?q=""x"""') == quoted
    assert read("s.jsonl", r'"https:\/\/a.test\/?q=\u0022x\""') == quoted
    assert read("s.csv", 'url,note\nhttps://a.test/,"a \n  b" \n') == [("https://a.test/", {"note": "a \n  b"})]


def cdata(text):
    return f"\n <![CDATA[{text}]]> "


def listed(xml, layers=0):
    body = xml.encode()
    for _ in range(layers):
        body = gzip.compress(body)
    listing = asyncio.run(read_listing(Page.from_html(body, headers={"Content-Type": "text/xml"})))
    assert listing.fault is None
    return [(absolute(entry.url), moment_of(entry.date)) for entry in listing.entries]


MOMENTS = st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1)).map(lambda at: at.replace(microsecond=0, tzinfo=UTC))
ENTRIES = st.lists(st.tuples(URLS, MOMENTS), max_size=4)
# The last leaves its ampersands bare, as many sites do.
SPELLINGS = one_of(escape, cdata, str)
PROLOGS = one_of("", '\ufeff<?xml version="1.0" encoding="UTF-8"?>', '\n<?xml version="1.0"?><!-- <html> -->')


@given(
    ENTRIES,
    SPELLINGS,
    PROLOGS,
    one_of("", "s:"),
    one_of(("urlset", "url"), ("sitemapindex", "sitemap")),
    st.integers(0, 2),
)
def test_a_sitemap(entries, spell, prolog, s, tags, layers):
    image = "<image:image><image:loc>https://a.test/i.png</image:loc></image:image>"
    body = "".join(
        f"<{s}{tags[1]}>{image}<{s}loc>{spell(url)}</{s}loc><{s}lastmod>{at.isoformat()}</{s}lastmod></{s}{tags[1]}>"
        for url, at in entries
    )
    assert listed(f"{prolog}<{s}{tags[0]}>{body}</{s}{tags[0]}>", layers) == [
        (absolute(url), at) for url, at in entries
    ]


@given(ENTRIES, SPELLINGS, PROLOGS, one_of("0.91", "2.0"))
def test_a_feed(entries, spell, prolog, version):
    expected = [(absolute(url), at) for url, at in entries]
    items = "".join(
        f"<item><link>{spell(url)}</link><pubDate>{format_datetime(at)}</pubDate></item>" for url, at in entries
    )
    assert listed(f'{prolog}<rss version="{version}"><channel>{items}</channel></rss>') == expected
    items = "".join(
        f'<entry><link rel="edit" href="/e"/><link href={quoteattr(url)}/><updated>{at.isoformat()}</updated></entry>'
        for url, at in entries
    )
    assert listed(f'{prolog}<feed xmlns="http://www.w3.org/2005/Atom">{items}</feed>') == expected
