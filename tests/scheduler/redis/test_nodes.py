"""Several spiders in one crawl. Each has connections of its own, so they are nodes even in one process."""

import asyncio
import json
import threading
import time
from collections import Counter
from itertools import pairwise

import pytest
from aiohttp import web

from asynccrawl import CrawlState, Request, Site, Spider, StateError
from asynccrawl.scheduler.journal import JOURNAL_ITEMS
from asynccrawl.scheduler.redis.link import Link
from tests.support import HASTY, Collected, emit_and_follow, links, until


def tree(pages, latency=0.0):
    async def answer(request):
        await asyncio.sleep(latency)
        number = int(request.path[1:] or 0)
        return links(*(f"/{child}" for child in range(4 * number + 1, min(4 * number + 5, pages))))

    return {"*": answer}


def paths(pages):
    return sorted(["/", *(f"/{number}" for number in range(1, pages))])


@pytest.fixture
def node(redis_url):
    def make(seeds=(), processor=emit_and_follow, **options):
        return Spider(processor, seeds, **{"state": redis_url, "name": "test", "site": HASTY} | options)

    return make


@pytest.fixture
def state(redis_url):
    return CrawlState(redis_url, name="test", create=True)


def run(*spiders):
    return asyncio.gather(*(spider.run() for spider in spiders))


async def nodes_are(state, count):
    async with asyncio.timeout(10):
        while len(await state.nodes()) != count:
            await asyncio.sleep(0.01)


async def test_nodes_share_one_hosts_pages_and_keep_to_its_concurrency_together(serve, node, tmp_path):
    server, out = await serve(tree(300, 0.02)), tmp_path / "out.jsonl"
    reports = await run(*(node(server.url(), pipelines=[out], site=Site(concurrency=6)) for _ in range(3)))
    assert sorted(server.paths) == paths(300)
    assert sorted(json.loads(line)["url"] for line in out.read_text().splitlines()) == list(map(server.url, paths(300)))
    assert 3 <= server.most_active <= 6
    assert all(report.ok and report.pages > 30 for report in reports)
    assert sum(report.pages for report in reports) == 300


async def test_ten_nodes_keep_to_one_delay(serve, node):
    server = await serve(tree(16))
    await run(*(node(server.url(), pipelines=[Collected()], site=Site(delay=0.1)) for _ in range(10)))
    assert sorted(server.paths) == paths(16)
    # The server shares this loop, so it may note a request a little late.
    assert min(later.at - earlier.at for earlier, later in pairwise(server.hits)) > 0.05
    assert server.hits[-1].at - server.hits[0].at > 0.095 * (len(server.hits) - 1)


async def test_nobody_ends_while_another_node_still_works(serve, node):
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return links("/last")

    server = await serve({"/": slow, "/last": ""})
    first = asyncio.create_task(node(server.url(), pipelines=[Collected()]).run())
    await until(lambda: server.paths)
    second = asyncio.create_task(node(pipelines=[Collected()]).run())
    assert not (await asyncio.wait([first, second], timeout=0.5))[0]
    release.set()
    assert [report.ok for report in await asyncio.gather(first, second)] == [True, True]
    assert server.paths == ["/", "/last"]


async def test_limits_and_item_keys_hold_across_nodes(serve, node, state):
    def parse(page):
        page.emit({"kind": len(page.url) % 2})
        page.follow(page.links())

    server, items = await serve(tree(200, 0.01)), Collected()
    reports = await run(*(node(server.url(), parse, max_pages=50, unique="kind", pipelines=[items]) for _ in range(3)))
    assert (sum(report.pages for report in reports), len(server.paths)) == (50, 50)
    assert {report.reason for report in reports} == {"max_pages"}
    assert sorted(item["kind"] for item in items) == [0, 1]
    summary = await state.summary()
    assert (summary.total.pages, summary.total.items, summary.running) == (50, 2, False)


async def test_a_seed_that_every_node_has_is_one_seed(serve, node, state):
    server = await serve({"*": ""})
    seeds = [Request(server.url("/again"), revisit=True), Request(server.url("/round"), every=0.3)]
    tasks = [asyncio.create_task(node(seeds, pipelines=[Collected()]).run())]
    await until(lambda: server.paths.count("/round") == 2)
    tasks.append(run(*(node(seeds, pipelines=[Collected()]) for _ in range(2))))
    await nodes_are(state, 3)
    await until(lambda: server.paths.count("/round") >= 5)
    await state.stop()
    await asyncio.gather(*tasks)
    assert server.paths.count("/again") == 1
    assert min(b - a for a, b in pairwise(hit.at for hit in server.hits if hit.path == "/round")) >= 0.29


@pytest.mark.parametrize("first", ["master", "worker"])
async def test_a_master_seeds_and_writes_and_workers_do_the_rest(serve, node, first, tmp_path):
    server, items, unused = await serve(tree(100)), Collected(), tmp_path / "unused.jsonl"
    master = [node(server.url(), role="master", pipelines=[items])]
    workers = [node(server.url("/not-a-seed"), role="worker", pipelines=[unused]), node(role="worker")]
    early = run(*(master if first == "master" else workers))
    assert not (await asyncio.wait([early], timeout=0.5))[0]
    assert server.hits == []
    late = await run(*(workers if first == "master" else master))
    reports = [*await early, *late] if first == "master" else [*late, *await early]
    assert sorted(items.paths) == sorted(server.paths) == paths(100)
    assert (reports[0].pages, reports[0].items, reports[1].pages + reports[2].pages) == (100, 100, 100)
    assert all(report.ok for report in reports)
    assert not unused.exists()


async def test_a_worker_has_the_password_of_a_seed_in_its_program_and_redis_has_not(serve, node, redis_server):
    server = await serve({"/": lambda request: "" if "Authorization" in request.headers else 401})
    seed = f"http://user:hunter2@{server.host}/"
    await run(master := node(seed, role="master", pipelines=[Collected()]), node(seed, role="worker"))
    assert (master.stats.pages, master.stats.failed) == (1, 0)
    assert all(b"hunter2" not in redis_server.ask("DUMP", key) for key in redis_server.ask("KEYS", "*"))


async def test_workers_wait_for_the_seeds_that_a_stopped_master_left_unread(serve, node):
    server, items = await serve({"*": ""}), Collected()

    async def stalling():
        yield server.url("/0")
        await asyncio.Future()

    master, worker = node(stalling(), role="master", pipelines=[items]), asyncio.create_task(node(role="worker").run())
    first = asyncio.create_task(master.run())
    await until(lambda: items)
    await master.stop()
    assert (await first).reason == "stopped"
    assert not (await asyncio.wait([worker], timeout=0.5))[0]
    await node((server.url(f"/{number}") for number in range(700)), role="master", pipelines=[items]).run()
    assert (await worker).pages == len(items) == 700


async def test_max_depth_goes_by_the_shortest_path_whichever_node_finds_it(serve, node):
    async def slow(request):
        await asyncio.sleep(0.3)
        return links("/c")

    server = await serve({"/": links("/a", "/slow"), "/a": links("/b"), "/b": links("/c"), "/slow": slow})
    server.routes |= {"/c": links("/d"), "/d": links("/too-deep")}
    await run(*(node(server.url(), max_depth=3, pipelines=[Collected()]) for _ in range(3)))
    assert sorted(server.paths) == ["/", "/a", "/b", "/c", "/d", "/slow"]


async def test_without_a_master_workers_fill_the_journal_and_wait(serve, node, state, redis_server):
    def many(page):
        for number in range(JOURNAL_ITEMS // 2):
            page.emit({"n": number})

    server, items = await serve({"*": ""}), Collected()
    await state.add([server.url(f"/{number}") for number in range(6)])
    worker = node((), many, role="worker", concurrency=1, queue_size=1, site=Site(delay=0.1))
    working = asyncio.create_task(worker.run())
    await until(lambda: worker.stats.pages >= 2)
    await asyncio.sleep(0.5)
    assert (await state.summary()).pending > 0
    assert not working.done()
    await node(role="master", pipelines=[items]).run()
    assert (await working).pages == 6
    assert Counter(item["n"] for item in items) == dict.fromkeys(range(JOURNAL_ITEMS // 2), 6)
    assert redis_server.ask("XLEN", "asynccrawl:{test}:journal") == 0


async def test_a_node_that_joins_after_the_end_says_so_and_ends(serve, node, caplog, monkeypatch):
    monkeypatch.setattr("asynccrawl.scheduler.redis.member.LEASE_SECONDS", 2)
    server = await serve(tree(5))
    await node(server.url(), pipelines=[Collected()]).run()
    for role in (None, "worker"):
        caplog.clear()
        report = await node(server.url(), role=role, pipelines=[Collected()]).run()
        assert (report.ok, report.pages, len(server.paths)) == (True, 0, 5)
        assert "already finished" in caplog.text


async def test_fresh_on_every_node_starts_again_once(serve, node, tmp_path):
    server, out = await serve(tree(60, 0.03)), tmp_path / "out.jsonl"
    options = {"fresh": True, "overwrite": True, "pipelines": [out]}
    for roles in ([None, None, None], ["worker", "master"]):
        server.hits.clear()
        await run(*(node(server.url(), role=role, **options) for role in roles))
        assert (sorted(server.paths), len(out.read_text().splitlines())) == (paths(60), 60)


async def test_a_fresh_worker_that_comes_first_leaves_the_old_crawl_alone(serve, node, state):
    server, items = await serve(tree(100, 0.02)), Collected()
    old = node(server.url(), unique="url", pipelines=[Collected()])
    running = asyncio.create_task(old.run())
    await until(lambda: old.stats.pages > 2)
    await old.stop()
    assert (await running).pending
    server.hits.clear()
    worker = asyncio.create_task(node(role="worker", fresh=True).run())
    assert not (await asyncio.wait([worker], timeout=0.5))[0]
    assert server.hits == []
    await node(server.url(), role="master", fresh=True, pipelines=[items]).run()
    assert ((await worker).pages, sorted(items.paths)) == (100, paths(100))


async def test_a_node_that_would_harm_a_running_crawl_is_refused(node, state, tmp_path):
    master = node(role="master", keep_alive=True, pipelines=[lambda item: item, tmp_path / "a.jsonl"])
    running = asyncio.create_task(master.run())
    await nodes_are(state, 1)
    with pytest.raises(StateError, match="is running, so fresh=True"):
        await node(fresh=True, pipelines=[tmp_path / "a.jsonl"]).run()
    with pytest.raises(StateError, match=r"other outputs \(.*a\.jsonl\)"):
        await node(pipelines=[tmp_path / "b.jsonl"]).run()
    with pytest.raises(StateError, match="master with function pipelines"):
        await node(role="worker").run()
    with pytest.raises(ValueError, match="a master processes nothing"):
        node(role="master").items()
    assert [one.role for one in await state.nodes()] == ["master"]
    await master.stop()
    await running


async def test_function_pipelines_and_items_run_where_pages_are_processed(serve, node):
    server, saved = await serve(tree(9)), Collected()

    def tag(item):
        return item | {"tagged": True}

    async def consume():
        return [item async for item in node(role="worker", pipelines=[tag]).items()]

    _, taken = await asyncio.gather(node(server.url(), role="master", pipelines=[tag, saved]).run(), consume())
    assert [item["tagged"] for item in [*saved, *taken]] == [True] * 18


async def test_a_file_moves_to_the_next_node_when_its_holder_leaves(serve, node, tmp_path):
    server, out = await serve(tree(300, 0.02)), tmp_path / "out.json"
    first, second = (node(server.url(), pipelines=[out]) for _ in range(2))
    leaving = asyncio.create_task(first.run())
    await until(lambda: first.stats.pages)
    staying = asyncio.create_task(second.run())
    await until(lambda: second.stats.pages > 10)
    await first.stop()
    assert ((await leaving).reason, (await staying).reason) == ("stopped", "finished")
    assert sorted(item["url"] for item in json.loads(out.read_text())) == list(map(server.url, paths(300)))


@pytest.mark.parametrize("name", ["out.jsonl", "items/"])
async def test_a_node_that_lacks_the_file_writes_no_part_of_it(serve, node, state, tmp_path, caplog, name):
    server, out = await serve(tree(200, 0.02)), tmp_path / name
    first, second = (node(server.url(), pipelines=[f"{tmp_path}/{name}"]) for _ in range(2))
    leaving = asyncio.create_task(first.run())
    await until(lambda: first.stats.pages)
    staying = asyncio.create_task(second.run())
    await until(lambda: second.stats.pages > 10)
    await state.pause()
    await until(lambda: first.status == second.status == "paused")
    while (await state.summary()).unwritten or any(one.leased for one in await state.nodes()):
        await asyncio.sleep(0.01)
    await first.stop()
    await leaving
    out.rename(tmp_path / "on the other machine")
    await state.resume()
    await until(lambda: "cannot take over the output" in caplog.text)
    assert not (out.exists() or staying.done())
    (tmp_path / "on the other machine").rename(out)
    await staying
    assert len(list(out.iterdir()) if out.is_dir() else out.read_text().splitlines()) == 200


async def test_cookies_and_the_users_origins_reach_other_nodes(serve, node, state):
    server = await serve({"/": lambda request: web.Response(text="", headers={"Set-Cookie": "a=1"}), "/next": ""})
    first, second = (node(keep_alive=True, pipelines=[Collected()]) for _ in range(2))
    running = run(first, second)
    await nodes_are(state, 2)
    second.pause()
    await first.add(server.url())
    await until(lambda: first.stats.pages)
    first.pause()
    await first.add(server.url("/next"))
    second.resume()
    await until(lambda: second.stats.pages)
    await state.stop()
    await running
    assert (server.hits[-1].path, server.hits[-1].headers["Cookie"]) == ("/next", "a=1")


async def test_a_fetch_gets_a_turn_on_a_host_that_another_node_keeps_busy(serve, node, state):
    server = await serve(tree(5000, 0.005))
    busy, other = (node(server.url(), site=Site(concurrency=1), pipelines=[Collected()]) for _ in range(2))
    running = run(busy, other)
    other.pause()
    await until(lambda: len(server.paths) > 5)
    other.pause()
    async with asyncio.timeout(10):
        assert (await other.fetch(server.url("/4999"))).status == 200
    await state.stop()
    await running
    assert server.most_active == 1


async def test_orders_reach_every_node_and_one_that_joins_meanwhile(serve, node, state):
    server, items = await serve(tree(2000, 0.02)), Collected()
    spiders = [node(server.url(), role="master", pipelines=[items]), node(role="worker"), node(role="worker")]
    running = [run(*spiders[:2])]
    await until(lambda: len(items) > 10)
    await state.pause()
    running.append(run(spiders[2]))
    await until(lambda: all(spider.status == "paused" for spider in spiders))
    while any(one.leased for one in await state.nodes()):
        await asyncio.sleep(0.01)
    fetched = len(server.paths)
    await asyncio.sleep(0.3)
    assert (len(server.paths), (await state.summary()).paused) == (fetched, True)
    assert sorted((one.role, one.pages) for one in await state.nodes()) == [
        ("master", 0),
        ("worker", 0),
        ("worker", fetched),
    ]
    await state.resume()
    await until(lambda: spiders[2].stats.pages)
    await state.stop()
    assert {report.reason for reports in await asyncio.gather(*running) for report in reports} == {"stopped"}
    assert sorted(items.paths) == sorted(server.paths)
    assert (await node(max_pages=len(items) + 5, pipelines=[items]).run()).pages == 5


async def test_a_node_whose_loop_is_blocked_keeps_its_leases(serve, node, state, monkeypatch, caplog):
    monkeypatch.setattr("asynccrawl.scheduler.redis.member.LEASE_SECONDS", 1)
    server, blocked = await serve({"/": ""}), threading.Event()

    def slow(item):
        blocked.set()
        time.sleep(2.5)

    blocking = asyncio.create_task(asyncio.to_thread(node(server.url(), pipelines=[slow]).run_sync))
    await until(blocked.is_set)
    await node(pipelines=[lambda item: item]).run()
    assert ((await blocking).pages, server.paths) == (1, ["/"])


async def test_crawls_of_other_names_do_not_mix_and_leave_nothing_running(serve, node, redis_server):
    server, threads = await serve(tree(9)), threading.active_count()
    reports = await run(*(node(server.url(), name=name, pipelines=[Collected()]) for name in ("a", "a}:{b")))
    assert [report.pages for report in reports] == [9, 9]
    tags = {key.partition(b"{")[2].partition(b"}")[0] for key in redis_server.ask("KEYS", "*")}
    assert tags == {b"a", b"a%7D%3A%7Bb"}
    assert threading.active_count() == threads
    await until(lambda: len(redis_server.ask("CLIENT LIST")) == 1)


async def test_a_call_that_arrives_after_later_ones_does_not_move_a_cursor_back(serve, node, state, monkeypatch):
    calls, attempt = [], Link._attempt

    async def noted(link, script, ask):
        if b"advance" in ask:
            calls.append((link, script, ask))
        return await attempt(link, script, ask)

    monkeypatch.setattr(Link, "_attempt", noted)
    spider = node((await serve(tree(5))).url(), keep_alive=True, pipelines=[items := Collected()])
    running = asyncio.create_task(spider.run())
    await until(lambda: len(items) == 5)
    while (await state.summary()).unwritten:
        await asyncio.sleep(0.01)
    link, script, ask = calls[0]
    async with link._lock:
        await attempt(link, script, ask)
    assert (await state.summary()).unwritten == 0
    await spider.stop()
    await running


async def stopped_after_a_run_with_no_output(node, server):
    old = node(server.url(), pipelines=[lambda item: item])
    running = asyncio.create_task(old.run())
    await until(lambda: old.stats.pages > 2)
    await old.stop()
    assert (await running).pending
    server.hits.clear()


@pytest.mark.parametrize("has_output", [True, False])
async def test_workers_keep_items_for_the_next_master_though_the_last_had_no_output(serve, node, state, has_output):
    server, items, same = await serve(tree(100, 0.02)), Collected(), [lambda item: item]
    await stopped_after_a_run_with_no_output(node, server)
    worker = node(role="worker", pipelines=same)
    working = asyncio.create_task(worker.run())
    await until(lambda: worker.stats.pages > 2)
    await node(role="master", pipelines=same + [items] * has_output).run()
    await working
    assert sorted(items.paths) == sorted(server.paths) * has_output
    assert (await state.summary()).unwritten == 0


async def vanish(self, ended):
    """In place of a node's leaving, as if it had been killed."""


async def test_a_worker_does_not_take_a_dead_masters_word_that_there_is_no_output(serve, node, monkeypatch):
    server, items, same = await serve(tree(100, 0.02)), Collected(), [lambda item: item]
    with monkeypatch.context() as patch:
        patch.setattr("asynccrawl.scheduler.redis.member.LEASE_SECONDS", 2)
        patch.setattr("asynccrawl.scheduler.redis.member.Member.leave", vanish)
        await stopped_after_a_run_with_no_output(node, server)
    await run(node(role="worker", pipelines=same), node(role="master", pipelines=[*same, items]))
    assert sorted(items.paths) == sorted(server.paths) != []


async def test_a_living_worker_does_not_make_a_dead_masters_outputs_binding(serve, node, state, monkeypatch, tmp_path):
    monkeypatch.setattr("asynccrawl.scheduler.redis.member.LEASE_SECONDS", 2)
    server, items = await serve(tree(100, 0.02)), Collected()
    old, worker = node(server.url(), role="master", pipelines=[tmp_path / "old.jsonl"]), node(role="worker")
    running = run(old, worker)
    await until(lambda: worker.stats.pages > 2)
    with monkeypatch.context() as patch:
        patch.setattr("asynccrawl.scheduler.redis.member.Member.leave", vanish)
        await old.stop()
    await node(role="master", pipelines=[items]).run()
    await running
    assert len(items) + len((tmp_path / "old.jsonl").read_text().splitlines()) == 100


async def test_an_output_that_joins_a_crawl_late_is_told_what_it_lacks(serve, node, tmp_path, caplog):
    server = await serve({"*": ""})
    for name, is_told in (("a", False), ("b", True), ("b", False)):
        caplog.clear()
        await node(server.url(f"/{name}"), pipelines=[tmp_path / f"{name}.jsonl"]).run()
        assert ("lacks its first 1 items" in caplog.text) == is_told
