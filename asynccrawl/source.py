"""What a crawl takes as seeds, and what a source may ask of the crawl that reads it."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from contextvars import ContextVar
from typing import Protocol

from .checks import checked_url
from .page import Page
from .request import Request

Seed = str | Request
Seeds = Seed | Iterable[Seed | AsyncIterable[Seed]] | AsyncIterable[Seed]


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


def checked_seed(seed: object) -> Request:
    if not isinstance(seed, str | Request):
        raise TypeError(f"seeds are URLs or Requests, not {type(seed).__name__}")
    if isinstance(seed, str):
        return Request.restore(checked_url(seed.removeprefix("\ufeff").strip()), 0, None)
    return type(seed).restore(checked_url(seed.url), 0, seed.fields())


def is_endless(seeds: object) -> bool:
    return getattr(seeds, "endless", None) is True


class Mixed:
    """A list that holds sources. A crawl reads its parts side by side; anything else reads them in turn."""

    def __init__(self, listed: list[Request], sources: list[AsyncIterable[Seed]]) -> None:
        self.listed = listed
        self.sources = sources
        self.endless = any(map(is_endless, sources))

    async def __aiter__(self) -> AsyncIterator[Seed]:
        for request in self.listed:
            yield request
        fault = None
        for source in self.sources:
            try:
                async for seed in source:
                    yield seed
            except SeedError as error:
                # One source's bad line does not cost the seeds of the next.
                if fault:
                    fault.add_note(str(error))
                fault = fault or error
        if fault:
            raise fault


def parts_of(seeds: Seeds) -> list[Seeds]:
    return [seeds.listed, *seeds.sources] if isinstance(seeds, Mixed) else [seeds]


def checked_seeds(seeds: object) -> list[Request] | Iterable[Seed] | AsyncIterable[Seed]:
    """Seeds that are already in memory are checked now, and become a list. Others are left to be read lazily."""
    if isinstance(seeds, str | Request):
        return [checked_seed(seeds)]
    if isinstance(seeds, list | tuple | set | frozenset):
        listed = [checked_seed(seed) for seed in seeds if not hasattr(seed, "__aiter__")]
        sources = [seed for seed in seeds if hasattr(seed, "__aiter__")]
        return Mixed(listed, sources) if sources else listed
    if isinstance(seeds, bytes | Mapping) or not isinstance(seeds, Iterable | AsyncIterable):
        raise TypeError(f"seeds must be a URL, a Request, or an iterable of them, not {type(seeds).__name__}")
    return seeds
