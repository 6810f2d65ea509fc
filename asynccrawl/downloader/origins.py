"""What is worked out once for an origin and not again for each of its pages."""

from time import monotonic

from aiohttp import encode_basic_auth

from ..scope import Scope
from .codings import ACCEPT_ENCODING
from .proxies import Proxies
from .robots import Rules, product_token

_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
_MAX_KEPT = 4096
_MAX_RULES_BYTES = 16 * 2**20  # as text; parsed, they take over ten times as much


class Origin:
    __slots__ = ("delay", "headers", "host", "name", "pool", "rules", "rules_expire", "site", "token", "trusted")

    def __init__(self, name: str, scope: Scope, proxies: Proxies) -> None:
        self.name = name
        self.host = name.partition("://")[2]
        self.site = site = scope.site_for(name)
        self.trusted = scope.trusts(name)
        self.pool = proxies.pool_for(site, name)
        self.headers = {"User-Agent": site.user_agent, "Accept": _ACCEPT, "Accept-Encoding": ACCEPT_ENCODING}
        if login := scope.login_for(name) or site.auth:
            self.headers["Authorization"] = encode_basic_auth(*login)
        self.headers.update(site.headers)
        self.token = product_token(self.headers["User-Agent"])
        self.rules: Rules | None = None
        self.rules_expire = 0.0
        self.delay = site.delay

    def is_known_to_allow(self, url: str) -> bool:
        return self.rules is not None and monotonic() < self.rules_expire and self.rules.allows(url)


class Origins:
    """Holds nothing that cannot be worked out again, so it is simply emptied when full."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._proxies = Proxies()
        self._kept: dict[str, Origin] = {}
        self._rules_bytes = 0

    def give_rules(self, origin: Origin, rules: Rules, expire: float) -> None:
        self._rules_bytes += rules.size - (origin.rules.size if origin.rules else 0)
        origin.rules, origin.rules_expire, origin.delay = rules, expire, max(origin.site.delay, rules.delay)

    def get(self, name: str) -> Origin:
        origin = self._kept.get(name)
        # A seed that comes later can make an origin the user's own.
        if origin is None or (not origin.trusted and self._scope.trusts(name)):
            if len(self._kept) >= _MAX_KEPT or self._rules_bytes > _MAX_RULES_BYTES:
                self._kept.clear()
                self._rules_bytes = 0
            origin = self._kept[name] = Origin(name, self._scope, self._proxies)
        return origin
