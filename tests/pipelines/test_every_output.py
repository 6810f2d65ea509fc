"""What holds for each kind of output."""

import asyncio
import threading
from datetime import UTC, datetime

import psutil
import pytest

from asynccrawl import Spider
from asynccrawl.pipelines.named import output_named
from tests.pipelines.targets import all_ids, emit, ids, numbered_site, read_file, three_items
from tests.support import HASTY, run_python

pytestmark = pytest.mark.timeout(300)


async def test_a_crawl_in_two_runs_holds_each_item_once(target, serve):
    server = await serve(numbered_site(30))
    spider = Spider(three_items, server.url("/0"), pipelines=target.name, site=HASTY, max_pages=20)
    assert (await spider.run()).reason == "max_pages"
    assert len(await target.read()) == 60
    assert (await spider.run()).ok
    items = await target.read()
    assert ids(items) == all_ids(30)
    assert items[0]["text"] == "新闻 " * 20


async def test_awkward_values_are_stored_or_fail_by_name(target, serve):
    texts = {
        "emoji": "新闻 🎉",
        "nul": "a\0b",
        "surrogate": "a\ud800b",
        "long": "长" * 70_000,
        "lines": 'a\r\n"b",\\ \t%s ?',
    }
    report = await emit(serve, [{"url": name, "order": text} for name, text in texts.items()], target.name)
    expected = texts | {"surrogate": "a\ufffdb"}
    if target.kind == "postgresql":
        assert [failure.url for failure in report.failures] == ["nul"]
        assert [line["item"] for line in read_file("rejected-items.jsonl")] == [{"url": "nul", "order": "a\0b"}]
        del expected["nul"]
    assert report.ok == (target.kind != "postgresql")
    assert {item["url"]: item["order"] for item in await target.read()} == expected


async def test_hints_never_reach_an_output(target, serve):
    assert (await emit(serve, [{"at": datetime(2024, 1, 2, tzinfo=UTC)}], target.name)).ok
    (item,) = await target.read()
    assert str(item["at"]).startswith("2024-01-02")
    assert set(item) <= {"at", "at__offset"}


async def test_a_run_leaves_nothing_behind(target, serve):
    await emit(serve, [{"a": 1}], target.name)
    before = set(threading.enumerate()), asyncio.all_tasks()
    server = await serve({"/": "<p>"})
    files = psutil.Process().num_fds()
    await Spider(lambda page: page.emit({"a": 2}), server.url(), pipelines=target.name, append=True).run()
    await asyncio.sleep(0.1)
    assert set(threading.enumerate()) <= before[0] and asyncio.all_tasks() <= before[1]
    assert psutil.Process().num_fds() <= files
    assert sorted(int(item["a"]) for item in await target.read()) == [1, 2]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("mysql://me:hunter2@db/news?table=a&key=url", "mysql://db:3306/news?table=a"),
        ("mariadb+asyncmy://me:hun@te/r#2@db:1/news", "mysql://db:1/news?table=items"),
        ("postgres://db/news?password=hunter2&user=me@corp", "postgresql://db:5432/news?table=items"),
        ("postgresql://me:hun?te:r2@[::1]/news", "postgresql://[::1]:5432/news?table=items"),
        ("elasticsearch://me:hunter2@es/news?key=url", "http://es:9200/news"),
        ("opensearch+https://es/behind/proxy?index=news&api_key=hunter2", "https://es:9200/behind/proxy/news"),
        ("https://me:hunter2@es", "https://es:443/items"),
    ],
)
def test_a_name_holds_no_login(given, name):
    output = output_named(given)
    assert output.name == name
    assert "hun" not in repr(output) + repr(vars(output).get("_address"))


def test_a_string_gives_table_and_key():
    output = output_named("sqlite:///a.db?table=新闻&key=site,id")
    assert (output.table, output.key) == ("新闻", ("site", "id"))
    assert output_named("pages/?key=url").key == ("url",)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("out.xlsx", r"\.csv"),
        ("out.db", "sqlite:///out.db"),
        ("sqlite://out.db", "sqlite:///relative"),
        ("oracle://me:hunter2/x@db", "mysql://"),
        ("mysql://me:hunter2@db", "names no database"),
        ("mysql://me:hunter2@db:port/x", "must have the form"),
        ("mysql://me:hunter2@db/x?tabel=a", "no option 'tabel'"),
        ("mysql://me:hunter2@db/x?key=", "key must be"),
        ("elasticsearch://me:hunter2@es/News", "lower-case"),
    ],
)
def test_a_wrong_string_fails_with_advice(given, advice):
    with pytest.raises(ValueError, match=advice) as raised:
        Spider(print, pipelines=[given])
    assert "hunter2" not in str(raised.value)


async def test_drivers_are_imported_only_when_named(tmp_path):
    script = """
        import sys
        from asynccrawl import Spider
        Spider(print, pipelines=["a.jsonl"])
        print([name for name in ("pyarrow", "asyncpg", "asyncmy", "asynccrawl.pipelines.sql") if name in sys.modules])
    """
    assert await run_python(tmp_path, script) == (0, "[]\n", "")
