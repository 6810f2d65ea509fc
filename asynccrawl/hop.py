"""One request and its response, as a Downloader and a site's hooks see them."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from .redact import redact
from .response import Response
from .site import Site


class Hop(Struct, gc=False):
    """What goes on the wire: one step of a redirect chain, one attempt."""

    url: str
    method: str
    headers: dict[str, str]
    body: bytes | None
    site: Site
    trusted: bool  # the origin is one of the user's own
    may_be_private: bool
    proxy: str | None = None
    save_to: str | None = None
    enough: int = 0  # if set, the body may be cut off after this many bytes, and has no other limit
    idempotent: bool = True
    retry: bool = False
    sent: bool = False
    answered: bool = False
    cached: bool = False
    deadline: float = 0.0  # on the monotonic clock; a download that is making progress may move it
    on_sent: Callable[[], None] | None = None

    def mark_sent(self) -> None:
        """Note that the request is leaving now. The host's delay counts from here."""
        self.sent = True
        if self.on_sent is not None:
            self.on_sent()

    def __repr__(self) -> str:
        return f"<Hop {self.method} {redact(self.url)}>"


class Fault(Exception):
    """A hop got no usable response. `passing` says that another attempt may go better."""

    def __init__(self, cause: str, *, passing: bool = True, unsent: bool = False, of_proxy: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.passing, self.unsent, self.of_proxy = cause, passing, unsent, of_proxy


class Refused(Exception):
    """The crawl's rules forbid a hop."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Downloader(Protocol):
    """Sends one hop. Redirects, robots.txt, cookies, retries and the deadline are handled around it.

    An `OSError` or a `Fault` may be retried; any other exception fails the request. If it has `async open()` and
    `async close()`, they are called as each run starts and ends.
    """

    async def download(self, hop: Hop) -> Response: ...
