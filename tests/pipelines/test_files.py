import asyncio
import csv
import errno
import gc
import gzip
import io
import os
import random
import threading
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import pairwise, product
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from asynccrawl import Article, Csv, JsonArray, JsonFolder, JsonLines, Opening, Outage, Parquet, Spider
from asynccrawl.pipelines import building
from asynccrawl.pipelines.csvfile import _Sheet
from asynccrawl.pipelines.named import output_named
from asynccrawl.pipelines.parquet import _RowGroups
from tests.pipelines.targets import FILES, batch, emit, numbered_site, read_file, three_items, write
from tests.support import until

LINES = ["out.jsonl", "out.jsonl.gz"]
BUILT = ["out.json", "out.csv", "out.parquet"]
A, B, C = ({"a": letter * 30} for letter in "xyz")


@pytest.mark.parametrize("name", FILES)
async def test_what_exists_is_kept_unless_the_user_says_otherwise(name, serve):
    await emit(serve, [A], name)
    with pytest.raises(FileExistsError, match=r"overwrite=.*append=.*state="):
        await emit(serve, [B], "other.jsonl", name)
    assert read_file(name) == [A]
    assert not Path("other.jsonl").exists()
    await emit(serve, [B], name, append=True)
    assert sorted(read_file(name), key=str) == [A, B]
    await emit(serve, [C], name, overwrite=True)
    assert read_file(name) == [C]
    assert os.listdir() == [name.rstrip("/")]


@pytest.mark.parametrize("name", FILES)
async def test_a_crawl_with_no_items_leaves_a_readable_file(name, serve):
    await emit(serve, [], f"new/{name}")
    assert read_file(f"new/{name}") == []


@pytest.mark.parametrize("name", LINES)
async def test_a_tail_torn_at_any_byte_is_repaired(name):
    await write(output := JsonLines(name), [A])
    mark, size = output.mark, Path(name).stat().st_size
    await write(JsonLines(name), [B], [C], mark=mark)
    whole = Path(name).read_bytes()
    for end in range(size, len(whole) + 1):
        Path(name).write_bytes(whole[:end])
        await write(JsonLines(name), [B, C], mark=mark, unwritten=batch(B, C))
        assert read_file(name) == [A, B, C]


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("change", ["added", "scribbled", "edited", "cut", "removed"])
async def test_lines_that_someone_changed_are_refused_untouched(name, change):
    await write(output := JsonLines(name), [A])
    path, line = Path(name), b'{"mine":1}\n'
    data = path.read_bytes()
    changed = {
        "added": data + (gzip.compress(line) if name.endswith("gz") else line),
        "scribbled": data + b"#",
        "edited": data[:12] + b"!" + data[13:],
        "cut": data[:-1],
    }.get(change)
    path.write_bytes(changed) if changed else path.unlink()
    with pytest.raises(OSError, match="was changed or removed"):
        await write(JsonLines(name), mark=output.mark, unwritten=batch(B), overwrite=True)
    assert (path.read_bytes() if path.exists() else None) == changed


async def test_a_change_in_mid_crawl_is_noticed():
    await (output := JsonLines("out.jsonl")).open(Opening("c"))
    await output.write(batch(A))
    with open("out.jsonl", "a") as file:
        file.write("{}\n")
    with pytest.raises(OSError, match="was changed"):
        await output.write(batch(B))
    await output.close()
    assert read_file("out.jsonl") == [A, {}]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("durable", [False, True])
async def test_two_crawls_cannot_share_a_file(name, durable):
    await (first := output_named(name)).open(Opening("c", durable=durable))
    with pytest.raises(OSError, match=f"Another crawl is writing .*/{name};"):
        await write(output_named(name), overwrite=True, durable=durable)
    await first.write(batch(A))
    await first.close()
    assert read_file(name) == [A]


@pytest.mark.parametrize("name", FILES)
async def test_no_file_is_emptied_if_another_cannot_be_made(name, serve):
    Path("old.jsonl").write_text("{}\n")
    with pytest.raises(NotADirectoryError, match=r"old\.jsonl is not a folder"):
        await emit(serve, [A], "old.jsonl", f"old.jsonl/{name}", overwrite=True)
    assert read_file("old.jsonl") == [{}]


@pytest.mark.parametrize("on_redis", [False, True])
async def test_outputs_that_join_or_leave_a_crawl_are_told_of(serve, caplog, request, on_redis):
    kept = {"state": request.getfixturevalue("redis_url"), "name": "test"} if on_redis else {"state": "s.db"}
    server = await serve(numbered_site(5))
    await Spider(three_items, server.url("/0"), pipelines=["a.jsonl"], max_pages=2, **kept).run()
    assert not caplog.text
    Path("a.jsonl").rename("moved.jsonl")
    with pytest.raises(FileExistsError, match=r"This state wrote .*/a\.jsonl"):
        await Spider(three_items, server.url("/0"), pipelines=["moved.jsonl"], **kept).run()
    await Spider(three_items, server.url("/0"), pipelines=["b.jsonl"], **kept).run()
    assert "a.jsonl of an earlier run is not in this one" in caplog.text
    assert "b.jsonl is new to this crawl, and lacks its first 6 items" in caplog.text
    assert len(read_file("b.jsonl")) == 9


async def test_a_run_that_only_writes_what_was_left_does_not_say_that_it_had_finished(serve, caplog):
    class Away(list):
        name, is_away = "away", True

        async def write(self, items):
            if self.is_away:
                await until(lambda: spider.stats.pages)
                spider.stop()
                raise Outage("it is away")
            self.extend(items)

    server, output = await serve(numbered_site(1)), Away()
    for output.is_away, written, finished in [(True, 0, False), (False, 3, False), (False, 3, True)]:
        spider = Spider(three_items, server.url("/0"), pipelines=[output], state="s.db")
        report = await spider.run()
        assert (len(output), "already finished" in caplog.text, report.ok) == (written, finished, not output.is_away)


@pytest.mark.parametrize("name", LINES)
async def test_appending_starts_on_a_new_line(name):
    Path(name).write_bytes(gzip.compress(b"{}") if name.endswith("gz") else b"{}")
    await write(JsonLines(name), [A], append=True)
    assert read_file(name) == [{}, A]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl.gz", b"{}\n", "not a whole gzip"),
        ("a.jsonl", "{}\n".encode("utf-16"), "UTF-16"),
        ("a.jsonl.gz", gzip.compress(b"{}\n", mtime=0)[:-3], "not a whole gzip"),
        ("a.jsonl", b'[{"a": 1}]', "holds a JSON array"),
        ("a.jsonl", b'\xef\xbb\xbf\r\n [\n{"a": 1}\n]\n', "holds a JSON array"),
        ("a.jsonl.gz", gzip.compress(b"[]", mtime=0), "holds a JSON array"),
        ("a.jsonl", b'{\n  "a": 1\n}\n', "first line"),
        ("a.jsonl", b"a,b\n1,2\n", "first line"),
        ("a.jsonl", '{"a": "新闻"}\n'.encode("gbk"), "first line"),
        ("a.json", b'{"a": 1}\n{"a": 2}\n', "not a JSON array"),
        ("a.json", b'{"a": 1}', "not a JSON array"),
        ("a.csv", "标题\n新闻\n".encode("gbk"), "not in UTF-8"),
        ("a.csv", b"a;b\n1;2\n", "semicolons"),
        ("a.csv", b"a,b\n1,2,3\n", "row 2"),
        ("a.csv", b"a,a\n1,2\n", "same name"),
        ("a.parquet", b"a,b\n1,2\n", "Nothing can be added"),
    ],
)
async def test_nothing_is_appended_to_a_file_of_another_form(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        await write(output_named(name), [A], append=True)
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("content", [b"\n", b'\xef\xbb\xbf{"a": NaN}\r\n', b"\n {}\n"])
async def test_lines_are_appended_to_what_other_programs_write(content):
    Path("a.jsonl").write_bytes(content)
    await write(JsonLines("a.jsonl"), [{}], append=True)
    assert Path("a.jsonl").read_bytes() == content + b"{}\n"


@pytest.mark.parametrize(
    "pipelines",
    [
        ["sqlite:///a.db?rejects=a.db"],
        ["a.jsonl", "sqlite:///a.db?rejects=new/../a.jsonl"],
        ["sqlite:///a.db?rejects=linked.jsonl", "old.jsonl"],
        ["sqlite:///a.db?rejects=state.db"],
        ["rejected-items.jsonl"],
        ["old.jsonl", "linked.jsonl"],
        ["a.json", "sqlite:///a.json"],
        ["a.json", "a.json/"],
        ["sqlite:///state.db"],
    ],
)
def test_no_file_has_two_roles(pipelines):
    Path("old.jsonl").touch()
    os.link("old.jsonl", "linked.jsonl")
    with pytest.raises(ValueError, match=r"would be both .* a file of its own"):
        Spider(print, pipelines=pipelines, state="state.db")


def test_rejected_items_are_added_to_no_other_file():
    Path("a.json").write_text("[]")
    with pytest.raises(ValueError, match="something other than rejected items"):
        Spider(print, pipelines=["sqlite:///a.db?rejects=a.json"])


async def test_tables_may_share_a_database_and_a_file_of_rejects(serve):
    for item in (A, B):
        await emit(serve, [item], *(f"sqlite:///a.db?table={table}&key=none&rejects=r.jsonl" for table in "ab"))
    assert [line["item"] for line in read_file("r.jsonl")] == [A, A, B, B]


async def test_appending_keeps_the_columns_of_a_header_with_no_rows():
    Path("a.csv").write_text("b,a\n")
    await write(Csv("a.csv"), append=True)
    await write(Csv("a.csv"), [{"a": 1}], append=True)
    assert Path("a.csv").read_text("utf-8-sig") == "b,a\n,1\n"


@pytest.mark.parametrize(
    "column",
    [[float("nan")], [[float("inf")]], [{"a": 1}], [time(1)], [[date.min]], pyarrow.array([1], "timestamp[ns]")],
)
async def test_parquet_that_appending_would_alter_is_refused(column):
    pyarrow.parquet.write_table(pyarrow.table({"theirs": column}), "a.parquet")
    before = Path("a.parquet").read_bytes()
    with pytest.raises(ValueError, match="'theirs' holds"):
        await write(Parquet("a.parquet"), [A], append=True)
    assert Path("a.parquet").read_bytes() == before


async def test_appending_keeps_what_a_person_saved():
    Path("a.csv").write_text(f'a,sum\n{"x" * 200_000},=1+1\n\n"p\nq"\n')
    await write(Csv("a.csv"), [{"sum": "=2"}], append=True)
    assert read_file("a.csv") == [
        {"a": "x" * 200_000, "sum": "=1+1"},
        {"a": "p\nq", "sum": ""},
        {"a": "", "sum": "'=2"},
    ]
    Path("a.json").write_text('\ufeff[\n\t{\n\t\t"a": 1.10\n\t}\n]')
    await write(JsonArray("a.json"), [A], append=True)
    assert read_file("a.json") == [{"a": 1.1}, A]


@pytest.mark.parametrize("kind", [JsonArray, Csv, Parquet])
async def test_a_file_is_built_from_time_to_time(kind):
    path = Path(BUILT[[JsonArray, Csv, Parquet].index(kind)])
    await (output := kind(path, every=0.01)).open(Opening("c"))
    for count, item in enumerate([A, B], 1):
        await output.write(batch(item))
        await until(lambda count=count: path.exists() and len(read_file(path)) == count)
    await output.close()


@pytest.mark.parametrize("name", BUILT)
async def test_a_built_file_that_someone_changed_is_refused_and_one_that_is_gone_comes_back(name):
    await write(output := output_named(name), [A], durable=True)
    Path(name).write_text("my edits")
    with pytest.raises(OSError, match="was changed"):
        await write(output_named(name), [B], mark=output.mark, durable=True)
    assert Path(name).read_text() == "my edits"
    Path(name).unlink()
    await write(output_named(name), [B], mark=output.mark, durable=True)
    assert read_file(name) == [A, B]


async def test_a_spool_is_dropped_by_a_new_crawl_only_once_it_was_built():
    await write(Csv("out.csv"), [A], durable=True)
    Path("out.csv").unlink()
    await write(Csv("out.csv"), [B], durable=True)
    assert read_file("out.csv") == [B]
    Path("out.csv").unlink()
    with open(".out.csv.spool/items", "a") as spool:
        spool.write('{"a":"not built yet"}\n')
    with pytest.raises(FileExistsError, match="interrupted crawl"):
        await write(Csv("out.csv"), [C], durable=True)


@pytest.mark.parametrize("name", ["out.json", "out.parquet"])
async def test_a_file_larger_than_one_read_of_its_spool_is_whole(name):
    items = [{"n": number, "text": "x" * (number % 6000)} for number in range(5000)]
    await write(output_named(name), items[:1], items[1:])
    assert read_file(name) == items


@pytest.mark.parametrize("name", BUILT)
async def test_a_file_is_the_same_whether_its_items_are_read_back_or_at_hand(name, monkeypatch):
    items, built = [{"n": number, "text": "x" * 1000} for number in range(3000)], []
    for in_memory in (0, 2**30):
        monkeypatch.setattr("asynccrawl.pipelines.spooled._IN_MEMORY_BYTES", in_memory)
        batches = [items[start:end] for start, end in pairwise([0, 1, 200, 400, 2000, 2100, 2990, 3000])]
        await write(output_named(name), *batches, overwrite=True)
        built.append(read_file(name))
    assert built[0] == built[1]
    assert [int(item["n"]) for item in built[1]] == list(range(3000))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
async def test_a_field_or_a_kind_that_comes_late_is_not_lost(name):
    await write(output := output_named(name), [{"n": 1, "text": "x" * 1000}] * 2000, [{"n": 1.5, "late": "yes"}] * 2)
    # The file was begun twice, and is still known as the crawl's own.
    await write(output, mark=output.mark)
    items = read_file(name)
    assert (len(items), float(items[0]["n"]), float(items[-1]["n"]), items[-1]["late"]) == (2002, 1, 1.5, "yes")


async def test_csv_is_what_the_csv_module_writes():
    chance = random.Random(0)
    for letters in ("ab新", 'ab新 ,"\r\n;'):
        rows = [["a" + "".join(chance.choices(letters, k=chance.randrange(4))) for _ in "xy"] for _ in range(300)]
        await write(Csv("out.csv"), [{"x": x, "y": y} for x, y in rows], overwrite=True)
        csv.writer(expected := io.StringIO()).writerows([["x", "y"], *rows])
        assert Path("out.csv").read_bytes() == expected.getvalue().encode("utf-8-sig")


async def test_csv_has_every_column_and_opens_in_a_spreadsheet():
    await write(Csv("out.csv"), [{"a": 1}], [{"a": 2, "b": 3}, {"标题": "新闻", "a": [1, "二"], "b": True}])
    assert Path("out.csv").read_bytes().decode() == '\ufeffa,b,标题\r\n1,,\r\n2,3,\r\n"[1,""二""]",true,新闻\r\n'


async def test_csv_text_is_never_a_formula():
    texts = ["=2+2", "@name", "+1", "-1+1", "\t=1", " =1", "＝1"]
    await write(Csv("out.csv"), [{"=h": value} for value in [*texts, -5, "-5.5", "a=b"]])
    assert read_file("out.csv") == [{"'=h": cell} for cell in [*("'" + text for text in texts), "-5", "-5.5", "a=b"]]


async def test_parquet_columns_follow_the_items():
    moment = datetime(2024, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=8)))
    first = {"at": moment, "day": date(2024, 1, 2), "price": Decimal("1.5"), "n": 1, "x": 1, "ok": True, "raw": b"\0"}
    second = {"price": Decimal("10.25"), "x": 1.5, "tags": ["a"], "huge": 2**70, "local": datetime(2024, 1, 2)}
    for append in (False, True):
        await write(Parquet("out.parquet"), *([] if append else [[first], [second]]), append=append)
        assert read_file("out.parquet") == [dict.fromkeys(second) | first, dict.fromkeys(first) | second]
        types = {column.name: str(column.type) for column in pyarrow.parquet.read_schema("out.parquet")}
        assert (types["at"], types["n"], types["price"]) == ("timestamp[us, tz=UTC]", "int64", "decimal128(38, 2)")


async def test_parquet_alters_no_value_of_a_mixed_column():
    first = {"a": 5, "at": datetime(2024, 1, 2), "n": 2**60 + 1, "nested": {"b": [1]}}
    second = {"a": "5", "at": datetime(2024, 1, 2, tzinfo=UTC), "n": 0.5, "nested": [True]}
    await write(Parquet("out.parquet"), [first, second])
    assert read_file("out.parquet") == [
        {"a": "5", "at": "2024-01-02T00:00:00", "n": str(2**60 + 1), "nested": '{"b":[1]}'},
        {"a": '"5"', "at": "2024-01-02T00:00:00Z", "n": "0.5", "nested": "[true]"},
    ]


@pytest.mark.parametrize("beside", [{}, {"json": {"a": ["新", None]}}])
async def test_parquet_is_the_same_whether_or_not_arrow_parses_it(monkeypatch, beside):
    moments = [datetime(2024, 1, 2, 3, 4, 5, 6, UTC), datetime(2024, 1, 2), "2024-01-02T00:00:00Z", date(2024, 1, 2)]
    numbers = [0, -7, 0.1, 1.0, 2**53 + 1, 2**63, -(2**63), Decimal("1.5")]
    values = [None, "", "5", "新\0🎉", True, b"a", [], ["a", None], [1], [["a"]], {"a": 1}, *moments, *numbers]
    chance, parse, parsed = random.Random(0), _RowGroups._parsed, []

    def by_arrow(*arguments):
        parsed.append(parse(*arguments))
        return parsed[-1]

    def built(lines, how):
        monkeypatch.setattr(_RowGroups, "_parsed", how)
        Path("spool").write_bytes(b"".join(lines))
        builder = building.Builder(Parquet("out.parquet")._format(), Path("spool"), Path("draft"), Path("out"), False)
        builder.finish(sum(map(len, lines)), lambda _: Path("draft").replace("out.parquet"))
        return pyarrow.parquet.ParquetFile("out.parquet").read(use_threads=False)

    monkeypatch.setattr(_RowGroups, "block_bytes", 1)
    for first, second in product(values, values):
        items = [{"v": first, **beside}, {**beside, "v": second}, {}, {"v": chance.choice([first, *values])}]
        items.append({"v": first, **dict.fromkeys(beside, second), **chance.choice([{}, {"late": 1}])})
        lines = [entry + b"\n" for entry in batch(*items).entries]
        assert built(lines, by_arrow).equals(built(lines, lambda *_: None)), items
    assert sum(table is not None for table in parsed) > 200


async def test_parquet_takes_the_type_of_an_empty_field_from_the_model():
    await write(Parquet("out.parquet"), [Article(None, None, "u", None, None, None, datetime.now(UTC))])
    assert str(pyarrow.parquet.read_schema("out.parquet").field("published_at").type).startswith("timestamp")


@pytest.mark.parametrize("key", [None, "url"])
async def test_file_names_are_distinct_short_and_inside_the_folder(key):
    paths = ["/d", "/d/", "/D", "/d/e", "/../x", "/" + "a" * 400, "/" + "新" * 400, "/" + "新" * 401, "/a\0b"]
    urls = [f"https://example.org{path}" for path in paths] + ["../../x", "/etc/x", ".."]
    await write(JsonFolder("a/pages", key=key), [{"url": url} for url in urls])
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {Path("a/pages")}
    assert len({path.name.lower() for path in files}) == len(urls)
    assert max(len(path.name.encode()) for path in files) < 130
    assert sorted(item["url"] for item in read_file("a/pages")) == sorted(urls)


async def test_a_folder_replaces_by_key_and_spares_other_files():
    Path("pages").mkdir()
    Path("pages/mine.json").write_text('"mine"')
    for overwrite in (False, True):
        items = [{"id": overwrite, "v": 1}, {"v": 2}, {"id": overwrite, "v": 3}]
        assert list(await write(JsonFolder("pages", key="id"), items, overwrite=overwrite)) == [1]
        assert sorted(read_file("pages"), key=str) == ["mine", items[2]]


async def test_csv_is_the_same_whether_or_not_a_column_is_decoded(monkeypatch):
    values = [None, "", "null", "a,b", "=1", "新\n", -5, 1e30, 2**70, True, [], [None], {}, {"a": '"'}]
    monkeypatch.setattr(_Sheet, "block_bytes", 1)
    for first in values:
        await write(Csv("out.csv"), [{"v": value, "n": 1} for value in [first, *values]], overwrite=True)
        spelt = ["", "", "null", "a,b", "'=1", "新\n", "-5", "1e30", str(2**70), "true", "[]", "[null]", "{}"]
        assert [row["v"] for row in read_file("out.csv")][1:] == [*spelt, '{"a":"\\""}']


@pytest.mark.parametrize("name", BUILT)
async def test_a_spool_is_read_at_most_twice_however_often_the_columns_change(name, monkeypatch):
    read, block = [], building.Block
    monkeypatch.setattr(building, "Block", lambda data: read.append(len(data)) or block(data))
    batches = [[{f"new{number}": "x", "text": "x" * 50_000}] * 25 for number in range(8)]
    await write(output_named(name), *batches, durable=True)
    assert 1 <= sum(read) / Path(f".{name}.spool/items").stat().st_size <= 2
    assert [item.get("new7") for item in read_file(name)].count("x") == 25


@pytest.mark.parametrize("name", BUILT)
@pytest.mark.parametrize("fault", ["removed", "full"])
async def test_a_build_that_goes_wrong_on_the_way_is_begun_again(name, fault, monkeypatch):
    items, failed = [{"text": os.urandom(25_000).hex()} for _ in range(100)], []

    def full(*_):
        failed.append(True)
        raise OSError(errno.ENOSPC, "full")

    await (output := output_named(name)).open(Opening("c"))
    with monkeypatch.context() as patch:
        if fault == "full":
            patch.setattr(building._Draft, "write", full)
        await output.write(batch(*items))
        await until(lambda: failed if fault == "full" else Path(f".{name}.part").exists())
    Path(f".{name}.part").unlink(missing_ok=True)
    await output.write(batch(*items))
    await output.close()
    assert read_file(name) == items * 2
    assert os.listdir() == [name]


@pytest.mark.parametrize("name", BUILT)
async def test_a_build_that_keeps_failing_leaves_the_old_file_and_the_items(name, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    await write(output := output_named(name), [A], durable=True)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"full.*{name}"):
        patch.setattr(building._Draft, "write", full)
        await write(output, [B], mark=output.mark, durable=True)
    assert read_file(name) == [A]
    await write(output, mark=output.mark, durable=True)
    assert read_file(name) == [A, B]


@pytest.mark.parametrize("name", BUILT)
@pytest.mark.parametrize("fault", ["full", "cancelled"])
async def test_no_part_of_a_batch_that_fails_reaches_the_file(name, fault, monkeypatch):
    output, started, released = output_named(name), threading.Event(), threading.Event()
    spooled, lost = output._spooled, [{"a": "lost" * 10_000}] * 100

    def failing(items):
        if items.start + len(items) < len(lost):
            return spooled(items)
        started.set()
        released.wait(10)
        raise OSError(errno.ENOSPC, "full")

    await output.open(Opening("c"))
    await output.write(batch(A))
    with monkeypatch.context() as patch:
        patch.setattr(output, "_spooled", failing)
        writing = asyncio.create_task(output.write(batch(*lost)))
        await until(lambda: started.is_set() and output._builder.read > 2**20)
    if fault == "cancelled":
        writing.cancel()
    released.set()
    with pytest.raises(OSError if fault == "full" else asyncio.CancelledError):
        await writing
    # Longer than what was taken back, so that the spool's size does not tell.
    later = [{"a": "kept" * 10_000}] * 200 if fault == "full" else []
    if later:
        await output.write(batch(*later))
    await output.close()
    assert read_file(name) == [A, *later]
    assert os.listdir() == [name]


async def test_a_temporary_spool_goes_with_its_output(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", os.path.abspath("temporary"))
    gc.disable()
    try:
        await write(output := JsonArray("out.json"), [A])
        Path("out.json").unlink()
        await write(output, [B], mark=output.mark)
        assert read_file("out.json") == [A, B]
        del output
        await until(lambda: not os.listdir("temporary"))
    finally:
        gc.enable()


async def test_a_large_batch_that_was_written_but_not_marked_is_not_doubled(serve):
    class Dying(JsonLines):
        async def write(self, items):
            await super().write(items)
            if len(items) > 2000:
                raise BrokenPipeError

    def parse(page):
        for n in range(9000):
            page.emit({"n": n})

    url = (await serve({"*": ""})).url()
    with pytest.raises(BrokenPipeError):
        await Spider(parse, url, state="crawl.db", pipelines=[Dying("out.jsonl")]).run()
    await Spider(parse, url, state="crawl.db", pipelines=["out.jsonl"]).run()
    assert read_file("out.jsonl") == [{"n": n} for n in range(9000)]


@pytest.mark.parametrize("name", BUILT)
async def test_the_draft_of_a_private_file_is_private_too(name):
    Path(name).touch(0o600)
    output, opening, draft = output_named(name), Opening("c0ffee"), Path(f".{name}.part")
    await output.open(opening)
    try:
        await output.write(batch(*({"a": f"{number}" * 1000} for number in range(2000))))
        await until(lambda: draft.exists() and draft.stat().st_size)
        assert draft.stat().st_mode & 0o777 == 0o600
    finally:
        await output.close()
