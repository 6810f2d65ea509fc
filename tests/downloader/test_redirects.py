import asyncio

import pytest
from aiohttp import web

from asynccrawl import Request, Site
from tests.downloader.servers import CLOSE, cause, http, keep, texts
from tests.support import crawl, links, redirect, run_python, start_python, until


def moved(*headers):
    return http(b"", *headers, status=b"302 Found")


async def test_a_page_that_several_urls_lead_to_is_processed_once(serve):
    server = await serve({"/": links("/a", "/b", "/c"), "/a": redirect("/c"), "/b": redirect("/c#top", 301), "/c": ""})
    report, items = await crawl(server.url())
    assert (items.paths, report.dropped) == (["/", "/c"], {"duplicate": 2})


async def test_that_page_is_not_lost_if_the_crawl_is_killed_on_the_way(serve, tmp_path):
    routes = {"/": links("/a", "/b", "/c"), "/a": redirect("/c"), "/b": redirect("/c")}
    server = await serve({**routes, "/c": lambda request: asyncio.sleep(99)})
    source = f"""
        from asynccrawl import Spider
        def parse(page):
            page.emit({{"url": page.url}})
            page.follow(page.links())
        Spider(parse, "{server.url()}", state="state.db", pipelines=["out.jsonl"]).run_sync()
    """
    process = await start_python(tmp_path, source)
    await until(lambda: server.paths.count("/c") == 3, timeout=30)
    process.kill()
    await process.communicate()
    server.routes["/c"] = ""
    assert (await run_python(tmp_path, source))[0] == 0
    assert (tmp_path / "out.jsonl").read_text().count(server.url("/c")) == 1


async def test_pages_that_go_through_the_same_detour_are_all_processed(serve):
    def guarded(request):
        if request.path[1:] in request.cookies:
            return ""
        return web.Response(status=302, headers={"Location": "/consent", "Set-Cookie": f"from={request.path[1:]}"})

    def consent(request):
        back = request.cookies["from"]
        return web.Response(status=302, headers={"Location": f"/{back}", "Set-Cookie": f"{back}=yes"})

    def parse(page):
        page.emit({"url": page.url})
        if page.url.endswith("/a") and page.request.method == "GET":
            page.follow(["/b", Request("/login", form={"user": "u"})])

    server = await serve({"/a": guarded, "/b": guarded, "/consent": consent, "/login": redirect("/a")})
    assert sorted((await crawl(server.url("/a"), parse))[1].paths) == ["/a", "/a", "/b"]


async def test_a_page_may_redirect_to_itself_to_set_a_cookie(raw):
    answer = moved(b"Location: /", b"Set-Cookie: seen=1")
    server = await raw({"/": lambda head, _: http(b"in") if b"seen=1" in head else answer})
    assert await texts(server.url()) == ["in"]


async def test_a_loop_fails_with_its_chain(serve):
    server = await serve({"/a": redirect("/b"), "/b": redirect("/a")})
    assert " -> ".join(map(server.url, ["/a", "/b", "/a"])) in await cause(server.url("/a"))


async def test_twenty_redirects_are_followed_and_no_more(serve):
    server = await serve({"/0": "end", **{f"/{n}": redirect(f"/{n - 1}") for n in range(1, 22)}})
    assert await texts(server.url("/20")) == ["end"]
    assert "more than 20 redirects" in await cause(server.url("/21"))


async def test_each_hop_is_under_the_rules(serve):
    inside, other = await serve({"*": ""}), await serve({"*": ""})
    server = await serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /secret",
            "/1": redirect("/secret"),
            "/2": redirect(f"http://other.test:{other.port}/"),
            "/3": redirect(inside.url()),
            "/4": redirect("/" + "x" * 8000),
        }
    )
    options = {"allowed_domains": ["127.0.0.1"], "sites": {"other.test": Site()}}
    report, _ = await crawl([server.url(f"/{n}") for n in "1234"], **options)
    assert report.dropped == {"robots": 1, "domain": 1, "private": 1, "url_length": 1}
    assert (sorted(server.paths), inside.hits, other.hits) == (["/1", "/2", "/3", "/4"], [], [])


async def test_a_hop_keeps_to_the_limits_and_robots_txt_of_its_own_host(serve):
    far = await serve({"/robots.txt": "User-agent: *\nDisallow: /0", "*": lambda request: asyncio.sleep(0.02, "")})
    near = await serve({"*": lambda request: redirect(far.url(request.path))(request)})
    report, _ = await crawl([near.url(f"/{n}") for n in range(10)], sites={far.host: Site(concurrency=1)})
    assert (report.pages, report.dropped, far.most_active) == (9, {"robots": 1}, 1)


@pytest.mark.parametrize(
    ("method", "status", "kept"),
    [
        *(("POST", status, status > 303) for status in (301, 302, 303, 307, 308)),
        ("PUT", 302, True),
        ("PUT", 303, False),
    ],
)
async def test_the_method_and_body_follow_the_fetch_standard(serve, method, status, kept):
    server = await serve({"/": redirect("/on", status), "/on": redirect("/end", 307), "/end": ""})
    await crawl(Request(server.url(), method=method, json=[1]))
    last = server.hits[-1]
    expected = (method, b"[1]", "application/json") if kept else ("GET", b"", None)
    assert (last.path, last.method, last.body, last.headers.get("Content-Type")) == ("/end", *expected)


@pytest.mark.parametrize(
    ("answer", "path"),
    [
        (moved(b"Location: /caf\xe9?q=\xe9"), "/caf%E9?q=%E9"),
        (moved("Location: /é".encode()), "/%C3%A9"),
        (moved(b"location:   ../a b  "), "/a%20b"),
        (moved(b"Location: ?page=2"), "/d/from?page=2"),
        (moved(b"Location: \\to"), "/to"),
        (moved(b"Location: /to", b"Location: /to"), "/to"),
        (http(b"not gzip", b"Location: /to", b"Content-Encoding: gzip", status=b"301 Moved"), "/to"),
        ([b"HTTP/1.1 302 Found\r\nLocation: /to\r\nContent-Length: 99\r\n\r\n", CLOSE], "/to"),
        (b"HTTP/1.1 302 Found\r\nLocation: /to\r\n\r\n", "/to"),
        (http(b"", b"Refresh: 0; url=to"), "/d/to"),
        (http(b"<META HTTP-EQUIV=REFRESH CONTENT=\"0;URL='to' \">"), "/d/to"),
        (http(b'<base href="/x/"><meta content="0.5, to?a&amp;b" http-equiv="Refresh">'), "/x/to?a&b"),
    ],
)
async def test_odd_redirects_are_followed(raw, answer, path):
    server = await raw({"/d/from": answer, path: http(b"end")})
    _, items = await crawl(server.url("/d/from"), keep, site=Site(retries=0, timeout=4))
    assert [(item["url"], item["text"]) for item in items] == [(server.url(path), "end")]


@pytest.mark.parametrize(
    "answer",
    [
        http(b"", b"Location: /to", status=b"201 Created"),
        http(b"", b"Refresh: 0"),
        http(b"", b"Refresh: 0; url=/"),
        http(b"", b"Refresh: 30; url=/to"),
        http(b"", b"Refresh: 0; url=app://open"),
        http(b'<noscript><meta http-equiv=refresh content="0; url=/to"></noscript>'),
        http(b'<!-- <meta http-equiv=refresh content="0; url=/to"> -->'),
        http(b'<meta http-equiv=refresh content="0; url=/to">', b"Content-Type: text/plain"),
        http(b"<token>refresh</nekot>", b"Content-Type: text/xml"),
    ],
)
async def test_what_only_looks_like_a_redirect_is_a_page(raw, answer):
    server = await raw({"/": answer})
    assert len(await texts(server.url())) == len(server.paths) == 1


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (moved(), "HTTP 302"),
        (moved(b"Location: "), "HTTP 302"),
        (moved(b"Location: /a", b"Location: /b"), "disagree"),
        (moved(b"Location: file:///data"), "not an http(s) URL"),
        (moved(b"Location: http://[oops"), "not an http(s) URL"),
    ],
)
async def test_a_redirect_that_leads_nowhere_fails(raw, answer, expected):
    server = await raw({"/": answer})
    assert expected in await cause(server.url())
    assert server.paths == ["/"]


async def test_a_redirect_that_is_accepted_is_a_page(serve):
    server = await serve({"/": redirect("/to")})
    assert (await crawl(server.url(), keep, site=Site(accept_status={200, 302})))[1][0]["status"] == 302


@pytest.mark.parametrize("executor", ["thread", "process"])
async def test_a_refresh_that_is_no_redirect_is_a_link(raw, executor):
    server = await raw(
        {
            "/": http(b"<meta http-equiv=refresh content='5; url=/large'>"),
            "/large": http(b"<meta http-equiv=refresh content='0; url=/header'>" + b"<p>" * 2000),
            "/header": http(b"<p>", b"REFRESH: 2; url=/end"),
            "/end": http(b"<p>"),
        }
    )
    _, items = await crawl(server.url(), executor=executor, workers=1)
    assert items.paths == ["/", "/large", "/header", "/end"]
