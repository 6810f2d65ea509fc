import asyncio
import os
import threading

import pytest

from asynccrawl import CrawlState, Request, SeedError, SeedFile, Spider
from asynccrawl.seeds.entries import Template
from tests.support import Collected, crawl, emit_and_follow, run_python, until

A, B = "https://a.test/1", "https://b.test/2?x=1,2"
TITLED = [(A, {"title": "Café"}), (B, {"title": "Two"})]


@pytest.fixture
def read(tmp_path):
    async def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(request.url, request.extra) async for request in SeedFile(path, **options)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f"\ufeff{A}\r\n\r\n{B}\r\n\x1a",
        f"{A}\r{B}\r",
        f"# name, url\n#{A}/old\n  {A}\xa0\n\t\n\ufeff{B}  # the second\n",
        f'URL\n"{A}"\n<{B}>\n',
        f'"{A}"\n"{B}"\n',
    ],
)
@pytest.mark.parametrize("name", ["seeds.txt", "seeds.csv"])
async def test_a_list_of_urls_as_people_save_it(read, name, content):
    assert await read(name, content) == [(A, {}), (B, {})]


@pytest.mark.parametrize(
    "content",
    [
        f'url,title\n{A},Café\n"{B}",Two\n',
        f'\ufeff"URL","title"\r\n"{A}","Café"\r\n,\r\n\r\n"{B}","Two"',
        f"sep=;\ntitle;Url\nCafé;{A}\nTwo;{B}\n",
        f"url\ttitle\t\n{A}\tCafé\t\n{B}\tTwo\t\n",
        f'My sites,\nFrom https://example.org/list,\n,\n url , title \n {A} , Café\n "{B}", Two\n',
        f'url,title\n{A},Café\n#{A}/old,Old\nurl,title\n"{B}",Two,,\n',
        f"My sites\n\n网址|title\n{A}|Café\n{B}|Two\n",
        f'{{"url": "{A}", "title": "Café"}}\n\n{{"title": "Two", "URL": "{B}"}}\r\n',
    ],
)
@pytest.mark.parametrize("name", ["seeds.csv", "seeds"])
async def test_other_columns_become_extra(read, name, content):
    assert await read(name, content) == TITLED


async def test_no_column_is_lost_for_its_name(read):
    found = await read("s.csv", f"#,url,tag,tag,\n#1,{A},x,y,z\n#2,{A}2\n")
    assert found == [
        (A, {"#": "#1", "tag": "x", "tag_4": "y", "column_5": "z"}),
        (A + "2", {"#": "#2", "tag": "", "tag_4": ""}),
    ]


async def test_rows_and_characters_may_span_the_pieces_in_which_a_file_is_read(read):
    rows = "".join(f'{A}{n},"中\r\n""文"" {n}"\r\n' for n in range(9000))
    assert await read("s.csv", "url,t\r\n" + rows) == [(f"{A}{n}", {"t": f'中\n"文" {n}'}) for n in range(9000)]


async def test_request_fields_apply_to_every_seed(tmp_path):
    (path := tmp_path / "s.jsonl").write_text(f'{{"url": "{A}", "n": [1], "kind": "own"}}\n"{B}"\n')
    first, second = [request async for request in SeedFile(path, label="list", every=60, extra={"kind": "any"})]
    assert (first.label, first.every, first.extra) == ("list", 60, {"kind": "own", "n": [1]})
    assert (second.url, second.extra) == (B, {"kind": "any"})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("s.csv", f"{A},One\n", "no header names them"),
        ("s.csv", f"page,image\n{A},{A}.png\n", "'page' and 'image' hold URLs"),
        ("s.json", f'[\n"{A}"\n]', "JSON array"),
        ("s.json", f'{{\n"url": "{A}"\n}}', "indented JSON"),
        ("s.txt", f"{A}\n".encode("utf-16"), "encoding='utf-16'"),
        ("s.csv", f"url,标题\n{A},x\n".encode("gbk"), "pass its encoding="),
    ],
)
async def test_a_file_that_would_need_a_guess_is_refused_with_the_cause(read, name, content, cause):
    with pytest.raises(SeedError, match=f"{name} cannot be read as seeds: .*{cause}"):
        await read(name, content)


async def test_column_and_encoding_settle_such_a_file(read):
    content = f"页面,image\n{A},{A}.png\n"
    for encoding in ("gbk", "utf-16"):
        found = await read("s.csv", content.encode(encoding), column="页面", encoding=encoding)
        assert found == [(A, {"image": A + ".png"})]
    with pytest.raises(SeedError, match="a column 'link'"):
        await read("s.csv", content, column="link")


def test_a_missing_file_fails_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.txt"):
        SeedFile(tmp_path / "none.txt")


@pytest.mark.parametrize(
    ("name", "content", "faults"),
    [
        (
            "s.txt",
            "example.org\n@/1\n\n@/x @/y\n@/x a title\n@/caf\udce9\n@/2",
            {1: "start it with https://", 4: "several URLs", 5: "%20", 6: "another encoding"},
        ),
        (
            "s.csv",
            'url,note\n@/1,"two\nlines"\n,lost\n@/x?a=1,2,3\n@/x,"open\n@/2,fine\n',
            {4: "no URL", 5: "3 columns and the header has 2", 6: "quotes"},
        ),
        (
            "s.jsonl",
            '{"url": "@/1"}\n{"url": "@/x"\n{"link": "@/x"}\n{"url": 5}\n{"url": "@/2"}',
            {2: "JSON", 3: "no field 'url'", 4: "must be text"},
        ),
        ("s.jsonl", '// exported\n{"url": "@/1", "n": NaN}\n{"url": "@/2"}', {1: "JSON"}),
    ],
)
async def test_a_bad_line_is_a_failure_with_its_number_and_the_rest_is_crawled(serve, tmp_path, name, content, faults):
    server = await serve({"*": "page"})
    (path := tmp_path / name).write_text(content.replace("@", server.origin), errors="surrogateescape")
    report, items = await crawl(SeedFile(path))
    assert sorted(items.paths) == ["/1", "/2"]
    assert [failure.url for failure in report.failures] == [f"{path}, line {number}" for number in faults]
    for failure, cause in zip(report.failures, faults.values(), strict=True):
        assert cause in failure.cause


async def test_on_its_own_it_yields_the_good_lines_and_then_raises(tmp_path):
    (path := tmp_path / "s.txt").write_text(f"{A}\nftp://me:secret@a.test/\nworse\n{B}\n")
    found = []
    with pytest.raises(SeedError, match=r"line 2: .*and 1 more") as raised:
        async for request in SeedFile(path):
            found.append(request.url)
    assert found == [A, B]
    assert "secret" not in str(raised.value)


async def test_a_crawl_reads_no_further_than_it_needs_and_the_next_run_loses_nothing(serve, tmp_path):
    server = await serve({"*": "page"})
    (path := tmp_path / "s.txt").write_text("".join(server.url(f"/{n}\n") for n in range(1500)))
    threads = threading.active_count()
    first, some = await crawl(SeedFile(path), state=tmp_path / "s.db", max_pages=10, concurrency=4)
    assert (first.reason, first.pending < 1400) == ("max_pages", True)
    await until(lambda: threading.active_count() <= threads)
    _, rest = await crawl(SeedFile(path), state=tmp_path / "s.db")
    assert sorted(some.paths + rest.paths) == sorted(f"/{n}" for n in range(1500))


async def test_standard_input(tmp_path):
    source = """
        import asyncio
        from asynccrawl import SeedFile

        async def main():
            print([(request.url, request.extra) async for request in SeedFile("-")])

        asyncio.run(main())
    """
    (path := tmp_path / "in").write_text(f"url;title\n{A};Café\n{B};Two\n")
    with path.open() as stdin:
        assert await run_python(tmp_path, source, stdin=stdin) == (0, f"{TITLED}\n", "")


async def test_a_pipe_is_crawled_as_it_comes_and_a_stop_loses_no_part_of_a_line(serve, tmp_path):
    server = await serve({"*": "page"})
    os.mkfifo(path := tmp_path / "pipe")
    items, threads = Collected(), threading.active_count()
    spider = Spider(emit_and_follow, SeedFile(path), pipelines=[items])
    run = asyncio.create_task(spider.run())
    with open(path, "r+b", buffering=0) as pipe:
        pipe.write(f"{server.url('/1')}\n{server.url('/ha')}".encode())
        await until(lambda: items)
        await spider.stop()
        await run
        await until(lambda: threading.active_count() <= threads)
        pipe.write(b"lf\n")
    assert (await spider.run()).reason == "finished"
    assert items.paths == ["/1", "/half"]


async def test_a_state_gets_every_good_line_of_files_that_have_bad_ones(tmp_path):
    (tmp_path / "a.txt").write_text(f"{A}\nnope\n")
    (tmp_path / "b.txt").write_text(f"nope\n{B}\n")
    async with CrawlState(tmp_path / "crawl.db", create=True) as state:
        with pytest.raises(SeedError, match=r"(?s)a\.txt, line 2.*b\.txt, line 1") as raised:
            await state.add([SeedFile(tmp_path / "a.txt"), SeedFile(tmp_path / "b.txt")])
        assert raised.value.added == (await state.summary()).pending == 2


@pytest.mark.parametrize("encoding", ["hex", "rot13", "utf-99"])
def test_only_an_encoding_of_text_is_taken(encoding):
    with pytest.raises(ValueError, match="encoding must name an encoding"):
        SeedFile("-", encoding=encoding)


def test_plain_text_in_extra_gives_the_request_that_the_checks_would():
    url, extra = "https://a.test/", {"section": "é 中", "": ""}
    assert Template({}).request(url, extra) == Request(url, extra=extra)
    with pytest.raises(ValueError, match="cannot be stored"):
        Template({}).request(url, {"name": "\ud800"})
