"""Under max_depth, the pages that a crawl reaches do not depend on when its seeds come."""

import asyncio
import itertools
import random

import pytest

from asynccrawl import CrawlState, Request, Spider
from asynccrawl.engine import seeding
from tests.support import HASTY, Collected, crawl, emit_and_follow, links, redirect, run_python, until

CHAIN = {"/": links("/a"), "/a": links("/b"), "/b": links("/c"), "/c": links("/d"), "/d": links("/e")}


@pytest.fixture(params=["memory", "sqlite", "redis"])
def kept(request, tmp_path):
    if request.param == "redis":
        return {"state": request.getfixturevalue("redis_url"), "name": "test"}
    return {"state": tmp_path / "crawl.db" if request.param == "sqlite" else None}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(seeding, "ROOTS_AWAITED_FOR", 0.01)


async def test_a_slow_generator_is_read_first_so_that_no_page_is_fetched_twice(serve, kept):
    async def slowly():
        yield server.url()
        await asyncio.sleep(0.3)
        yield server.url("/a")

    server = await serve(CHAIN)
    _, items = await crawl(slowly(), max_depth=1, **kept)
    assert sorted(items.paths) == sorted(server.paths) == ["/", "/a", "/b"]


async def test_a_plain_generator_is_read_first_too(serve):
    server = await serve(CHAIN)

    def seeds():
        yield from [server.url()] * 20_000
        yield server.url("/a")

    _, items = await crawl(seeds(), max_depth=1)
    assert sorted(items.paths) == sorted(server.paths) == ["/", "/a", "/b"]


async def test_workers_wait_while_their_master_reads_its_seeds(serve, redis_url):
    async def slowly():
        yield server.url()
        await asyncio.sleep(0.3)
        yield server.url("/a")

    server, shared = await serve(CHAIN), {"state": redis_url, "name": "test", "max_depth": 1}
    worker = Spider(emit_and_follow, role="worker", **shared)
    (_, items), _ = await asyncio.gather(crawl(slowly(), role="master", **shared), worker.run())
    assert sorted(items.paths) == sorted(server.paths) == ["/", "/a", "/b"]


async def test_a_generator_that_never_ends_does_not_keep_the_crawl_from_starting(serve, monkeypatch):
    monkeypatch.setattr(seeding, "MOST_READ_AHEAD", 1000)
    server = await serve({"*": ""})
    report, _ = await crawl((server.url(f"/{number}") for number in itertools.count()), max_depth=1, max_pages=5)
    assert report.pages == 5


@pytest.mark.parametrize("seed", range(4))
async def test_seeds_that_come_at_any_time_reach_the_same_pages_with_each_item_once(serve, kept, impatient, seed):
    chance = random.Random(seed)
    graph = [chance.sample(range(150), 2) for _ in range(150)]
    roots, items = chance.sample(range(150), 8), Collected()
    server = await serve({"*": lambda request: links(*(f"/{child}" for child in graph[int(request.path[1:])]))})

    async def trickle():
        for root in roots:
            before = len(server.hits)
            yield server.url(f"/{root}")
            await until(lambda before=before: len(server.hits) > before)
            await asyncio.sleep(chance.choice([0, 0.01, 0.1]))

    spider = Spider(emit_and_follow, trickle(), max_depth=3, site=HASTY, pipelines=[items], **kept)
    report, reached = await spider.run(), set(roots)
    for _ in range(3):
        reached |= {child for page in reached for child in graph[page]}
    assert sorted(int(path[1:]) for path in items.paths) == sorted(reached)
    assert report.pages == len(reached)
    assert spider.stats.requests == report.pages + sum(report.dropped.values())


@pytest.mark.parametrize(
    ("routes", "late", "more"),
    [
        ({}, "/b", ["/c", "/d"]),
        ({"/short": redirect("/b")}, "/short", ["/c", "/d"]),
        ({"/a": links("/old"), "/old": redirect("/b")}, "/b", ["/c", "/d"]),
        ({"/a": links("/old"), "/old": redirect("/b")}, "/old", ["/c", "/d"]),
        ({}, "/", []),
    ],
)
async def test_a_seed_that_is_added_later_gets_its_children_once(serve, kept, routes, late, more):
    server, items = await serve(CHAIN | routes), Collected()
    spider = Spider(emit_and_follow, server.url(), max_depth=2, pipelines=[items], **kept)
    await spider.run()
    await spider.state.add(server.url(late))
    await spider.run()
    assert items.paths == ["/", "/a", "/b", *more]
    assert await spider.state.add(server.url(late)) == 0


async def test_another_nodes_seed_gets_its_children(serve, redis_url):
    server, items = await serve(CHAIN), Collected()
    shared = {"state": redis_url, "name": "test", "max_depth": 1, "keep_alive": True, "pipelines": [items]}
    first = asyncio.create_task(Spider(emit_and_follow, server.url(), **shared).run())
    await until(lambda: len(items) == 2)
    second = asyncio.create_task(Spider(emit_and_follow, server.url("/a"), **shared).run())
    await until(lambda: len(items) == 3)
    await CrawlState(redis_url, name="test").stop()
    await asyncio.gather(first, second)
    assert items.paths == ["/", "/a", "/b"]


async def test_a_post_is_never_sent_again_for_its_links(serve, kept):
    server = await serve({"*": ""})
    post = Request(server.url("/order"), form={"tea": 1})
    spider = Spider(lambda page: page.follow(post), server.url(), max_depth=2, **kept)
    await spider.run()
    await spider.add(post)
    await spider.run()
    assert server.paths == ["/", "/order"]


async def test_a_shorter_redirect_to_another_site_takes_neither_the_crawl_nor_its_headers_there(serve, kept):
    other = await serve({"/page": links("/more")})
    away = redirect(other.url("/page"))
    server = await serve({"/": links("/a"), "/a": links("/b"), "/b": links("/far"), "/late": links("/near")})
    server.routes |= {"/far": away, "/near": away}

    def parse(page):
        page.emit({"url": page.url})
        page.follow(page.links(), headers={"Authorization": "secret"})

    items = Collected()
    spider = Spider(parse, server.url(), max_depth=3, allow_private=True, pipelines=[items], **kept)
    await spider.run()
    await spider.state.add(server.url("/late"))
    await spider.run()
    assert items.paths == ["/", "/a", "/b", "/page", "/late"]
    assert set(other.paths) == {"/page"}
    assert not any("Authorization" in hit.headers for hit in other.hits)


@pytest.mark.parametrize("fails_at_first", [False, True])
@pytest.mark.parametrize("fault", ["download", "processor"])
async def test_a_page_that_fails_when_fetched_for_its_links_is_counted_once(serve, kept, caplog, fault, fails_at_first):
    def parse(page):
        assert page.text != "broken"
        emit_and_follow(page)

    broken = {"/a": 404 if fault == "download" else "broken"}
    server, told = await serve(CHAIN | (broken if fails_at_first else {})), []
    listener = type("Listener", (), {"on_failure": staticmethod(told.append)})()
    spider = Spider(parse, server.url(), max_depth=1, listeners=[listener], **kept)
    await spider.run()
    server.routes |= broken
    await spider.state.add(server.url("/a"))
    report = await spider.run()
    assert (report.failed, report.dropped, server.paths) == (0, {"duplicate": 1}, ["/", "/a", "/a"])
    assert (await spider.state.summary()).failures == len(told) == fails_at_first
    assert f"The links of {server.url('/a')} are not followed" in caplog.text


async def test_a_page_that_kills_the_process_when_fetched_for_its_links_is_counted_once(serve, tmp_path):
    server, state = await serve(CHAIN), tmp_path / "crawl.db"
    await crawl(server.url(), max_depth=1, state=state)
    await CrawlState(state).add(server.url("/a"))
    killer = """
        import os
        from asynccrawl import Spider
        print(Spider(lambda page: os.kill(os.getpid(), 9), max_depth=1, state="crawl.db").run_sync().failed)
    """
    while (ended := await run_python(tmp_path, killer))[0] == -9:
        pass
    assert ended[:2] == (0, "0\n") and "are not followed" in ended[2]
    summary = await CrawlState(state).summary()
    assert (summary.failures, summary.pending) == (0, 0)
