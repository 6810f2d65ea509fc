import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import msgspec
import pydantic
import pytest

from asynccrawl import Article, Opening, Outage, Spider, Sql
from asynccrawl.engine import writing
from asynccrawl.items import to_json
from asynccrawl.pipelines.sql import output as sql_output
from asynccrawl.pipelines.sql.usual import Ahead
from asynccrawl.remote.database import Column, Refusal
from asynccrawl.remote.mysql import _size_of
from asynccrawl.remote.sqlite import Sqlite
from tests.pipelines.targets import batch, emit, numbered_site, read_file, write
from tests.servers import QUOTED_PASSWORD

BEIJING = timezone(timedelta(hours=8))
TYPES = {
    "text": ("TEXT", "longtext", "text"),
    "int": ("INTEGER", "bigint", "bigint"),
    "float": ("REAL", "double", "double precision"),
    "bool": ("BOOLEAN", "tinyint", "boolean"),
    "decimal": ("DECIMAL TEXT", "decimal", "numeric"),
    "datetime": ("DATETIME", "datetime", "timestamp with time zone"),
    "date": ("DATE", "date", "date"),
    "bytes": ("BLOB", "longblob", "bytea"),
    "json": ("JSON TEXT", "longtext", "jsonb"),
}


async def assert_columns(database, **kinds):
    listing = "SELECT column_name AS name, data_type AS type FROM information_schema.columns WHERE table_name = 'items'"
    if database.kind == "mariadb":
        listing += " AND table_schema = database()"
    rows = await database.query("PRAGMA table_info(items)" if database.kind == "sqlite" else listing)
    at = ["sqlite", "mariadb", "postgresql"].index(database.kind)
    found = {row["name"]: row["type"] for row in rows if row["name"] in kinds}
    assert found == {name: TYPES[kind][at] for name, kind in kinds.items()}


async def values(database, field):
    return [value async for values in Sql(database.name).values(field) for value in values]


async def test_each_kind_gets_its_column_and_comes_back_the_same(database):
    item = {
        "text": "新闻 🎉 " * 20_000,
        "int": 2**63 - 1,
        "float": 0.1,
        "bool": False,
        "decimal": Decimal("12345678901234567890.123456789"),
        "datetime": datetime(2024, 1, 2, 3, 4, 5, 6, BEIJING),
        "date": date(2024, 1, 2),
        "bytes": b"\0\xff",
        "json": {"标签": [1, None, "二"]},
    }
    assert not await write(Sql(database.name), [item])
    await assert_columns(database, **{kind: kind for kind in item})
    assert {field: (await values(database, field))[0] for field in item} == json.loads(to_json(item))
    assert (await values(database, "bool"))[0] is False


@dataclass
class AsDataclass:
    at: datetime | None = None
    count: int | None = None
    price: float = 1


class AsStruct(msgspec.Struct, rename={"moment": "at"}):
    moment: datetime | None = None
    count: int | None = None
    price: float = 1


class AsPydantic(pydantic.BaseModel):
    at: datetime | None = None
    count: int | None = None
    price: float = 1


@pytest.mark.parametrize("model", [AsDataclass, AsStruct, AsPydantic])
async def test_empty_fields_take_their_types_from_the_model(database, model):
    assert not await write(Sql(database.name), [model()])
    await assert_columns(database, at="datetime", count="int", price="float")


async def test_articles_keep_their_offsets_or_their_lack_of_one(database):
    moments = [None, datetime(2024, 1, 2, 7, tzinfo=BEIJING), datetime(2024, 1, 2, 7), datetime(2024, 1, 2, tzinfo=UTC)]
    now = datetime.now(UTC)
    articles = [Article("标题", at, f"https://a.cn/{n}", None, "新华社", "正文", now) for n, at in enumerate(moments)]
    assert not await write(Sql(database.name, key="url"), articles[:1], articles[1:])
    assert sorted(await values(database, "published_at")) == sorted(json.loads(to_json(moments[1:])))
    row = (await database.read())[1]
    assert row["source"] == "新华社"
    if database.kind != "sqlite":
        assert row["published_at"].replace(tzinfo=UTC) == moments[1]
        assert row["published_at__offset"] == "+08:00"


@pytest.mark.parametrize("together", [False, True])
async def test_columns_are_added_and_widened(database, together):
    items = [
        {"price": 10, "big": 2**60 + 1, "late": None, "when": None},
        {"price": 10.5, "big": 0.5, "late": 7, "new": "x", "when": datetime(2024, 1, 2)},
        {"price": 11, "big": 2**70},
    ]
    assert not await write(Sql(database.name), *([items] if together else [[item] for item in items]))
    await assert_columns(database, price="float", big="decimal", late="int", new="text", when="datetime")
    assert sorted(await values(database, "price")) == [10, 10.5, 11]
    assert sorted(map(Decimal, await values(database, "big"))) == [Decimal("0.5"), 2**60 + 1, 2**70]


@pytest.mark.parametrize("together", [False, True])
async def test_a_value_of_another_kind_is_rejected_and_not_altered(database, together):
    first = {"n": 1, "text": "a", "ok": True, "at": datetime(2024, 1, 2), "x": 0.5, "raw": b"a"}
    misfits = {"n": "5", "text": 5, "ok": 2, "at": "yesterday", "x": 2**60 + 1, "raw": "YQ=="}
    items = [first, *(first | {name: value} for name, value in misfits.items()), first | {"n": True}, first]
    rejected = await write(Sql(database.name), *([items] if together else [[item] for item in items]))
    assert sorted(rejected) == list(range(1, 8))
    assert "'at' is \"yesterday\"" in rejected[4]
    assert len(await database.read()) == 2


@pytest.mark.parametrize("key", [None, "url"])
@pytest.mark.parametrize(
    ("odd", "fits"), [({"n": 0.5}, True), ({"new": 1}, True), ({"n": "many"}, False), ({"tags": None}, True)]
)
async def test_an_odd_item_late_in_a_long_batch_loses_and_doubles_nothing(database, key, odd, fits):
    items = [{"url": str(n), "n": n, "tags": ["a" * 2000]} for n in range(900)]
    items[800] |= odd
    rejected = await write(Sql(database.name, key=key), items[:1], items[1:])
    assert list(rejected) == ([] if fits else [800])
    stored = [(row["url"], row["n"]) for row in await database.read()]
    assert stored == [(item["url"], item["n"]) for at, item in enumerate(items) if at not in rejected]


async def test_the_fast_way_stores_what_the_careful_way_does(database, monkeypatch):
    moments = [datetime(2024, 1, 2, 3, tzinfo=BEIJING), datetime(2024, 1, 2), date(2024, 1, 2)]
    firsts = ["a", 1, 0.5, True, Decimal("1.5"), b"a", {"a": [1]}, *moments]
    others = [None, "null", "2024-01-02T00:00:00Z", 2**53 + 1, 2**63, 1e300, [], *firsts]
    usual, ways = sql_output.usual_rows, []

    def fast(*arguments):
        ways.append(usual(*arguments))
        return ways[-1]

    for number, first in enumerate(firsts):
        outcomes = []
        for table, way in [(f"fast{number}", fast), (f"careful{number}", lambda *_: None)]:
            monkeypatch.setattr(sql_output, "usual_rows", way)
            rejected = await write(Sql(database.name, table=table), *([{"v": value}] for value in [first, *others]))
            outcomes.append((rejected, await database.query(f"SELECT * FROM {table} ORDER BY _item")))
        assert outcomes[0] == outcomes[1]
    assert sum(way is not None for way in ways) > 40


@pytest.mark.parametrize("odd", [0.5, "many", 2**70])
async def test_rows_made_ahead_are_dropped_when_the_table_changes(database, odd, serve, monkeypatch):
    monkeypatch.setattr(writing, "BATCH_ITEMS", 10)
    commit = Sql._commit

    async def slowly(*arguments):
        await asyncio.sleep(0.02)
        await commit(*arguments)

    monkeypatch.setattr(Sql, "_commit", slowly)
    rows_of, taken = Ahead.rows_of, []
    monkeypatch.setattr(Ahead, "rows_of", lambda *arguments: taken.append(rows_of(*arguments)) or taken[-1])
    items = [{"id": n, "n": odd if n == 45 else n} for n in range(105)]
    report = await emit(serve, items, database.name)
    kept = [(item["id"], item["n"]) for item in items if item["n"] != "many"]
    assert [(row["id"], Decimal(str(row["n"]))) for row in await database.read()] == kept
    assert report.failed == len(items) - len(kept)
    assert any(taken)


async def test_the_last_of_a_key_stands_across_a_long_batch(database):
    items = [{"url": str(n % 300), "n": n, "text": "a" * 2000} for n in range(900)]
    assert not await write(Sql(database.name, key="url"), items[:1], items[1:])
    assert sorted(await values(database, "n")) == list(range(600, 900))


async def test_a_row_that_the_database_refuses_early_in_a_long_batch_fails_alone(database):
    await database.query("CREATE TABLE items (n INTEGER PRIMARY KEY CHECK (n <> 3), t TEXT)")
    assert list(await write(Sql(database.name, key="n"), [{"n": n, "t": "a" * 2000} for n in range(900)])) == [3]
    assert len(await database.read("n")) == 899


@pytest.mark.parametrize("server", ["mariadb", "postgresql"])
async def test_an_offset_is_kept_however_it_is_spelt(server, request):
    place = request.getfixturevalue(server)
    items = [{"at": datetime(2024, 1, 2, tzinfo=BEIJING)}, {"at": "2024-01-02T00:00:00+0800"}]
    assert not await write(Sql(place.url), items)
    assert [row["at__offset"] for row in await place.query("SELECT at__offset FROM items")] == ["+08:00"] * 2


async def test_the_counts_add_up_with_a_rejected_item(serve):
    server = await serve({"/": "<p>"})
    spider = Spider(lambda page: page.emit({}), [server.url(), server.url("/gone")], pipelines=["sqlite:///a.db?key=k"])
    await spider.run()
    stats = spider.stats
    assert (stats.requests, stats.pages, stats.failed, stats.failed_in_outputs) == (2, 1, 2, 1)


async def test_odd_field_names_stay_names(database):
    names = ["order", "标题", 'a"; DROP TABLE items; --', "a`b", "50%s", "a?", "$1", ":a", "a.b", "VALUES (%s)"]
    items = [{name: "v"} for name in ["x" * 64, "", "_item"]] + [dict.fromkeys(names, "v"), {}]
    assert sorted(await write(Sql(database.name), items)) == [0, 1, 2]
    assert await database.read() == [dict.fromkeys(names, "v"), dict.fromkeys(names)]


async def test_fields_that_differ_in_case_lose_nothing(database):
    rejected = await write(Sql(database.name), [{"a": 1}, {"A": 2}, {"a": 3, "A": 4}])
    stored = sorted(value for row in await database.read() for value in row.values() if value)
    assert (stored, list(rejected)) == (([1, 2, 3, 4], []) if database.kind == "postgresql" else ([1, 2], [2]))


async def test_a_batch_that_comes_again_is_not_doubled_but_another_crawl_adds_its_own(database):
    await write(Sql(database.name), batch({"n": 0}, {"n": 1}), batch({"n": 0}, {"n": 1}, {"n": 2}), crawl="a")
    await write(Sql(database.name), [{"n": 0}], crawl="b")
    assert [row["n"] for row in await database.read()] == [0, 1, 2, 0]


async def test_a_key_replaces_the_fields_that_the_item_has(database):
    long = "/" + "".join(f"{n * n:x}" for n in range(3000))
    urls = ["/a", "/A", "/a ", "/á", long + "1", long + "2"]
    first = [{"url": url, "v": 1, "kept": "k"} for url in urls]
    again = [{"url": "/a", "v": 2}, {"v": 3, "url": "/a"}, {"url": "/a", "v": 4}, {"v": 5}, {"url": "", "v": 6}]
    assert not await write(Sql(database.name, key="url"), first)
    assert sorted(await write(Sql(database.name + "?key=url"), again, crawl="other")) == [3, 4]
    rows = {row["url"]: (row["v"], row["kept"]) for row in await database.read()}
    assert rows == dict.fromkeys(urls, (1, "k")) | {"/a": (4, "k")}


async def test_a_key_may_have_several_fields(database):
    items = [{"site": site, "id": number, "v": v} for v in (1, 2) for site in ("a", "a1") for number in (1, 11)]
    for key in (["site", "id"], ["id", "site"]):
        assert not await write(Sql(database.name, key=key), items)
    assert [row["v"] for row in await database.read()] == [2] * 4


async def test_a_table_of_the_users_is_filled_once_and_left_in_its_shape(database):
    await database.query(
        "CREATE TABLE items (n INTEGER NOT NULL CHECK (n >= 0), Title VARCHAR(5), price DECIMAL(8, 2), "
        "seen VARCHAR(9) NOT NULL DEFAULT 'no')"
    )
    good = [{"n": "1", "title": 5, "price": "12.50"}, {"n": 2, "other": None}]
    bad = [{"n": -1}, {"n": None}, {"n": "007"}, {"n": 1.5}, {"n": 3, "other": 1}]
    if database.kind != "sqlite":
        bad += [{"n": 4, "title": "too long"}, {"n": 5, "price": 0.125}, {"n": 2**40}]
    items = [good[0], *bad, good[1]]
    rejected = await write(Sql(database.name), items)
    assert sorted(rejected) == list(range(1, len(bad) + 1))
    assert await write(Sql(database.name), [*items, {"n": 9}], unwritten=batch(*items)) == rejected
    rows = [tuple(row.values()) for row in await database.read("n")]
    assert rows == [(1, "5", 12.5, "no"), (2, None, None, "no"), (9, None, None, "no")]


async def test_a_key_in_a_table_of_the_users_needs_its_index_and_spares_other_rows(database):
    await database.query("CREATE TABLE items (url VARCHAR(99), slug VARCHAR(99) UNIQUE)")
    with pytest.raises(ValueError, match="no unique index") as raised:
        await write(Sql(database.name, key="url"))
    await database.query(str(raised.value).partition("run: ")[2])
    items = [{"url": "a", "slug": "1"}, {"url": "a", "slug": "2"}, {"url": "b", "slug": "2"}]
    assert list(await write(Sql(database.name, key="url"), items)) == [2]
    assert await database.read("url") == [items[1]]


async def test_postgresql_takes_arrays_uuids_and_schemas(postgresql):
    await postgresql.query("CREATE SCHEMA news")
    await postgresql.query("CREATE TABLE news.mine (id uuid PRIMARY KEY, tags text[], at timestamp)")
    item = {"id": "12345678-1234-1234-1234-123456789012", "tags": ["a"], "at": datetime(2024, 1, 2, 9, tzinfo=BEIJING)}
    assert list(await write(Sql(postgresql.url, table="news.mine", key="id"), [item, {"id": "no"}])) == [1]
    assert await postgresql.query("SELECT tags, at FROM news.mine") == [{"tags": ["a"], "at": datetime(2024, 1, 2, 1)}]
    assert not await write(Sql(postgresql.url, table="news.New", key="id"), [item, item])


async def test_an_item_over_the_packet_limit_is_rejected_and_is_no_outage(mariadb):
    items = [{"text": "长" * size} for size in (1, 6_000_000, 3_000_000, 3_000_000)]
    rejected = await write(Sql(mariadb.url), items)
    assert list(rejected) == [1] and "max_allowed_packet" in rejected[1]
    assert len(await mariadb.query("SELECT _item FROM items")) == 3


def test_rows_are_measured_as_no_smaller_than_their_texts_and_blobs():
    for other in (None, True, 0.5, 2**70, [2**70], Decimal("1.5"), date.min, datetime.min):
        rows = [("长" * 1000, b"\xff" * 1000, other)] * 3
        assert 12_000 <= _size_of(rows) < 14_000


async def test_sqlite_runs_no_statement_after_one_that_ended_its_transaction():
    database = Sqlite(Path("out.db"))
    await database.connect(create=True)
    try:
        await database.run("CREATE TABLE items (n INTEGER)")
        await database.run(
            "CREATE TRIGGER no BEFORE INSERT ON items WHEN new.n = 2 BEGIN SELECT RAISE(ROLLBACK, 'two'); END"
        )
        await database.begin()
        with pytest.raises(Refusal, match="two"):
            await database.insert("items", [Column("n", "int")], [[(n,)] for n in range(6)], None)
        assert await database.run("SELECT n FROM items") == []
    finally:
        await database.close()


async def test_sqlite_stores_booleans_as_its_driver_does():
    values = [True, None, False] * 2
    await write(Sql("sqlite:///out.db"), *([{"is": value, "n": 2}] * 2 for value in values))
    with closing(sqlite3.connect("out.db")) as connection:
        expected = [
            connection.execute("SELECT ?1, typeof(?1), 2", [value]).fetchone() for value in values for _ in "ab"
        ]
        assert connection.execute('SELECT "is", typeof("is"), n FROM items').fetchall() == expected


async def test_a_rejected_item_fails_by_name_and_is_kept(database, serve):
    class Listener(list):
        on_failure = list.append

    items = [{"url": f"https://a.org/{n}", "n": "many" if n == 57 else n} for n in range(100)]
    report = await emit(serve, items, database.name, listeners=[heard := Listener()])
    assert (report.ok, report.failed, heard) == (False, 1, report.failures)
    assert report.failures[0].url == "https://a.org/57"
    assert str(Path("rejected-items.jsonl").absolute()) in report.failures[0].cause
    assert [line["item"] for line in read_file("rejected-items.jsonl")] == [items[57]]
    assert len(await database.read()) == 99


async def test_values_come_in_batches_and_include_rows_added_by_hand(database):
    assert await values(database, "url") == []
    assert not Path("out.db").exists()
    await write(Sql(database.name, key="url"), [{"url": str(n)} for n in range(6000)])
    await database.query("INSERT INTO items (url) VALUES ('by hand')")
    batches = [batch async for batch in Sql(database.name).values("url")]
    assert len(batches) == 2
    assert sorted(batches[0] + batches[1]) == sorted([*map(str, range(6000)), "by hand"])
    with pytest.raises(ValueError, match="no column 'ulr'"):
        await values(database, "ulr")


@pytest.mark.parametrize("server", ["mariadb", "postgresql"])
async def test_a_wrong_password_fails_at_once_and_is_not_shown(server, request, serve):
    url = request.getfixturevalue(server).url.replace(QUOTED_PASSWORD, "hunter2")
    with pytest.raises(OSError, match=r"denied|authentication failed") as raised:
        await emit(serve, [{}], url)
    assert not isinstance(raised.value, Outage) and "hunter2" not in str(raised.value)


async def test_a_locked_sqlite_file_is_an_outage():
    await (output := Sql("sqlite:///out.db")).open(Opening("c"))
    with closing(sqlite3.connect("out.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Outage):
            await output.write(batch({"a": 1}))
    await output.write(batch({"a": 1}))
    await output.close()


@pytest.mark.parametrize("unwritten", [[], [{"n": 2}], [{"n": 9}, {"n": 3}], [{"n": 9}, {"n": 3}, {"n": 4}]])
async def test_a_table_that_is_ahead_of_the_state_is_refused_at_once(database, unwritten):
    await database.query("CREATE TABLE items (n INTEGER)")
    await write(Sql(database.name), [{"n": 1}], [{"n": 2}, {"n": 3}])
    await write(Sql(database.name), unwritten=batch({"n": 2}, {"n": 3}, {"n": 4}, start=1))
    await write(Sql(database.name), unwritten=batch(start=3))
    with pytest.raises(ValueError, match="back in time"):
        await write(Sql(database.name), unwritten=batch(*unwritten, start=1))


@pytest.mark.parametrize("is_the_users", [False, True])
async def test_a_state_that_lost_commits_loses_no_item(database, is_the_users, serve):
    server = await serve(numbered_site(6))
    if is_the_users:
        await database.query("CREATE TABLE items (id TEXT)")

    def parse(page):
        page.emit({"id": page.url})
        page.follow(page.links())

    def run(**options):
        return Spider(parse, server.url("/0"), pipelines=[database.name], state="s.db", **options).run()

    await run(max_pages=1)
    older = Path("s.db").read_bytes()
    await run(max_pages=4)
    Path("s.db").write_bytes(older)
    with pytest.raises(ValueError, match="back in time") as raised:
        await run(max_pages=1)
    await database.query(str(raised.value).rpartition(": ")[2])
    assert (await run()).ok
    stored = await values(database, "id")
    assert (len(set(stored)), len(stored)) == (6, 10 if is_the_users else 6)


async def test_a_node_that_was_taken_over_from_doubles_nothing(database):
    await database.query("CREATE TABLE items (n INTEGER)")
    await write(Sql(database.name), [{"n": 1}, {"n": 2}], [{"n": 3}], batch({"n": 1}))
    assert sorted(await values(database, "n")) == [1, 2, 3]


async def test_postgresql_rejects_a_row_that_copy_cannot_encode(postgresql):
    await write(Sql(postgresql.url), [{"n": 1}])
    await postgresql.query("ALTER TABLE items ALTER n TYPE smallint")
    assert list(await write(Sql(postgresql.url), [{"n": 2}, {"n": 2**40}], crawl="decaf")) == [1]
    assert await postgresql.query("SELECT n FROM items ORDER BY n") == [{"n": 1}, {"n": 2}]


async def test_postgresql_rejects_no_row_for_a_fault_in_the_program(postgresql, monkeypatch):
    monkeypatch.setattr("asynccrawl.remote.postgres.send_each", None)
    with pytest.raises(TypeError, match="not callable"):
        await write(Sql(postgresql.url, key="n"), [{"n": 1}])
