"""Cookies as a browser keeps them (RFC 6265 and its successor's drafts)."""

import re
from collections.abc import Callable, Iterable, Iterator
from time import time

import msgspec

from ..urls import absolute, host_of, hostname_of, is_ip, is_public_suffix, is_within

COOKIE_FACT = "cookies "
MAX_COOKIE_BYTES = 4096
MAX_FOR_DOMAIN = 180

_MAX_AGE = re.compile(r"-?[0-9]+")
_NOT_IN_DOMAIN = re.compile(r"[/\\?#@]|:[0-9]*$")
_LONGEST_LIFE = 400 * 86400
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


class Cookie(msgspec.Struct, array_like=True):
    # Bytes, because a server may put any in a cookie and expects the same ones back.
    name: bytes
    value: bytes
    path: str
    host_only: bool
    secure: bool
    http_only: bool
    expires: float | None


class CookieJar:
    def __init__(self) -> None:
        self.by_domain: dict[str, list[Cookie]] = {}
        self.on_change: Callable[[str, bytes | None], None] | None = None

    def restore(self, domain: str, fact: bytes | None) -> None:
        self.by_domain.pop(domain, None)
        if fact is not None:
            self.by_domain[domain] = msgspec.msgpack.decode(fact, type=list[Cookie])

    def tell_all(self) -> None:
        """Cookies that were set before a run, as by a login, are newer than those that its state has kept."""
        for domain, cookies in self.by_domain.items():
            if self.on_change:
                self.on_change(COOKIE_FACT + domain, msgspec.msgpack.encode(cookies))

    def matching(self, url: str) -> list[Cookie]:
        """What a request for `url` carries: longer paths first, then older cookies."""
        hostname, path, now = hostname_of(host_of(url)), _path_of(url), time()
        found = [
            cookie
            for domain in _domains(hostname)
            for cookie in self.by_domain.get(domain, ())
            if (cookie.expires is None or cookie.expires > now) and _goes_to(cookie, domain == hostname, path, url)
        ]
        return sorted(found, key=lambda cookie: -len(cookie.path))

    def header(self, url: str, given: str | None, fallback: Iterable[tuple[str, str]]) -> str:
        """The Cookie header: a request's own, then the jar's, then a site's. The first of these to use a name wins."""
        pairs = [given] if given else []
        own = set(map(_name_of, given.split(";"))) if given else set()
        taken = set(own)
        for cookie in self.matching(url):
            name, value = (part.decode(errors="surrogateescape") for part in (cookie.name, cookie.value))
            if name not in own:
                taken.add(name)
                pairs.append(f"{name}={value}" if name else value)
        return "; ".join(pairs + [f"{name}={value}" for name, value in fallback if name not in taken])

    def update(self, url: str, lines: Iterable[str]) -> None:
        for line in lines:
            if parsed := _parse(url, line):
                self._keep(*parsed, secure_origin=url.startswith("https:"))

    def _keep(self, domain: str, cookie: Cookie, secure_origin: bool) -> None:
        now = time()
        before = self.by_domain.get(domain, [])
        cookies = [old for old in before if old.expires is None or old.expires > now]
        if not secure_origin and any(old.secure and old.name == cookie.name for old in cookies):
            return
        identity = (cookie.name, cookie.path, cookie.host_only)
        same = (i for i, old in enumerate(cookies) if (old.name, old.path, old.host_only) == identity)
        place = next(same, len(cookies))
        cookies[place : place + 1] = [cookie] if cookie.expires is None or cookie.expires > now else []
        del cookies[:-MAX_FOR_DOMAIN]
        if cookies == before:
            return
        if cookies:
            self.by_domain[domain] = cookies
        else:
            del self.by_domain[domain]
        if self.on_change:
            self.on_change(COOKIE_FACT + domain, msgspec.msgpack.encode(cookies) if cookies else None)


def aimed_at(given: str, url: str, lines: Iterable[str]) -> list[tuple[str, bytes]]:
    """Those of a response's Set-Cookie lines that name a cookie of the header `given`, as a job keeps them."""
    own = set(map(_name_of, given.split(";")))
    return [(url, line.encode(errors="surrogateescape")) for line in lines if _name_of(line) in own]


def renewed(given: str, url: str, set_cookies: list[tuple[str, bytes]]) -> str:
    """A request's own Cookie header after its redirects. The jar cannot tell, since other requests write to it too."""
    pairs, hostname = [pair.strip() for pair in given.split(";")], hostname_of(host_of(url))
    for source, line in set_cookies:
        if parsed := _parse(source, line.decode(errors="surrogateescape")):
            domain, cookie = parsed
            if is_within(hostname, domain) and _goes_to(cookie, domain == hostname, _path_of(url), url):
                name, value = (part.decode(errors="surrogateescape") for part in (cookie.name, cookie.value))
                place = next((index for index, pair in enumerate(pairs) if _name_of(pair) == name), len(pairs))
                pairs[place : place + 1] = [f"{name}={value}"] * (cookie.expires is None or cookie.expires > time())
    return "; ".join(pairs)


def _name_of(pair: str) -> str:
    return pair.partition("=")[0].strip()


def _goes_to(cookie: Cookie, is_own_host: bool, path: str, url: str) -> bool:
    return (
        (is_own_host or not cookie.host_only)
        and _path_matches(path, cookie.path)
        and (not cookie.secure or url.startswith("https:"))
    )


def _parse(url: str, line: str) -> tuple[str, Cookie] | None:
    pair, *rest = line.split(";")
    name, equals, value = pair.partition("=")
    name, value = (name.strip(" \t"), value.strip(" \t")) if equals else ("", name.strip(" \t"))
    raw_name, raw_value = (part.encode(errors="surrogateescape") for part in (name, value))
    if not 0 < len(raw_name + raw_value) <= MAX_COOKIE_BYTES or _CONTROL.search(line):
        return None
    listed = [(key.strip().lower(), text.strip()) for key, _, text in (part.partition("=") for part in rest)]
    attributes = dict(listed)
    hostname = hostname_of(host_of(url))
    domain, host_only = hostname, True
    if claimed := attributes.get("domain", "").removeprefix("."):
        parsed = absolute(f"http://{claimed}/")
        if parsed is None or _NOT_IN_DOMAIN.search(claimed):
            return None
        domain = host_of(parsed)
        if domain != hostname and (is_ip(hostname) or not is_within(hostname, domain) or is_public_suffix(domain)):
            return None
        host_only = domain == hostname and (is_ip(hostname) or is_public_suffix(domain))
    path = attributes.get("path", "").encode(errors="replace").decode()
    if not path.startswith("/"):
        path = _path_of(url).rpartition("/")[0] or "/"
    secure = "secure" in attributes
    if secure and not url.startswith("https:"):
        return None
    if name.lower().startswith(("__secure-", "__host-")) and not secure:
        return None
    if name.lower().startswith("__host-") and (claimed or attributes.get("path") != "/"):
        return None
    return domain, Cookie(raw_name, raw_value, path, host_only, secure, "httponly" in attributes, _expiry(listed))


def _expiry(attributes: list[tuple[str, str]]) -> float | None:
    """Of an attribute that is repeated, the last valid one counts."""
    now = time()
    if ages := [text for key, text in attributes if key == "max-age" and _MAX_AGE.fullmatch(text)]:
        return now + min(float(ages[-1]), _LONGEST_LIFE)
    for date in [text for key, text in reversed(attributes) if key == "expires"]:
        from aiohttp import CookieJar as AiohttpJar

        # This is the RFC's own algorithm for dates, which the standard library's parsers are not.
        if (expires := AiohttpJar._parse_date(date)) is not None:
            return min(expires, now + _LONGEST_LIFE)
    return None


def _domains(hostname: str) -> Iterator[str]:
    while hostname:
        yield hostname
        hostname = "" if is_ip(hostname) else hostname.partition(".")[2]


def _path_of(url: str) -> str:
    return "/" + url.split("/", 3)[3].partition("?")[0]


def _path_matches(path: str, prefix: str) -> bool:
    return path == prefix or path.startswith(prefix if prefix.endswith("/") else prefix + "/")
