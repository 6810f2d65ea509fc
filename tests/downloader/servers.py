"""Servers that write any bytes at all, and small proxies."""

import asyncio
import base64
import socket
import struct
from contextlib import suppress

from tests.support import HASTY, crawl

CLOSE, RESET = object(), object()


def http(body=b"", *headers, status=b"200 OK"):
    """A well-formed answer."""
    return b"\r\n".join([b"HTTP/1.1 " + status, b"Content-Length: %d" % len(body), *headers, b"", body])


def keep(page):
    page.emit({"url": page.url, "status": page.status, "text": page.text})


async def texts(seeds, **options):
    report, items = await crawl(seeds, keep, **{"site": HASTY, **options})
    assert not report.failures
    return [item["text"] for item in items]


async def cause(seed, **options):
    """Why the crawl's only page failed."""
    report, items = await crawl(seed, keep, **options)
    assert (report.failed, items) == (1, [])
    return report.failures[0].cause


class Listener:
    async def start(self, host="127.0.0.1", ssl=None):
        self.connections = 0
        self._tasks = set()
        self._server = await asyncio.start_server(self._accept, host, 0, limit=2**20, ssl=ssl)
        self.port = self._server.sockets[0].getsockname()[1]
        self.host = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        return self

    async def close(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    def url(self, path="/"):
        return f"http://{self.host}{path}"

    async def _accept(self, reader, writer):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self.talk(reader, writer)
        writer.close()


class Raw(Listener):
    """`routes` maps a path, or "*", to what is written: bytes, or an iterable of bytes, pauses, CLOSE and RESET.

    A function of the request's head and its number on the connection may stand for either.
    """

    def __init__(self, routes):
        self.routes = routes
        self.heads = []

    @property
    def paths(self):
        return [path for head in self.heads if (path := head.split(b" ")[1].decode()) != "/robots.txt"]

    async def talk(self, reader, writer):
        for number in range(10**9):
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.partition(b"Content-Length: ")[2].partition(b"\r")[0] or 0))
            self.heads.append(head)
            path, missing = head.split(b" ")[1].decode(), http(status=b"404 Not Found")
            answer = self.routes.get(path, missing if path == "/robots.txt" else self.routes.get("*", missing))
            answer = answer(head, number) if callable(answer) else answer
            for step in [answer] if isinstance(answer, bytes) else answer:
                if step is RESET:
                    linger = struct.pack("ii", 1, 0)
                    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                if step is CLOSE or step is RESET:
                    return
                if isinstance(step, bytes):
                    writer.write(step)
                    await writer.drain()
                else:
                    await asyncio.sleep(step)


class Proxy(Listener):
    """HTTP, CONNECT, SOCKS4 and SOCKS5. Whatever name it is asked for, it goes to that port of 127.0.0.1."""

    def __init__(self, login=None):
        self.login = login
        self.asked = []

    async def talk(self, reader, writer):
        first = await reader.readexactly(1)
        socks = {b"\4": self._socks4, b"\5": self._socks5}.get(first)
        if agreed := await (socks(reader, writer) if socks else self._http(first, reader, writer)):
            target, opening = agreed
            self.asked.append(target)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(target.rpartition(":")[2]))
            far_writer.write(opening)
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))

    async def _http(self, first, reader, writer):
        line, *fields = (first + await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
        if self.login and f"Proxy-Authorization: Basic {base64.b64encode(self.login.encode()).decode()}" not in fields:
            writer.write(http(status=b"407 Proxy Authentication Required"))
            return None
        method, target, _ = line.split()
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            return target, b""
        _, _, host, path = target.split("/", 3)
        fields = [field for field in fields if not field.startswith("Proxy-")]
        return host, "\r\n".join([f"{method} /{path} HTTP/1.1", *fields, "Connection: close", "", ""]).encode()

    async def _socks4(self, reader, writer):
        _, port, address = struct.unpack("!BH4s", await reader.readexactly(7))
        refused = (await reader.readuntil(b"\0"))[:-1].decode() != (self.login or "")
        name = (await reader.readuntil(b"\0"))[:-1].decode() if address[0] == 0 else socket.inet_ntoa(address)
        writer.write(bytes([0, 0x5D if refused else 0x5A]) + bytes(6))
        return None if refused else (f"{name}:{port}", b"")

    async def _socks5(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\5\2" if self.login else b"\5\0")
        if self.login:
            await reader.readexactly(1)
            wrong = (await counted() + b":" + await counted()).decode() != self.login
            writer.write(bytes([1, wrong]))
            if wrong:
                return None
        by_name = (await reader.readexactly(4))[3] == 3
        name = (await counted()).decode() if by_name else socket.inet_ntoa(await reader.readexactly(4))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\5\0\0\1" + bytes(6))
        return f"{name}:{port}", b""


async def _pipe(reader, writer):
    try:
        while data := await reader.read(2**16):
            writer.write(data)
    finally:
        writer.close()
