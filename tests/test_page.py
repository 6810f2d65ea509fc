import dataclasses
from datetime import date

import pytest

from asynccrawl import Page, Request


def page_of(html=""):
    return Page.from_html(html, "https://shop.test/a/b?page=1")


def followed(page):
    return [request.url for request in page.requests]


def test_follow_takes_urls_requests_and_selections_in_order():
    page = page_of('<base href="/x/"><a href="one">1</a><a href="mailto:a@shop.test">2</a>')
    page.follow("c")
    page.follow([Request("d", method="POST"), None, "//other.test"])
    page.follow(page.css("a"))
    page.follow(page.css(".next::attr(href)").get())
    assert followed(page) == [
        "https://shop.test/x/c",
        "https://shop.test/x/d",
        "https://other.test/",
        "https://shop.test/x/one",
    ]
    assert [(request.method, request.depth) for request in page.requests[:2]] == [("GET", 1), ("POST", 1)]


def test_following_links_is_the_same_as_following_their_hrefs():
    hrefs = ["c", "?page=2", "../d e#f", "/中", "//shop.test:443/g"]
    one, other = (page_of("".join(f'<a href="{href}">x</a>' for href in hrefs)) for _ in range(2))
    links = one.links()
    links.append("h")
    one.follow(links)
    other.follow([*hrefs, "h"])
    assert followed(one) == followed(other)
    assert followed(one)[1::4] == ["https://shop.test/a/b?page=2", "https://shop.test/a/h"]


def test_fields_given_to_follow_override_a_requests_own():
    page = page_of()
    page.follow(Request("/c", priority=5, label="old", extra={"n": 1}), priority=0, label="new")
    [request] = page.requests
    assert (request.priority, request.label, request.extra) == (0, "new", {"n": 1})


def test_an_item_is_taken_as_it_is_when_emitted():
    page, row = page_of(), {"tags": []}
    for n in (1, 2):
        row["n"] = n
        row["tags"].append(n)
        page.emit(row)
    assert page.items == [{"tags": [1], "n": 1}, {"tags": [1, 2], "n": 2}]


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
def test_a_dataclass_is_taken_as_it_is_when_emitted(options):
    model = dataclasses.make_dataclass("Row", ["n", "tags"], **options)
    page, row = page_of(), model(1, ["a"])
    page.emit(row)
    row.tags.append("b")
    object.__setattr__(row, "n", 2)
    assert page.items == [model(1, ["a"])]


def test_a_dataclass_that_copies_itself_is_left_to():
    model = dataclasses.make_dataclass("Row", ["n"], namespace={"__copy__": lambda row: model(row.n + 1)})
    page = page_of()
    page.emit(model(1))
    assert page.items == [model(2)]


@pytest.mark.parametrize("item", ["text", [{"a": 1}], None])
def test_what_is_no_item_is_refused(item):
    with pytest.raises(TypeError, match="An item is"):
        page_of().emit(item)


def test_a_forgotten_get_is_named():
    page = page_of("<title>tea</title>")
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        page.emit({"title": page.css("title::text")})


def test_a_body_makes_a_post_and_a_get_form_makes_a_query():
    form = Request("https://shop.test/", form={"q": "茶", "n": [1, 2]})
    assert (form.method, form.body) == ("POST", b"q=%E8%8C%B6&n=1&n=2")
    assert Request("https://shop.test/", json={"a": 1}).headers == {"Content-Type": "application/json"}
    assert Request("https://shop.test/s?p=1", method="get", form={"q": "a b"}).url == "https://shop.test/s?q=a+b"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("extra", {"when": date(2020, 1, 1)}),
        ("extra", {1: 2}),
        ("headers", {"X": "a\r\nB: c"}),
        ("priority", "high"),
        ("every", 0),
    ],
)
def test_a_wrong_request_field_is_named(field, value):
    with pytest.raises((TypeError, ValueError), match=field):
        Request("https://shop.test/", **{field: value})


def test_following_with_more_headers_keeps_the_requests_own():
    page = page_of("<form method=post><input name=a value=1></form>")
    page.follow(page.form(), headers={"x-requested-with": "XMLHttpRequest", "referer": "https://shop.test/"})
    assert page.requests[0].headers == {
        "Content-Type": "application/x-www-form-urlencoded",
        "Origin": "https://shop.test",
        "Referer": "https://shop.test/",
        "X-Requested-With": "XMLHttpRequest",
    }


def test_a_new_body_brings_its_own_type():
    page = page_of()
    page.follow(Request("/s", form={"a": 1}), json={"a": 2})
    assert (page.requests[0].body, page.requests[0].headers) == (b'{"a":2}', {"Content-Type": "application/json"})


def test_a_get_form_on_a_relative_url_with_a_fragment_keeps_its_query():
    page = page_of()
    page.follow(Request("/s#results", method="GET", form={"q": "tea"}))
    assert followed(page) == ["https://shop.test/s?q=tea"]


def test_an_item_may_hold_the_headers():
    page = Page.from_html("", headers={"ETag": "1"})
    page.emit({"headers": page.headers})
    assert page.items == [{"headers": {"ETag": "1"}}]
