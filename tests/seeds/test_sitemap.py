import asyncio
import gzip
import threading
import tracemalloc
from datetime import UTC, date, datetime, timedelta

import pytest
from aiohttp import web

from asynccrawl import Page, SeedError, Site, Sitemap, Spider
from asynccrawl.seeds import sitemap, sitemap_xml
from asynccrawl.seeds.reading import read_listing
from tests.support import HASTY, Collected, crawl, emit_and_follow, until

HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n'
SPACES = (
    'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="http://www.google.com/schemas/sitemap-image/1.1"'
)


def entries(tag, listed):
    pairs = [entry if isinstance(entry, tuple) else (entry, "") for entry in listed]
    return "".join(f"<{tag}><loc>{url}</loc><lastmod>{lastmod}</lastmod></{tag}>\n" for url, lastmod in pairs)


def urlset(*listed):
    return f"{HEAD}<urlset {SPACES}>\n{entries('url', listed)}</urlset>"


def index(*listed):
    return f"{HEAD}<sitemapindex {SPACES}>\n{entries('sitemap', listed)}</sitemapindex>"


def raw(body, **headers):
    return lambda request: web.Response(body=body, headers={k.replace("_", "-"): v for k, v in headers.items()})


async def urls(source):
    return [request.url async for request in source]


async def test_sitemaps_as_sites_serve_them_give_exactly_the_page_urls(serve):
    server = await serve({})
    at = server.url
    bodies = {
        "/once.gz": raw(gzip.compress(urlset(at("/1")).encode())),
        "/twice.gz": raw(gzip.compress(gzip.compress(urlset(at("/2")).encode())), Content_Encoding="gzip"),
        "/twice-unsaid.gz": raw(gzip.compress(gzip.compress(urlset(at("/3")).encode()))),
        "/as-html": urlset(at("/4")),
        "/blank-line": "\n \n" + urlset(at("/5")),
        "/cdata": urlset(f"\n <![CDATA[{at('/6?a=1&b=2')}]]>\n"),
        "/images": f"<urlset {SPACES}><url><image:image><image:loc>{at('/no.png')}</image:loc></image:image>"
        f"<image:loc>{at('/no.jpg')}</image:loc><loc>{at('/7')}</loc></url></urlset>",
        "/ampersands": urlset(at("/8?a=1&copy=2&amp;c=3")),
        "/prefixed": f'<s:urlset xmlns:s="x"><s:url><s:loc>{at("/9")}</s:loc></s:url></s:urlset>',
        "/text": raw(f"\ufeff{at('/10')}\r\n\r\n{at('/11')}\r\n".encode(), Content_Type="text/plain"),
        "/utf-16": raw(urlset(at("/12é")).replace("UTF-8", "UTF-16").encode("utf-16")),
        "/undeclared.gz": raw(gzip.compress(urlset(at("/13é")).removeprefix(HEAD).encode())),
        "/undeclared": raw(urlset(at("/14é")).removeprefix(HEAD).encode(), Content_Type="text/xml"),
        "/noisy": "Notice: old plug-in\n" + urlset("/15") + "<script>cached()</script>",
        "/rss": f'<rss version="2.0"><channel><item><link>{at("/16")}</link></item></channel></rss>',
    }
    server.routes |= bodies | {"/index.xml": index(at("/index.xml"), at("/inner"))}
    server.routes["/inner"] = index(*map(at, bodies), at("/index.xml"), at("/once.gz"))
    expected = "1 2 3 4 5 6?a=1&b=2 7 8?a=1&copy=2&c=3 9 10 11 12%C3%A9 13%C3%A9 14%C3%A9 15 16"
    assert await urls(Sitemap(at("/index.xml"))) == [at("/" + path) for path in expected.split()]
    assert len(server.paths) == len(set(server.paths))


@pytest.mark.parametrize("start", ["/", "/robots.txt", "/some/page.html", "/gone"])
async def test_sitemaps_are_found_through_robots_txt(serve, start):
    server = await serve({"/some/page.html": "<title>hello</title>", "/a": urlset("/1"), "/b": urlset("/2")})
    server.routes["/robots.txt"] = f"User-agent: *\r\nAllow: /\r\nSITEMAP: {server.url('/a')} # main\r\nsitemap:/b"
    assert await urls(Sitemap(server.url(start))) == [server.url("/1"), server.url("/2")]


async def test_the_usual_places_are_tried_and_a_site_with_none_says_so(serve):
    server = await serve({"/sitemap.xml": "<html>Not here</html>", "/sitemap_index.xml": urlset("/1")})
    assert await urls(Sitemap(server.url())) == [server.url("/1")]
    del server.routes["/sitemap_index.xml"]
    report, _ = await crawl(Sitemap(server.url()))
    assert not report.ok
    assert "no sitemap was found" in report.failures[0].cause


async def test_a_mistyped_sitemap_does_not_stand_for_the_whole_site(serve):
    server = await serve({"/sitemap.xml": urlset("/1")})
    with pytest.raises(SeedError, match=r"news\.xml: HTTP 404"):
        await urls(Sitemap(server.url("/news.xml")))


@pytest.mark.parametrize(
    "since", [datetime(2026, 3, 1, 12, tzinfo=UTC), datetime(2026, 3, 1, 12), "2026-03-01T20:00+08:00"]
)
async def test_since_leaves_out_only_what_is_known_to_be_older(serve, since):
    pages = urlset(
        ("/old", "2026-02-28"),
        ("/same-day", "2026-03-01"),
        ("/earlier", "2026-03-01T13:00:00+02:00"),
        ("/later", "2026-03-01T08:00-05:00"),
        ("/month", "2026-03"),
        ("/odd", "yesterday"),
        "/undated",
    )
    server = await serve({"/s.xml": index(("/stale", "2025-01-01"), ("/pages", "2026-04-01")), "/pages": pages})
    found = [request async for request in Sitemap(server.url("/s.xml"), since)]
    assert [request.url for request in found] == [
        server.url(path) for path in ("/same-day", "/later", "/month", "/odd", "/undated")
    ]
    assert found[0].extra == {"lastmod": "2026-03-01"}
    assert "/stale" not in server.paths


@pytest.mark.parametrize("zone", ["", "Z", "+02:00", "-05:00"])
@pytest.mark.parametrize("clock", ["", "T11:59", "T12:00:00", "T13:30:00.5", " 07:00"])
@pytest.mark.parametrize("day", ["2026-02-28", "2026-03-01", "2026-02-30", "0001-01-01"])
def test_the_short_cut_for_lastmod_agrees_with_the_long_way(day, clock, zone):
    # A leading space keeps a text off the short cut.
    since, lastmod = datetime(2026, 3, 1, 12, tzinfo=UTC), day + clock + zone
    assert sitemap._is_older(lastmod, since) == sitemap._is_older(" " + lastmod, since)


@pytest.mark.parametrize("size", [1, 7, 50, 2**15])
async def test_a_sitemap_reads_alike_wherever_its_slices_end(monkeypatch, size):
    monkeypatch.setattr(sitemap_xml, "_SLICE", size)
    xml = (
        "<urlset>\n<url><loc>a</loc><x/><loc>no</loc><x><loc>no</loc></x><lastmod>1</lastmod><x/></url>\n"
        "<other><loc>no</loc></other>\n<url/>\n\n<url><loc>b</loc></url><url><loc>cut</loc>"
    )
    read = await read_listing(Page.from_html(xml))
    found = [(entry.url, entry.date, await read.place_of(entry)) for entry in read.entries]
    assert found == [("a", "1", "line 2"), ("", None, "line 4"), ("b", None, "line 6")]
    assert "not well-formed" in read.fault


@pytest.mark.parametrize("end", ["</urlset>", "<url><loc>http://a.test/cut", "</urlset><b>"])
@pytest.mark.parametrize(
    "inside",
    [
        "<loc>http://a.test/?a&amp;amp;b</loc>",
        "\r\n <loc>http://a.test/</loc>\t<lastmod>2026</lastmod><changefreq>daily</changefreq><priority>1</priority>",
        "<loc>http://a.test/</loc><lastmod></lastmod>",
        "<loc>http://a.test/ </loc><lastmod> 2026</lastmod>",
        "<loc>http://a.test/?a&b&#38;é\x01</loc>",
        "<loc>http://a.test/]]></loc>",
        "<lastmod>2026</lastmod><loc>/relative</loc>",
    ],
)
async def test_the_short_cut_for_plain_entries_agrees_with_the_parser(inside, end):
    async def read(start):
        plain = "<url><loc>http://a.test/plain</loc></url>\n"
        page = Page.from_html(f"<urlset {SPACES}>{start}\n{plain}<url>{inside}</url>\n{plain}{end}")
        read = await read_listing(page)
        return read.fault, [(entry.url, entry.date, await read.place_of(entry)) for entry in read.entries]

    # A comment keeps a sitemap off the short cut.
    assert await read("") == await read("<!---->")


async def test_an_entry_with_no_end_of_children_does_not_fill_memory():
    page = Page.from_html("<urlset><url><loc>a</loc>" + "<x/>" * 200_000 + "</url></urlset>")
    tracemalloc.start()
    try:
        read = await read_listing(page)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [entry.url for entry in read.entries] == ["a"]
    assert peak < 8e6


async def test_since_may_be_a_date_or_a_span(serve):
    today = datetime.now(UTC).date()
    server = await serve({"/s.xml": urlset(("/new", today), ("/old", today - timedelta(9)))})
    for since in (today - timedelta(2), timedelta(2)):
        assert await urls(Sitemap(server.url("/s.xml"), since)) == [server.url("/new")]


def test_wrong_arguments_fail_by_name():
    with pytest.raises(ValueError, match="since must be a date"):
        Sitemap("https://a.test/", "01/02/2026")
    with pytest.raises(ValueError, match="start it with https"):
        Sitemap("a.test", date(2026, 1, 1))
    with pytest.raises(TypeError, match="labell"):
        Sitemap("https://a.test/", labell="x")
    assert "secret" not in repr(Sitemap("https://me:secret@a.test/"))


async def test_each_broken_part_is_a_failure_and_the_rest_is_crawled(serve):
    laughs = '<!DOCTYPE urlset [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><urlset><url><loc>/&b;</loc></url></urlset>'
    parts = {
        "/gone": 404,
        "/html": "<html>Sorry</html>",
        "/bomb": raw(gzip.compress(gzip.compress(b" " * 2**20) * 2000)),
        "/cut.gz": raw(gzip.compress(urlset("/lost").encode())[:-12]),
        "/laughs": laughs,
        "/deep": "<urlset>" + "<a>" * 1000,
        "/cut": urlset("/1", "/lost")[:-50],
        "/odd": urlset("mailto:a@a.test", "/2"),
    }
    server = await serve(parts | {"/s.xml": index(*parts), "*": "page"})
    report, items = await crawl(Sitemap(server.url("/s.xml")))
    assert sorted(items.paths) == ["/1", "/2"]
    expected = {
        "/gone": "HTTP 404",
        "/html": "not a sitemap",
        "/bomb": "inflates to more than 64 MB",
        "/cut.gz": "not valid gzip",
        "/laughs": "entities",
        "/deep": "nested",
        "/cut": "not well-formed XML from line 4",
        "/odd line 3": "not an absolute http(s) URL",
    }
    assert [failure.url for failure in report.failures] == list(map(server.url, expected))
    for failure, cause in zip(report.failures, expected.values(), strict=True):
        assert cause in failure.cause


async def test_indexes_without_end_are_cut_off(serve):
    server = await serve({"*": lambda request: index(request.path + "x")})
    with pytest.raises(SeedError, match="below 5 other indexes"):
        await urls(Sitemap(server.url("/sitemap")))


async def test_entries_and_child_sitemaps_are_links_and_reach_no_other_private_origin(serve):
    other = await serve({"/s.xml": urlset("/x"), "*": "private"})
    server = await serve(
        {"/s.xml": index(other.url("/s.xml"), "/own"), "/own": urlset(other.url("/x"), "/1"), "/1": "page"}
    )
    report, items = await crawl(Sitemap(server.url("/s.xml")))
    assert (items.paths, report.dropped, report.failed) == (["/1"], {"private": 1}, 1)
    with pytest.raises(SeedError, match="loopback, private"):
        await urls(Sitemap(server.url("/s.xml")))
    assert not other.hits


async def test_credentials_stay_on_the_sitemaps_own_origin(serve):
    other = await serve({"/s.xml": urlset("/x"), "*": "page"})
    server = await serve({"/s.xml": index(other.url("/s.xml"), "/own"), "/own": urlset("/1"), "/1": "page"})
    source = Sitemap(server.url("/s.xml"), headers={"X-Api-Key": "k"})
    report, _ = await crawl(source, site=Site(auth=("me", "pw")), allow_private=True)
    assert report.pages == 2
    own = [hit for hit in server.hits if hit.path != "/robots.txt"]
    assert all("X-Api-Key" in hit.headers and "Authorization" in hit.headers for hit in own)
    assert not any("X-Api-Key" in hit.headers or "Authorization" in hit.headers for hit in other.hits)


async def test_a_crawl_fetches_its_sitemaps_under_its_own_rules_even_through_a_users_filter(serve):
    routes = {"/robots.txt": "User-agent: *\nDisallow: /secret", "/s.xml": index("/secret", "/own"), "*": "page"}
    server = await serve(routes | {"/own": urlset("/1", "/skipped")})

    async def filtered():
        async for request in Sitemap(server.url("/s.xml"), label="listed"):
            if "skipped" not in request.url:
                yield request

    site = Site(user_agent="mine/1", delay=0.05)
    report, items = await crawl(filtered(), lambda page: page.emit({"label": page.request.label}), site=site)
    assert (items, server.paths) == ([{"label": "listed"}], ["/s.xml", "/own", "/1"])
    assert "robots.txt forbids" in report.failures[0].cause
    assert {hit.headers["User-Agent"] for hit in server.hits} == {"mine/1"}
    assert server.hits[-1].at - server.hits[0].at >= 0.1


async def test_sitemaps_go_through_the_crawls_proxy(serve):
    server = await serve({})
    proxy = await serve({"/s.xml": urlset("/1"), "/1": "page"})
    report, _ = await crawl(Sitemap(server.url("/s.xml")), site=Site(proxies=proxy.origin))
    assert (report.pages, server.hits) == (1, [])


async def test_a_run_that_is_stopped_inside_a_sitemap_loses_nothing(serve, tmp_path):
    stuck = asyncio.Event()

    async def second(request):
        await stuck.wait()
        return urlset("/2")

    server = await serve({"/s.xml": index("/a", "/b"), "/a": urlset("/1"), "/b": second, "*": "page"})
    items, threads = Collected(), threading.active_count()

    def spider():
        return Spider(emit_and_follow, Sitemap(server.url("/s.xml")), pipelines=[items], state=tmp_path / "s.db")

    run = asyncio.create_task((first := spider()).run())
    await until(lambda: items and "/b" in server.paths)
    await first.stop()
    assert (await run).reason == "stopped"
    stuck.set()
    assert (await spider().run()).reason == "finished"
    assert items.paths == ["/1", "/2"]
    await until(lambda: threading.active_count() <= threads)


async def test_a_polled_sitemap_brings_new_pages_past_a_cache(serve, tmp_path):
    server = await serve({"/s.xml": urlset("/1"), "*": "page"})
    items = Collected()
    source = Sitemap(server.url("/s.xml"), poll=0.02)
    spider = Spider(emit_and_follow, source, pipelines=[items], site=HASTY, cache=tmp_path)
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    server.routes["/s.xml"] = urlset("/1", "/2")
    await until(lambda: len(items) == 2)
    await spider.stop()
    assert ((await run).failed, items.paths) == (0, ["/1", "/2"])
