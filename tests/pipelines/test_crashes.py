"""Killed processes and full disks."""

import asyncio
import random
from pathlib import Path

import pytest

from tests.pipelines.targets import FILES, SqliteFile, all_ids, ids, numbered_site, read_file
from tests.support import run_python, start_python

pytestmark = pytest.mark.timeout(400)

PAGES = 120
KILLS = 6

# The process kills itself a random time into a random call of its output, so that the kills land where they hurt: in
# `open`, in a write, between a write and its cursor, or in the building of a file.
KILLED = """
    import os, signal, sys, threading
    from asynccrawl import Spider
    from asynccrawl.engine import writing
    from asynccrawl.pipelines.named import output_named

    writing.BATCH_ITEMS = writing.JOURNAL_ITEMS = 10  # so that a slow server too takes many writes
    url, name, calls, delay = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
    output = output_named(name)
    if name.endswith((".json", ".csv", ".parquet")):
        output = type(output)(name, every=0.005)

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def doomed(method):
        async def call(*arguments):
            global calls
            calls -= 1
            if calls == 0 and delay >= 0:
                threading.Timer(delay, die).start()
            await method(*arguments)
            if calls == 0 and delay < 0:
                die()
        return call

    def parse(page):
        for part in "abc":
            page.emit({"id": page.url.rpartition("/")[2] + part, "text": "新闻 " * 500})
        page.follow(page.links())

    output.open, output.write = doomed(output.open), doomed(output.write)
    report = Spider(parse, url, pipelines=[output], state="crawl.db").run_sync()
    sys.exit(report.failed)
"""


async def crawl_with_kills(serve, folder, name, seed):
    site = numbered_site(PAGES)

    async def slowly(request):
        await asyncio.sleep(0.01)
        return site["*"](request)

    server, chance = await serve({"*": slowly}), random.Random(seed)
    codes = []
    for kill in range(KILLS):
        delay = -1 if kill % 3 == 1 else chance.random() ** 2 * 0.01
        # Pages that are in flight at every death are given up in the end, so most runs get somewhere first.
        calls = chance.randint(1, 2) if kill == 0 else chance.randint(3, 5)
        process = await start_python(folder, KILLED, server.url("/0"), name, str(calls), str(delay))
        _, errors = await process.communicate()
        assert process.returncode in (0, -9), errors.decode()
        codes.append(process.returncode)
        yield
    assert codes.count(-9) >= 3
    code, _, errors = await run_python(folder, KILLED, server.url("/0"), name, "0", "0")
    assert code == 0, errors


async def test_kills_at_random_moments_lose_and_double_nothing(target, serve, tmp_path):
    async for _ in crawl_with_kills(serve, tmp_path, target.name, seed=target.kind):
        if target.kind in ("out.json", "out.csv", "out.parquet") and target.path.exists():
            assert set(ids(await target.read())) <= set(all_ids(PAGES))
    assert ids(await target.read()) == all_ids(PAGES)


async def test_kills_double_nothing_in_a_table_with_no_key_of_any_kind(database, serve, tmp_path):
    await database.query(
        "CREATE TABLE items (id VARCHAR(9), text TEXT)" + " CHARSET utf8" * (database.kind == "mariadb")
    )
    async for _ in crawl_with_kills(serve, tmp_path, database.name, seed=1):
        pass
    assert ids(await database.read("id")) == all_ids(PAGES)


# A limit on the size of files makes writes fail part of the way through, as a full disk does. It holds only while the
# output is at work and the state is not.
CRAMPED = """
    import asyncio, resource, sys, threading
    from asynccrawl import Spider
    from asynccrawl.pipelines.named import output_named
    from asynccrawl.scheduler.sqlite.clerk import Clerk

    url, name, room = sys.argv[1], sys.argv[2], int(sys.argv[3])
    output = output_named(name)

    turn, step = threading.Lock(), Clerk.step

    def step_in_turn(*arguments):
        with turn:
            return step(*arguments)

    Clerk.step = step_in_turn

    class Cramp:
        def on_start(self, spider):
            write = output.write

            async def cramped(items):
                while spider.stats.pages < 30:
                    await asyncio.sleep(0.01)
                with turn:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
                    try:
                        await write(items)
                    finally:
                        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))

            output.write = cramped if room else write

    def parse(page):
        for part in "abc":
            page.emit({"id": page.url.rpartition("/")[2] + part, "text": "新闻 " * 500})
        page.follow(page.links())

    try:
        Spider(parse, url, pipelines=[output], state="crawl.db", listeners=[Cramp()]).run_sync()
    except OSError as error:
        print(error, *error.__notes__)
"""


@pytest.mark.parametrize("name", [*FILES, "sqlite:///out.db"])
async def test_a_full_disk_stops_the_crawl_and_it_resumes(name, serve, tmp_path):
    server = await serve(numbered_site(30))
    code, said, errors = await run_python(tmp_path, CRAMPED, server.url("/0"), name, "100")
    assert (code, "Traceback" in errors) == (0, False), errors
    assert name.removeprefix("sqlite:///").rstrip("/") in said and "kept for the next run" in said
    if "jsonl" in name:
        assert read_file(name) == []
    assert (await run_python(tmp_path, CRAMPED, server.url("/0"), name, "0"))[:2] == (0, "")
    items = await SqliteFile(Path("out.db")).query("SELECT id FROM items") if "sqlite" in name else read_file(name)
    assert ids(items) == all_ids(30)
    assert len(server.paths) == 30
