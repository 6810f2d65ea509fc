"""Who is answered, and what a browser may do with the answer."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Container

from aiohttp import web
from aiohttp.typedefs import Handler

from .errors import refusal

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "asynccrawl",
    "X-Content-Type-Options": "nosniff",
}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?", re.ASCII)


class Guard:
    """The token travels only in a header. A cookie would go to every other port of this host, crawled sites included.

    `assets` are the page's own files. They hold nothing of the crawl, and the browser needs them to send the token.
    """

    def __init__(self, host: str, token: str, assets: Container[str]) -> None:
        self._names = {"localhost", host.lower()}
        if host in ("0.0.0.0", "::"):
            self._names.add(socket.gethostname().lower())
        self._token = token.encode()
        self._assets = assets

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        authority = request.headers.get("Host", "").lower()
        if not self._is_own(authority):
            return refusal(403, "The dashboard does not answer to this name. Use its address, or give the name as host")
        if _is_from_elsewhere(request, authority):
            return refusal(403, "The dashboard does not answer requests from other origins")
        if request.path not in self._assets and not self._has_token(request):
            response = refusal(401, "Send the token of the dashboard's link as `Authorization: Bearer TOKEN`")
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        return await handler(request)

    def _is_own(self, authority: str) -> bool:
        """A stranger can point a name of theirs at this machine, but not an address. Tunnels change the port."""
        match = _AUTHORITY.fullmatch(authority)
        if match is None:
            return False
        try:
            ipaddress.ip_address(match[1] or match[2])
        except ValueError:
            return match[2] in self._names
        return True

    def _has_token(self, request: web.Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(errors="replace"), self._token)


def _is_from_elsewhere(request: web.Request, authority: str) -> bool:
    origin = request.headers.get("Origin")
    if origin is not None and origin.lower() not in (f"http://{authority}", f"https://{authority}"):
        return True
    # The link may be followed from anywhere, such as a notebook.
    is_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    return request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none") and not is_link


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
