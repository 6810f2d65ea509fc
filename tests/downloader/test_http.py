"""HTTP/1 as servers really speak it."""

import gzip
import itertools

import aiohttp
import pytest

from asynccrawl import Request, Site, Spider
from tests.downloader.servers import CLOSE, RESET, cause, http, keep, texts
from tests.support import crawl, free_port, links, run_python

OK = b"HTTP/1.1 200 OK\r\n"
FIVE = b"Content-Length: 5\r\n\r\nhello"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"

ACCEPTED = {
    "no reason": [b"HTTP/1.1 200\r\n" + FIVE],
    "reason in Latin-1": [b"HTTP/1.1 200 Tr\xe8s bien\r\n" + FIVE],
    "spaces in the status line": [b"HTTP/1.1   200   OK\r\n" + FIVE],
    "lower-case protocol": [b"http/1.1 200 ok\r\n" + FIVE],
    "odd version": [b"HTTP/1.2 200 OK\r\n" + FIVE],
    "no minor version": [b"HTTP/2 200\r\n" + FIVE],
    "no status": [b"HTTP/1.1 OK\r\n" + FIVE],
    "blank lines first": [b"\r\n\r\n" + OK + FIVE],
    "byte order mark first": [b"\xef\xbb\xbf" + OK + FIVE],
    "bare line feeds": [b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello"],
    "folded header": [OK + b"X-A: a\r\n b\r\n" + FIVE],
    "folded length": [OK + b"Content-Length:\r\n 5\r\n\r\nhello"],
    "indented first header": [OK + b" X-A: a\r\n" + FIVE],
    "space before the colon": [OK + b"Content-Length : 5\r\n\r\nhello"],
    "line without a colon": [OK + b"PHP Warning in line 3\r\n" + FIVE],
    "space in a name": [OK + b"X Powered By: x\r\n" + FIVE],
    "empty name": [OK + b": x\r\n" + FIVE],
    "name outside ASCII": [OK + b"X-\xe9: x\r\n" + FIVE],
    "control characters": [OK + b"X-A: a\x01\x00b\r\n" + FIVE],
    "repeated singletons": [OK + b"Server: a\r\nServer: b\r\nETag: a\r\nETag: b\r\n" + FIVE],
    "same length twice": [OK + b"Content-Length: 5\r\n" + FIVE],
    "same length as a list": [OK + b"Content-Length: 5, 5\r\n\r\nhello"],
    "length that is no number": [OK + b"Content-Length: many\r\n\r\nhello", CLOSE],
    "negative length": [OK + b"Content-Length: -1\r\n\r\nhello", CLOSE],
    "length, then chunks": [OK + b"Content-Length: 99999999999\r\n" + CHUNKED + CHUNKS],
    "chunks, then length": [OK + b"Transfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\n" + CHUNKS],
    "chunked twice": [OK + b"Transfer-Encoding: chunked\r\n" + CHUNKED + CHUNKS],
    "identity transfer coding": [OK + b"Transfer-Encoding: identity\r\n" + FIVE],
    "chunk extensions and trailers": [OK + CHUNKED + b"5;a=b\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n"],
    "padded chunk size": [OK + CHUNKED + b"0005  \r\nhello\r\n0\r\n\r\n"],
    "more than the length": [OK + FIVE + b"<!-- served in 2 ms -->"],
    "bytes after the last chunk": [OK + CHUNKED + CHUNKS + b"junk"],
    "interim answers": [b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + FIVE],
    "interim answer, then a flaw": [b"HTTP/1.1 102 Processing\r\n\r\n" + OK + b"junk\r\n" + FIVE],
    "HTTP/1.0 ended by closing": [b"HTTP/1.0 200 OK\r\n\r\nhello", CLOSE],
    "HTTP/1.1 ended by closing": [OK + b"\r\nhello", CLOSE],
    "offer to upgrade": [OK + b"Upgrade: h2,h2c\r\nConnection: Upgrade\r\n" + FIVE],
    "whole body as a range": [b"HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 0-4/5\r\n" + FIVE],
}
REFUSED = {
    "short of its length": ([OK + b"Content-Length: 9\r\n\r\nhello", CLOSE], "cut short"),
    "no body at all": ([OK + b"Content-Length: 9\r\n\r\n", CLOSE], "cut short"),
    "flawed and short": ([OK + b"junk\r\nContent-Length: 9\r\n\r\nhello", CLOSE], "cut short"),
    "no last chunk": ([OK + CHUNKED + b"5\r\nhello\r\n", CLOSE], "cut short"),
    "reset with no length": ([OK + b"\r\nhello", 0.05, RESET], "cut short"),
    "bad chunk": ([OK + CHUNKED + b"5\r\nhello\r\nzz\r\n"], "chunks are malformed"),
    "bad chunk later": ([OK + CHUNKED + b"5\r\nhello\r\n", 0.01, b"zz\r\n"], "chunks are malformed"),
    "half a head": ([OK + b"Content-Ty", CLOSE], "without a full answer"),
    "two lengths": ([OK + b"Content-Length: 4\r\n" + FIVE], "disagree"),
    "another protocol": ([b"SSH-2.0-OpenSSH_9.2\r\n"], "not HTTP"),
    "part of the body": ([b"HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 0-4/9\r\n" + FIVE], "only a part"),
}


def byte_by_byte(steps):
    for step in steps:
        if isinstance(step, bytes):
            for byte in step:
                yield from (bytes([byte]), 0, 0, 0)
        else:
            yield step


@pytest.mark.parametrize("pace", [list, byte_by_byte])
@pytest.mark.parametrize("name", ACCEPTED)
async def test_what_a_browser_accepts_is_read_at_the_first_attempt(raw, name, pace):
    server = await raw({"/odd": lambda *_: pace(ACCEPTED[name]), "/next": http(b"next")})
    site = Site(retries=0, concurrency=1, timeout=3)
    assert sorted(await texts([server.url("/odd"), server.url("/next")], site=site)) == ["hello", "next"]
    assert server.paths.count("/odd") == 1


@pytest.mark.parametrize("name", REFUSED)
async def test_a_broken_answer_is_retried_and_never_processed(raw, name):
    steps, expected = REFUSED[name]
    server = await raw({"/": steps})
    assert expected in await cause(server.url(), site=Site(backoff=0.01, timeout=3, robots=False))
    assert len(server.paths) == 4


async def test_a_body_that_is_cut_once_is_fetched_again(raw):
    answers = iter([[http(b"hello")[:-1], CLOSE], http(b"hello")])
    assert await texts((await raw({"/": lambda *_: next(answers)})).url()) == ["hello"]


@pytest.mark.parametrize("flaw", [b"", b"junk\r\n"])
async def test_headers_reach_the_page(raw, flaw):
    server = await raw({"/": OK + flaw + b"X-Fold: a\r\n b\r\nX-Two: 1\r\nx-two: 2 \r\nX-Pad : p\r\n" + FIVE})
    headers = (await Spider(keep).fetch(server.url())).headers
    assert (headers["x-fold"], headers.getall("X-Two"), headers["X-Pad"]) == ("a b", ["1", "2"], "p")


async def test_large_headers_are_read_up_to_a_limit(raw):
    many = [b"X-%d: y" % number for number in range(2000)]
    server = await raw(
        {
            "/fine": http(b"hello", b"Content-Security-Policy: " + b"x" * 200_000, *many),
            "/long": http(b"hello", b"X: " + b"x" * 600_000),
            "/endless": lambda *_: itertools.chain([OK], itertools.cycle([b"X: y\r\n" * 999, 0])),
            "/interim": lambda *_: itertools.cycle([b"HTTP/1.1 100 Continue\r\n\r\n" * 999, 0]),
        }
    )
    assert await texts(server.url("/fine")) == ["hello"]
    for path in ("/long", "/endless", "/interim"):
        assert "limit of 256 kB" in await cause(server.url(path))
        assert server.paths.count(path) == 1


async def test_answers_without_a_body_do_not_wait_for_one(raw):
    server = await raw(
        {
            "/head": OK + b"Content-Length: 99999999999\r\nContent-Encoding: gzip\r\n\r\n",
            "/none": b"HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n",
            "/bare": b"HTTP/1.1 204 No Content\r\n\r\n",
            "/page": http(b"page"),
        }
    )
    seeds = [Request(server.url("/head"), method="HEAD"), *map(server.url, ["/none", "/bare", "/page"])]
    assert sorted(await texts(seeds, site=Site(concurrency=1, retries=0, timeout=3))) == ["", "", "", "page"]
    assert server.connections == 1


@pytest.mark.parametrize("ending", [CLOSE, RESET])
async def test_a_dropped_keep_alive_connection_costs_no_attempt(raw, ending):
    server = await raw({"*": lambda head, number: [ending] if number else http(b"hello")})
    seeds = [server.url(f"/{number}") for number in range(20)] + [Request(server.url("/post"), body="x")]
    assert await texts(seeds, site=Site(retries=0, concurrency=2)) == ["hello"] * 21
    assert server.paths.count("/post") == 1


async def test_a_second_answer_is_not_taken_for_the_next(raw):
    server = await raw({"*": http(b"hello") + http(b"wrong")})
    assert await texts([server.url("/a"), server.url("/b")], site=Site(concurrency=1)) == ["hello"] * 2


async def test_a_408_on_an_idle_connection_is_not_the_next_answer(raw):
    server = await raw({"*": [http(b"hello"), 0.01, http(status=b"408 Request Timeout")]})
    seeds = [server.url("/a"), server.url("/b")]
    assert await texts(seeds, site=Site(retries=0, delay=0.3)) == ["hello"] * 2


async def test_a_large_page_arrives_whole_and_leaves_its_connection_usable(raw):
    body = b"0123456789" * 500_000
    server = await raw({"*": http(body)})
    assert await texts([server.url("/a"), server.url("/b")], site=Site(concurrency=1)) == [body.decode()] * 2
    assert server.connections == 1


async def test_an_ipv6_host(raw):
    try:
        server = await raw({"/": http(links("/a").encode(), b"Set-Cookie: a=1"), "/a": http()}, "::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert (await crawl(server.url()))[1].paths == ["/", "/a"]
    assert f"Host: {server.host}\r\n".encode() in server.heads[-1]
    assert b"Cookie: a=1\r\n" in server.heads[-1]


@pytest.mark.parametrize(
    ("typed", "sent"), [("a_b.test", "a_b.test"), ("faß.test", "xn--fa-hia.test"), ("Dot.TEST.", "dot.test.")]
)
async def test_host_names(serve, typed, sent):
    server = await serve({"/": links("/a"), "/a": ""})
    assert (await crawl(f"http://{typed}:{server.port}"))[1].paths == ["/", "/a"]
    assert server.hits[-1].headers["Host"] == f"{sent}:{server.port}"


async def test_a_host_that_cannot_be_reached_fails_by_name():
    assert "cannot connect to nowhere.test" in await cause("http://nowhere.test/")
    assert "not valid" in await cause("http://a..test/")
    assert "Connection refused" in await cause(f"http://127.0.0.1:{free_port()}/")


async def test_a_lent_session_gives_the_same_results(raw):
    server = await raw(
        {
            "/": http(links("/a%27b%7E?k=x%2Fy", "/gzip", "/cut", "/moved", "/gone", "/chunks").encode()),
            "/a%27b%7E?k=x%2Fy": http(b"exact"),
            "/gzip": http(gzip.compress(b"unzipped"), b"Content-Encoding: gzip"),
            "/cut": http(gzip.compress(b"unzipped")[:-9], b"Content-Encoding: gzip"),
            "/moved": http(b"", b"Location: /caf\xe9", b"Set-Cookie: a=x/y==", status=b"302 Found"),
            "/caf%E9": lambda head, _: http(head.partition(b"Cookie: ")[2].partition(b"\r")[0]),
            "/chunks": OK + CHUNKED + CHUNKS,
            "/post": lambda head, _: http(head[:4]),
        }
    )

    def parse(page):
        page.emit({page.url: page.text})
        page.follow(page.links())

    async def outcome(**options):
        report, items = await crawl([server.url(), Request(server.url("/post"), json=[])], parse, **options)
        return {url: text for item in items for url, text in item.items()}, sorted(map(str, report.failures))

    direct = await outcome()
    async with aiohttp.ClientSession() as session:
        assert await outcome(downloader=session) == direct
        assert not session.closed
    assert {"exact", "unzipped", "a=x/y==", "hello", "POST"} < set(direct[0].values())
    assert len(direct[1]) == 2


async def test_aioresponses_sees_every_request(mocked):
    mocked.get("http://mocked.test/robots.txt", status=404)
    mocked.get("http://mocked.test/", body="mocked")
    assert await texts("http://mocked.test/") == ["mocked"]


@pytest.mark.parametrize("start", ["spider.run_sync()", "asyncio.run(spider.run())"])
async def test_either_loop_in_development_mode_mends_answers_and_leaks_nothing(raw, serve, authority, tmp_path, start):
    # In this mode aiohttp's parser is strict, and only heads are mended.
    odd = await raw({f"/{number}": steps for number, steps in enumerate(ACCEPTED.values()) if CHUNKED not in steps[0]})
    secure = await serve({"*": "x" * 10**6}, ssl=authority.server())
    seeds = [*map(odd.url, odd.routes), *map(secure.url, ["/a", "/b"])]
    source = f"""
        import asyncio
        from asynccrawl import Site, Spider
        spider = Spider(lambda page: None, {seeds}, site=Site(retries=0, timeout=9, verify={str(authority.path)!r}))
        print({start}.pages)
    """
    code, out, err = await run_python(tmp_path, source, flags=["-X", "dev"])
    # asyncio also remarks on slow steps, which depends on the machine.
    remarks = [line for line in err.splitlines() if not line.startswith("Executing <")]
    assert (code, out, remarks) == (0, f"{len(seeds)}\n", [])
