"""Lists of seeds that hold sources."""

import asyncio

import pytest

from asynccrawl import CrawlState, Feed, Request, SeedFile, Spider
from asynccrawl.engine import seeding
from tests.support import Collected, crawl, emit_and_follow, links, until

FEED = '<rss version="2.0"><channel><item><link>/entry</link></item></channel></rss>'


async def test_a_source_that_never_ends_holds_up_no_other(serve, tmp_path):
    server, items = await serve({"/feed": FEED, "*": "page"}), Collected()
    (path := tmp_path / "s.txt").write_text(server.url("/line"))
    seeds = [Feed(server.url("/feed"), poll=60), server.url("/url"), SeedFile(path), Request(server.url("/request"))]
    spider = Spider(emit_and_follow, seeds, pipelines=[items])
    run = asyncio.create_task(spider.run())
    await until(lambda: len(items) == 4)
    assert sorted(items.paths) == ["/entry", "/line", "/request", "/url"]
    await spider.stop()
    assert (await run).reason == "stopped"


async def test_a_polled_source_that_is_added_is_not_waited_for_and_is_read_in_the_next_run_too(serve):
    server, items = await serve({"/feed": FEED, "*": "page"}), Collected()
    spider = Spider(emit_and_follow, server.url("/first"), pipelines=[items], keep_alive=True)
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    await spider.add([Feed(server.url("/feed"), poll=60), server.url("/url")])
    await until(lambda: len(items) == 3)
    await spider.stop()
    await run
    server.routes["/feed"] = FEED.replace("entry", "later")
    run = asyncio.create_task(spider.run())
    await until(lambda: "/later" in items.paths)
    await spider.stop()
    await run


async def test_a_state_takes_a_mixed_list(tmp_path):
    (path := tmp_path / "s.txt").write_text("https://a.test/1\nhttps://a.test/2")
    assert await CrawlState(tmp_path / "s.db", create=True).add(["https://a.test/1", SeedFile(path)]) == 2


def test_the_urls_among_sources_are_checked_at_once():
    with pytest.raises(ValueError, match="not an absolute"):
        Spider(emit_and_follow, [Feed("https://a.test/feed"), "a.test"])


async def test_under_max_depth_a_slow_source_still_gives_its_seeds_depth_zero(serve, monkeypatch):
    async def slowly(request):
        await asyncio.sleep(0.3)
        return FEED

    monkeypatch.setattr(seeding, "ROOTS_AWAITED_FOR", 0.01)
    server = await serve({"/feed": slowly, "/": links("/entry"), "/entry": links("/child"), "/child": "page"})
    _, items = await crawl([server.url(), Feed(server.url("/feed"))], max_depth=1)
    assert sorted(items.paths) == ["/", "/child", "/entry"]


async def test_under_max_depth_a_large_second_level_does_not_shut_out_the_last_seeds(serve, monkeypatch):
    monkeypatch.setattr(seeding, "MOST_READ_AHEAD", 300)
    server = await serve({"*": lambda request: links(request.path + "a", request.path + "b")})
    async with asyncio.timeout(30):
        report, _ = await crawl((server.url(f"/{n}") for n in range(300)), max_depth=1)
    assert report.pages == 900


@pytest.mark.parametrize(("endless", "fetches"), [(None, 2), (False, 1)])
async def test_on_resuming_a_revisit_seed_is_a_new_wish_unless_its_source_starts_over(
    serve, tmp_path, endless, fetches
):
    class Source:
        async def __aiter__(self):
            yield Request(server.url(), revisit=True)
            await going_on.wait()

    server, going_on, source = await serve({"/": ""}), asyncio.Event(), Source()
    source.endless = endless
    spider = Spider(emit_and_follow, source, state=tmp_path / "crawl.db", pipelines=[items := Collected()])
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    await spider.stop()
    assert (await run).reason == "stopped"
    going_on.set()
    await spider.run()
    assert len(server.paths) == fetches
