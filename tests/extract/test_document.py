import pytest

from asynccrawl import MarkupError, Page, SelectorError
from asynccrawl.extract.document import Document

URL = "https://example.org/"
LINK = b"<a href=/x>x</a>"


def served(body, content_type):
    return Page.from_html(body, headers={"Content-Type": content_type})


@pytest.mark.parametrize(
    ("body", "content_type", "charset", "expected"),
    [
        (b"<title>\xe9\x46", "text/html; charset=gb2312", None, "镕"),
        (b"\xef\xbb\xbf<title>\xc3\xa9", "text/html; charset=windows-1252", None, "é"),
        (b"<!--" + b"x" * 5000 + b"--><meta charset=gbk><title>\xd6\xd0", "text/html", None, "中"),
        (b"<title>\xd6\xd0", "text/html; charset=utf-8", "gbk", "中"),
        ("<title>é".encode("utf-16"), "", None, "é"),
        (b"<title>a\xff", "text/html; charset=utf-8", None, "a\ufffd"),
    ],
    ids=range(6),
)
def test_a_body_is_decoded_as_a_browser_does(body, content_type, charset, expected):
    document = Document(URL, body, content_type, charset)
    assert document.css("head > title::text").get() == document.xpath("//head/title/text()").get() == expected
    assert document.text.endswith(expected)


@pytest.mark.parametrize(
    ("start", "content_type"),
    [
        (b"", "application/pdf"),
        (b"", "image/png"),
        (b"", "text/plain"),
        (b"", "application/json"),
        (b"%PDF-1.7\n", ""),
        (b"\x89PNG\r\n\x1a\n", ""),
        (b"GIF89a", "*/*"),
        (b"PK\x03\x04", "unknown/unknown"),
        (b'{"a": "', ""),
    ],
)
def test_what_is_not_markup_is_never_parsed(start, content_type):
    page = served(start + LINK, content_type)
    assert (page.css("*").getall(), page.xpath("//*").getall(), page.links(), page.markdown()) == ([], [], [], "")
    assert page.article().title is None
    assert page.regex("href=(..)").get() == "/x"


@pytest.mark.parametrize(
    ("start", "content_type"),
    [
        (b"text ", "TEXT/HTML ; charset=utf-8"),
        (b"", "text/plain, text/html"),
        (b"\n <!DOCTYPE html>", ""),
        (b"", "junk"),
        (b'<?xml version="1.0"?>\n<!DOCTYPE html><html>', ""),
        (b'<html><script src="a"/>', "application/xhtml+xml"),
    ],
)
def test_html_is_known_by_its_header_or_its_start(start, content_type):
    assert served(start + LINK, content_type).links() == [URL + "x"]


def test_a_string_may_be_any_scrap_of_html():
    assert Page.from_html("see <a href=/x>").links() == [URL + "x"]


FEED = """<?xml version="1.0"?><feed xmlns="urn:atom" xmlns:m="urn:media">
<Entry ID="1"><link>a<![CDATA[<b>]]>c</link><m:Title>T</m:Title></Entry></feed>"""


def test_xml_keeps_its_case_and_namespaces():
    page = served(FEED, "application/atom+xml")
    assert page.css("Entry > link::text").getall() == ["a<b>c"]
    assert page.css("entry").getall() == []
    assert page.css("Entry::attr(ID)").get() == "1"
    assert page.css("m|Title::text").get() == page.xpath("//m:Title/text()").get() == "T"
    assert page.xpath("//a:Entry/@ID", namespaces={"a": "urn:atom"}).get() == "1"
    assert page.css("Entry").text() == "a<b>c\nT"


def test_xml_with_everyday_faults_is_read():
    page = served('\n<?xml version="1.0"?><r>a&nbsp;b & c\x0b<![CDATA[&amp;]]>&lt;</r>', "text/xml")
    assert page.xpath("/r/text()").getall() == ["a\xa0b & c&amp;<"]


def test_xml_entities_neither_read_files_nor_multiply(tmp_path):
    (tmp_path / "secret").write_text("secret")
    declarations = f'<!ENTITY x SYSTEM "{(tmp_path / "secret").as_uri()}"><!ENTITY a "ha"><!ENTITY b "&a;&a;">'
    assert (
        served(f"<!DOCTYPE r [{declarations}]><r>&x; &a; &b;</r>", "text/xml").css("r::text").get() == "&x; ha &a;&a;"
    )


def test_broken_xml_is_an_error_that_names_the_url():
    page = served("<a><b></a>", "text/xml")
    with pytest.raises(MarkupError, match=r"example\.org/ is not well-formed"):
        page.xpath("//b")
    assert page.links() == []


def test_json_and_jmespath():
    page = served(b'\xef\xbb\xbf{"items": [{"id": 1}, {"id": 2, "cut": "\\ud83d"}]}', "application/json")
    assert page.json()["items"][0] == {"id": 1}
    assert page.json("items[].id") == [1, 2]
    with pytest.raises(SelectorError, match=r"items\["):
        page.json("items[")
    with pytest.raises(MarkupError, match=r"example\.org"):
        Page.from_html("<p>Please log in").json()


def test_json_inside_a_page():
    page = Page.from_html("""<script id=d>{"a": "x  y"}</script><p data-n='[1]'>""")
    assert (page.css("#d").json("a"), page.css("p::attr(data-n)").json(), page.css("b").json()) == ("x  y", [1], None)


def test_json_ld_and_opengraph():
    page = Page.from_html(
        """<meta property=og:title content=A><meta property=og:title content=B><meta name=article:author content=C>
        <script type="application/ld+json">{"@graph": [{"name": "a\nb"}, {"name": "c"}]};</script>
        <script type="application/ld+json">{oops</script>
        <script type="application/LD+JSON">//<![CDATA[\n[{"name": "d"}]\n//]]></script>"""
    )
    assert page.json_ld() == [{"name": "a\nb"}, {"name": "c"}, {"name": "d"}]
    assert page.opengraph() == {"title": "A", "article:author": "C"}


@pytest.mark.parametrize("content_type", ["application/json", "application/ld+json"])
def test_a_meta_inside_json_is_not_its_encoding(content_type):
    assert served('["<meta charset=gbk>中"]'.encode(), content_type).json() == ["<meta charset=gbk>中"]
    assert served('["中"]'.encode("gbk"), content_type + "; Charset=gbk").json() == ["中"]


def test_of_several_content_types_the_last_gives_the_kind_and_the_charset():
    types = "text/plain; charset=utf-8, text/html; charset=gbk"
    assert Page.from_html("<b>中</b>".encode("gbk"), headers={"Content-Type": types}).css("b::text").get() == "中"
