"""Public test data, read through a Page. It is not part of the repository, and these tests skip without it."""

import html
import json
import re
from pathlib import Path

import pytest
from w3lib.encoding import resolve_encoding

from asynccrawl import Page

DATA = Path(__file__).parents[3] / "shared" / "conformance"

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"no test data in {DATA}")


def url_cases():
    """Cases with an http(s) base, and those with none whose input cannot be mistaken for a relative URL."""
    for case in json.loads((DATA / "urltestdata.json").read_text(encoding="utf-8")):
        if isinstance(case, dict):
            if case["base"] is None and re.match(r"[\x00- ]*https?://", case["input"], re.IGNORECASE):
                yield case | {"base": "https://example.org/"}
            elif (case["base"] or "").startswith(("http:", "https:")):
                yield case


def expected(case):
    href = case.get("href", "")
    return [href.partition("#")[0]] if href.startswith(("http:", "https:")) else []


def has_invalid_punycode(url):
    """The standard has come to allow these labels, and Ada still refuses them."""
    return url.lower().endswith(("xn--pokxncvks", "//xn--/"))


def test_followed_urls():
    misses = []
    for case in (cases := list(url_cases())):
        page = Page.from_html("", case["base"])
        page.follow(case["input"])
        if [request.url for request in page.requests] != expected(case):
            misses.append(case["input"])
    assert len(cases) == 459
    assert [miss for miss in misses if not has_invalid_punycode(miss)] == []


def test_links():
    misses = []
    for case in url_cases():
        page = Page.from_html(f'<a href="{html.escape(case["input"])}">', case["base"])
        if page.links(scope="all") != expected(case):
            misses.append(case["input"])
    # The HTML parser replaces a NUL before the URL parser sees it.
    assert [miss for miss in misses if not has_invalid_punycode(miss) and "\0" not in miss] == []


def test_encodings():
    misses = []
    count = 0
    for path in sorted((DATA / "html5lib-encoding").glob("*.dat")):
        for body, label in re.findall(rb"#data\n(.*?)\n#encoding\n(\S+)", path.read_bytes(), re.DOTALL):
            count += 1
            page = Page.from_html(body, headers={"Content-Type": "text/html"})
            wanted = resolve_encoding(label.decode())
            if page.encoding != wanted:
                misses.append((wanted, page.encoding))
                assert page.text == body.decode(wanted).removesuffix("<meta")
    assert count == 82
    # Where nothing is declared the data expects windows-1252, and w3lib takes valid UTF-8 for what it is.
    assert misses.count(("cp1252", "utf-8")) == 29
    assert len(misses) <= 29 + 6
