"""Looking up host names."""

import asyncio
import socket
import threading
from concurrent.futures import Future

from aiohttp.abc import AbstractResolver, ResolveResult

from ..urls import is_ip, is_within


class Resolver(AbstractResolver):
    """Gives each lookup a thread that ends with it.

    The loop's own pool has a few threads, which slow names would fill, and which outlive a crawl. A lookup cannot be
    interrupted, so one that nobody waits for any more is left to end by itself, as a daemon.
    """

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answer = Future[list[ResolveResult]]()
        thread = threading.Thread(
            target=_look_up, args=(answer, host, port, family), name="asynccrawl-dns", daemon=True
        )
        thread.start()
        try:
            return await asyncio.wrap_future(answer)
        finally:
            if answer.done():
                thread.join()

    async def close(self) -> None:
        pass


def _look_up(answer: Future[list[ResolveResult]], host: str, port: int, family: socket.AddressFamily) -> None:
    if not answer.set_running_or_notify_cancel():
        return
    # A machine may have no IPv6 address but its loopback, or none of any kind, and must still reach itself.
    is_local = ":" in host or is_ip(host) or is_within(host.rstrip("."), "localhost")
    try:
        found = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM, 0, 0 if is_local else socket.AI_ADDRCONFIG)
    except Exception as error:
        answer.set_exception(error)
        return
    numeric = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
    answer.set_result(
        [
            ResolveResult(hostname=host, host=_spelt(address), port=port, family=kind, proto=protocol, flags=numeric)
            for kind, _, protocol, _, address in found
        ]
    )


def _spelt(address: tuple[object, ...]) -> str:
    """A link-local IPv6 address means nothing without its interface."""
    return f"{address[0]}%{address[3]}" if len(address) > 3 and address[3] else str(address[0])
