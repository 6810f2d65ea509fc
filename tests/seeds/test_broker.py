"""RabbitMQ as a source and as an output."""

import asyncio
import json

import psutil
import pytest

from asynccrawl import CrawlState, RabbitMQ, RabbitSeeds, Spider
from asynccrawl.scheduler.memory import MemoryStore
from tests.seeds.rabbit_server import MOST_BYTES, Queue
from tests.servers import QUOTED_PASSWORD
from tests.support import Collected, crawl, until


def emit_extra(page):
    page.emit({"url": page.url, **page.extra})


def sockets_to(port):
    return [one for one in psutil.Process().net_connections() if one.raddr and one.raddr.port == port]


def test_the_server_listens_on_loopback_only(rabbitmq):
    members = psutil.Process(rabbitmq.daemon.process.pid).children(recursive=True)
    listening = [one.laddr for member in members for one in member.net_connections() if one.status == "LISTEN"]
    assert len({address.port for address in listening}) == 4
    assert {address.ip for address in listening} <= {"127.0.0.1", "::1"}


async def test_messages_become_seeds_and_a_bad_one_is_a_failure_and_a_dead_letter(serve, rabbitmq):
    server, dead = await serve({"*": "page"}), Queue(rabbitmq.daemon)
    await dead.declare()
    await rabbitmq.declare(queue_type="quorum", dead_letter_exchange="", dead_letter_routing_key=dead.name)
    as_json = json.dumps({"url": server.url("/2"), "n": 2}, indent=1)
    await rabbitmq.publish(server.url("/1\n"), "nonsense", as_json, "\udcff")
    items, tasks = Collected(), asyncio.all_tasks()
    spider = Spider(emit_extra, RabbitSeeds(rabbitmq.url), pipelines=[items])
    run = asyncio.create_task(spider.run())
    await until(lambda: len(items) == 2)
    await rabbitmq.publish(server.url("/3"))
    await until(lambda: len(items) == 3)
    await spider.stop()
    report = await run
    assert not [task for task in asyncio.all_tasks() - tasks if "aiohttp" not in repr(task)]
    assert not sockets_to(rabbitmq.daemon.port)
    assert sorted(items.paths) == ["/1", "/2", "/3"]
    assert {"url": server.url("/2"), "n": 2} in items
    assert (report.failed, "nonsense" in report.failures[0].url) == (2, True)
    assert [message.body for message in await dead.take()] == [b"nonsense", b"\xff"]
    assert await rabbitmq.take() == []


async def test_a_message_that_the_store_never_took_stays_in_its_queue(serve, rabbitmq):
    class FullDisk(MemoryStore):
        async def commit(self, changes):
            if changes.entries:
                await asyncio.sleep(0.3)
                raise OSError("the disk is full")
            return await super().commit(changes)

    server = await serve({"*": "page"})
    await rabbitmq.declare()
    await rabbitmq.publish(server.url("/1"), server.url("/2"))
    with pytest.raises(OSError, match="disk is full"):
        await crawl(RabbitSeeds(rabbitmq.url), state=FullDisk(None))
    assert [message.body.decode() for message in await rabbitmq.take()] == [server.url("/1"), server.url("/2")]


async def test_runs_that_end_early_lose_no_message(serve, rabbitmq, tmp_path):
    server = await serve({"*": "page"})
    await rabbitmq.declare()
    await rabbitmq.publish(*(server.url(f"/{n}") for n in range(900)))
    paths = []
    for pages in (5, 295, 600):
        _, items = await crawl(RabbitSeeds(rabbitmq.url), state=tmp_path / "s.db", max_pages=pages)
        paths += items.paths
    assert sorted(paths) == sorted(f"/{n}" for n in range(900))


async def test_a_state_refuses_a_source_that_it_could_never_finish_adding(rabbitmq, tmp_path):
    with pytest.raises(ValueError, match="never ends"):
        await CrawlState(tmp_path / "s.db", create=True).add(RabbitSeeds(rabbitmq.url))


async def test_a_queue_that_is_deleted_is_made_and_read_again(serve, rabbitmq, caplog):
    server, items = await serve({"*": "page"}), Collected()
    await rabbitmq.declare()
    await rabbitmq.publish(server.url("/1"))
    spider = Spider(emit_extra, RabbitSeeds(rabbitmq.url), pipelines=[items])
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    async with rabbitmq.channel() as channel:
        await channel.queue_delete(rabbitmq.name)
    await until(lambda: "are back" in caplog.text)
    await rabbitmq.publish(server.url("/2"))
    await until(lambda: len(items) == 2)
    await spider.stop()
    assert (await run).ok


async def test_source_and_output_both_outlast_a_crash_of_the_broker(serve, rabbitmq, caplog):
    server, output = await serve({"*": "page"}), Queue(rabbitmq.daemon)
    await rabbitmq.declare()
    await rabbitmq.publish(server.url("/before"))
    spider = Spider(emit_extra, RabbitSeeds(rabbitmq.url), pipelines=[output.url])
    run = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.items)
    await rabbitmq.stop()
    await spider.add(server.url("/during"))
    await until(lambda: "Waiting for the output" in caplog.text and "Waiting for the seeds" in caplog.text)
    await rabbitmq.start()
    await rabbitmq.publish(server.url("/after"))
    await until(lambda: spider.stats.items == 3, timeout=30)
    await spider.stop()
    assert (await run).ok
    assert {item["url"] for item in await output.items()} == set(map(server.url, ("/before", "/during", "/after")))
    assert "s3cret" not in caplog.text


async def test_items_are_persistent_json_messages_in_order_with_distinct_ids(serve, rabbitmq):
    def parse(page):
        for item in sent:
            page.emit(item)

    server = await serve({"/": "page"})
    sent = [{"n": n, "text": "😀\0"} for n in range(1200)]
    report, _ = await crawl(server.url(), parse, pipelines=[rabbitmq.url])
    assert report.ok
    assert not sockets_to(rabbitmq.daemon.port)
    messages = await rabbitmq.take()
    assert [json.loads(message.body) for message in messages] == sent
    properties = [message.header.properties for message in messages]
    assert {(one.content_type, one.delivery_mode) for one in properties} == {("application/json", 2)}
    assert len({one.message_id for one in properties}) == 1200


async def test_an_item_that_is_too_large_fails_alone(serve, rabbitmq, tmp_path):
    def parse(page):
        for n in range(5):
            page.emit({"n": n, "text": "x" * MOST_BYTES * (n == 2)})

    server = await serve({"/": "page"})
    report, _ = await crawl(server.url(), parse, pipelines=[RabbitMQ(rabbitmq.url, rejects=tmp_path / "r.jsonl")])
    assert {item["n"] for item in await rabbitmq.items()} == {0, 1, 3, 4}
    assert (report.failed, "larger than" in report.failures[0].cause) == (1, True)


async def test_a_full_queue_is_waited_for_and_gets_each_item_once(serve, rabbitmq, caplog):
    def parse(page):
        for n in range(5):
            page.emit({"n": n})

    server = await serve({"/": "page"})
    await rabbitmq.declare(max_length=3, overflow="reject-publish")
    run = asyncio.create_task(crawl(server.url(), parse, pipelines=[rabbitmq.url]))
    await until(lambda: "may be full" in caplog.text)
    taken = await rabbitmq.items()
    await run
    assert sorted(item["n"] for item in taken + await rabbitmq.items()) == [0, 1, 2, 3, 4]


async def test_an_exchange_that_leads_nowhere_loses_nothing(serve, rabbitmq, caplog):
    server = await serve({"/": "page"})
    output = RabbitMQ(rabbitmq.url.partition("?")[0], exchange="amq.topic", routing_key="news.page")
    run = asyncio.create_task(crawl(server.url(), pipelines=[output]))
    await until(lambda: "leads to no queue" in caplog.text)
    await rabbitmq.declare()
    async with rabbitmq.channel() as channel:
        await channel.queue_bind(rabbitmq.name, "amq.topic", "news.*")
    await run
    assert await rabbitmq.items() == [{"url": server.url()}]


@pytest.mark.parametrize(
    ("wrong", "right", "cause"), [("hunter2", QUOTED_PASSWORD, "user or password"), ("/none?", "/?", "virtual host")]
)
async def test_a_refusal_ends_the_crawl_with_its_cause_and_no_password(rabbitmq, caplog, wrong, right, cause):
    url = rabbitmq.url.replace(right, wrong)
    for options in ({"seeds": RabbitSeeds(url)}, {"seeds": (), "pipelines": [url]}):
        with pytest.raises(OSError, match=cause) as raised:
            await crawl(**options)
        shown = str(raised.value) + caplog.text + repr(RabbitSeeds(url))
        assert "hunter2" not in shown and "s3cret" not in shown


async def test_tls_is_verified(serve, rabbitmq):
    server, daemon = await serve({"/": "page"}), rabbitmq.daemon
    url = rabbitmq.url.replace("amqp:", "amqps:").replace(f":{daemon.port}/", f":{daemon.tls_port}/")
    with pytest.raises(OSError, match="certificate verify failed"):
        await crawl(RabbitSeeds(url))
    await crawl(server.url(), pipelines=[f"{url}&cafile={daemon.folder}/ca.pem"])
    assert await rabbitmq.items() == [{"url": server.url()}]


async def test_a_missing_exchange_is_an_error_before_the_crawl(rabbitmq):
    with pytest.raises(OSError, match="no exchange 'none'"):
        await crawl((), pipelines=[rabbitmq.url.partition("?")[0] + "?exchange=none"])


def test_wrong_arguments_fail_by_name():
    with pytest.raises(ValueError, match="queue must be a name"):
        RabbitSeeds("amqp://127.0.0.1")
    with pytest.raises(ValueError, match="either a queue, or an exchange"):
        RabbitMQ("amqp://127.0.0.1?queue=a", exchange="b")
    with pytest.raises(ValueError, match="no option 'que'"):
        RabbitMQ("amqp://127.0.0.1?que=a")
