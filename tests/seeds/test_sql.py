import asyncio
import sqlite3
from contextlib import closing

import pytest

from asynccrawl import SeedError, Spider, SqlSeeds
from tests.support import Collected, crawl, emit_and_follow, free_port, until


class File:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    async def query(self, sql):
        with closing(sqlite3.connect(self.path, timeout=1, isolation_level=None)) as connection:
            connection.execute(sql)


@pytest.fixture(params=["sqlite", "mariadb", "postgresql"])
def database(request, tmp_path):
    return File(tmp_path / "seeds.db") if request.param == "sqlite" else request.getfixturevalue(request.param)


async def fill(database, *urls):
    await database.query("CREATE TABLE lists (id INTEGER, url TEXT)")
    await database.query("INSERT INTO lists VALUES " + ", ".join(f"({n}, '{url}')" for n, url in enumerate(urls)))


async def test_other_columns_become_extra(database):
    await database.query("CREATE TABLE lists (id INTEGER, link TEXT, since DATE, note TEXT)")
    await database.query("INSERT INTO lists VALUES (7, ' https://a.test/a%20b ', '2026-03-01', NULL)")
    query = "SELECT id, link AS URL, since, note, '😀' AS sign FROM lists WHERE link LIKE '%a.test%';"
    [request] = [request async for request in SqlSeeds(database.url, query, label="list")]
    assert (request.url, request.label) == ("https://a.test/a%20b", "list")
    assert request.extra == {"id": 7, "since": "2026-03-01", "note": None, "sign": "😀"}
    for source in (
        SqlSeeds(database.url, "SELECT link FROM lists"),
        SqlSeeds(database.url, "SELECT * FROM lists", column="link"),
    ):
        assert [request.url async for request in source] == [request.url]
    assert [request async for request in SqlSeeds(database.url, "SELECT * FROM lists WHERE id = 0")] == []


async def test_a_bad_row_is_a_failure_and_the_rest_is_crawled(serve, database):
    server = await serve({"*": "page"})
    await fill(database, server.url("/1"), "a.test", "", server.url("/2"))
    report, items = await crawl(SqlSeeds(database.url, "SELECT NULLIF(url, '') FROM lists ORDER BY id"))
    assert sorted(items.paths) == ["/1", "/2"]
    assert [failure.url.rpartition(" row ")[2] for failure in report.failures] == ["2", "3"]
    assert "s3cret" not in str(report)


async def test_a_slow_reader_holds_no_lock_on_the_table(database):
    await fill(database, *(f"https://a.test/{n}" for n in range(2500)))
    requests = aiter(SqlSeeds(database.url, "SELECT url FROM lists"))
    await anext(requests)
    async with asyncio.timeout(20):
        await database.query("DROP TABLE lists")
    assert len([request async for request in requests]) == 2499


@pytest.mark.parametrize(
    ("query", "cause"),
    [("SELECT url FROM listz", "listz"), ("SELECT id, url AS link FROM lists", "no column 'url', only id, link")],
)
async def test_a_wrong_query_ends_even_a_polled_crawl_with_its_cause(database, query, cause):
    await fill(database, "https://a.test/")
    with pytest.raises(SeedError, match=cause):
        await crawl(SqlSeeds(database.url, query, poll=0.01))


async def test_a_database_that_is_missing_is_an_error_and_is_not_made(tmp_path):
    with pytest.raises(SeedError, match="does not exist"):
        await crawl(SqlSeeds(f"sqlite:///{tmp_path}/none.db", "SELECT 1"))
    assert not list(tmp_path.iterdir())
    with pytest.raises(SeedError, match="cannot be reached") as raised:
        await crawl(SqlSeeds(f"mysql://me:hunter2@127.0.0.1:{free_port()}/db", "SELECT 1"))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("database", ["mariadb", "postgresql"], indirect=True)
async def test_a_polled_query_brings_new_rows_and_outlasts_its_servers_crash(serve, database, caplog):
    server, items = await serve({"*": "page"}), Collected()
    await fill(database, server.url("/1"), "bad")
    spider = Spider(emit_and_follow, SqlSeeds(database.url, "SELECT * FROM lists", poll=0.05), pipelines=[items])
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    await database.stop()
    await until(lambda: "Waiting for the seeds" in caplog.text)
    await database.start()
    await database.query(f"INSERT INTO lists VALUES (9, '{server.url('/2')}')")
    await until(lambda: len(items) == 2, timeout=30)
    await spider.stop()
    assert ((await run).failed, items.paths) == (1, ["/1", "/2"])
