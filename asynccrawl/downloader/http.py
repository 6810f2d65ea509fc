"""The Downloader that speaks HTTP, through aiohttp.

It writes requests straight to aiohttp's connections and reads them with aiohttp's parser. A ClientSession would add
redirects, cookies, retries and timeouts, which a crawler must do its own way, for a third of the loop's time.
"""

import ssl
from typing import Any

import aiohttp
from yarl import URL

from ..disk import DiskThreads
from ..hop import Fault, Hop, Refused
from ..remote.resolver import Resolver
from ..response import Response
from ..scope import is_private_address
from ..site import Site
from ..urls import split_userinfo
from . import bodies, tls
from .connections import Lines, idle_budget
from .faults import as_fault
from .heads import Unanswered
from .line import PARSING

_FILES_AT_ONCE = 8
_ANY_ORIGIN = "http://any.invalid"  # is never looked up, nor sent
_AIOHTTP = vars(aiohttp.client)
_FRAMING = frozenset({"Content-Length", "Transfer-Encoding"})
_BODILESS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "DELETE"})


class HttpDownloader:
    """Pass a `session` to send through your own. It stays open, and its connector and cookie jar stay in force."""

    def __init__(self, session: aiohttp.ClientSession | None = None, *, concurrency: int = 64) -> None:
        self._lent = session
        self._concurrency = concurrency
        self._users = 0
        self._contexts: dict[tuple[Any, Any], ssl.SSLContext] = {}

    async def open(self) -> None:
        if not self._users:
            self._lines = Lines(idle_budget(self._concurrency))
            self._disk = DiskThreads(_FILES_AT_ONCE)
        self._users += 1

    async def close(self) -> None:
        self._users -= 1
        if not self._users:
            lines, disk = self._lines, self._disk
            await lines.close()
            await disk.close()

    async def download(self, hop: Hop) -> Response:
        site, line = hop.site, None
        security = True if site.verify is True and site.cert is None else await self._security(site)
        try:
            # A library such as aioresponses replaces the session's sending, and must then see every request.
            if self._lent is not None or getattr(aiohttp.ClientSession._request, "__globals__", None) is not _AIOHTTP:
                return await self._through_session(hop, security)
            scheme, _, host, path = hop.url.split("/", 3)
            route = (_ANY_ORIGIN if hop.proxy and _is_forwarded(hop) else f"{scheme}//{host}", hop.proxy, security)
            request, has_body = request_bytes(hop, host, path), hop.method != "HEAD"
            answer = None
            # A server may close an idle connection at any moment, so only what may be sent twice is risked on one.
            line = self._lines.reuse(route)
            if line and hop.idempotent and not hop.retry:
                hop.mark_sent()
                try:
                    answer = await line.ask(request, has_body)
                except Unanswered:
                    answer = None
            if line is None or answer is None:
                if line:
                    line.close()
                line = await self._lines.dial(route, hop)
                hop.mark_sent()
                answer = await line.ask(request, has_body)
            hop.answered = True
            response = await bodies.read(hop, *answer, self._disk)
        except BaseException as error:
            if line:
                line.close()
            if isinstance(error, Fault | Refused) or not isinstance(error, Exception):
                raise
            raise as_fault(error, hop) from None
        self._lines.release(line)
        return response

    async def _through_session(self, hop: Hop, security: ssl.SSLContext | bool) -> Response:
        if self._lent is None:
            async with aiohttp.ClientSession() as session:
                return await self._ask(session, hop, security)
        if hop.proxy and hop.proxy.startswith("socks"):
            raise Fault("a SOCKS proxy cannot be used with an aiohttp session of your own", passing=False)
        if not (hop.may_be_private or hop.proxy):
            # Its sockets are not ours to guard, so the name is looked up beforehand.
            answers = await Resolver().resolve(URL(hop.url, encoded=True).raw_host or "")
            if any(is_private_address(answer["host"]) for answer in answers):
                raise Refused("private")
        return await self._ask(self._lent, hop, security)

    async def _ask(self, session: aiohttp.ClientSession, hop: Hop, security: ssl.SSLContext | bool) -> Response:
        options: dict[str, Any] = {"headers": hop.headers, "data": hop.body, "ssl": security, "proxy": hop.proxy}
        options |= {"allow_redirects": False, "raise_for_status": False, "timeout": aiohttp.ClientTimeout(), **PARSING}
        hop.mark_sent()
        async with session.request(hop.method, URL(hop.url, encoded=True), **options) as response:
            hop.answered = True
            return await bodies.read(hop, response.status, response.headers, response.content, self._disk)

    async def _security(self, site: Site) -> ssl.SSLContext | bool:
        if not tls.needs_context(site):
            return bool(site.verify)
        key = (site.verify, site.cert)
        if key not in self._contexts:
            self._contexts.setdefault(key, await self._disk.of("TLS").run(tls.build_context, site))
        return self._contexts[key]


def _is_forwarded(hop: Hop) -> bool:
    """Whether a proxy is asked for the whole URL, and not for a tunnel. One connection to it then serves any host."""
    return hop.url.startswith("http:") and (hop.proxy or "").startswith("http")


def request_bytes(hop: Hop, host: str, path: str) -> bytes:
    """The URL and the headers go out exactly as they are, whatever bytes a server has put in a cookie."""
    headers, target = {"Host": host, **hop.headers}, "/" + path
    if not _FRAMING.isdisjoint(headers):
        headers = {name: value for name, value in headers.items() if name not in _FRAMING}
    if hop.body is not None or hop.method not in _BODILESS:
        headers["Content-Length"] = str(len(hop.body or b""))
    if hop.proxy and _is_forwarded(hop):
        target = hop.url
        if login := split_userinfo(hop.proxy)[1]:
            headers["Proxy-Authorization"] = aiohttp.encode_basic_auth(*login)
    lines = "\r\n".join(map(": ".join, headers.items()))
    head = f"{hop.method} {target} HTTP/1.1\r\n{lines}\r\n\r\n"
    if not head.count("\n") == head.count("\r") == len(headers) + 2:
        raise Fault("a header holds a line break", passing=False, unsent=True)
    return head.encode(errors="surrogateescape") + (hop.body or b"")
