"""Where a crawl may go, and which origins are the user's own."""

import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from .checks import check_type
from .site import Site
from .urls import absolute, host_of, hostname_of, is_ip, is_within, origin_of, split_userinfo

MAX_URL_LENGTH = 8000

EXPLANATIONS = {
    "url_length": f"its URL is longer than {MAX_URL_LENGTH} characters",
    "domain": "its host is outside allowed_domains",
    "private": "its address is loopback, private or link-local; name the host in sites=, or pass allow_private=True",
    "robots": "robots.txt forbids it; Site(robots=False) ignores robots.txt",
    "duplicate": "it redirects to a page that another request fetches",
    "policy": "the scheduler's push() did not pass it on",
}

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_private_address(address: str) -> bool:
    ip = ipaddress.ip_address(address.strip("[]").partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(ip.packed[12:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried is None and (ip.is_site_local or ip.is_reserved):
            return True
        ip = carried or ip
    return not ip.is_global or ip.is_multicast


@lru_cache(maxsize=4096)
def _is_private_name(hostname: str) -> bool:
    """What can be told without a resolver."""
    return is_private_address(hostname) if is_ip(hostname) else is_within(hostname.rstrip("."), "localhost")


def is_same_origin_or_upgrade(origin: str, original: str) -> bool:
    return origin == original or origin == original.replace("http://", "https://", 1)


class Scope:
    def __init__(
        self, site: Site, sites: Mapping[str, Site], allowed_domains: Iterable[str] | None, allow_private: bool
    ) -> None:
        self.allow_private = allow_private
        self._site = site
        self._public_site = site.without_credentials()
        self._sites = {}
        for host, own in sites.items():
            check_type(f"sites[{host!r}]", own, Site, "a Site")
            # A host that only overrides its pace must not slip past the crawl's proxies.
            self._sites[_checked_host("sites", host)] = (
                replace(own, proxies=site.proxies) if own.proxies is None else own
            )
        self._domains = None
        if allowed_domains is not None:
            listed = [allowed_domains] if isinstance(allowed_domains, str) else allowed_domains
            self._domains = {_checked_host("allowed_domains", domain).rstrip(".") for domain in listed}
            if not self._domains:
                raise ValueError("allowed_domains is empty, which would allow nothing; pass None to allow every domain")
        self._origins: set[str] = set()
        self._credential_host: str | None = None
        # From seeds such as https://user:password@host/. They are kept out of the stored URL.
        self._logins: dict[str, tuple[str, str]] = {}

    def sites(self) -> list[Site]:
        return [self._site, *self._sites.values()]

    def adopt(self, url: str) -> str:
        """Make a seed's origin one of the user's own. Returns the seed without credentials."""
        url, login = split_userinfo(url)
        origin = origin_of(url)
        self.trust(origin)
        if login:
            self._logins[origin] = login
        return url

    def trust(self, origin: str) -> None:
        if origin in self._origins:
            return
        site, host = self._site, origin.partition("://")[2]
        if (site.auth or site.cookies or site.login) and self._named(host) is None:
            if self._credential_host not in (None, host):
                raise ValueError(
                    f"site= has auth, cookies or a login, and there are seeds on both {self._credential_host} and "
                    f"{host}. Give each host its own credentials with sites={{host: Site(...)}}"
                )
            self._credential_host = host
        self._origins.add(origin)

    def trusts(self, origin: str) -> bool:
        return (
            origin in self._origins
            or origin.replace("https://", "http://", 1) in self._origins
            or self._named(origin.partition("://")[2]) is not None
        )

    def login_for(self, origin: str) -> tuple[str, str] | None:
        return self._logins.get(origin) or self._logins.get(origin.replace("https://", "http://", 1))

    def site_for(self, origin: str) -> Site:
        host = origin.partition("://")[2]
        if named := self._named(host):
            return named
        trusted = self.trusts(origin)
        if twin := self._named(host[4:] if host.startswith("www.") else "www." + host):
            return twin if trusted else twin.without_credentials()
        return self._site if trusted else self._public_site

    def _named(self, host: str) -> Site | None:
        return self._sites.get(host) or self._sites.get(hostname_of(host)) if self._sites else None

    def refusal(self, url: str, host: str, *, any_domain: bool = False) -> str | None:
        """Why `url` must not be requested, as a key of `EXPLANATIONS`."""
        if len(url) > MAX_URL_LENGTH:
            return "url_length"
        if self._domains is not None and not any_domain and not self._in_domains(host, self._domains):
            return "domain"
        origin = ("https://" if url[4] == "s" else "http://") + host
        if self.allow_private or origin in self._origins or not _is_private_name(hostname_of(host)):
            return None
        return None if self.trusts(origin) else "private"

    @staticmethod
    def _in_domains(host: str, domains: set[str]) -> bool:
        name = hostname_of(host).rstrip(".")
        while name and name not in domains:
            name = name.partition(".")[2]
        return bool(name) or host in domains


def _checked_host(argument: str, host: object) -> str:
    plain = isinstance(host, str) and not any(mark in host for mark in "/*@?#")
    url = absolute(f"http://{str(host).strip().lstrip('.')}/") if plain else None
    if url is None:
        raise ValueError(
            f"{argument} takes host names such as 'example.org' or 'example.org:8080', not URLs or patterns"
        )
    return host_of(url).removesuffix(":443")
