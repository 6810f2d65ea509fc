"""The Downloader that speaks HTTP, through aiohttp."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import aiohttp
from aiohttp.http_exceptions import LineTooLong
from yarl import URL

from ..calls import describe
from ..disk import DiskThread
from ..extras import require
from ..hop import Fault, Hop, Refused
from ..response import Response
from ..scope import is_private_address
from ..site import Site
from . import tls
from .codings import Decoder
from .connections import Connector, Exchange, current_exchange, guarded_socket, idle_budget

MAX_HEADER_BYTES = 128 * 2**10
MAX_HEADERS = 1000

_OPTIONS: dict[str, Any] = {
    "auto_decompress": False,
    "max_line_size": MAX_HEADER_BYTES,
    "max_field_size": MAX_HEADER_BYTES,
    "max_headers": MAX_HEADERS,
    "timeout": aiohttp.ClientTimeout(),
}


class HttpDownloader:
    """Pass a `session` to send through your own. It stays open, and its connector and cookie jar stay in force."""

    def __init__(self, session: aiohttp.ClientSession | None = None, *, concurrency: int = 64) -> None:
        self._lent = session
        self._concurrency = concurrency
        self._users = 0
        self._max_idle = 0
        # For direct requests and HTTP proxies under None, and one for each SOCKS proxy.
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}
        self._contexts: dict[tuple[Any, Any], ssl.SSLContext] = {}
        self._disk = DiskThread()

    async def open(self) -> None:
        self._max_idle = idle_budget(self._concurrency)
        self._users += 1

    async def close(self) -> None:
        self._users -= 1
        if not self._users:
            sessions, self._sessions = self._sessions, {}
            disk, self._disk = self._disk, DiskThread()
            for session in sessions.values():
                await session.close()
            await disk.close()

    async def download(self, hop: Hop) -> Response:
        exchange = Exchange(hop)
        current_exchange.set(exchange)
        site = hop.site
        options: dict[str, Any]
        try:
            if hop.proxy is None and site.verify is True and site.cert is None and self._lent is None:
                session, options = self._sessions.get(None) or self._new_session(None), {}
            else:
                session, options = await self._route(hop)
            response = await session._request(
                hop.method, _verbatim(hop.url), headers=hop.headers, data=hop.body, allow_redirects=False, **options
            )
            hop.answered = True
            try:
                content, headers = response.content, response.headers
                if content._eof and hop.save_to is None and "Content-Encoding" not in headers:
                    # Nearly every small page has arrived whole by now.
                    body = content.read_nowait()
                    _check(len(body), site.max_bytes, "max_bytes", exchange, response)
                    return Response(response.status, headers, body)
                return await self._read(exchange, response)
            finally:
                response.close()
        except (Fault, Refused):
            raise
        except Exception as error:
            if exchange.refused and not hop.sent:
                raise Refused("private") from None
            raise _as_fault(error, hop) from None

    async def _read(self, exchange: Exchange, response: aiohttp.ClientResponse) -> Response:
        hop = exchange.hop
        if hop.save_to is not None and response.status in hop.site.accept_status:
            from .files import save

            async with aclosing(_pieces(exchange, response, hop.site.max_file_bytes, "max_file_bytes")) as pieces:
                return Response(
                    response.status, response.headers, file=await save(hop, hop.save_to, pieces, self._disk)
                )
        body = b"".join([piece async for piece in _pieces(exchange, response, hop.site.max_bytes, "max_bytes")])
        return Response(response.status, response.headers, body)

    async def _route(self, hop: Hop) -> tuple[aiohttp.ClientSession, dict[str, Any]]:
        """The session and options for a hop that needs more than the defaults."""
        options: dict[str, Any] = {"ssl": await self._ssl(hop.site)}
        socks = hop.proxy if hop.proxy and hop.proxy.startswith("socks") else None
        if hop.proxy and not socks:
            options["proxy"] = URL(hop.proxy, encoded=True)
        if self._lent is None or socks:
            return self._sessions.get(socks) or self._new_session(socks), options
        if not (hop.may_be_private or hop.proxy):
            await _refuse_private_answers(hop.url)
        hop.mark_sent()
        return self._lent, options | _OPTIONS | {"raise_for_status": False}

    async def _ssl(self, site: Site) -> ssl.SSLContext | bool:
        if not tls.needs_context(site):
            return bool(site.verify)
        key = (site.verify, site.cert)
        if key not in self._contexts:
            self._contexts.setdefault(key, await self._disk.run(tls.build_context, site))
        return self._contexts[key]

    def _new_session(self, socks: str | None) -> aiohttp.ClientSession:
        if socks is None:
            connector = Connector(self._max_idle, socket_factory=guarded_socket)
        else:
            connector = _socks_connector(socks, max(1, self._max_idle // 16))
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), **_OPTIONS)
        # Left on, aiohttp sends a request twice behind the back of the host's delay and the site's `retries`.
        session._retry_connection = False
        self._sessions[socks] = session
        return session


def _socks_connector(proxy: str, max_idle: int) -> Connector:
    socks = require("aiohttp_socks", "socks")
    url = URL(proxy, encoded=True)
    connector: Connector = type("SocksConnector", (Connector, socks.ProxyConnector), {})(
        max_idle,
        proxy_type=socks.ProxyType.SOCKS5 if url.scheme.startswith("socks5") else socks.ProxyType.SOCKS4,
        host=url.host,
        port=url.port or 1080,
        username=url.user,
        password=url.password,
        rdns=url.scheme != "socks4",
    )
    return connector


def _verbatim(url: str) -> URL:
    parsed = URL(url, encoded=True)
    if url[-1] == "?" and not parsed.raw_query_string:
        # yarl drops the mark of an empty query, and a server may tell the two apart.
        return parsed.with_path(parsed.raw_path + "?", encoded=True)
    return parsed


async def _refuse_private_answers(url: str) -> None:
    """For a session whose sockets are not ours to guard."""
    answers = await asyncio.get_running_loop().getaddrinfo(URL(url, encoded=True).raw_host, 0, type=socket.SOCK_STREAM)
    if any(is_private_address(str(answer[4][0])) for answer in answers):
        raise Refused("private")


async def _pieces(
    exchange: Exchange, response: aiohttp.ClientResponse, limit: int, setting: str
) -> AsyncGenerator[bytes]:
    headers, content = response.headers, response.content
    stated = headers.get("Content-Length", "")
    if stated.isascii() and stated.isdigit() and exchange.hop.method != "HEAD" and response.status != 304:
        _check(int(stated), limit, setting)
    decoder = Decoder(",".join(headers.getall("Content-Encoding"))) if "Content-Encoding" in headers else None
    size = received = 0
    while chunk := await content.readany():
        received += len(chunk)
        for piece in decoder.feed(chunk) if decoder else (chunk,):
            size += len(piece)
            _check(size, limit, setting)
            yield piece
        _check(received, limit, setting)
    if decoder:
        decoder.finish()
    _check(size, limit, setting, exchange, response)


def _check(
    size: int, limit: int, setting: str, exchange: Exchange | None = None, ended: aiohttp.ClientResponse | None = None
) -> None:
    if size > limit:
        raise Fault(f"the body is larger than the site's {setting} of {limit:,} bytes", passing=False)
    if exchange and ended and getattr(exchange.protocol, "was_reset", False):
        framed = "Content-Length" in ended.headers or "Transfer-Encoding" in ended.headers
        if not framed and ended.status not in (204, 304) and exchange.hop.method != "HEAD":
            raise Fault("the body was cut short by a connection reset")


def _as_fault(error: Exception, hop: Hop) -> Exception:
    unsent = not hop.sent or isinstance(error, aiohttp.ClientConnectorError)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Fault(f"the proxy answered HTTP {error.status}", unsent=True, of_proxy=error.status == 407)
    if isinstance(error, aiohttp.ClientConnectorCertificateError | ssl.SSLCertVerificationError):
        problem = getattr(getattr(error, "certificate_error", error), "verify_message", error)
        return Fault(
            f"the TLS certificate is not trusted ({problem}); see Site(verify=...)", passing=False, unsent=True
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        code = error.os_error.errno
        plain = code and code > 0 and not isinstance(error.os_error, ssl.SSLError | socket.gaierror)
        reason = os.strerror(code) if code and plain else error.os_error.strerror or describe(error.os_error)
        of_proxy = hop.proxy is not None and not isinstance(error, aiohttp.ClientSSLError)
        return Fault(
            f"cannot connect to {'the proxy' if of_proxy else error.host}: {reason}", unsent=True, of_proxy=of_proxy
        )
    if type(error).__module__.startswith(("aiohttp_socks", "python_socks")):
        # A reply with a code comes from a working proxy, and is about the host behind it.
        of_proxy = getattr(error, "error_code", None) is None
        return Fault(f"the SOCKS proxy failed: {describe(error)}", unsent=True, of_proxy=of_proxy)
    if isinstance(error, aiohttp.ClientResponseError):
        if _caused_by(error, LineTooLong) or "Too many headers" in error.message:
            limits = f"{MAX_HEADERS} headers of {MAX_HEADER_BYTES // 1024} kB each"
            return Fault(f"the response's headers are beyond the limit of {limits}", passing=False)
        # The message goes on to quote the response, which may hold a cookie.
        return Fault(f"the response is not valid HTTP: {error.message.strip().partition(':')[0][:80]}")
    if isinstance(error, aiohttp.ClientPayloadError):
        return Fault("the body was cut short")
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return Fault("the server closed the connection without a full answer")
    if isinstance(error, UnicodeError | aiohttp.InvalidURL):
        return Fault("the host name is not valid", passing=False, unsent=True)
    if isinstance(error, aiohttp.ClientError | OSError | EOFError | aiohttp.http.HttpProcessingError):
        return Fault(describe(error), unsent=unsent, of_proxy=unsent and hop.proxy is not None)
    return error


def _caused_by(error: BaseException | None, kind: type[Exception]) -> bool:
    return error is not None and (isinstance(error, kind) or _caused_by(error.__cause__, kind))
