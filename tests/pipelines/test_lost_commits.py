"""A state that has gone back in time, beside an output that has not."""

import asyncio
import re
from pathlib import Path

import pytest

from asynccrawl import CrawlState, Elasticsearch, JsonFolder, Spider
from tests.pipelines.targets import batch, ids, make_target, read_file, write

pytestmark = pytest.mark.timeout(300)


def emitting(field):
    return lambda page: page.emit({"id": page.url.rpartition("/")[2], "url": page.url, field: "x"})


async def lose_commits(server, name, kept, lost):
    """Leaves the output with the pages `kept` and `lost`, and the state with only the first."""
    await Spider(emitting("old"), map(server.url, kept), pipelines=[name], state="s.db").run()
    older = Path("s.db").read_bytes()
    await Spider(emitting("old"), map(server.url, lost), pipelines=[name], state="s.db").run()
    Path("s.db").write_bytes(older)


@pytest.mark.parametrize("flags", [{}, {"append": True}, {"overwrite": True}])
async def test_a_folder_that_is_ahead_is_refused_until_the_files_that_it_names_are_removed(serve, flags):
    server = await serve({"*": ""})
    await lose_commits(server, "out/", ["/0"], ["/1", "/2"])
    spider = Spider(emitting("new"), [server.url("/3"), server.url("/1")], pipelines=["out/"], state="s.db", **flags)
    with pytest.raises(ValueError, match="back in time") as raised:
        await spider.run()
    assert ids(read_file("out")) == ["0", "1", "2"]
    crawl, first = re.search(r"(\w+)-(\d{12})\.json", str(raised.value)).groups()
    for path in Path("out").glob(f"*{crawl}-*.json"):
        if path.stem[-12:] >= first:
            path.unlink()
    await spider.run()
    assert ids(read_file("out")) == ["0", "1", "3"]


async def test_a_folder_takes_the_batch_that_a_crash_interrupted_and_no_other():
    a, b, c = ({"url": name} for name in "abc")
    await write(JsonFolder("out"), [a, b], crawl="other")
    await write(JsonFolder("out"), [a, b], append=True)
    await write(JsonFolder("out"), mark=b"", unwritten=batch(b, c, start=1))
    for opening in ({"mark": b""}, {"append": True}):
        with pytest.raises(ValueError, match="back in time"):
            await write(JsonFolder("out"), unwritten=batch(c, b, start=1), **opening)


async def test_an_index_that_is_ahead_keeps_no_item_twice(opensearch, serve):
    server = await serve({"*": ""})
    await lose_commits(server, opensearch.url, ["/0"], ["/1", "/2", "/3"])
    await Spider(emitting("new"), server.url("/3"), pipelines=[opensearch.url], state="s.db").run()
    assert ids((await opensearch.documents()).values()) == ["0", "3"]


async def test_an_index_keeps_what_another_node_has_written_since_it_was_opened(opensearch):
    await write(Elasticsearch(opensearch.url), [{"id": "old"}] * 4500)

    class Frozen(Elasticsearch):
        async def write(self, items):
            await write(Elasticsearch(opensearch.url), [{"id": "a"}, {"id": "b"}], durable=True)
            await super().write(items)

    await write(Frozen(opensearch.url), [{"id": "a"}], durable=True)
    assert ids((await opensearch.documents()).values()) == ["a", "b"]


@pytest.fixture(params=["folder/", "sqlite", "mariadb", "postgresql", "table of the user's"])
async def keyless(request, tmp_path):
    if is_the_users := request.param == "table of the user's":
        request.param = "sqlite"
    target = make_target(request, tmp_path)
    if is_the_users:
        await target.query("CREATE TABLE items (id TEXT, url TEXT, old TEXT, new TEXT)")
    return target


async def test_an_output_is_refused_though_workers_have_filled_the_journal_again(keyless, serve, own_redis):
    redis, server = own_redis(), await serve({"*": ""})
    shared, state = {"state": redis.url, "name": "test"}, CrawlState(redis.url, name="test")
    first = Spider(emitting("old"), server.url("/0"), pipelines=[keyless.name], **shared)
    await first.run()
    await state.add([server.url(f"/{number}") for number in range(1, 5)])
    redis.ask("SAVE")
    await first.run()
    redis.stop()
    await asyncio.to_thread(redis.start)

    worker = Spider(emitting("new"), role="worker", **shared)
    working = asyncio.create_task(worker.run())
    while (await state.summary()).unwritten < 4:
        await asyncio.sleep(0.01)
    await worker.stop()
    await working
    for _ in range(2):
        with pytest.raises(ValueError, match="back in time"):
            await Spider(emitting("new"), role="master", pipelines=[keyless.name], **shared).run()


@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.parquet"])
async def test_a_built_file_that_is_ahead_is_cut_back(serve, name):
    server = await serve({"*": ""})
    await lose_commits(server, name, ["/0"], ["/1", "/2"])
    await Spider(emitting("new"), server.url("/2"), pipelines=[name], state="s.db").run()
    assert ids(read_file(name)) == ["0", "2"]
