import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from asynccrawl.job import Download, Job
from asynccrawl.processor.threads import ThreadWorker
from asynccrawl.processor.turn import Turn
from tests.support import crawl, emit_and_follow


def test_quick_batches_go_one_after_the_other():
    turn, steps = Turn(quick=60), []

    def second():
        with turn.taken(1):
            steps.append("second began")

    with ThreadPoolExecutor(1) as pool, turn.taken(1):
        pool.submit(second)
        time.sleep(0.05)
        steps.append("first ended")
    assert steps == ["first ended", "second began"]


@pytest.mark.parametrize(
    ("quick", "stuck_pages"), [(0.001, 5), (60, 0)], ids=["past its own allowance", "for the other's last batch"]
)
def test_a_stuck_batch_makes_no_other_thread_wait(quick, stuck_pages):
    turn = Turn(quick)

    def second():
        with turn.taken(5):
            return "ran"

    with ThreadPoolExecutor(1) as pool, turn.taken(stuck_pages):
        assert [pool.submit(second).result(10) for _ in range(3)] == ["ran"] * 3


async def test_the_default_threads_run_blocking_pages_side_by_side(serve):
    site = await serve({"/a": "a", "/b": "b"})
    both = threading.Barrier(2, timeout=10)

    def parse(page):
        both.wait()
        emit_and_follow(page)

    report, items = await crawl([site.url("/a"), site.url("/b")], parse)
    assert (report.pages, report.failed, len(items)) == (2, 0, 2)


@pytest.mark.parametrize(
    ("scheme", "quick", "wait", "met"), [("https", 60, 0.1, False), ("https", 0.001, 10, True), ("http", 60, 10, True)]
)
async def test_only_quick_https_pages_wait_for_each_other(scheme, quick, wait, met):
    turn, both = Turn(quick), threading.Barrier(2, timeout=wait)
    workers = [ThreadWorker(lambda page: page.emit({"n": both.wait()}), True, 30, turn=turn) for _ in range(2)]
    page = Download(Job(f"{scheme}://a.test/"), 200, b"", b"", "text/html", None, 0.0)
    results = await asyncio.gather(*(worker.run([page]) for worker in workers))
    await asyncio.gather(*(worker.close() for worker in workers))
    assert [result.error is None for [result] in results] == [met, met]
