"""Where a Redis is, and how to connect to it."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import redis
import redis.asyncio
from redis.asyncio.connection import parse_url

from ...redact import printable

_TLS_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
# Nothing of a malformed URL is shown, since there is no telling which part is the password.
_FORM = (
    "A Redis state must have the form redis://user:password@host:6379/0, or rediss:// for TLS, "
    "with any '/', '?' or '#' in the password percent-encoded"
)


class Server:
    def __init__(self, url: str) -> None:
        url = url.strip()
        try:
            parts = urlsplit(url)
            self._options: dict[str, Any] = {"host": "localhost", "port": 6379, "db": 0, **parse_url(url)}
        except ValueError:
            raise ValueError(_FORM) from None
        if not re.fullmatch(r"/?\d*/?", parts.path) or parts.fragment or "@" in parts.query:
            raise ValueError(_FORM)
        self._tls = self._options.pop("connection_class", None) is not None
        for option, _ in parse_qsl(parts.query, keep_blank_values=True):
            if option in _TLS_OPTIONS and not self._tls:
                raise ValueError(f"The Redis option {option} needs TLS; begin the state with rediss://")
            if option not in ("db", *_TLS_OPTIONS):
                raise ValueError(f"A Redis state has no option {option!r}. It takes db, {', '.join(_TLS_OPTIONS)}")

    def __str__(self) -> str:
        return printable("{host}:{port}/{db}".format_map(self._options))

    def move(self, host: str, port: int) -> None:
        """In a Redis Cluster, to the server that has the crawl's slot. No host means the same one."""
        self._options |= {"host": host or self._options["host"], "port": port}

    def connection(self) -> redis.asyncio.Connection:
        """It has no timeouts and no retries, which are the caller's."""
        kind = redis.asyncio.SSLConnection if self._tls else redis.asyncio.Connection
        return kind(**self._options, protocol=2, socket_timeout=None, socket_connect_timeout=None, driver_info=None)

    def blocking_connection(self, timeout: float) -> redis.Connection:
        kind = redis.SSLConnection if self._tls else redis.Connection
        timeouts = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        return kind(**self._options, **timeouts, protocol=2, driver_info=None)


def prefix_of(name: str | None) -> str:
    """What each of a crawl's keys begins with. The braces keep them in one slot of a Redis Cluster."""
    if not (name and name.strip()):
        raise ValueError("A crawl on Redis needs a name, such as name='news', so that two crawls never mix")
    return f"asynccrawl:{{{quote(name, safe='')}}}:"
