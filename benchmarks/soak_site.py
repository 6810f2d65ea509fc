"""The soak's site: what exists on it, how it misbehaves, and its record of what it served."""

import asyncio
import os
import socket
import struct
import zlib
from array import array
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from xxhash import xxh3_64_intdigest

HOSTS = 16
# A page fails this often at most, which is less than the crawl's retries: so every page can be had.
MOST_FAULTS = 3

# In 100,000 answers to a request for a page.
FAULTS = {
    "reset before the head": 400,
    "closed before the head": 200,
    "closed in the head": 200,
    "reset in the body": 300,
    "reset in a body of no stated length": 200,
    "cut short of its length": 400,
    "cut between chunks": 300,
    "cut gzip in whole framing": 300,
    "stalled before the head": 20,
    "stalled in the body": 20,
    "429 with Retry-After": 20,
    "429": 100,
    "503": 300,
    "500": 300,
}
QUIRKS = {
    "redirected and back": 1000,
    "gzip": 5000,
    "chunked": 5000,
    "no stated length": 500,
    "in two parts": 500,
    "closed after the answer": 500,
}
# In 100,000 pages. Each links to one more URL of that kind.
EXTRAS = {"alias": 2000, "private": 200, "missing": 200, "cut": 50, "reset": 50, "loop": 20, "raises": 50}
# These link to a page that kills its worker. They come early, so that one worker lives long enough to show a leak.
BEFORE_FATAL = (20, 60, 100)
MOVED = {"moved": 2000}
NEVER_PROCESSED = ("missing", "cut", "reset", "loop", "raises", "fatal")

_PROSE = b"<p>" + b"A crawl is only as good as its worst hour. " * 40 + b"</p>"
_OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
_CHUNKED = _OK + b"Transfer-Encoding: chunked\r\n\r\n"
_UNSTATED = _OK + b"Connection: close\r\n\r\n"


@dataclass
class Layout:
    """A pure function of its fields. `harshness` multiplies every rate."""

    pages: int
    seed: int
    harshness: int
    origins: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._answers, self._extras, self._moved = (
            [kind for kind, rate in rates.items() for _ in range(rate * self.harshness)]
            for rates in (FAULTS | QUIRKS, EXTRAS, MOVED)
        )

    def dice(self, number: int, throw: int) -> int:
        return xxh3_64_intdigest(b"%d %d" % (number, throw), self.seed)

    def _pick(self, kinds: list[str], number: int, throw: int) -> str | None:
        place = self.dice(number, throw) % 100_000
        return kinds[place] if place < len(kinds) else None

    def answer(self, number: int, serial: int) -> str | None:
        kind = self._pick(self._answers, number, serial)
        return None if kind in FAULTS and serial >= MOST_FAULTS else kind

    def extra(self, number: int) -> str | None:
        return "fatal" if number in BEFORE_FATAL else self._pick(self._extras, number, -1)

    def url(self, kind: str, number: int) -> str:
        return f"{self.origins[(number + (kind != 'page')) % HOSTS]}/{kind}/{number}"

    def home(self, number: int) -> str:
        """The kind of URL at which a page is served."""
        return self._pick(self._moved, number, -2) or "page"

    def elsewhere(self, number: int) -> int:
        return self.dice(number, -3) % self.pages

    def body(self, number: int, serial: int) -> bytes:
        """The pages form a binary tree, so the backlog grows to about half of the site. Other links are duplicates."""
        linked = (2 * number + 1, 2 * number + 2, number // 2, self.elsewhere(number))
        urls = [self.url("page", other) for other in linked if other < self.pages]
        if extra := self.extra(number):
            urls.append(self.url(extra, number))
        links = "".join([f'<a href="{url}">link</a>' for url in urls])
        return b"<title>%d</title>%b%b" % (serial, _PROSE, links.encode())


class Served:
    """Answers to one page are numbered, and each says its serial in its title."""

    def __init__(self, pages: int) -> None:
        self.asked = array("H", bytes(2 * pages))
        self.whole = array("Q", bytes(8 * pages))  # a bit for each serial that was sent in full
        self.pages = 0  # that were sent in full at least once
        self.extras = Counter[tuple[str, int]]()
        self.kinds = Counter[str]()


class Connection(asyncio.Protocol):
    def __init__(self, layout: Layout, served: Served) -> None:
        self._layout, self._served, self._heard = layout, served, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._heard += data
        if self._heard.endswith(b"\r\n\r\n"):
            path, self._heard = self._heard.split(b" ", 2)[1].decode(), b""
            if path == "/robots.txt":
                self._send(_sized(b"User-agent: *\nDisallow: /private/\n"))
            else:
                _, kind, number = path.split("/")
                self._route(kind, int(number))

    def _route(self, kind: str, number: int) -> None:
        layout = self._layout
        if kind == layout.home(number):
            return self._page(number)
        if kind == layout.extra(number):
            self._served.extras[kind, number] += 1
        match kind:
            case "page":
                self._redirect(301, layout.url("moved", number))
            case "consent":
                self._redirect(303, layout.url(layout.home(number), number))
            case "alias":
                self._redirect(308, layout.url("page", layout.elsewhere(number)))
            case "loop":
                self._redirect(302, layout.url(kind, number))
            case "cut":
                self._send(_sized(_PROSE)[:-1], "close")
            case "reset":
                self._send(b"", "reset")
            case "raises" | "fatal" | "private":
                self._send(_sized(b"<title>0</title>"))
            case _:
                self._status(404)

    def _page(self, number: int) -> None:
        layout, served = self._layout, self._served
        serial = served.asked[number]
        served.asked[number] += 1
        kind, body = layout.answer(number, serial), layout.body(number, serial)
        if kind not in FAULTS and kind != "redirected and back":
            served.pages += not served.whole[number]
            served.whole[number] |= 1 << min(serial, 63)
        if kind is None:
            return self._send(_sized(body))
        served.kinds[kind] += 1
        self._misbehave(kind, number, body, layout.dice(number, -4 - serial))

    def _misbehave(self, kind: str, number: int, body: bytes, dice: int) -> None:
        def cut(whole: bytes) -> bytes:
            return whole[: 1 + dice % (len(whole) - 1)]

        head = _sized(body)[: -len(body)]
        match kind:
            case "reset before the head":
                self._send(b"", "reset")
            case "closed before the head":
                self._send(b"", "close")
            case "closed in the head":
                self._send(cut(head), "close")
            case "reset in the body":
                self._send(head + cut(body), "reset")
            case "reset in a body of no stated length":
                self._send(_UNSTATED + cut(body), "reset")
            case "cut short of its length":
                self._send(head + cut(body), "close")
            case "cut between chunks":
                self._send(_CHUNKED + _chunk(cut(body)), "close")
            case "cut gzip in whole framing":
                self._send(_sized(cut(zlib.compress(body, 1, 31)), b"Content-Encoding: gzip\r\n"))
            case "stalled before the head":
                pass
            case "stalled in the body":
                self._send(head + cut(body))
            case "429 with Retry-After":
                self._status(429, "Retry-After: 1\r\n")
            case "429" | "500" | "503":
                self._status(int(kind))
            case "redirected and back":
                self._redirect(307, self._layout.url("consent", number))
            case "gzip":
                self._send(_sized(zlib.compress(body, 1, 31), b"Content-Encoding: gzip\r\n"))
            case "chunked":
                self._send(_CHUNKED + _chunk(first := cut(body)) + _chunk(body[len(first) :]) + _chunk(b""))
            case "no stated length":
                self._send(_UNSTATED + body, "close")
            case "in two parts":
                self._send(first := cut(head + body))
                asyncio.get_running_loop().call_later(0.02, self._send, (head + body)[len(first) :])
            case "closed after the answer":
                self._send(head + body, "close")

    def _redirect(self, status: int, url: str) -> None:
        self._status(status, f"Location: {url}\r\n")

    def _status(self, status: int, headers: str = "") -> None:
        self._send(f"HTTP/1.1 {status} Status\r\n{headers}Content-Length: 0\r\n\r\n".encode())

    def _send(self, data: bytes, then: str | None = None) -> None:
        transport = self._transport
        if transport.is_closing():
            return
        if then == "reset":
            with suppress(OSError):
                connection = transport.get_extra_info("socket")
                # The transport would buffer the data, and drop it at the abort.
                os.write(connection.fileno(), data)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return transport.abort()
        transport.write(data)
        if then == "close":
            transport.close()


def _sized(body: bytes, headers: bytes = b"") -> bytes:
    return b"%b%bContent-Length: %d\r\n\r\n%b" % (_OK, headers, len(body), body)


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)
