import gzip
import hashlib
import threading
import tracemalloc

import pytest
from aiohttp import web

from asynccrawl import Request, Site, Spider
from tests.downloader.servers import CLOSE, cause, http, keep, texts
from tests.support import crawl, links, redirect


async def test_a_file_is_streamed_in_flat_memory(raw, tmp_path):
    piece, count = bytes(range(256)) * 256, 800
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (len(piece) * count)
    server = await raw({"/big.tar.gz": [head, *[piece] * count]})
    tracemalloc.start()
    try:
        page = await Spider(keep).fetch(server.url("/big.tar.gz"), save_to=tmp_path / "new")
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert list((tmp_path / "new").iterdir()) == [page.file.path]
    assert (page.file.path.suffixes, page.file.size, page.body) == ([".tar", ".gz"], len(piece) * count, b"")
    assert page.file.sha256 == hashlib.sha256(piece * count).hexdigest()
    assert page.file.path.read_bytes() == piece * count


async def test_file_names_are_distinct_short_and_inside_the_folder(raw, tmp_path):
    paths = [
        "/d",
        "/D",
        "/d/",
        "/d/e",
        "/d?x",
        "/..%2F..%2Fx",
        "/%2e%2e%5cx",
        "/.hidden",
        "/%00",
        "/" + "%E4%B8%AD" * 400,
    ]
    server = await raw({"*": lambda head, _: http(gzip.compress(head.split()[1]), b"Content-Encoding: gzip")})
    seeds = [Request(server.url(path), save_to=tmp_path) for path in paths]
    await crawl(seeds, lambda page: None)
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == sorted(paths)
    assert all(len(file.name.encode()) < 200 and file.name[0] not in ".-" for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ([http(bytes(900_000))[:-1], CLOSE], "cut short"),
        ([http(bytes(900_000))[:-1]], "timeout"),
        (http(b"part", b"Content-Range: bytes 0-3/9", status=b"206 Partial Content"), "only a part"),
        (http(b"sorry", status=b"404 Not Found"), "404"),
        ([b"HTTP/1.0 200 OK\r\n\r\n", bytes(2_000_000), CLOSE], "max_file_bytes"),
    ],
    ids=range(5),
)
async def test_a_file_is_complete_or_absent(raw, tmp_path, answer, expected):
    request = Request((await raw({"/": answer})).url(), save_to=tmp_path)
    assert expected in await cause(request, site=Site(retries=0, timeout=1, max_file_bytes=10**6))
    assert list(tmp_path.iterdir()) == []


async def test_a_folder_that_cannot_be_written_is_named(serve, tmp_path):
    (tmp_path / "file").touch()
    request = Request((await serve({"/": "x"})).url(), save_to=tmp_path / "file")
    assert f"cannot be saved in {tmp_path}" in await cause(request)


@pytest.mark.parametrize("robots", [403, "User-agent: *\nDisallow: /no"])
async def test_a_second_run_from_the_cache_needs_no_network(serve, tmp_path, robots):
    def gate(request):
        return "in" if request.cookies else web.Response(status=302, headers={"Location": "/gate", "Set-Cookie": "a=1"})

    def parse(page):
        keep(page)
        page.follow(page.links())

    routes = {"/robots.txt": robots, "/": links("/old", "/gate", "/no"), "/old": redirect("/new"), "/new": "é"}
    server = await serve({**routes, "/gate": gate})
    first, items = await crawl(server.url(), parse, cache=tmp_path, concurrency=1)
    await server.close()
    second, again = await crawl(server.url(), parse, cache=tmp_path, concurrency=1)
    assert (first.pages, sorted(map(str, items))) == (3, sorted(map(str, again)))
    assert (second.failed, second.dropped) == (first.failed, first.dropped)


async def test_the_cache_keeps_no_passing_error_and_survives_damage(serve, tmp_path):
    server = await serve({"/": 503})
    await cause(server.url(), cache=tmp_path)
    server.routes["/"] = "first"
    assert await texts(server.url(), cache=tmp_path) == ["first"]
    server.routes["/"] = "second"
    assert await texts(server.url(), cache=tmp_path) == ["first"]
    for file in tmp_path.glob("*/*"):
        file.write_bytes(file.read_bytes()[:9])
    assert await texts(server.url(), cache=tmp_path) == ["second"]


@pytest.mark.parametrize(("given", "asked"), [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")])
async def test_a_revisit_is_conditional_and_a_304_replays_the_body(serve, given, asked):
    def answer(request):
        if request.headers.get(asked) == version:
            return 304
        return web.Response(text=f"é {version}", charset="latin-1", headers={given: version})

    server, seen = await serve({"/": answer}), []
    spider = Spider(lambda page: seen.append((page.status, page.text)), Request(server.url(), revisit=True))
    for version in "1122":  # noqa: B007
        await spider.run()
    assert seen == [(200, f"é {version}") for version in "1122"]
    assert [hit.headers.get(asked) for hit in server.hits[1:]] == [None, "1", "1", "2"]


async def test_many_cached_pages_each_come_back_as_themselves(raw, tmp_path):
    sizes = [*range(2**17 - 80, 2**17), 300_000]
    server = await raw({"*": lambda head, _: http(b"x" * int(head.split()[1][1:]))})
    seeds = [server.url(f"/{size}") for size in sizes]
    for _ in range(2):
        _, items = await crawl(seeds, keep, cache=tmp_path / "cache", site=Site(concurrency=32))
        assert {item["url"]: len(item["text"]) for item in items} == dict(zip(seeds, sizes, strict=True))
    assert len(server.paths) == len(sizes)
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


async def test_a_cache_that_cannot_be_used_fails_the_page_by_name(serve, tmp_path):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file") in await cause((await serve({"/": "x"})).url(), cache=tmp_path / "file" / "cache")


async def test_saving_a_file_leaves_no_thread(serve, tmp_path):
    server, before = await serve({"/": "data"}), set(threading.enumerate())
    await crawl(Request(server.url(), save_to=tmp_path))
    assert (len(list(tmp_path.iterdir())), set(threading.enumerate()) - before) == (1, set())


async def test_a_head_request_does_not_empty_a_saved_file(serve, tmp_path):
    server, spider = await serve({"/": "data"}), Spider(keep)
    saved = await spider.fetch(server.url(), save_to=tmp_path)
    await spider.fetch(server.url(), save_to=tmp_path, method="HEAD")
    assert saved.file.path.read_text() == "data"


async def test_the_cache_tells_apart_requests_that_bring_their_own_cookies(serve, tmp_path):
    server = await serve({"/": lambda request: request.headers["Cookie"]})
    seeds = [Request(server.url(), headers={"Cookie": f"user={name}"}) for name in "ab"]
    for _ in range(2):
        assert sorted(await texts(seeds, cache=tmp_path, site=Site(concurrency=1))) == ["user=a", "user=b"]
    assert len(server.paths) == 2
