"""Links, refreshes and URLs, against plain Ada and the standards' own steps."""

from html import escape

import can_ada
from hypothesis import given
from hypothesis import strategies as st

from asynccrawl import Page
from asynccrawl.extract.refresh import read_refresh
from asynccrawl.urls import absolute, host_of, hostname_of, origin_of, split_userinfo
from tests.properties.strategies import in_order, joined, one_of

BASES = in_order(
    one_of("http://a.test", "https://a.test", "http://a.test:81", "http://u:p@a.test", "http://[::1]", "http://b.test"),
    one_of("/", "/x", "/y", "/x/", "/x/y", "/x/z", "//"),
    one_of("", "?q=1", "?q=/x/y"),
)
REFERENCES = joined(*"/\\?#.x:@é \t\n\x01", "..", "//", "%2e", "http:", "https:", "HTTP:", "b.test", "mailto:", most=5)


def by_ada(reference, base):
    try:
        url = can_ada.parse(base) + reference
    except ValueError:
        return None
    return url.href.partition("#")[0] if url.protocol in ("http:", "https:") else None


@given(st.lists(BASES, min_size=4, max_size=8), st.lists(REFERENCES, min_size=4, max_size=12))
def test_what_is_remembered_from_other_pages_changes_no_link(bases, references):
    html = "".join(f'<a href="{escape(reference)}">' for reference in references)
    for base in bases:
        expected = list(dict.fromkeys(filter(None, (by_ada(reference, base) for reference in references))))
        page = Page.from_html(html, base)
        assert page.links(scope="all") == expected
        assert Page.from_html(f'<base href="{base}">{html}').links(scope="all") == expected
        page.follow(references)
        assert list(dict.fromkeys(request.url for request in page.requests)) == expected


@given(st.lists(one_of("utf-8", "gbk", "cp1252"), min_size=2, max_size=4), one_of("/é", "x", ""), joined(*"é中a&"))
def test_nor_does_what_is_remembered_from_another_encoding(encodings, path, query):
    for encoding in encodings:
        body = f'<meta charset={encoding}><a href="{path}?{escape(query)}">'.encode(encoding, "xmlcharrefreplace")
        page = Page.from_html(body)
        assert page.links() == [absolute(f"{path}?{query}", page.url, page.encoding)]


@given(BASES, REFERENCES)
def test_cutting_a_url_gives_what_parsing_it_does(base, reference):
    if url := absolute(reference, base):
        parsed = can_ada.parse(url)
        assert (host_of(url), hostname_of(host_of(url))) == (parsed.host, parsed.hostname)
        assert origin_of(url) == f"{parsed.protocol}//{parsed.host}"
        parsed.username = parsed.password = ""
        assert split_userinfo(url)[0] == parsed.href


def refresh_by_the_standard(text):
    """HTML's "shared declarative refresh steps"."""
    space = " \t\n\f\r"
    text = text.lstrip(space)
    digits = text[: len(text) - len(text.lstrip("0123456789"))]
    if not digits and not text.startswith("."):
        return None
    text = text.lstrip("0123456789.")
    if not text or text[0] not in ";," + space:
        return None
    text = text.lstrip(space)
    text = url = (text[1:] if text.startswith((";", ",")) else text).lstrip(space)
    if text[:3].lower() == "url" and (text := text[3:].lstrip(space)).startswith("="):
        url = text[1:].lstrip(space)
    if not url:
        return None
    return int(digits or 0) == 0, url[1:].partition(url[0])[0] if url[0] in "'\"" else url


@given(
    in_order(
        one_of("", " ", "\xa0", "-"),
        joined(*"01.", most=3),
        joined(*";, \n\xa0", most=3),
        one_of("", "url=", "URL = ", "url", "u", "url\xa0="),
        joined(*"'\"x; =", most=5),
    )
)
def test_a_refresh_is_read_by_the_standard(order):
    assert read_refresh(order) == refresh_by_the_standard(order)
