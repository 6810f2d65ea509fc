"""Connections: which addresses they may reach, and how many stay open. aiohttp makes them."""

import asyncio
import socket
import sys
from contextlib import suppress
from contextvars import ContextVar
from time import monotonic
from typing import Any

from aiohttp import ClientRequest, ClientTimeout, TCPConnector
from aiohttp.connector import Connection
from yarl import URL

from ..extras import require
from ..hop import Fault, Hop, Refused
from ..remote.resolver import Resolver
from ..scope import is_private_address
from .line import CLOSED_EARLY, Line, Route

IDLE_FOR = 15.0

_RESERVED_DESCRIPTORS = 64
_MAX_IDLE = 4096

# While a connection that must be public is being made: for each address tried, whether it was private.
_tried: ContextVar[list[bool] | None] = ContextVar("tried", default=None)


def idle_budget(concurrency: int) -> int:
    """How many unused connections may stay open. Half of the spare descriptors are left to the rest of the program."""
    if sys.platform == "win32":
        return _MAX_IDLE
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return _MAX_IDLE
    if concurrency + _RESERVED_DESCRIPTORS // 2 > limit:
        raise ValueError(
            f"concurrency={concurrency} needs more sockets than the open-file limit of {limit} allows; "
            "lower it, or raise the limit with `ulimit -n`"
        )
    return max(1, min(_MAX_IDLE, (limit - concurrency - _RESERVED_DESCRIPTORS) // 2))


def _guarded_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Checks the address that is really dialled, so that no answer from DNS can get round the rule."""
    family, kind, protocol, _, address = address_info
    if (tried := _tried.get()) is not None:
        tried.append(is_private_address(address[0]))
        if tried[-1]:
            raise PermissionError(f"{address[0]} is a private address")
    return socket.socket(family, kind, protocol)


class Lines:
    """The pool. aiohttp's own limits only the connections in use, so a broad crawl would run out of descriptors."""

    def __init__(self, max_idle: int) -> None:
        self._max_idle = max_idle
        self._idle: dict[Route, list[Line]] = {}
        self._idle_since: dict[Line, float] = {}
        self._sweep: asyncio.TimerHandle | None = None
        # For direct connections and HTTP proxies under None, and one for each address of a SOCKS proxy.
        self._connectors: dict[URL | None, TCPConnector] = {}

    def reuse(self, route: Route) -> Line | None:
        while lines := self._idle.get(route):
            line = lines.pop()
            del self._idle_since[line]
            if not lines:
                del self._idle[route]
            if line.is_usable():
                return line
            line.close()
        return None

    async def dial(self, route: Route, hop: Hop) -> Line:
        origin, proxy, tls = route
        socks = proxy if proxy and proxy.startswith("socks") else None
        request = ClientRequest(
            "GET",
            URL(origin, encoded=True),
            loop=asyncio.get_running_loop(),
            proxy=URL(proxy, encoded=True) if proxy and not socks else None,
            ssl=tls,
        )
        tried: list[bool] = []
        _tried.set(None if hop.may_be_private or proxy else tried)
        try:
            connection = await (self._through_socks(request, socks) if socks else self._connect(request, None))
        except OSError:
            if tried and all(tried):
                raise Refused("private") from None
            raise
        if connection.protocol is None or not connection.protocol.is_connected():
            connection.close()
            raise Fault(CLOSED_EARLY, unsent=True)
        return Line(route, connection)

    async def _connect(self, request: ClientRequest, socks: URL | None) -> Connection:
        connector = self._connectors.get(socks) or self._connectors.setdefault(socks, _new_connector(socks))
        return await connector.connect(request, [], ClientTimeout())

    async def _through_socks(self, request: ClientRequest, proxy: str) -> Connection:
        """The proxy's name is looked up here, since the library would do that on the loop's own threads."""
        url = URL(proxy, encoded=True)
        try:
            *others, last = [url.with_host(answer["host"]) for answer in await Resolver().resolve(url.raw_host or "")]
        except OSError as error:
            raise Fault(f"cannot connect to the proxy: {error.strerror}", unsent=True, of_proxy=True) from None
        for address in others:
            with suppress(require("aiohttp_socks", "socks").ProxyConnectionError):
                return await self._connect(request, address)
        return await self._connect(request, last)

    def release(self, line: Line) -> None:
        if not line.is_usable():
            line.close()
            return
        self._idle.setdefault(line.route, []).append(line)
        self._idle_since[line] = monotonic()
        if len(self._idle_since) > self._max_idle:
            self._discard(next(iter(self._idle_since)))
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(IDLE_FOR / 3, self._close_stale)

    async def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        for line in list(self._idle_since):
            self._discard(line)
        for connector in self._connectors.values():
            await connector.close()
        # A transport closes its socket on the loop's next turn, and one under TLS on the turn after.
        for _ in range(2):
            await asyncio.sleep(0)

    def _close_stale(self) -> None:
        stale = monotonic() - IDLE_FOR
        for line in [line for line, since in self._idle_since.items() if since < stale]:
            self._discard(line)
        self._sweep = asyncio.get_running_loop().call_later(IDLE_FOR / 3, self._close_stale) if self._idle else None

    def _discard(self, line: Line) -> None:
        del self._idle_since[line]
        self._idle[line.route].remove(line)
        if not self._idle[line.route]:
            del self._idle[line.route]
        line.close()


def _new_connector(url: URL | None) -> TCPConnector:
    if url is None:
        return TCPConnector(limit=0, resolver=Resolver(), ttl_dns_cache=300, socket_factory=_guarded_socket)
    library = require("aiohttp_socks", "socks")
    through_socks: TCPConnector = library.ProxyConnector(
        limit=0,
        proxy_type=library.ProxyType.SOCKS5 if url.scheme.startswith("socks5") else library.ProxyType.SOCKS4,
        host=url.host,
        port=url.port or 1080,
        username=url.user,
        password=url.password,
        rdns=url.scheme != "socks4",
    )
    return through_socks
