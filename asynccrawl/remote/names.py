"""Looking up host names, and connecting to them, without the loop's own pool of threads."""

import asyncio
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

Found = Sequence[tuple[socket.AddressFamily, socket.SocketKind, int, str, tuple[Any, ...]]]


async def look_up(host: str, port: int, family: int = socket.AF_UNSPEC, flags: int = 0) -> Found:
    """Each lookup has a thread that ends with it.

    The loop's own pool has a few threads, which slow names would fill, and which outlive a crawl. A lookup cannot be
    interrupted, so one that nobody waits for any more is left to end by itself, as a daemon.
    """
    answer = Future[Found]()

    def ask() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(socket.getaddrinfo(host, port, family, socket.SOCK_STREAM, 0, flags))
            except Exception as error:
                answer.set_exception(error)

    thread = threading.Thread(target=ask, name="asynccrawl-dns", daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(answer)
    finally:
        if answer.done():
            thread.join()


async def dial(host: str, port: int) -> socket.socket:
    """A connection to the first of the host's addresses that takes one."""
    fault = OSError(f"{host} has no address")
    for family, kind, protocol, _, address in await look_up(host, port):
        try:
            return await _connected(socket.socket(family, kind, protocol), address)
        except OSError as error:
            fault = error
    raise fault


async def _connected(sock: socket.socket, address: tuple[Any, ...]) -> socket.socket:
    try:
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, address)
    except BaseException:
        sock.close()
        raise
    return sock
