import asyncio
import signal
from pathlib import Path

import pytest

from asynccrawl import Outage, Spider
from asynccrawl.engine import writing
from asynccrawl.pipelines.rejects import Rejects
from tests.pipelines.targets import SERVERS, all_ids, batch, emit, ids, numbered_site, read_file, three_items
from tests.servers import PASSWORD, QUOTED_PASSWORD
from tests.support import HASTY, Collected, free_port, until

pytestmark = pytest.mark.timeout(400)


class Away(Collected):
    away = True
    tries = 0

    async def write(self, items):
        self.tries += 1
        if self.away:
            raise Outage("no route")
        await super().write(items)


@pytest.mark.parametrize("target", SERVERS, indirect=True)
async def test_a_server_that_crashes_in_mid_crawl_is_waited_for(target, serve, caplog):
    site, crashed = numbered_site(200), asyncio.Event()

    async def held(request):
        await crashed.wait()
        return site["*"](request)

    server = await serve(site | {"/150": held})
    spider = Spider(three_items, server.url("/0"), pipelines=target.name, site=HASTY)
    run = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.pages > 100, 60)
    await target.place.stop()
    crashed.set()
    await until(lambda: "Waiting for the output" in caplog.text, 60)
    await target.place.start()
    assert (await run).ok
    assert ids(await target.read()) == all_ids(200)
    assert PASSWORD not in caplog.text and QUOTED_PASSWORD not in caplog.text


@pytest.mark.parametrize("target", SERVERS, indirect=True)
async def test_stop_ends_a_crawl_whose_server_hangs(target, serve, monkeypatch):
    monkeypatch.setattr(writing, "PATIENCE_AFTER_STOP", 0.2)

    class Freeze:
        def on_start(self, spider):
            target.place.daemon.signal(signal.SIGSTOP)

    server = await serve(numbered_site(5))
    spider = Spider(three_items, server.url("/0"), pipelines=target.name, listeners=[Freeze()])
    try:
        run = asyncio.create_task(spider.run())
        await until(lambda: spider.stats.pages == 5, 60)
        spider.stop()
        report = await asyncio.wait_for(run, 20)
    finally:
        target.place.daemon.signal(signal.SIGCONT)
    assert (report.reason, report.ok) == ("stopped", False)
    assert ids(line["item"] for line in read_file("rejected-items.jsonl")) == all_ids(5)


@pytest.mark.parametrize("scheme", ["mysql", "postgresql", "elasticsearch"])
async def test_a_server_that_is_away_from_the_start_is_an_error(scheme, serve):
    with pytest.raises(ConnectionError, match="cannot be reached"):
        await emit(serve, [{}], f"{scheme}://me:pw@127.0.0.1:{free_port()}/news")


async def test_an_outage_holds_up_downloads(serve):
    def thousand_items(page):
        for number in range(1000):
            page.emit({"n": number})

    server, output = await serve({"*": "<p>"}), Away()
    spider = Spider(thousand_items, [server.url(f"/{n}") for n in range(100)], pipelines=[output], concurrency=2)
    run = asyncio.create_task(spider.run())
    await until(lambda: output.tries > len(writing.WAITS_BEFORE_RETRIES) + 1, 30)
    assert len(server.paths) < 50
    output.away = False
    assert (await run).ok and len(output) == 100_000


@pytest.mark.parametrize("max_pages", [None, 3])
@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_a_crawl_can_be_ended_in_an_outage_and_loses_nothing(serve, how, max_pages):
    server, output = await serve(numbered_site(3)), Away()
    spider = Spider(three_items, server.url("/0"), pipelines=[output], max_pages=max_pages)
    run = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.pages == 3 and output.tries > 2)
    assert not run.done()
    spider.stop() if how == "stop" else run.cancel()
    await asyncio.wait([run], timeout=4)
    assert run.cancelled() if how == "cancel" else "9 items" in run.result().failures[0].cause and not run.result().ok
    assert ids(line["item"] for line in read_file("rejected-items.jsonl")) == all_ids(3)
    output.away = False
    await spider.run()
    assert ids(output) == all_ids(3)


def test_an_item_rejected_again_after_a_crash_is_kept_once():
    path, items = Path("rejected.jsonl"), batch({"n": 0}, {"n": 1})
    items.reject(0, "no")
    Rejects(path, "out", "crawl").keep(items)
    path.write_bytes(path.read_bytes() + b'{"torn')
    items.reject(1, "no")
    Rejects(path, "out", "crawl").keep(items)
    Rejects(path, "out", "other").keep(items)
    lines = path.read_text().splitlines()
    assert [line[-8:] for line in lines] == ['{"n":0}}', '{"torn', '{"n":1}}', '{"n":0}}', '{"n":1}}']
