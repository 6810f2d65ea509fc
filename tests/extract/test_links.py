import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from asynccrawl import Page, SelectorError
from asynccrawl.extract.links import resolve_all
from asynccrawl.urls import absolute


def links(html, url="https://a.test/a/b", **options):
    return Page.from_html(html, url).links(**options)


def test_links_are_absolute_distinct_and_in_order():
    html = "<link href=s.css><a href=z#1></a><a href=z#2></a><area href=/m>"
    html += "<a href=mailto:a@b></a><a href=javascript:f()><a>"
    assert links(html) == ["https://a.test/a/z", "https://a.test/m"]


def test_the_first_base_counts_wherever_it_stands():
    assert links("<a href=c></a><base target=x><base href=/x/><base href=/y/>") == ["https://a.test/x/c"]
    assert links("<base href='http://[oops'><a href=c>") == ["https://a.test/a/c"]


def test_broken_links_are_skipped_and_space_is_dropped():
    html = '<a href="http://[oops"></a><a href="http://a.test:70000/"></a><a href=" /o\tk\n">'
    assert links(html, scope="all") == ["https://a.test/ok"]


def test_escapes_stay_byte_for_byte():
    assert links("<a href='/a%27b%7E?k=x%2Fy%3D'>") == ["https://a.test/a%27b%7E?k=x%2Fy%3D"]


def test_unusual_hosts_are_accepted():
    assert links("<a href=//a_b.test></a><a href=//faß.test>", scope="all") == [
        "https://a_b.test/",
        "https://xn--fa-hia.test/",
    ]


def test_a_query_is_written_in_the_pages_encoding():
    assert links("<meta charset=gbk><a href='/中?q=中'>".encode("gbk")) == ["https://a.test/%E4%B8%AD?q=%D6%D0"]


def test_scope():
    html = "".join(f"<a href=//{host}/></a>" for host in ("www.a.co.uk", "x.a.co.uk", "b.co.uk", "a.co.uk.evil.test"))
    counts = [len(links(html, "https://a.co.uk/", scope=scope)) for scope in ("host", "domain", "all")]
    assert counts == [1, 2, 4]
    with pytest.raises(ValueError, match="scope"):
        links(html, scope="site")


def test_allow_deny_and_within():
    page = Page.from_html("<nav><a href=1.html></a></nav><main><a href=2.html></a><a href=3.pdf></a></main>")
    one, two, three = page.links()
    assert page.links(r"\.html$", deny=[re.compile("1")]) == [two]
    assert (
        page.links(within="main")
        == page.links(within="//main")
        == page.links(within=page.css("main a"))
        == [two, three]
    )
    assert page.links(within="nav, aside") == [one]
    with pytest.raises(SelectorError, match=r"'\('"):
        page.links("(")


def test_remembered_answers_equal_fresh_ones():
    references = [
        "",
        "#x",
        "?p=2",
        " ?p=2",
        "https:?p=2",
        "https:",
        "c",
        "c #x",
        "c ",
        " c",
        ".",
        "../d",
        "\t",
        "h\nttps:",
    ]
    for base in ("https://a.test/f/one?a=/b", "https://a.test/f/two", "https://a.test/f/"):
        for reference in references:
            assert resolve_all([reference], base, "utf-8") == [absolute(reference, base)], (base, reference)


@pytest.mark.parametrize("first", ["css", "xpath"])
@pytest.mark.parametrize(
    ("html", "paths"),
    [
        ("<frameset><FRAME src=menu><frameset><frame src=/main><frame></frameset>", ["/a/menu", "/main"]),
        ("<meta http-equiv=Refresh content='5; URL=new'><a href=/x>", ["/a/new", "/x"]),
        ("<base href=/b/><p>Moved<meta http-equiv=refresh content=\"3;url='new'\">", ["/b/new"]),
        ("<meta http-equiv=refresh content=300><meta http-equiv=refresh content='9; '><a href=/x>", ["/x"]),
        ("<noscript><meta http-equiv=refresh content='0;url=/no-js'></noscript><a href=/x>", ["/x"]),
        ("<meta name=description content='5; url=/no'><iframe src=/advert></iframe>", []),
    ],
)
def test_frames_and_a_refresh_are_links_in_either_tree(html, paths, first):
    page = Page.from_html(html, "https://a.test/a/b")
    getattr(page, first)("p").get()
    assert page.links() == ["https://a.test" + path for path in paths]


def test_threads_that_share_the_memories_each_get_their_own_links():
    def is_right(n):
        folder = f"https://h{n % 300}.test/{n}/"
        html = "".join(f'<a href="{i}.html"></a>' for i in range(50))
        return links(html, folder) == [f"{folder}{i}.html" for i in range(50)]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1500)))


@pytest.mark.parametrize("svg", ["<a xlink:href=/x></a>", "<base xlink:href=/x/ />", "<use xlink:href=#icon />"])
def test_an_svgs_xlink_href_is_no_href(svg):
    html = f"<svg>{svg}</svg><a href=c></a>"
    assert links(html) == ["https://a.test/a/c"]
    assert Page.from_html(html, "https://a.test/a/b").base_url == "https://a.test/a/b"
