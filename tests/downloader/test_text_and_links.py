"""Encodings and URLs, from the wire to the processor and back."""

import pytest

from asynccrawl import Request, Site
from tests.downloader.servers import http, texts
from tests.support import crawl, links, redirect

GBK = "中".encode("gbk")


@pytest.mark.parametrize(
    ("types", "body", "ending"),
    [
        ([b"text/html; charset=gb2312"], b"\xe9\x46", "镕"),
        ([b"text/html; charset=windows-1252"], b"\xef\xbb\xbf\xc3\xa9", "é"),
        ([b"text/html"], b"<!--" + b"x" * 5000 + b"--><meta charset=gbk>" + GBK, "中"),
        ([b"text/html; charset=iso-8859-1"], b"\x80\x93", "€“"),
        ([b'TEXT/HTML;Charset="GBK"'], GBK, "中"),
        ([b"text/html; charset=nonsense"], b"<meta charset=gbk>" + GBK, "中"),
        ([b"text/html; charset=gbk; name=\xe9"], GBK, "中"),
        ([b'text/html; name="a,b"; charset=gbk'], GBK, "中"),
        ([b"text/html; charset=big5", b"text/html; charset=gbk"], GBK, "中"),
        ([b"text/html; charset=gbk", b"text/html"], GBK, "中"),
        ([b"text/html; charset=gbk, */*, nonsense"], GBK, "中"),
        ([b"text/plain; charset=big5", b"text/html"], b"<meta charset=gbk>" + GBK, "中"),
        ([], "\ufeff<p>中".encode("utf-16-le"), "<p>中"),
    ],
)
async def test_text_is_decoded_as_in_a_browser(raw, types, body, ending):
    server = await raw({"/": http(body, *(b"Content-Type: " + kind for kind in types))})
    assert (await texts(server.url()))[0].endswith(ending)


async def test_the_sites_charset_beats_a_wrong_header(raw):
    server = await raw({"/": http(GBK, b"Content-Type: text/html; charset=utf-8")})
    assert await texts(server.url(), site=Site(charset="gbk")) == ["中"]


async def test_the_last_content_type_decides_whether_a_page_is_html(raw):
    server = await raw({"/": http(links("/a").encode(), b"Content-Type: text/plain", b"Content-Type: text/html")})
    await crawl(server.url())
    assert server.paths == ["/", "/a"]


async def test_a_query_is_written_in_the_pages_encoding(raw):
    server = await raw({"/": http(links("/中?q=中").encode("gbk"), b"Content-Type: text/html; charset=gbk")})
    await crawl(server.url())
    assert server.paths == ["/", "/%E4%B8%AD?q=%D6%D0"]


async def test_links_resolve_against_the_base_and_the_final_url(serve):
    server = await serve({"/a/b": '<base href="/x/">' + links("c"), "/old": redirect("/new/"), "/new/": links("p")})
    await crawl([server.url("/a/b"), server.url("/old")])
    assert sorted(server.paths) == ["/a/b", "/new/", "/new/p", "/old", "/x/c"]


async def test_broken_links_are_skipped_and_untidy_ones_fetched(serve):
    server = await serve({"/": links("http://[oops", "http://a.test:70000/", " /\to\r\nk\n"), "/ok": ""})
    report, items = await crawl(server.url())
    assert (report.ok, items.paths) == (True, ["/", "/ok"])


@pytest.mark.parametrize("target", ["/a%27b%7E?k=x%2Fy%3D", "/a%zz%2f?", "//x/|?b=2&a=1&&[]=+"])
async def test_a_url_is_sent_byte_for_byte(raw, target):
    server = await raw({})
    server.routes["/link"] = http(links(server.url(target)).encode())
    server.routes["/moved"] = http(b"", b"Location: " + server.url(target).encode(), status=b"301 Moved")
    await crawl(server.url("/link"))
    await crawl(server.url("/moved"))
    assert server.paths == ["/link", target, "/moved", target]


async def test_requests_that_a_server_may_tell_apart_are_never_merged(serve):
    distinct = ["/s?a=1&b=2", "/s?b=2&a=1", "/s?", "/s", "/s/", "/S", "/a%2Fb", "/a/b"]
    server = await serve({"*": ""})
    await crawl([Request(server.url("/s"), form={"p": p}) for p in (1, 2, 1)] + list(map(server.url, distinct)))
    assert sorted(hit.body for hit in server.hits if hit.method == "POST") == [b"p=1", b"p=2"]
    assert len(server.paths) == 2 + len(distinct)


async def test_a_url_that_grows_for_ever_ends_at_the_limit(raw):
    server = await raw({"*": lambda head, _: http(links(head.split()[1].decode() + "&x=" * 100).encode())})
    report, _ = await crawl(server.url("/?a"))
    assert (report.reason, report.failed, report.dropped) == ("finished", 0, {"url_length": 1})
    assert 7600 < len(server.paths[-1]) <= 8000
