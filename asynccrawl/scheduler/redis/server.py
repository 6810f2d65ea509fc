"""Where a Redis is, and how to connect to it."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import redis
import redis.asyncio

from ...redact import printable
from ...remote.address import Address, refuse_others
from ...remote.names import dial

_TLS_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs")


class _Connection(redis.asyncio.Connection):
    """Left to itself, the driver would look the name up on the loop's pool of threads."""

    async def _connect(self) -> None:
        # Loading certificates may fail, so it comes before there is a socket to close.
        tls = super()._connection_arguments().get("ssl")
        self._dialled = {"ssl": tls, "server_hostname": tls and self.host, "sock": await dial(self.host, self.port)}
        await super()._connect()  # type: ignore[no-untyped-call]

    def _connection_arguments(self) -> Mapping[str, Any]:
        return self._dialled


class _TlsConnection(_Connection, redis.asyncio.SSLConnection):
    pass


class Server:
    def __init__(self, url: str) -> None:
        address = Address.parse(url)
        self._tls = address.scheme == "rediss"
        refuse_others(address.options, ("db", *_TLS_OPTIONS), "A Redis state")
        database = address.options.pop("db", address.path.strip("/")) or "0"
        if not database.isdecimal():
            raise ValueError("A Redis URL ends in a database's number, as in redis://host/0; name= names the crawl")
        if address.options and not self._tls:
            raise ValueError(f"The Redis option {next(iter(address.options))} needs TLS; begin the URL with rediss://")
        user, password = address.user, address.password
        if password is None:
            # As redis-cli reads it: one word before the "@" is the password.
            user, password = None, user
        self._options: dict[str, Any] = {
            "host": address.host.strip("[]") or "localhost",
            "port": address.port or 6379,
            "db": int(database),
            "username": user,
            "password": password,
            **address.options,
        }
        self._known = [self.place]

    def __str__(self) -> str:
        return printable("{host}:{port}/{db}".format_map(self._options))

    def move(self, host: str, port: int) -> None:
        """In a Redis Cluster, to the server that has the crawl's slot. No host means the same one."""
        self._options |= {"host": host or self._options["host"], "port": port}
        if self.place not in self._known:
            self._known.append(self.place)

    @property
    def place(self) -> tuple[str, int]:
        return self._options["host"], self._options["port"]

    def pass_over(self, failed: tuple[str, int]) -> None:
        """After a failover, any other server of the cluster can tell where the slot has gone."""
        if failed == self.place:
            self.move(*self._known[(self._known.index(failed) + 1) % len(self._known)])

    def connection(self) -> redis.asyncio.Connection:
        """It has no timeouts and no retries, which are the caller's."""
        kind = _TlsConnection if self._tls else _Connection
        return kind(**self._options, protocol=2, socket_timeout=None, socket_connect_timeout=None, driver_info=None)

    def blocking_connection(self, timeout: float) -> redis.Connection:
        kind = redis.SSLConnection if self._tls else redis.Connection
        timeouts: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        return kind(**self._options, **timeouts, protocol=2, driver_info=None)


def prefix_of(name: str | None) -> str:
    """What each of a crawl's keys begins with. The braces keep them in one slot of a Redis Cluster."""
    if not (name and name.strip()):
        raise ValueError("A crawl on Redis needs a name, such as name='news', so that two crawls never mix")
    return f"asynccrawl:{{{quote(name, safe='')}}}:"
