"""Real processes and a real Redis, killed, frozen and cut off."""

import asyncio
import json
import signal
import sqlite3
from contextlib import closing, suppress
from time import monotonic

import pytest

from asynccrawl import CrawlState
from tests.redis_server import url_of
from tests.support import links, start_python, until

PAGES = 600

NODE = """
import json, logging, os, sys
from asynccrawl import Site, Spider
from asynccrawl.scheduler.redis import member

logging.basicConfig()
options = json.loads(sys.argv[1])
member.LEASE_SECONDS = options.pop("lease") or member.LEASE_SECONDS
if options.pop("dies_building", False):
    from asynccrawl.pipelines.building import Builder
    Builder.finish = lambda *_: os.kill(os.getpid(), 9)

def parse(page):
    if page.url.endswith("/poison"):
        os.kill(os.getpid(), 9)
    page.emit({"url": page.url})
    page.follow(page.links())

report = Spider(parse, name="test", site=Site(concurrency=16, backoff=0.01), **options).run_sync()
print(json.dumps({"reason": report.reason, "pages": report.pages, "failures": list(map(str, report.failures))}))
"""


class Cluster:
    """A site that answers only as many requests as it is allowed, so that a fault always comes with some in flight."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.allowed = 0
        self.answered = 0
        self.processes = []

    async def answer(self, request):
        await until(lambda: self.answered < self.allowed, 100)
        self.answered += 1
        number = int(request.path[1:])
        return links(*(f"/{child}" for child in range(4 * number + 1, min(4 * number + 5, PAGES))))

    async def start(self, role=None, lease=2, **options):
        options = {"state": self.url, "role": role, "lease": lease} | options
        if role != "worker":
            options = {"seeds": self.site.url("/0"), "pipelines": ["sqlite:///out.db", "out.jsonl"]} | options
        folder = self.folder
        if not self.processes:
            (folder / "node.py").write_text(NODE)
        process = await start_python(folder, "import node", json.dumps(options))
        self.processes.append(process)
        async with asyncio.timeout(60):
            while process.returncode is None and process.pid not in await self.leased():
                await asyncio.sleep(0.02)
        return process

    async def leased(self):
        nodes = await CrawlState(self.url, name="test", create=True).nodes()
        return {int(node.name.split(":")[1]): node.leased for node in nodes}

    async def hold(self, after, *busy):
        """Let some more pages through, and stop with requests in flight on these nodes."""
        self.allowed += after
        await until(lambda: self.answered == self.allowed, 60)
        async with asyncio.timeout(60):
            while not all(map((await self.leased()).get, [process.pid for process in busy])):
                self.allowed += 1
                await asyncio.sleep(0.05)

    async def finish(self, *processes):
        self.allowed = float("inf")
        results = []
        for process in processes:
            out, err = await process.communicate()
            assert process.returncode == 0, err.decode()
            results.append(json.loads(out) | {"log": err.decode()})
            assert results[-1]["reason"] == "finished"
        return results

    async def check_each_page_is_saved_once(self):
        expected = sorted(self.site.url(f"/{number}") for number in range(PAGES))
        with closing(sqlite3.connect(self.folder / "out.db")) as db:
            assert sorted(url for (url,) in db.execute("SELECT url FROM items")) == expected
        lines = (self.folder / "out.jsonl").read_text().splitlines()
        assert sorted(json.loads(line)["url"] for line in lines) == expected
        summary = await CrawlState(self.url, name="test").summary()
        assert (summary.total.pages, summary.total.items, summary.pending, summary.hosts) == (PAGES, PAGES, 0, {})


@pytest.fixture
async def cluster(tmp_path, serve, redis_url):
    cluster = Cluster(tmp_path, redis_url)
    cluster.site = await serve({"*": cluster.answer, "/poison": ""})
    yield cluster
    for process in cluster.processes:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def test_two_of_three_nodes_are_killed_and_the_third_takes_over_within_15_seconds(cluster):
    writer, other, survivor = [await cluster.start(lease=None) for _ in range(3)]
    await cluster.hold(200, writer, other)
    writer.kill()
    other.kill()
    killed_at = monotonic()
    await cluster.finish(survivor)
    before = {hit.path for hit in cluster.site.hits if hit.at < killed_at}
    assert 0 < max(hit.at for hit in cluster.site.hits if hit.path in before) - killed_at < 15
    await cluster.check_each_page_is_saved_once()


async def test_a_worker_is_killed(cluster):
    master, victim, worker = await cluster.start("master"), await cluster.start("worker"), await cluster.start("worker")
    await cluster.hold(200, victim)
    victim.kill()
    assert (await cluster.finish(master, worker))[0]["pages"] == PAGES
    await cluster.check_each_page_is_saved_once()


@pytest.mark.parametrize("role", ["worker", None])
async def test_a_node_that_was_frozen_past_its_lease_has_its_commit_refused(cluster, redis_server, role):
    others = [await cluster.start("master")] if role else []
    frozen = await cluster.start(role)
    others.append(await cluster.start(role))
    await cluster.hold(200, frozen)
    frozen.send_signal(signal.SIGSTOP)
    # A node that is overdue is no longer listed, but has lost nothing until another has taken its requests.
    while any(f":{frozen.pid}:".encode() in name for name in redis_server.ask("HKEYS", "asynccrawl:{test}:nodes")):
        await asyncio.sleep(0.05)
    await cluster.hold(200)
    frozen.send_signal(signal.SIGCONT)
    assert "was silent" in (await cluster.finish(frozen, *others))[0]["log"]
    await cluster.check_each_page_is_saved_once()


async def test_the_master_is_killed_and_workers_wait_for_the_next(cluster):
    worker, master = await cluster.start("worker"), await cluster.start("master")
    await cluster.hold(200, worker)
    master.kill()
    cluster.allowed = float("inf")
    await until(lambda: cluster.answered == PAGES, 60)
    await asyncio.sleep(0.3)
    assert worker.returncode is None
    await cluster.finish(await cluster.start("master"), worker)
    await cluster.check_each_page_is_saved_once()


async def test_fresh_starts_again_though_a_worker_comes_before_the_old_nodes_are_known_to_be_dead(cluster):
    old = [await cluster.start(role, fresh=True, lease=5) for role in ("master", "worker")]
    await cluster.hold(20, old[1])
    for process in old:
        process.kill()
    worker = await cluster.start("worker", fresh=True)
    master = await cluster.start("master", fresh=True, pipelines=["new.jsonl"])
    assert [result["pages"] for result in await cluster.finish(master, worker)] == [PAGES, PAGES]


async def test_redis_is_killed_and_comes_back_from_its_append_only_file(cluster, own_redis):
    server = own_redis("--appendonly", "yes", "--appendfsync", "always")
    cluster.url = server.url
    nodes = [await cluster.start() for _ in range(2)]
    await cluster.hold(200, *nodes)
    cluster.allowed += 200
    await until(lambda: cluster.answered > 250)
    server.stop()
    await asyncio.sleep(3)
    await asyncio.to_thread(server.start)
    for result in await cluster.finish(*nodes):
        assert "Waiting for the Redis" in result["log"]
        assert "was silent" not in result["log"]
    await cluster.check_each_page_is_saved_once()
    assert len(cluster.site.paths) == PAGES


async def test_replies_are_lost(cluster, redis_server):
    """Every third reply to a script, so of every kind: Redis has done the work, and the node hears nothing."""
    scripts, dropped, writers = 0, 0, []

    async def relay(from_node, to_node):
        nonlocal scripts, dropped
        from_redis, to_redis = await asyncio.open_connection("127.0.0.1", redis_server.port)
        writers.extend([to_node, to_redis])
        is_script = False

        async def forward():
            nonlocal is_script
            with suppress(OSError):
                while data := await from_node.read(2**20):
                    is_script = is_script or b"EVAL" in data
                    to_redis.write(data)
            to_redis.close()

        forwarding = asyncio.create_task(forward())
        while data := await from_redis.read(2**20):
            scripts += is_script
            if is_script and scripts % 3 == 0:
                dropped += 1
                break
            is_script = False
            to_node.write(data)
        to_node.close()
        await forwarding

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as lossy:
        state = url_of(lossy.sockets[0].getsockname()[1])
        nodes = [await cluster.start(state=state, lease=None) for _ in range(2)]
        results = await cluster.finish(*nodes)
    for writer in writers:
        writer.close()
    assert dropped > 20
    assert sum(result["pages"] for result in results) == len(cluster.site.paths) == PAGES
    await cluster.check_each_page_is_saved_once()


async def test_a_request_that_keeps_killing_nodes_fails_and_those_beside_it_do_not(cluster):
    async def poison(request):
        await asyncio.sleep(0.2)
        return ""

    async def beside(request):
        """In flight whenever the poison is, unless that goes alone."""
        await asyncio.sleep(0.5)
        return ""

    cluster.site.routes = {"/poison": poison, "*": beside}
    seeds = [cluster.site.url(path) for path in ("/a", "/b", "/poison", "/c")]
    master, deaths = await cluster.start("master", seeds=seeds, lease=None), 0
    while await (worker := await cluster.start("worker", lease=1)).wait():
        deaths += 1
        assert deaths <= 4
    [failure] = (await cluster.finish(worker))[0]["failures"]
    assert failure == f"{seeds[2]}: 4 nodes died with this request in flight, the last 2 with no other"
    assert (await cluster.finish(master))[0]["pages"] == 3
    assert [kept.url for kept in await CrawlState(cluster.url, name="test").failures()] == [seeds[2]]


async def written(cluster):
    state = CrawlState(cluster.url, name="test")
    async with asyncio.timeout(60):
        while (summary := await state.summary()).unwritten or summary.total.items < PAGES:
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_file_is_built_though_its_writer_fails_with_no_item_left_to_write(cluster, fault):
    cluster.allowed = float("inf")
    writer = await cluster.start(pipelines=["out.json"], keep_alive=True)
    heir = await cluster.start(pipelines=["out.json"])
    await written(cluster)
    writer.send_signal(fault)
    if fault == signal.SIGSTOP:
        assert b"cannot take over the output" in await asyncio.wait_for(heir.stderr.readline(), 30)
        writer.send_signal(signal.SIGCONT)
        assert b"was silent" in await writer.stderr.readline()
        writer.send_signal(signal.SIGINT)
        await writer.wait()
    await cluster.finish(heir)
    assert len(json.loads((cluster.folder / "out.json").read_text())) == PAGES


async def test_a_master_that_comes_before_the_last_is_known_to_be_dead_builds_the_file(cluster):
    cluster.allowed = float("inf")
    worker = await cluster.start("worker")
    master = await cluster.start("master", pipelines=["out.json"], lease=None, dies_building=True)
    await cluster.finish(worker)
    assert await master.wait() == -signal.SIGKILL
    await cluster.finish(await cluster.start("master", pipelines=["out.json"]))
    assert len(json.loads((cluster.folder / "out.json").read_text())) == PAGES


async def test_redis_comes_back_with_older_data_and_a_table_with_a_key_gets_each_page_once(cluster, own_redis):
    server = own_redis()
    cluster.url, outputs = server.url, ["sqlite:///out.db?key=url"]
    node = await cluster.start(pipelines=outputs)
    await cluster.hold(100, node)
    server.ask("SAVE")
    await cluster.hold(200, node)
    await asyncio.sleep(0.5)
    server.stop()
    await asyncio.to_thread(server.start)
    assert await node.wait()
    await cluster.finish(await cluster.start(pipelines=outputs))
    with closing(sqlite3.connect(cluster.folder / "out.db")) as db:
        assert db.execute("SELECT count(*), count(DISTINCT url) FROM items").fetchone() == (PAGES, PAGES)
