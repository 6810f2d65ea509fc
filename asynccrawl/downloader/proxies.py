"""Which proxy a request goes through."""

import logging
import urllib.request
from collections import Counter, deque
from collections.abc import Sequence
from time import monotonic

from ..extras import require
from ..redact import redact
from ..site import Site, checked_proxy
from ..urls import hostname_of

log = logging.getLogger("asynccrawl")

FIRST_REST = 15.0
LONGEST_REST = 600.0
DOUBTS_BEFORE_REST = 3


class ProxyPool:
    """Proxies take turns. One that fails is rested, twice as long each time."""

    def __init__(self, urls: Sequence[str]) -> None:
        if any(url.startswith("socks") for url in urls):
            require("aiohttp_socks", "socks")
        self._order = deque(urls)
        self._rests: dict[str, tuple[float, float]] = {}  # until when, and for how long
        self._doubts = Counter[str]()

    def pick(self) -> str:
        """The next that is not resting, or else the one whose rest ends first: nothing ever goes direct."""
        now = monotonic()
        for _ in range(len(self._order)):
            self._order.rotate(-1)
            if self._rests.get(self._order[-1], (0.0,))[0] <= now:
                return self._order[-1]
        return min(self._rests, key=self._rests.__getitem__)

    def failed(self, url: str, cause: str) -> bool:
        """Rest the proxy. Returns whether another is ready."""
        now = monotonic()
        until, rest = self._rests.get(url, (0.0, FIRST_REST / 2))
        if until <= now:
            rest = min(rest * 2, LONGEST_REST)
            self._rests[url] = (now + rest, rest)
            log.warning("The proxy %s is rested for %.0f s: %s", redact(url), rest, cause)
        return any(self._rests.get(other, (0.0,))[0] <= now for other in self._order)

    def doubt(self, url: str, cause: str) -> None:
        """Note a failure that may be the host's as well as the proxy's. Several in a row count against the proxy."""
        self._doubts[url] += 1
        if self._doubts[url] >= DOUBTS_BEFORE_REST and len(self._order) > 1:
            self.failed(url, cause)

    def worked(self, url: str) -> None:
        self._doubts.pop(url, None)
        self._rests.pop(url, None)


class Proxies:
    def __init__(self) -> None:
        self._environment = urllib.request.getproxies_environment()
        self._pools: dict[tuple[str, ...], ProxyPool] = {}

    def pool_for(self, site: Site, origin: str) -> ProxyPool | None:
        urls = self._from_environment(origin) if site.proxies is None else tuple(site.proxies or ())
        if urls and urls not in self._pools:
            self._pools[urls] = ProxyPool(urls)
        return self._pools.get(urls)

    def _from_environment(self, origin: str) -> tuple[str, ...]:
        scheme, _, host = origin.partition("://")
        variable = next((name for name in (scheme, "all") if name in self._environment), None)
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if (
            variable is None
            or bypass(host, self._environment)
            or bypass(hostname_of(host).strip("[]"), self._environment)
        ):
            return ()
        return (checked_proxy(f"{variable.upper()}_PROXY", self._environment[variable]),)
