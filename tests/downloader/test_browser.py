"""Real Chromium. Starting it is slow, so each test has it do several things."""

import asyncio
import shutil

import psutil
import pytest
from aiohttp import web

from asynccrawl import Request, Site, Spider
from asynccrawl.downloader.browser import Browser
from tests.support import crawl, need, redirect, until


@pytest.fixture(autouse=True)
def chromium():
    need(shutil.which("chromium"), "Chromium")
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def script(code):
    return f'<body><script type="module">const show = t => document.body.innerHTML = `<p>${{t}}</p>`; {code}</script>'


def javascript(code):
    return lambda request: web.Response(text=code, content_type="text/javascript")


async def rendered(seeds, **options):
    report, items = await crawl(seeds, lambda page: page.emit({page.url: page.css("p::text").get()}), **options)
    return report, {"/" + url.split("/", 3)[3]: text for item in items for url, text in item.items()}


async def test_a_page_that_builds_itself(serve):
    async def api(request):
        return web.Response(text=f"{await request.text()} {request.headers['Cookie']}")

    code = "document.cookie = 'js=2'; show(await (await fetch('/api', {method: 'POST', body: '中'})).text())"
    page = web.Response(body=script(code).encode("gbk"), content_type="text/html", charset="gbk")
    page.set_cookie("server", "1")
    late = script("setTimeout(() => show('late'), 900)")
    server = await serve({"/": page, "/api": api, "/late": late, "/plain": script("show('rendered')")})
    seeds = [Request(server.url(), browser=True), Request(server.url("/late"), wait_for="p"), server.url("/plain")]
    _, texts = await rendered(seeds, concurrency=1)
    assert texts == {"/": "中 server=1; js=2", "/late": "late", "/plain": None}
    assert sorted(server.paths) == ["/", "/api", "/late", "/plain"]


async def test_relative_urls_start_from_where_a_redirect_ended(serve):
    server = await serve(
        {
            "/module": script("show((await import('/latest.js')).word)"),
            "/latest.js": redirect("/v2/main.js"),
            "/v2/main.js": javascript("export {word} from './word.js'"),
            "/v2/word.js": javascript("export const word = 'imported'"),
            "/leaves": script("location = '/old'"),
            "/old": redirect("/new/"),
            "/new/": script("show(await (await fetch('data')).text())"),
            "/new/data": "moved",
        }
    )
    _, texts = await rendered([server.url("/module"), server.url("/leaves")], site=Site(wait_for="p", retries=0))
    assert texts == {"/module": "imported", "/new/": "moved"}
    assert len(server.paths) == len(set(server.paths))


async def test_what_a_page_asks_for_is_under_the_crawls_rules(serve, raw):
    inside = await raw({})
    cdn = await serve({"/lib.js": javascript("window.lib = 'lib'"), "/frame": '<script src="/framed.js"></script>'})
    cdn.routes["/private"] = "for its own pages"
    far = f"http://cdn.test:{cdn.port}"
    targets = [inside.url(), f"http://inner.test:{inside.port}/", "/bounce", "/no", f"{far}/private"]
    code = f"""
        const asked = await Promise.allSettled({targets}.map(url => fetch(url)));
        await new Promise(done => new WebSocket('ws://{inside.host}/').onerror = done);
        await new Promise(done => new Worker('/worker.js').onmessage = done);
        window.open('{inside.url()}');
        await Promise.all([1, 2, 3, 4].map(n => fetch('/slow?' + n)));
        show(lib + ' ' + asked.map(result => result.status));
    """
    embeds = f"""<script src="{far}/lib.js"></script><iframe src="{far}/frame"></iframe>
        <iframe src="{inside.url()}"></iframe><link rel=preconnect href="{inside.url()}"><img src="/image.png">"""
    server = await serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /no",
            "/": embeds + script(code),
            "/bounce": redirect(inside.url()),
            "/worker.js": javascript(
                f"Promise.allSettled([fetch('{inside.url()}'), fetch('/w')]).then(() => postMessage(1))"
            ),
            "/slow": lambda request: asyncio.sleep(0.05, ""),
        }
    )
    site = Site(wait_for="p", concurrency=1, retries=0, headers={"X-Api-Key": "k"})
    _, texts = await rendered(server.url(), site=site, sites={"cdn.test": Site()}, allowed_domains=["127.0.0.1"])
    assert texts == {"/": "lib " + ",".join(["rejected"] * 5)}
    assert (inside.connections, server.most_active) == (0, 1)
    assert {"/w", "/no", "/image.png"} & set(server.paths) == {"/w"}
    assert "/framed.js" in cdn.paths
    assert not any("X-Api-Key" in hit.headers for hit in cdn.hits)


async def test_a_scripts_navigation_is_a_redirect(serve):
    other = await serve({"*": ""})
    server = await serve(
        {
            "/out": "<p>stays</p>" + script(f"location = 'http://other.test:{other.port}/'"),
            "/broken": script("location = '/gone'"),
            "/to-data": script("location = '/data'"),
            "/data": lambda request: web.json_response([]),
            "/loop": script("location.reload()"),
        }
    )
    options = {"site": Site(browser=True), "sites": {"other.test": Site()}, "allowed_domains": ["127.0.0.1"]}
    report, texts = await rendered(list(map(server.url, ["/out", "/broken", "/to-data", "/loop"])), **options)
    assert (texts, other.hits) == ({"/out": "stays", "/data": None}, [])
    causes = {failure.url: failure.cause for failure in report.failures}
    assert "HTTP 404" in causes[server.url("/broken")]
    assert "more than 20 redirects" in causes[server.url("/loop")]


async def test_waiting_has_an_end(serve):
    strict = web.Response(text=script("show('busy'); setInterval(() => fetch('/tick'), 100)"), content_type="text/html")
    strict.headers["Content-Security-Policy"] = "script-src 'unsafe-inline'"
    server = await serve({"/polls": lambda request: strict, "*": ""})
    empty = await serve({"/": ""})
    seeds = [server.url("/polls"), Request(empty.url(), wait_for="p"), Request(server.url(), wait_for="p[")]
    sites = {empty.host: Site(timeout=6, retries=0)}
    report, texts = await rendered(seeds, site=Site(browser=True, timeout=20, retries=0), sites=sites)
    assert texts == {"/polls": "busy"}
    causes = {failure.url: failure.cause for failure in report.failures}
    assert "nothing matched wait_for='p' within 6 s" in causes[empty.url()]
    assert "selector" in causes[server.url()]


async def test_a_missing_browser_says_how_to_get_one(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("ASYNCCRAWL_CHROMIUM", str(tmp_path / "absent"))
    report, _ = await rendered((await serve({"/": ""})).url(), site=Site(browser=True))
    assert "playwright install chromium" in report.failures[0].cause


async def test_pages_that_wait_for_a_tab_do_not_starve_other_hosts(serve, monkeypatch):
    """The browser is a stand-in here: what counts is how long it keeps its pages."""
    finish, inside = asyncio.Event(), []

    async def render(self, download, site, wait_for):
        inside.append(download)
        await finish.wait()
        return download

    monkeypatch.setattr(Browser, "render", render)
    heavy, plain = await serve({"*": ""}), await serve({"*": ""})
    seeds = [Request(heavy.url(f"/{number}"), browser=True) for number in range(30)]
    spider = Spider(lambda page: None, seeds, concurrency=12)
    run = asyncio.create_task(spider.run())
    try:
        await until(lambda: len(inside) >= 8)
        await spider.add([plain.url(f"/{number}") for number in range(30)])
        await until(lambda: spider.stats.pages == 30)
        assert len(inside) == 8
    finally:
        finish.set()
    assert ((await run).pages, len(heavy.paths)) == (60, 30)


async def test_pages_get_their_own_requests_while_others_wait_for_a_tab(serve):
    server = await serve({"/data": "data", "*": script("show(await (await fetch('/data')).text())")})
    seeds = [server.url(f"/{number}") for number in range(6)]
    _, texts = await rendered(seeds, site=Site(wait_for="p", concurrency=1, retries=0))
    assert list(texts.values()) == ["data"] * 6
