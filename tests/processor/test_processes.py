"""A worker process that holds two batches at once."""

import asyncio
import os
import time

import pytest

from asynccrawl.job import Download, Job
from asynccrawl.processor.child import TRAY_SIZE
from asynccrawl.processor.processes import ProcessWorker
from asynccrawl.processor.shipping import ship_processor
from tests.support import crawl, links


def misbehave(page):
    if page.url.endswith("die"):
        os._exit(7)
    if page.url.endswith("hang"):
        time.sleep(60)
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


async def test_deaths_in_a_busy_crawl_cost_their_own_pages_only(serve):
    paths = [f"/{n}" + "die" * (n % 150 == 149) for n in range(600)]
    site = await serve({"/": links(*paths), "*": links()})
    report, items = await crawl(site.url(), misbehave, executor="process", workers=1)
    assert sorted(items.paths) == sorted(["/", *(path for path in paths if not path.endswith("die"))])
    assert sorted(failure.url for failure in report.failures) == sorted(site.url(path) for path in paths[149::150])
