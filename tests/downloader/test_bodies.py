"""Content codings, and the limits of size and time."""

import asyncio
import gzip
import itertools
import os
import sys
import tracemalloc
import zlib

import brotli
import pytest

from asynccrawl import Site
from asynccrawl.downloader.codings import Decoder, gunzip_small
from tests.downloader.servers import CLOSE, cause, http, texts
from tests.support import crawl, links

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODINGS = [
    ("gzip", gzip.compress),
    ("GZip", gzip.compress),
    ("x-gzip", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstd.compress),
    ("zstd", lambda data: zstd.compress(data[:9]) + zstd.compress(data[9:])),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data), quality=1)),
    ("gzip\r\nContent-Encoding: gzip", lambda data: gzip.compress(gzip.compress(data))),
]
TEXT = b"<p>Some words, again and again.</p>" * 20


def coded(name, body):
    return http(body, b"Content-Encoding: " + name.encode())


@pytest.mark.parametrize(("name", "encode"), CODINGS)
async def test_codings_are_undone(raw, name, encode):
    large = os.urandom(300_000).hex().encode() + b" " * 3_000_000
    small = coded(name, encode(TEXT))
    in_parts = [step for index in range(0, len(small), 3) for step in (small[index : index + 3], 0, 0, 0)]
    server = await raw({"/small": small, "/parts": in_parts, "/large": coded(name, encode(large))})
    assert sorted(await texts(list(map(server.url, server.routes))), key=len) == [*[TEXT.decode()] * 2, large.decode()]


@pytest.mark.parametrize(("name", "encode"), CODINGS)
async def test_a_coded_stream_that_is_cut_inside_whole_framing_fails(raw, name, encode):
    server = await raw({"/": coded(name, encode(TEXT)[:-3])})
    assert "cut short (4 attempts)" in await cause(server.url())


@pytest.mark.parametrize(
    ("name", "body", "text"),
    [
        ("identity", b"plain", "plain"),
        ("UTF-8", b"plain", "plain"),
        ("", b"plain", "plain"),
        ("gzip", b"", ""),
        ("gzip", gzip.compress(b"plain") + b"<!-- cached -->", "plain"),
    ],
)
async def test_sloppy_codings_are_read_as_in_a_browser(raw, name, body, text):
    assert await texts((await raw({"/": coded(name, body)})).url()) == [text]


async def test_a_body_that_is_not_in_its_coding_fails(raw):
    assert "not valid gzip" in await cause((await raw({"/": coded("gzip", b"plain text")})).url())


async def test_only_codings_that_can_be_undone_are_advertised(serve):
    server = await serve({"/": ""})
    await crawl(server.url())
    assert set(server.hits[-1].headers["Accept-Encoding"].split(", ")) <= {name for name, _ in CODINGS}


def test_the_short_way_to_gunzip_agrees_with_the_long_one():
    whole = gzip.compress(TEXT)
    assert gunzip_small(whole) == b"".join(Decoder("gzip").feed(whole)) == TEXT
    flawed = [*(whole[:cut] for cut in range(len(whole))), whole * 2, whole[:-1] + b"\xff", gzip.compress(bytes(2**21))]
    assert set(map(gunzip_small, flawed)) == {None}


async def test_a_gigabyte_of_gzipped_spaces_fails_at_the_cap_in_flat_memory(raw):
    server = await raw({"/": coded("gzip", gzip.compress(b" " * 2**22) * 256)})
    tracemalloc.start()
    try:
        assert "max_bytes of 33,554,432" in await cause(server.url(), site=Site(max_bytes=32 * 2**20))
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()
    assert len(server.paths) == 1


async def test_a_huge_file_is_refused_from_its_headers(raw):
    server = await raw({"/": b"HTTP/1.1 200 OK\r\nContent-Length: 2147483648\r\n\r\n"})
    assert "max_bytes" in await cause(server.url())


async def test_max_bytes_is_exact_for_every_framing(raw):
    def answers(size):
        body = b"x" * size
        return [http(body), coded("gzip", gzip.compress(body)), [b"HTTP/1.0 200 OK\r\n\r\n", 0.01, body, CLOSE]]

    for fits, too_large in zip(answers(100), answers(101), strict=True):
        server = await raw({"/fits": fits, "/not": too_large})
        assert await texts(server.url("/fits"), site=Site(max_bytes=100)) == ["x" * 100]
        assert "max_bytes of 100 bytes" in await cause(server.url("/not"), site=Site(max_bytes=100))


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nX: "])
async def test_an_answer_that_drips_for_ever_fails_at_the_deadline(raw, start):
    server = await raw({"/": lambda *_: itertools.chain([start], itertools.cycle([b"x", 0.02]))})
    assert "timeout of 0.5 s" in await cause(server.url(), site=Site(timeout=0.5, retries=0, robots=False))


async def test_waiting_for_a_slot_is_not_part_of_the_timeout(serve):
    server = await serve({"*": lambda request: asyncio.sleep(0.2, "slow")})
    seeds = [server.url(f"/{number}") for number in range(20)]
    assert await texts(seeds, site=Site(concurrency=2, timeout=1.5, retries=0)) == ["slow"] * 20


@pytest.mark.parametrize("kind", [b"application/pdf", b"image/png", None])
async def test_a_file_is_never_parsed_as_html(raw, kind):
    body = b"%PDF-1.4\n" + links("/inside").encode()
    server = await raw({"/": http(body, *[b"Content-Type: " + kind] if kind else [])})
    assert (await crawl(server.url()))[1].paths == server.paths == ["/"]


async def test_an_error_keeps_its_status_whatever_its_body(raw):
    server = await raw({"/": [http(b"missing", status=b"404 Not Found")[:-2], CLOSE]})
    assert await cause(server.url()) == "HTTP 404"
    assert "cut short" in await cause(server.url(), site=Site(accept_status={404}, retries=0))
