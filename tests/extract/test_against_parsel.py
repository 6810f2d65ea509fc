"""The same selectors on real pages, through parsel and through both of our trees."""

from pathlib import Path

import parsel
import pytest

from asynccrawl import Page

MANUALS = [Path("/usr/share/doc/postgresql-doc-15/html"), Path("/usr/share/doc/python3.11/html/library")]
PAGES = [path for manual, step in zip(MANUALS, (80, 40), strict=True) for path in sorted(manual.glob("*.html"))[::step]]

CSS = [
    "title::text", "a::text", "a ::text", "p::text", "p *::text", "div::text", "li > ::text", "li ::text",
    "a::attr(href)", "p ::attr(class)", "::attr(id)", "h2::text, h1::text, code::text", "a::attr(href), h1::text",
    "p, p.title, div > p", "a:contains('a')::attr(href)", "dl dt + dd ::text", "h2 ~ p::text", "a[href$='.html']",
    "a[href^='#']::attr(href)", "[class*=nav] a::text", "[class~=literal]::text", "li:first-child a::text",
    "li:nth-child(2n+1)::attr(class)", "td:last-child ::text", "p:nth-of-type(2)::text", "a:not(.reference)::text",
    "p:has(> code)::text", "div:is(.note, .body) p::text", "span:empty::attr(id)", "a[class!=xref]::attr(href)",
    "pre:only-child::text", "DIV.navheader TH::text", "code.literal span.pre::text", "#index-0::attr(class)",
]  # fmt: skip
RELATIVE = ["::text", "a::text", "div p::text", "dl dd ::text", ":scope > p::text", "::attr(class)", "p + p::text"]
XPATH = [
    "//a/@href", "//p/text()", "//h2//text()", "normalize-space(//h1)", "count(//a)", "//li[last()]/a/@href",
    "//dt/following-sibling::dd[1]//code/text()", "(//p)[position() < 3]//text()", "//a[contains(., 'e')]/../@class",
    "//a/@href | //h1/text()", "//code[has-class('literal')]/text()", "head/title/text()", "not(//table)",
    "//a[re:test(@href, '^[a-m]')]/@href", "//code/ancestor::div[1]/@class",
]  # fmt: skip

pytestmark = pytest.mark.skipif(not PAGES, reason="needs the postgresql-doc-15 or python3.11-doc package")


def values(selection):
    """Elements are compared by their text, since the two libraries write markup differently.

    Space between tags is left out: libxml2 drops some that the HTML standard keeps.
    """
    found = [
        one.xpath("string()").get() if one.get().startswith("<") and is_element(one) else one.get() for one in selection
    ]
    return [value.strip() for value in found if value.strip()]


def is_element(one):
    return not isinstance(one.root if isinstance(one, parsel.Selector) else one._first(), str)


@pytest.fixture(params=PAGES, ids=lambda path: path.name)
def pair(request):
    text = request.param.read_text()
    return Page.from_html(text), parsel.Selector(text, type="html")


def test_css(pair):
    ours, theirs = pair
    for query in CSS:
        expected = values(theirs.css(query))
        assert values(ours.css(query)) == expected, query
        assert values(ours.xpath(".").css(query)) == expected, query
        assert ours.css(query).get() == next(iter(ours.css(query).getall()), None), query


def test_relative_queries(pair):
    ours, theirs = pair
    # Not bare `p`: for a stray `</p>` the standard makes an empty one, and libxml2 does not.
    for outer in ("div", "dd", "p:not(:empty)"):
        for query in RELATIVE:
            assert values(ours.css(outer)[:25].css(query)) == values(theirs.css(outer)[:25].css(query)), (outer, query)
        assert values(ours.css(outer).xpath("../@class")) == values(theirs.css(outer).xpath("../@class"))


def test_xpath_and_regex(pair):
    ours, theirs = pair
    for query in XPATH:
        assert values(ours.xpath(query)) == values(theirs.xpath(query)), query
    for pattern in (r"\d+", r"(\w+)\.(html)", r"#(?P<extract>\w+)"):
        assert ours.css("a::attr(href)").regex(pattern).getall() == theirs.css("a::attr(href)").re(pattern)
