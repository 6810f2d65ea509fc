import asyncio
import threading
import time
from dataclasses import dataclass

import pytest
from aiohttp import web

from asynccrawl import Site, Spider
from asynccrawl.engine import activity
from tests.support import HASTY, Collected, links, until


def many(server, count=300):
    return [server.url(f"/{number}") for number in range(count)]


async def never(*_):
    await asyncio.Event().wait()


async def bottleneck_becomes(spider, stage):
    await until(lambda: spider.activity().bottleneck == stage, 30)
    return spider.activity()


async def test_there_is_none_outside_a_run(serve):
    spider = Spider(lambda page: None, (await serve({"/": "hi"})).url())
    assert spider.activity() is None
    await spider.run()
    assert spider.activity() is None
    with pytest.raises(ValueError, match="hosts"):
        spider.activity(hosts=-1)


async def test_an_idle_crawl_has_no_bottleneck(start):
    assert (await bottleneck_becomes(await start(), None)).downloads == activity.Fill(0, 64)


async def test_slow_servers_make_the_downloader_the_bottleneck(serve, start):
    spider = await start(many(await serve({"*": never})), concurrency=4)
    assert (await bottleneck_becomes(spider, "downloader")).downloads == activity.Fill(4, 4)
    spider.pause()
    assert spider.activity().bottleneck is None


async def test_a_delay_makes_the_hosts_the_bottleneck(serve, start):
    await bottleneck_becomes(await start(many(await serve({"*": "hi"})), site=Site(delay=5)), "hosts")


async def test_a_lone_request_makes_the_seeds_the_bottleneck(serve, start):
    server = await serve({"*": never})
    spider = await start(server.url())
    await until(lambda: server.paths)
    assert (await bottleneck_becomes(spider, "seeds")).downloads.size == 1


async def test_a_slow_processor_is_the_bottleneck(serve, start):
    free = threading.Event()
    spider = await start(many(await serve({"*": "hi"})), lambda page: free.wait() and None, queue_size=8)
    try:
        await bottleneck_becomes(spider, "processor")
        await until(lambda: spider.activity().pages == activity.Fill(8, 8))
    finally:
        free.set()


async def test_a_slow_function_is_the_bottleneck_and_not_the_processor_behind_it(serve, start):
    spider = await start(many(await serve({"*": "hi"})), pipelines=[never], queue_size=8)
    await until(lambda: spider.activity().pages.size == 8)
    await bottleneck_becomes(spider, "pipelines")


@pytest.mark.parametrize("state", [None, "crawl.db"])
async def test_a_slow_output_is_the_bottleneck(serve, start, tmp_path, state):
    free = asyncio.Event()

    class Slow:
        async def write(self, items):
            await free.wait()

    def flood(page):
        for number in range(500):
            page.emit({"number": number})

    seeds = many(await serve({"*": "hi"}), 100)
    spider = await start(seeds, flood, pipelines=[Slow()], concurrency=2, state=state and tmp_path / state)
    unwritten = (await bottleneck_becomes(spider, "outputs")).unwritten
    free.set()
    assert unwritten.size >= unwritten.limit


async def test_a_loop_with_no_time_to_spare_is_the_bottleneck(serve, start, monkeypatch):
    monkeypatch.setattr(activity, "thread_time", time.monotonic)
    await bottleneck_becomes(await start(many(await serve({"*": never})), concurrency=4), "loop")


async def test_hosts_have_their_rate_delay_errors_and_trouble(serve, start):
    robots = lambda request: web.Response(text="User-agent: *\nCrawl-delay: 0.05")  # noqa: E731
    polite = await serve({"/robots.txt": robots, "/0": 500, "*": "hi"})
    busy = await serve({"*": lambda request: web.Response(status=429, headers={"Retry-After": "600"})})
    spider = await start()
    spider.activity()
    await spider.add([*many(polite, 4), busy.url()])
    await until(lambda: (spider.stats.pages, spider.stats.failed) == (3, 1))
    troubled, healthy = spider.activity().hosts
    assert (healthy.host, healthy.pages, healthy.errors, healthy.delay) == (polite.host, 3, HASTY.retries + 1, 0.05)
    assert healthy.rate > 0 == troubled.rate
    assert (troubled.host, troubled.throttled_to) == (busy.host, 4)
    assert 500 < troubled.resting <= 600
    assert len(spider.activity(hosts=1).hosts) == 1


async def test_a_rate_falls_to_zero_and_only_the_busiest_hosts_are_kept(serve, start, monkeypatch):
    monkeypatch.setattr(activity, "_RATE_OVER", 0.1)
    monkeypatch.setattr(activity, "_MOST_HOSTS", 2)
    spider = await start()
    spider.activity()
    for _ in range(3):
        await spider.add((await serve({"*": "hi"})).url())
    await until(lambda: spider.stats.pages == 3)
    await until(lambda: [(host.pages, host.rate) for host in spider.activity().hosts] == [(1, 0)])


@dataclass
class Row:
    number: int


@pytest.mark.parametrize("pipeline", [Collected(), lambda item: None], ids=["output", "function"])
async def test_the_latest_items_come_newest_first(serve, start, pipeline):
    def rows(page):
        for number in range(3):
            page.emit(Row(int(page.text) + number))

    server = await serve({"/a": "10", "/b": "20"})
    spider = await start(processor=rows, pipelines=[pipeline])
    spider.activity()
    for done, path in enumerate(["/a", "/b?token=hunter2"], 1):
        await spider.add(server.url(path))
        await until(lambda done=done: spider.stats.pages == done)
    latest = spider.activity(items=4).items
    assert [one.item["number"] for one in latest] == [22, 21, 20, 12]
    assert latest[0].url == server.url("/b?token=***")
    assert spider.activity(items=0).items == []


async def test_an_item_that_is_unfit_for_json_is_named_by_its_type(serve, start):
    spider = await start(processor=lambda page: page.emit({"thing": object()}), pipelines=[lambda item: None])
    spider.activity()
    await spider.add((await serve({"/": "hi"})).url())
    await until(lambda: spider.stats.pages)
    assert spider.activity().items[0].item == {"type": "dict"}


async def test_nothing_is_recorded_while_nobody_asks(serve, start, monkeypatch):
    monkeypatch.setattr(activity, "WATCHED_FOR", 0.01)
    server = await serve({"*": links()})
    spider = await start()
    for done in (1, 2):
        await spider.add(server.url(f"/{done}"))
        await until(lambda done=done: spider.stats.pages == done)
        found = spider.activity()
        assert (found.hosts, found.items) == ([], [])
        await asyncio.sleep(0.3)
