"""Seeds from a site's sitemaps."""

import asyncio
import re
from contextlib import aclosing
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from ..checks import check_type, checked_url
from ..redact import redact
from ..report import FetchError
from ..request import Request
from ..source import Crawl
from ..urls import absolute
from .entries import Template, found
from .listing import Listing, moment_of
from .reading import read_listing
from .rounds import Requests, checked_poll, in_rounds

Since = datetime | date | timedelta | str | None

_USUAL_PLACES = ("/sitemap.xml", "/sitemap_index.xml")
_MOST_NESTED = 5
_NAMED_IN_ROBOTS = re.compile(r"(?:^|[\r\ufeff])[ \t]*site-?map[ \t]*:[ \t]*([^\s#]+)", re.IGNORECASE | re.MULTILINE)
_MEANT_AS_SITEMAP = re.compile(r"\.(?:xml|gz|txt)(?:\?|$)", re.IGNORECASE)
_NO_SITEMAP = "it is not a sitemap"


class Sitemap:
    """The pages that a site's sitemaps list. `url` is a sitemap, a robots.txt, or any page of the site.

    `since` leaves out pages whose `lastmod` is older. With `poll`, the sitemaps are read again every so many seconds.
    """

    def __init__(self, url: str, since: Since = None, *, poll: float | None = None, **request_fields: Any) -> None:
        check_type("url", url, str, "a string")
        self._url = checked_url(url)
        self._since = _checked_since(since)
        self._poll = checked_poll(poll)
        self._template = Template(request_fields)
        self.endless = poll is not None

    def __aiter__(self) -> Requests:
        return in_rounds(self._read, self._poll)

    def __repr__(self) -> str:
        return f"Sitemap({redact(self._url)!r})"

    def _read(self, crawl: Crawl) -> Requests:
        since = datetime.now(UTC) - self._since if isinstance(self._since, timedelta) else self._since
        return _Walk(crawl, self._url, since, self._template, self.endless).pages()


class _Walk:
    """One sitemap at a time, so that memory does not grow with the site."""

    def __init__(self, crawl: Crawl, url: str, since: datetime | None, template: Template, polled: bool) -> None:
        self._polled = polled  # then a cache must not answer for the site
        self._crawl = crawl
        self._url = url
        self._since = since
        self._template = template
        self._waiting: list[tuple[str, int]] = []
        self._known = {url}

    async def pages(self) -> Requests:
        try:
            first = await self._begin()
        except FetchError as error:
            await self._crawl.fail(error.url, error.cause)
            return
        while first or self._waiting:
            url, level = (first[0], 0) if first else self._waiting.pop()
            listing = first[1] if first else await self._child(url)
            first = None
            async with aclosing(self._entries(url, level, listing)) as requests:
                async for request in requests:
                    yield request

    async def _begin(self) -> tuple[str, Listing] | None:
        """The first sitemap, or None if robots.txt has named some."""
        path = "/" + self._url.split("/", 3)[3]
        robots = self._url if path.endswith("/robots.txt") else self._beside("/robots.txt")
        if self._url != robots and path != "/":
            try:
                if listing := await read_listing(await self._crawl.fetch(self._own(self._url))):
                    return self._url, listing
                if _MEANT_AS_SITEMAP.search(path):
                    raise FetchError(self._url, _NO_SITEMAP)
            except FetchError:
                # A mistyped sitemap must not stand for the whole site.
                if _MEANT_AS_SITEMAP.search(path) or "sitemap" in path.lower():
                    raise
        try:
            page = await self._crawl.fetch(self._own(robots))
            named = [absolute(reference, page.url) for reference in _NAMED_IN_ROBOTS.findall(page.text)]
            self._queue([url for url in named if url], 0)
        except FetchError as error:
            if error.status is None or error.status >= 500:
                raise
        return None if self._waiting else await self._in_usual_places()

    async def _in_usual_places(self) -> tuple[str, Listing]:
        causes = []
        for path in _USUAL_PLACES:
            url, cause = self._beside(path), _NO_SITEMAP
            try:
                if listing := await read_listing(await self._crawl.fetch(self._own(url))):
                    self._known.add(url)
                    return url, listing
            except FetchError as error:
                cause = error.cause
            causes.append(f"{path}: {cause}")
        raise FetchError(self._url, f"no sitemap was found. robots.txt names none; {'; '.join(causes)}")

    def _beside(self, path: str) -> str:
        return "/".join(self._url.split("/", 3)[:3]) + path

    def _own(self, url: str) -> Request:
        return Request(url, headers=self._template.headers, revisit=self._polled, browser=False)

    async def _child(self, url: str) -> Listing:
        try:
            page = await self._crawl.fetch(found(url, self._url, self._own(url).fields()))
        except FetchError as error:
            return Listing(fault=error.cause)
        return await read_listing(page) or Listing(fault=_NO_SITEMAP)

    def _queue(self, urls: list[str], level: int) -> None:
        new = [url for url in dict.fromkeys(urls) if url not in self._known]
        self._known.update(new)
        self._waiting += [(url, level) for url in reversed(new)]

    async def _entries(self, url: str, level: int, listing: Listing) -> Requests:
        if listing.is_index and level >= _MOST_NESTED:
            listing = Listing(fault=f"it is an index below {_MOST_NESTED} other indexes")
        children = []
        for count, entry in enumerate(listing.entries, 1):
            if count % 256 == 0:
                await asyncio.sleep(0)
            if self._since and entry.date and _is_older(entry.date, self._since):
                continue
            try:
                request = self._template.link(entry.url, self._url, {"lastmod": entry.date} if entry.date else None)
            except ValueError as error:
                await self._crawl.fail(f"{redact(url)} {await listing.place_of(entry)}", str(error))
                continue
            if listing.is_index:
                children.append(request.url)
            else:
                yield request
        self._queue(children, level + 1)
        if listing.fault:
            await self._crawl.fail(url, listing.fault)


def _is_older(lastmod: str, since: datetime) -> bool:
    """In doubt a page is kept: a date with no time stands for the end of its day."""
    try:
        # The protocol's own two forms, in a third of the time. Year 1 is how some programs write "unknown".
        exact = datetime.fromisoformat(lastmod + "T23:59:59.999999Z" if len(lastmod) == 10 else lastmod)
        if exact.tzinfo and lastmod[0] != "0" and lastmod[10:11] in ("", "T"):
            return exact < since
    except ValueError:
        pass
    if (moment := moment_of(lastmod)) is None:
        return False
    if moment.tzinfo is None and ":" not in lastmod:
        moment = datetime.combine(moment, time.max)
    return _aware(moment) < since


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _checked_since(since: Since) -> datetime | timedelta | None:
    check_type("since", since, (date, timedelta, str, type(None)), "a date, a datetime or a timedelta")
    if isinstance(since, str):
        try:
            since = datetime.fromisoformat(since.strip())
        except ValueError:
            raise ValueError(f"since must be a date such as 2026-01-31 or 2026-01-31T08:00Z, not {since!r}") from None
    if isinstance(since, date):
        return _aware(since if isinstance(since, datetime) else datetime.combine(since, time.min))
    if since is not None and since <= timedelta(0):
        raise ValueError("since, as a timedelta, is how far to look back, so it must be more than zero")
    return since
