"""The processor stage on a Dask cluster."""

import os

import pytest

from tests.support import crawl, links


@pytest.fixture(scope="module")
def client():
    from dask.distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield client


async def test_pages_are_processed_by_dask_workers(serve, client):
    def parse(page):
        if page.url.endswith("/7"):
            raise ValueError("bad page")
        page.emit({"url": page.url, "title": page.css("title::text").get(), "pid": os.getpid()})
        page.follow(page.links())

    server = await serve({"/": links(*range(40), title="start"), "*": links("/")})
    report, items = await crawl(server.url(), parse, executor=client.get_executor(), workers=4)
    assert sorted(items.paths) == sorted(["/", *(f"/{number}" for number in range(40) if number != 7)])
    assert items[0]["title"] == "start"
    assert {item["pid"] for item in items} <= set(client.run(os.getpid).values()) - {os.getpid()}
    assert [failure.cause for failure in report.failures] == ["ValueError: bad page"]
    assert client.submit(sum, [1, 2]).result() == 3
