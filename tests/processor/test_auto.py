import asyncio
import os
import threading
import time

import psutil
import pytest

from asynccrawl import Site
from asynccrawl.processor import auto, stage
from tests.support import crawl, links

pytestmark = pytest.mark.skipif(os.name != "posix", reason="worker processes need Linux or macOS")


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(stage, "cpu_count", lambda: 4)


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(auto, "PROOF_SECONDS", 0.05)


def busy_processor(lock=None):
    def work(page):
        time.sleep(0.01)
        page.emit({"url": page.url, "pid": os.getpid(), "locked": lock is not None})
        page.follow(page.links())

    return work


async def test_a_small_crawl_starts_no_process(serve):
    server = await serve({"/": links("/a", "/b"), "*": links()})
    report, items = await crawl(server.url(), busy_processor(), executor="auto")
    assert (report.pages, {item["pid"] for item in items}) == (3, {os.getpid()})


async def test_a_long_crawl_that_waits_on_the_network_stays_on_threads(serve):
    server = await serve({"*": links()})
    seeds = [server.url(f"/{n}") for n in range(12)]
    _, items = await crawl(seeds, busy_processor(), executor="auto", site=Site(delay=0.1))
    assert [item["pid"] for item in items] == [os.getpid()] * 12


async def test_a_busy_crawl_grows_to_every_core_and_has_each_page_once(serve, hasty):
    server = await serve({"*": links()})
    before, pids, given = set(psutil.Process().children()), [], []

    def seeds():
        while len(set(pids) - {os.getpid()}) < 4:
            given.append(server.url(f"/{len(given)}"))
            yield given[-1]

    note = lambda item: pids.append(item["pid"])  # noqa: E731
    report, items = await crawl(seeds(), busy_processor(), executor="auto", pipelines=[note])
    assert report.ok and sorted(item["url"] for item in items) == sorted(given)
    assert pids[0] == os.getpid() != pids[-1]
    assert set(psutil.Process().children()) == before


async def test_a_crawl_that_ends_while_processes_start_leaves_nothing_behind(serve, monkeypatch):
    monkeypatch.setattr(auto, "PROOF_SECONDS", 0)
    server = await serve({"*": links()})
    children, threads = set(psutil.Process().children()), set(threading.enumerate())
    report, _ = await crawl([server.url(f"/{n}") for n in range(8)], busy_processor(), executor="auto", workers=1)
    assert report.pages == 8
    assert (set(psutil.Process().children()), set(threading.enumerate())) == (children, threads)
    assert not [task for task in asyncio.all_tasks() if task.get_name().startswith("asynccrawl")]


async def test_a_processor_that_cannot_be_sent_stays_on_threads_and_says_so_once(serve, hasty, caplog):
    server = await serve({"*": links()})
    seeds = [server.url(f"/{n}") for n in range(80)]
    _, items = await crawl(seeds, busy_processor(threading.Lock()), executor="auto")
    assert [item["pid"] for item in items] == [os.getpid()] * 80
    assert caplog.text.count("cannot be sent to another process") == 1


async def test_an_async_processor_runs_on_the_loop(serve):
    async def parse(page):
        page.emit({"main": threading.current_thread() is threading.main_thread()})

    server = await serve({"/": links()})
    assert (await crawl(server.url(), parse, executor="auto"))[1] == [{"main": True}]
