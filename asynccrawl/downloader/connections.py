"""Sockets: which addresses they may reach, and how many stay open."""

import socket
import sys
from contextvars import ContextVar
from functools import partial
from typing import Any

from aiohttp import ClientRequest, ClientTimeout, TCPConnector
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from ..hop import Hop
from ..scope import is_private_address

_RESERVED_DESCRIPTORS = 64
_MAX_IDLE = 4096


class Exchange:
    """Links a hop to the connection that aiohttp picks for it."""

    __slots__ = ("hop", "protocol", "refused")

    def __init__(self, hop: Hop) -> None:
        self.hop = hop
        self.protocol: Any = None
        self.refused = False


current_exchange: ContextVar[Exchange] = ContextVar("current_exchange")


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


def guarded_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Checks the address that is really dialled, so that no answer from DNS can get round the rule."""
    family, kind, protocol, _, address = address_info
    exchange = current_exchange.get()
    if not (exchange.hop.may_be_private or exchange.hop.proxy) and is_private_address(address[0]):
        exchange.refused = True
        raise PermissionError(f"{address[0]} is a private address")
    return socket.socket(family, kind, protocol)


class _Handler(ResponseHandler):
    """Remembers a reset: aiohttp takes one for the end of a body that has no stated length."""

    was_reset = False

    def connection_lost(self, exc: BaseException | None) -> None:
        self.was_reset = exc is not None
        super().connection_lost(exc)


class Connector(TCPConnector):
    """aiohttp limits only the connections in use; this one also closes the longest unused."""

    def __init__(self, max_idle: int, **options: Any) -> None:
        super().__init__(limit=0, ttl_dns_cache=300, **options)
        self._factory = partial(_Handler, loop=self._loop)  # type: ignore[assignment]
        self._max_idle = max_idle
        self._idle: dict[ResponseHandler, Any] = {}

    async def connect(self, req: ClientRequest, traces: list[Any], timeout: ClientTimeout) -> Connection:
        exchange = current_exchange.get()
        if exchange.hop.retry:
            # The last attempt may have met a connection that the server had closed, and so would this one.
            for unused, _ in self._conns.pop(req.connection_key, ()):
                unused.abort()
        connection = await super().connect(req, traces, timeout)
        exchange.protocol = protocol = connection.protocol
        self._idle.pop(protocol, None)  # type: ignore[arg-type]
        exchange.hop.mark_sent()
        return connection

    def _release(self, key: Any, protocol: ResponseHandler, *, should_close: bool = False) -> None:
        if should_close or protocol.should_close:
            # A TLS goodbye that the peer never answers would hold the socket for another 30 seconds.
            protocol.abort()
            should_close = True
        super()._release(key, protocol, should_close=should_close)
        if not should_close:
            self._idle[protocol] = key
            if len(self._idle) > self._max_idle:
                self._evict()

    def _evict(self) -> None:
        oldest = next(iter(self._idle))
        key = self._idle.pop(oldest)
        oldest.abort()
        pool = self._conns.get(key)
        while pool and not pool[0][0].is_connected():
            pool.popleft()
        if not pool:
            self._conns.pop(key, None)
