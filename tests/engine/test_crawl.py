"""What a crawl fetches, in which order, and when it ends."""

import asyncio
import itertools
import logging

import pytest

from asynccrawl import Request, Response, Scheduler, Site, Spider
from tests.support import HASTY, Collected, crawl, emit_and_follow, links

NO_ROBOTS = Site(robots=False, backoff=0.01)


def fan(count):
    return {"/": links(*(f"/{n}" for n in range(count))), "*": links("/")}


def adds_up(spider):
    stats = spider.stats
    return stats.requests == stats.pages + stats.failed + stats.dropped.total() + stats.pending


async def test_each_page_is_fetched_once(serve):
    server = await serve({"/": links("/a", "/b", "/a#top"), "/a": links("/", "/b"), "/b": links("/a")})
    report, items = await crawl(server.url())
    assert sorted(server.paths) == sorted(items.paths) == ["/", "/a", "/b"]
    assert (report.pages, report.items, report.failed, report.pending, report.dropped) == (3, 3, 0, 0, {})
    assert (report.reason, report.ok) == ("finished", True)


async def test_a_crawl_can_be_mocked(mocked):
    mocked.get("https://shop.test/robots.txt", status=404)
    mocked.get("https://shop.test/", body=links("/a?x=1", "/gone"), content_type="text/html")
    mocked.get("https://shop.test/a?x=1", status=500)
    mocked.get("https://shop.test/a?x=1", body=links(), content_type="text/html")
    mocked.get("https://shop.test/gone", status=404)
    report, items = await crawl("https://shop.test/")
    assert items.paths == ["/", "/a?x=1"]
    assert [(failure.url, failure.status) for failure in report.failures] == [("https://shop.test/gone", 404)]
    assert not report.ok


async def test_a_crawl_without_seeds_ends_and_is_not_ok():
    report, _ = await crawl([])
    assert (report.pages, report.reason, report.ok) == (0, "finished", False)


async def test_a_page_with_100000_links_passes_through_queues_of_one():
    class Hub:
        async def download(self, hop):
            body = links(*(f"/{n}" for n in range(100_000))) if hop.url.endswith("/") else ""
            return Response(200, {"Content-Type": "text/html"}, body.encode())

    async def follow(page):
        page.follow(page.links())

    report, _ = await crawl("https://hub.test/", follow, downloader=Hub(), site=NO_ROBOTS, queue_size=1, concurrency=4)
    assert (report.pages, report.pending) == (100_001, 0)


@pytest.mark.parametrize("executor", ["thread", "process"])
async def test_max_pages_is_exact(serve, executor):
    server = await serve(fan(50))
    report, items = await crawl(server.url(), max_pages=5, concurrency=10, executor=executor)
    assert len(items) == len(server.paths) == report.pages == 5
    assert (report.reason, report.pending, report.ok) == ("max_pages", 46, True)


async def test_failures_do_not_count_towards_max_pages(serve):
    server = await serve(fan(20) | {"/0": 404, "/1": 404})
    report, _ = await crawl(server.url(), max_pages=5)
    assert (report.pages, report.failed) == (5, 2)


async def test_higher_priorities_go_first_and_equals_in_order(serve):
    one, other = await serve({"*": ""}), await serve({"*": ""})
    plan = [(one, "/a", 0), (other, "/b", 0), (one, "/c", 5), (one, "/d", -1), (other, "/e", 5), (one, "/f", 0)]
    seeds = [Request(server.url(path), priority=priority) for server, path, priority in plan]
    await crawl(seeds, concurrency=1, site=NO_ROBOTS)
    hits = sorted(one.hits + other.hits, key=lambda hit: hit.at)
    assert [hit.path for hit in hits] == ["/c", "/e", "/a", "/b", "/f", "/d"]


async def test_concurrency_is_reached_and_not_passed(serve):
    async def slow(request):
        await asyncio.sleep(0.1)
        return ""

    server = await serve({"*": slow})
    await crawl([server.url(f"/{n}") for n in range(12)], site=Site(concurrency=3))
    assert server.most_active == 3
    server.most_active = 0
    await crawl([server.url(f"/{n}") for n in range(12)], concurrency=2)
    assert server.most_active == 2


async def test_equal_requests_are_spread_over_hosts(serve):
    async def slow(request):
        await asyncio.sleep(0.05)
        return ""

    servers = [await serve({"*": slow}) for _ in range(4)]
    seeds = [server.url(f"/{n}") for server in servers for n in range(8)]
    await crawl(seeds, concurrency=4, max_pages=12, site=NO_ROBOTS)
    assert [server.most_active for server in servers] == [1] * 4


async def test_a_slow_hosts_lazy_seeds_do_not_keep_a_fast_host_waiting(serve):
    slow, fast = await serve({"*": ""}), await serve({"*": ""})
    seeds = itertools.chain((slow.url(f"/{n}") for n in range(5000)), (fast.url(f"/{n}") for n in range(200)))
    await crawl(seeds, sites={slow.host: Site(delay=60)}, max_pages=200)
    assert (len(slow.paths), len(fast.paths)) == (0, 200)


async def test_a_delayed_request_waits_alone(serve):
    server = await serve({"*": ""})
    await crawl([Request(server.url("/late"), delay=0.3), server.url("/soon")], concurrency=1)
    assert server.paths == ["/soon", "/late"]


async def test_extra_and_depth_reach_the_next_page(serve):
    def parse(page):
        page.emit({"extra": page.extra, "depth": page.request.depth, "label": page.request.label})
        page.follow(page.links(), extra={"from": [page.url]}, label="next")

    server = await serve({"/": links("/a"), "/a": ""})
    _, items = await crawl(Request(server.url(), extra={"n": 1}), parse)
    assert items == [
        {"extra": {"n": 1}, "depth": 0, "label": None},
        {"extra": {"from": [server.url()]}, "depth": 1, "label": "next"},
    ]


async def test_a_page_first_found_by_a_longer_path_keeps_its_children(serve):
    async def slow(request):
        await asyncio.sleep(0.3)
        return links("/x")

    routes = {"/": links("/slow", "/a"), "/slow": slow, "/a": links("/b"), "/b": links("/x"), "/x": links("/child")}
    server = await serve(routes | {"/child": links("/deep")})
    report, items = await crawl(server.url(), max_depth=3)
    assert sorted(items.paths) == ["/", "/a", "/b", "/child", "/slow", "/x"]
    assert report.dropped == {"depth": 1}


async def test_follow_false_fetches_the_seeds_alone(serve):
    server = await serve(fan(3))
    await crawl(server.url(), follow=False)
    assert server.paths == ["/"]


async def test_requests_that_a_server_may_tell_apart_are_not_merged(serve):
    server = await serve({"*": ""})
    url = server.url("/s")
    seeds = [Request(url, form={"p": p}) for p in (1, 2, 1)]
    seeds += [url, Request(url, headers={"Referer": url}), Request(url, headers={"Accept-Language": "zh"})]
    seeds += [url + "?a=1&b=2", url + "?b=2&a=1", Request(url, revisit=True)]
    report, _ = await crawl(seeds)
    assert report.pages == len(server.paths) == 7


async def test_requests_can_be_pushed_before_the_run(serve):
    server = await serve({"*": ""})
    scheduler = Scheduler()
    scheduler.push(Request(server.url("/pushed")))
    spider = Spider(emit_and_follow, scheduler=scheduler, pipelines=[items := Collected()])
    await spider.add(server.url("/added"), priority=1)
    await spider.run()
    assert sorted(items.paths) == ["/added", "/pushed"]


async def test_an_overridden_push_sees_every_link_and_a_refusal_is_not_remembered(serve):
    class FromDepthTwo(Scheduler):
        def push(self, request):
            if not request.url.endswith("/x") or request.depth == 2:
                super().push(request)

    server = await serve({"/": links("/x", "/a"), "/a": links("/x"), "/x": ""})
    spider = Spider(emit_and_follow, server.url(), scheduler=FromDepthTwo(), pipelines=[items := Collected()])
    report = await spider.run()
    assert (items.paths, report.dropped) == (["/", "/a", "/x"], {"policy": 1})
    assert adds_up(spider)


async def test_the_links_of_a_page_that_failed_are_not_seen(serve):
    def parse(page):
        emit_and_follow(page)
        if page.url.endswith("/bad"):
            raise ValueError

    server = await serve({"/bad": links("/x"), "/good": links("/x"), "/x": ""})
    _, items = await crawl([server.url("/bad"), Request(server.url("/good"), delay=0.1)], parse)
    assert items.paths == ["/good", "/x"]


async def test_retry_discards_the_attempt_and_fails_in_the_end(serve):
    answers = iter(["busy", "done"])

    def parse(page):
        page.emit({"text": page.text})
        if page.text == "busy":
            page.retry("still busy")

    server = await serve({"/once": lambda request: next(answers), "/always": "busy"})
    report, items = await crawl([server.url("/once"), server.url("/always")], parse)
    assert items == [{"text": "done"}]
    assert [failure.cause for failure in report.failures] == ["still busy (4 attempts)"]


async def test_endless_seeds_are_read_lazily(serve):
    server = await serve({"*": ""})
    numbers = itertools.count()

    async def seeds():
        for n in numbers:
            yield server.url(f"/{n}")

    report, _ = await crawl(seeds(), max_pages=10, site=Site(concurrency=64, robots=False))
    assert report.pages == 10
    assert next(numbers) < 5000


async def test_the_crawl_waits_for_a_slow_source(serve):
    server = await serve({"*": ""})

    async def seeds():
        for n in range(2):
            await asyncio.sleep(0.1)
            yield server.url(f"/{n}")

    assert (await crawl(seeds()))[1].paths == ["/0", "/1"]


async def test_a_broken_source_ends_the_run_with_its_error_and_loses_nothing(serve):
    server = await serve({"*": ""})

    def seeds():
        yield server.url("/a")
        raise OSError("the disk is gone")

    spider = Spider(emit_and_follow, seeds(), pipelines=[items := Collected()])
    with pytest.raises(OSError, match="disk is gone"):
        await spider.run()
    await spider.run()
    assert items.paths == ["/a"]


async def test_a_bad_lazy_seed_fails_alone(serve):
    server = await serve({"*": ""})
    report, items = await crawl(iter(["example.org", server.url("/a") + "\n", "\n"]))
    assert (items.paths, report.failed) == (["/a"], 1)
    assert "https://" in report.failures[0].cause


async def test_listeners_hear_everything_and_cannot_stop_the_crawl(serve, caplog):
    heard = []

    class Listener:
        def on_start(self, spider):
            heard.append(spider.status)

        async def on_success(self, success):
            heard.append((success.url, success.items))
            raise RuntimeError("a careless listener")

        async def on_failure(self, failure):
            heard.append(failure.status)
            await spider.add(server.url("/instead"))

        def on_end(self, report):
            heard.append(report.pages)

    server = await serve({"/instead": ""})
    spider = Spider(emit_and_follow, server.url(), listeners=[Listener()], pipelines=[Collected()], site=HASTY)
    with caplog.at_level(logging.ERROR):
        await spider.run()
    assert heard == ["running", 404, (server.url("/instead"), 1), 1]
    assert "a careless listener" in caplog.text
