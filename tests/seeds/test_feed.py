import asyncio

import pytest
from aiohttp import web

from asynccrawl import Feed, SeedError, Spider
from tests.support import HASTY, Collected, crawl, emit_and_follow, until

ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><link href="/"/>
<entry><title>One</title><link rel="edit" href="/no"/><link href="/1"/><updated>2026-03-01T08:00:00Z</updated></entry>
</feed>"""
RDF = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://purl.org/rss/1.0/"
xmlns:dc="http://purl.org/dc/elements/1.1/"><channel><link>/</link></channel>
<item><title>One</title><link>/1</link><dc:date>2026-03-01T08:00:00+00:00</dc:date></item></rdf:RDF>"""
ONE = "<title><![CDATA[One]]></title><link>\n/1\n</link><pubDate>Sun, 01 Mar 2026 08:00:00 GMT</pubDate>"


def rss(*items, version=' version="2.0"'):
    return f"<rss{version}><channel><link>/</link>{''.join(f'<item>{item}</item>' for item in items)}</channel></rss>"


async def read(url):
    return [(request.url, request.extra) async for request in Feed(url)]


@pytest.mark.parametrize(
    "body",
    [
        rss(ONE),
        '\n<?xml version="1.0"?>' + rss(ONE),
        rss(ONE, version=' version="0.91"'),
        rss(ONE, version=""),
        ATOM,
        RDF,
    ],
)
async def test_entries_carry_their_title_and_date(serve, body):
    server = await serve({"/feed": body})
    assert await read(server.url("/feed")) == [
        (server.url("/1"), {"title": "One", "date": "2026-03-01T08:00:00+00:00"})
    ]


async def test_a_sloppy_feed_in_its_declared_encoding(serve):
    items = "<title>新闻 & more&nbsp;news</title><link>/1?a=1&copy=2</link>", "<title>No link</title>"
    body = ('<?xml version="1.0" encoding="gb2312"?>' + rss(*items)).encode("gbk")
    server = await serve({"/feed": lambda request: web.Response(body=body, content_type="application/rss+xml")})
    [(url, extra)] = await read(server.url("/feed"))
    assert (url, extra["title"].split(), extra["date"]) == (
        server.url("/1?a=1&copy=2"),
        ["新闻", "&", "more", "news"],
        None,
    )


async def test_a_page_stands_for_the_feed_that_it_announces(serve):
    server = await serve({"/": '<link rel="alternate" type="application/atom+xml" href="f">', "/f": ATOM, "/x": "<p>"})
    assert [url for url, _ in await read(server.url())] == [server.url("/1")]
    with pytest.raises(SeedError, match="no RSS or Atom feed"):
        await read(server.url("/x"))


async def test_entries_are_links_and_a_bad_one_is_a_failure(serve):
    other = await serve({"*": "private"})
    links = (other.url(), "javascript:x()", "/1")
    server = await serve({"/feed": rss(*(f"<link>{link}</link>" for link in links)), "/1": "page"})
    report, items = await crawl(Feed(server.url("/feed")))
    assert (items.paths, report.dropped, other.hits) == (["/1"], {"private": 1}, [])
    assert [failure.url for failure in report.failures] == [server.url("/feed entry 2")]


async def test_a_polled_feed_outlasts_an_outage_which_is_reported_once(serve):
    server, items = await serve({"/feed": rss(ONE), "*": "page"}), Collected()
    spider = Spider(emit_and_follow, Feed(server.url("/feed"), poll=0.02, revisit=True), pipelines=[items], site=HASTY)
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    server.routes["/feed"] = 500
    await until(lambda: spider.stats.statuses[500] > 12)
    server.routes["/feed"] = rss("<link>/2</link>", ONE)
    await until(lambda: len(items) > 1)
    await spider.stop()
    report = await run
    assert items.paths == ["/1", "/2"]
    assert [failure.cause for failure in report.failures] == ["HTTP 500 (4 attempts)"]
