import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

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
