"""The checks on costly HTML, and forms."""

import re
from email import message_from_bytes
from html import escape
from urllib.parse import parse_qsl

from hypothesis import given, settings
from hypothesis import strategies as st

from asynccrawl import Page
from asynccrawl.extract.limits import _spans_of_whole_tags, suits_lexbor
from tests.properties.strategies import joined, one_of

VALUES = st.lists(one_of(' a="x>y"', " b='<i>'", ' c = "it\'s >"', " d=e", " f", """ g='">'""", ' h="="'), max_size=4)
TAGS = st.builds(lambda values, times: f"<p{''.join(values) * times}>", VALUES, one_of(1, 1, 40, 900))
TEXTS = st.builds(str.__mul__, joined(*"x\"'=> ", most=4), one_of(1, 700))


@given(st.lists(st.tuples(TEXTS, TAGS), min_size=1, max_size=8))
def test_a_page_is_never_cut_inside_a_tag(parts):
    spans, at = list(_spans_of_whole_tags("".join(map("".join, parts)).encode())), 0
    for text, tag in parts:
        start, at = at + len(text), at + len(text) + len(tag)
        assert any(first <= start and at <= last for first, last in spans)


@given(TEXTS, TAGS, one_of(" a{}", "/a{}", '\na{}=">"', " a{}='</p><p>'", 'a{}=""'), TEXTS)
@settings(max_examples=20)
def test_a_tag_of_endless_attributes_is_noticed_wherever_it_stands(before, other, attribute, after):
    tag = f"<p {''.join(map(attribute.format, range(30_000)))}>"
    assert not suits_lexbor((before + other + tag + after).encode())


SOUP = joined(
    "<p>", "</p>", "<b>", "</b>", "<a href=1>", "<a href=2>", "</a>", "<table>", "<tr>", "<td>", "</table>", "<div>",
    "</div>", "<li>", "<svg>", "</svg>", "<template>", "</template>", "<script>", "</script>", "<!--", "-->", "x",
    "&lt", "<base href=/b/>", "<area href=3>", "<noscript>", "<frameset>", "<frame src=4>", "<", "\0", "\r\n",
    most=14,
)  # fmt: skip


@given(SOUP)
def test_a_page_reads_the_same_in_the_parser_that_takes_costly_ones(html):
    fast, careful = Page.from_html(html), Page.from_html(html)
    careful.xpath(".")  # once that tree is built, it serves CSS too
    assert fast.links() == careful.links()
    for selector in ("::text", "b ::text", "td > *::attr(href)"):
        assert fast.css(selector).getall() == careful.css(selector).getall()
    assert fast.css("html").text() == careful.css("html").text()


WORDS = joined(*"aé中 &=+%~*\"'<\n", "\r\n", most=5)
FIELDS = st.lists(st.tuples(joined(*"aé &=[]", least=1, most=3), WORDS), max_size=5)


def form_of(fields, attributes):
    inputs = "".join(f'<input type=hidden name="{escape(name)}" value="{escape(value)}">' for name, value in fields)
    return Page.from_html(f"<form action='/s?old#here' {attributes}>{inputs}</form>")


def as_sent(fields):
    return [(name, re.sub("\r?\n", "\r\n", value)) for name, value in fields]


@given(FIELDS, one_of("get", "post"), one_of("utf-8", "gbk"))
def test_a_server_reads_back_a_forms_fields(fields, method, charset):
    request = form_of(fields, f"method={method} accept-charset={charset}").form()
    query = request.body.decode() if method == "post" else request.url.partition("?")[2]
    assert parse_qsl(query, keep_blank_values=True, encoding=charset) == as_sent(fields)


@given(FIELDS, WORDS, st.binary())
def test_and_those_of_a_multipart_form(fields, typed, content):
    page = form_of(fields, "method=post enctype=multipart/form-data")
    request = page.form(data={"typed": typed, "file": ("f.bin", content)})
    message = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    values = [value.encode() for _, value in as_sent([*fields, ("typed", typed)])]
    assert [part.get_payload(decode=True) for part in message.get_payload()] == [*values, content]
