"""What the downloader reads for itself: codings, heads, Retry-After and cookies."""

import gzip
import sys
import zlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import brotli
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from multidict import CIMultiDict

from asynccrawl.downloader.codings import Decoder, gunzip_small
from asynccrawl.downloader.cookies import CookieJar
from asynccrawl.downloader.heads import read_head
from asynccrawl.downloader.health import retry_after
from asynccrawl.hop import Fault
from tests.properties.strategies import in_order, joined, one_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODERS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstd.compress),
]
LAYERS = st.lists(st.sampled_from(CODERS), min_size=1, max_size=3)
# Some inflate to more than one of the decoder's pieces, and some to just one.
BODIES = st.binary(max_size=300) | one_of(2**20 - 1, 2**20, 2**21 + 1).map(bytes)
SHARES = st.lists(st.floats(0, 1), max_size=6)


def encoded(body, layers):
    for _, compress in layers:
        body = compress(body)
    return body


def decoded(raw, layers, shares):
    decoder = Decoder(", ".join(name for name, _ in layers))
    cuts = sorted({0, len(raw), *(int(share * len(raw)) for share in shares)})
    body = b"".join(piece for start, end in pairwise(cuts) for piece in decoder.feed(raw[start:end]))
    decoder.finish()
    return body


@given(BODIES, LAYERS, SHARES)
def test_a_body_is_decoded_however_it_arrives(body, layers, shares):
    assert decoded(encoded(body, layers), layers, shares) == body


@given(BODIES, LAYERS, SHARES, st.data())
def test_a_stream_that_is_cut_anywhere_is_never_whole(body, layers, shares, data):
    raw = encoded(body, layers)
    cut = raw[: data.draw(st.integers(1, max(1, len(raw) - 1)))]
    if cut != raw:
        assert gunzip_small(cut) is None or layers[-1][0] != "gzip"
        with pytest.raises(Fault):
            decoded(cut, layers, shares)


@given(st.lists(st.binary(max_size=50), min_size=1, max_size=3), one_of(CODERS[0], CODERS[-1]), SHARES, st.data())
def test_frames_are_joined_and_a_later_one_that_is_cut_is_noticed(bodies, coder, shares, data):
    raw, more = b"".join(map(coder[1], bodies)), coder[1](b"more")
    assert decoded(raw, [coder], shares) == decoded(raw + b"\n<!-- 3 ms -->", [coder], shares) == b"".join(bodies)
    assert gunzip_small(raw) in (None, b"".join(bodies))
    for length in (1, data.draw(st.integers(2, len(more) - 1))):
        with pytest.raises(Fault):
            decoded(raw + more[:length], [coder], shares)


@given(st.lists(st.binary(max_size=50), max_size=3), st.integers(0x50, 0x5F), SHARES)
def test_zstd_frames_that_are_to_be_skipped_hide_no_others(bodies, kind, shares):
    raw = b"".join(b"%c\x2a\x4d\x18\2\0\0\0hi" % kind + zstd.compress(body) for body in bodies)
    assert decoded(raw, CODERS[-1:], shares) == b"".join(bodies)


HEADERS = st.lists(st.tuples(one_of("A", "x-y", "Set-Cookie"), joined(*'a:é,; \t"').map(str.strip)), max_size=4)


@given(HEADERS, one_of("\r\n", "\n"), one_of(":", ": ", " :\t"), one_of("", "HTTP/1.1 100 Go on\r\n\r\n"), st.binary())
def test_a_head_is_read_once_it_has_all_come(headers, newline, colon, interim, rest):
    head = (interim + newline.join(["HTTP/1.1 404 No", *map(colon.join, headers), "", ""])).encode()
    assert all(read_head(head[:length]) is None for length in range(len(head)))
    found = read_head(head + rest)
    assert (found.status, list(found.headers.items()), found.rest) == (404, headers, rest)


HTTP_DATES = one_of("%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y")
DATE_SCRAPS = joined(*"019٣²:,-+. ", "Sun", " Nov ", " Feb ", "31", "1994", "9" * 30, " 08:49:37 ", "GMT", most=12)


@given(st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)), st.integers(-(10**6), 10**6), HTTP_DATES, HTTP_DATES)
def test_retry_after_in_seconds_or_as_a_date_on_the_servers_clock(now, wait, one, other):
    dated = {"Date": now.strftime(one), "Retry-After": (now + timedelta(seconds=wait)).strftime(other)}
    assert retry_after(CIMultiDict(dated)) == max(0, wait)
    assert retry_after(CIMultiDict({"Retry-After": f" {wait}"})) == (wait if wait >= 0 else None)


@given(DATE_SCRAPS, DATE_SCRAPS)
def test_a_garbled_date_breaks_nothing(text, other):
    assert 0 <= (retry_after(CIMultiDict({"Retry-After": text, "Date": other})) or 0) < 1e12
    CookieJar().update("http://a.test/", [f"a=b; Expires={text}; Max-Age={other}"])
    with suppress(Fault):
        read_head(f"HTTP/1.1 {text}\r\nContent-Length: {other}\r\n\r\n".encode())


PAST, FUTURE = (f"{datetime(year, 1, 1, tzinfo=UTC):%a, %d %b %Y %T} GMT" for year in (2001, 2999))
PLACES = st.tuples(one_of("a.test", "w.a.test", "wa.test", "a.co.uk"), one_of("/", "/p", "/p/", "/p/q", "/pq"))
ATTRIBUTES = st.lists(
    one_of(
        "Domain=a.test", "domain=.A.test", "Domain=w.a.test", "Domain=co.uk", "Path=/", "path = /p", "Path=/p/",
        "Path=p", "Max-Age=0", "Max-Age=-1", "max-age=99", "Max-Age=soon", f"Expires={PAST}", f"Expires={FUTURE}",
        "Expires=never", "HttpOnly", "Other=x", "",
    ),
    max_size=4,
)  # fmt: skip


def set_by_the_rfc(jar, host, path, name, value, attributes):
    """RFC 6265, sections 5.2 and 5.3, on a dict from a cookie's identity to its value."""
    valid = {}
    for key, _, text in (attribute.partition("=") for attribute in attributes):
        if text not in ("soon", "never"):
            valid[key.strip().lower()] = text.strip()
    domain = valid.get("domain", host).lower().removeprefix(".")
    if domain == "co.uk" or not f".{host}".endswith(f".{domain}"):
        return
    path = valid["path"] if valid.get("path", "").startswith("/") else path.rpartition("/")[0] or "/"
    jar[name, domain, "domain" not in valid, path] = value
    if int(valid["max-age"]) <= 0 if "max-age" in valid else valid.get("expires") == PAST:
        del jar[name, domain, "domain" not in valid, path]


@given(st.lists(st.tuples(PLACES, one_of("a", "b"), ATTRIBUTES), min_size=2, max_size=8), st.lists(PLACES, min_size=3))
@example([(("a.test", "/"), "a", ["Max-Age=0", "Max-Age=soon"])], [])
@example([(("a.test", "/"), "a", [f"Expires={PAST}", "Expires=never"])], [])
def test_cookies_are_kept_and_sent_by_the_rfc(settings, asked):
    jar, model = CookieJar(), {}
    for value, ((host, path), name, attributes) in enumerate(settings):
        jar.update(f"http://{host}{path}?x=/y/", ["; ".join([f"{name}={value}", *attributes])])
        set_by_the_rfc(model, host, path, name, value, attributes)
    for host, path in asked + [place for place, _, _ in settings]:
        expected = [
            (-len(prefix), f"{name}={value}")
            for (name, domain, host_only, prefix), value in model.items()
            if host == domain or (not host_only and host.endswith(f".{domain}"))
            if path == prefix or (path.startswith(prefix) and "/" in (prefix[-1], path[len(prefix)]))
        ]
        sent = list(filter(None, jar.header(f"http://{host}{path}", None, ()).split("; ")))
        assert sorted(sent) == sorted(pair for _, pair in expected)
        assert sent == sorted(sent, key={pair: rank for rank, pair in expected}.get)


@given(in_order(joined(*"aé[]$", least=1), "=", joined(*'a"\\,= /é\udce9').map(str.strip)))
def test_a_cookie_goes_back_as_it_came_and_survives_a_restart(pair):
    jar, restored = CookieJar(), CookieJar()
    jar.on_change = lambda name, fact: restored.restore(name.split()[1], fact)
    jar.update("http://a.test/", [pair])
    assert restored.header("http://a.test/", None, ()) == pair
