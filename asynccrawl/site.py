"""How to treat a host."""

import os
import re
import ssl
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from w3lib.encoding import resolve_encoding

from .checks import check_count, check_flags, check_header_value, check_seconds, check_type, checked_headers
from .redact import redact
from .urls import resolve
from .version import __version__

if TYPE_CHECKING:
    from .hop import Hop
    from .page import Page
    from .response import Response

FilePath = str | os.PathLike[str]
Fetch = Callable[..., Awaitable["Page"]]

# Headers that a browser sends to anyone. Any other may be a credential.
_PUBLIC_HEADERS = frozenset(
    {"Accept", "Accept-Encoding", "Accept-Language", "Cache-Control", "Content-Type", "Dnt", "Pragma", "Priority"}
    | {"Range", "Referer", "Upgrade-Insecure-Requests", "User-Agent"}
)
_PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")


def public_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if name in _PUBLIC_HEADERS or name.startswith(("Sec-Ch-", "Sec-Fetch-"))
    }


@dataclass(frozen=True, kw_only=True)
class Site:
    """Policy for one host, or for every host that has none of its own."""

    concurrency: int = 8
    delay: float = 0
    retries: int = 3
    backoff: float = 0.5
    timeout: float = 30
    robots: bool = True
    accept_status: Container[int] = range(200, 300)
    charset: str | None = None
    user_agent: str = f"asynccrawl/{__version__}"
    max_bytes: int = 64 * 2**20
    max_file_bytes: int = 16 * 2**30
    verify: bool | FilePath | ssl.SSLContext = True
    browser: bool = False
    wait_for: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    cookies: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    auth: tuple[str, str] | None = field(default=None, repr=False)
    cert: FilePath | tuple[FilePath, FilePath] | tuple[FilePath, FilePath, str] | None = field(default=None, repr=False)
    proxies: str | Sequence[str] | Literal[False] | None = field(default=None, repr=False)
    login: Callable[[Fetch], Awaitable[Mapping[str, str] | None]] | None = field(default=None, repr=False)
    before_request: "Callable[[Hop], Any] | None" = field(default=None, repr=False)
    after_response: "Callable[[Hop, Response], Any] | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_count("concurrency", self.concurrency, 1)
        check_count("retries", self.retries, 0)
        check_count("max_bytes", self.max_bytes, 1)
        check_count("max_file_bytes", self.max_file_bytes, 1)
        check_seconds("delay", self.delay, zero=True)
        check_seconds("backoff", self.backoff, zero=True)
        check_seconds("timeout", self.timeout, zero=False)
        check_flags(robots=self.robots, browser=self.browser)
        check_header_value("user_agent", self.user_agent)
        check_type("wait_for", self.wait_for, (str, type(None)), "a CSS selector")
        check_type("verify", self.verify, (bool, str, os.PathLike, ssl.SSLContext), "a bool, a path or an SSLContext")
        if self.charset is not None and not (isinstance(self.charset, str) and resolve_encoding(self.charset)):
            raise ValueError(f"charset must name an encoding that browsers know, not {self.charset!r}")
        for name in ("login", "before_request", "after_response"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise TypeError(f"{name} must be a function")
        self._check_credentials()
        for name, value in (
            ("accept_status", _checked_statuses(self.accept_status)),
            ("headers", checked_headers("headers", self.headers)),
            ("cookies", dict(self.cookies)),
            ("proxies", _checked_proxies(self.proxies)),
        ):
            object.__setattr__(self, name, value)

    def _check_credentials(self) -> None:
        auth = self.auth
        if auth is not None and not (isinstance(auth, tuple) and [type(part) for part in auth] == [str, str]):
            raise TypeError("auth must be (user, password); send a token as headers={'Authorization': ...}")
        if auth is not None and ":" in auth[0]:
            raise ValueError("The user in auth cannot hold ':', which is what parts it from the password")
        check_type("cookies", self.cookies, Mapping, "a mapping of names to values")
        for name, value in self.cookies.items():
            check_header_value("A name in cookies", name)
            check_header_value(f"cookies[{name!r}]", value)
            if ";" in name + value or "=" in name:
                raise ValueError(f"cookies[{name!r}] cannot hold ';', nor its name '='; give each cookie its own entry")
        check_type("cert", self.cert, (str, os.PathLike, tuple, type(None)), "a path, or (certificate, key)")
        if isinstance(self.cert, tuple) and len(self.cert) not in (2, 3):
            raise ValueError("cert must be a path, (certificate, key) or (certificate, key, password)")
        if self.cert is not None and isinstance(self.verify, ssl.SSLContext):
            raise ValueError("cert cannot be added to an SSLContext given as verify; load it into that context")
        cert_files = self.cert[:2] if isinstance(self.cert, tuple) else (self.cert,)
        for name, path in (("verify", self.verify), *(("cert", file) for file in cert_files)):
            if isinstance(path, str | os.PathLike) and not os.path.exists(path):
                raise ValueError(f"{name} names {os.fspath(path)!r}, which does not exist")

    def without_credentials(self) -> "Site":
        return replace(self, headers=public_headers(self.headers), cookies={}, auth=None, cert=None, login=None)


def _checked_statuses(statuses: Any) -> Container[int]:
    if isinstance(statuses, range):
        return statuses
    check_type("accept_status", statuses, (list, tuple, set, frozenset), "a collection of statuses, such as {200, 404}")
    for status in statuses:
        check_count("A status in accept_status", status, 100, 999)
    return frozenset(statuses)


def _checked_proxies(proxies: Any) -> tuple[str, ...] | Literal[False] | None:
    if proxies is None or proxies is False:
        return proxies
    check_type("proxies", proxies, (str, list, tuple), "a URL or a list of URLs")
    if not proxies:
        raise ValueError("proxies is empty; to connect directly, pass proxies=False")
    return tuple(checked_proxy("proxies", url) for url in ([proxies] if isinstance(proxies, str) else proxies))


def checked_proxy(name: str, url: Any) -> str:
    check_type(f"A URL in {name}", url, str, "a string")
    url = url.strip() if "://" in url else "http://" + url.strip()
    normal = resolve(url)
    if url.partition("://")[0].lower() not in _PROXY_SCHEMES or normal is None:
        # A password with an unescaped "/" or "#" defeats redaction, so only what follows it is shown.
        shown = redact(url.rpartition("@")[2])
        raise ValueError(
            f"{name} must hold {', '.join(_PROXY_SCHEMES)} URLs, with passwords percent-encoded: {shown!r}"
        )
    if re.match(r"https?://[^:/@]*%3A", normal, re.IGNORECASE):
        raise ValueError(f"The user of {redact(normal)} in {name} cannot hold ':', which parts it from the password")
    return normal
