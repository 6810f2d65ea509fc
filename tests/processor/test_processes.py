"""A worker process that holds two batches at once."""

import asyncio
import os
import time
from pathlib import Path

import pytest

from asynccrawl.job import Download, Job
from asynccrawl.processor.child import TRAY_SIZE
from asynccrawl.processor.processes import ProcessWorker
from asynccrawl.processor.shipping import ship_processor
from asynccrawl.processor.stage import Feeder
from tests.support import crawl, links, until


def misbehave(page):
    if page.url.endswith("die"):
        os._exit(7)
    if page.url.endswith("hang"):
        time.sleep(60)
    if page.url.endswith("garble"):
        page.bad_links = "no number"
    if page.url.endswith("wait"):
        Path(page.text).with_suffix(".began").touch()
        while not os.path.exists(page.text):
            time.sleep(0.01)
    page.emit({"url": page.url, "size": len(page.body), "bytes": sorted(set(page.body[::4096]))})
    page.follow(page.links())


def batch(*names, body=b""):
    return [Download(Job(f"https://a.test/{name}"), 200, b"", body, "image/png", None, 0.0) for name in names]


def outcomes(results):
    return [result and (result.error or result.items[0]["url"].rpartition("/")[2]) for result in results]


@pytest.fixture
async def worker():
    worker = ProcessWorker(ship_processor(misbehave), True, 1.5)
    await worker.start()
    yield worker
    await worker.close()


@pytest.mark.parametrize("size", [TRAY_SIZE // 3, TRAY_SIZE])
async def test_a_waiting_batch_does_not_overwrite_the_one_in_hand(worker, size):
    async def lane(numbers):
        for number in numbers:
            results = await worker.run(batch("a", "b", body=bytes([number]) * size))
            assert [(result.items[0]["size"], result.items[0]["bytes"]) for result in results] == [(size, [number])] * 2

    await asyncio.gather(lane([1, 2, 3]), lane([4, 5, 6]))


async def test_a_hung_page_is_not_blamed_on_the_batch_behind_it(worker):
    first, second = await asyncio.gather(worker.run(batch("a", "hang")), worker.run(batch("b", "c")))
    assert outcomes(first) == [None, "the processor took longer than process_timeout=1.5 s"]
    assert second == []


async def test_a_death_is_not_blamed_on_the_batch_before_it(worker):
    innocent, guilty = batch("a", "b"), batch("c", "die")
    for expected in ([], [None, "its worker process exited with code 7"]):
        first, second = await asyncio.gather(worker.run(innocent), worker.run(guilty))
        assert outcomes(first) in (["a", "b"], [])
        assert outcomes(second) == expected


async def test_a_reply_that_cannot_be_read_costs_its_own_page_only(worker):
    first, second = await asyncio.gather(worker.run(batch("a", "garble", "b")), worker.run(batch("c")))
    a, garbled, b = outcomes(first)
    assert (a, b, outcomes(second)) == ("a", "b", ["c"])
    assert "cannot be read" in garbled


async def test_no_page_waits_behind_a_slow_one_while_another_worker_is_idle(tmp_path):
    workers = [ProcessWorker(ship_processor(misbehave), True, 60) for _ in range(2)]
    pages, finished, release = asyncio.Queue(), [], tmp_path / "release"

    async def finish(results):
        finished.extend(results)

    def put(downloads):
        for download in downloads:
            pages.put_nowait((0, 0, None, download))

    lanes = [asyncio.create_task(lane) for worker in workers for lane in Feeder(worker, pages, finish).lanes()]
    try:
        await until(lambda: all(worker._child.is_ready for worker in workers))
        put(batch(*range(2000)))
        await until(lambda: len(finished) == 2000)
        put(batch("wait", body=os.fsencode(release)))
        await until(release.with_suffix(".began").exists)
        for count in range(2001, 2007):
            put(batch("quick"))
            await until(lambda count=count: len(finished) == count)
        release.touch()
        await until(lambda: len(finished) == 2007)
        assert finished[-1][1].job.url.endswith("wait")
    finally:
        for lane in lanes:
            lane.cancel()
        await asyncio.wait(lanes)
        await asyncio.gather(*(worker.close() for worker in workers))


async def test_deaths_in_a_busy_crawl_cost_their_own_pages_only(serve):
    paths = [f"/{n}" + "die" * (n % 150 == 149) for n in range(600)]
    site = await serve({"/": links(*paths), "*": links()})
    report, items = await crawl(site.url(), misbehave, executor="process", workers=1)
    assert sorted(items.paths) == sorted(["/", *(path for path in paths if not path.endswith("die"))])
    assert sorted(failure.url for failure in report.failures) == sorted(site.url(path) for path in paths[149::150])
