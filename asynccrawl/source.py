"""What a source may ask of the crawl that reads it."""

from contextvars import ContextVar
from typing import Protocol

from ..page import Page
from ..request import Request


class SeedError(ValueError):
    """A source cannot be read. One that is read outside a crawl also raises this, at its end, for its bad entries."""

    added = 0  # from `CrawlState.add`, how many new seeds it stored all the same


class Crawl(Protocol):
    async def fetch(self, request: Request) -> Page:
        """One page under the crawl's rules, as a link if the request is a `Found`. Raises `FetchError`."""

    async def fail(self, where: str, cause: str) -> None:
        """Report an entry that gives no seed."""

    async def stored(self) -> None:
        """Return once the store holds every seed that was yielded so far."""


# Set while a crawl reads its seeds. It is no argument, so that it also reaches a source inside a user's own generator,
# which would otherwise fetch past the crawl's proxies.
reading: ContextVar[Crawl | None] = ContextVar("reading", default=None)
