"""Seeds from an RSS or Atom feed."""

from functools import partial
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

_ANNOUNCED = 'link[rel~="alternate" i]:is([type="application/rss+xml" i], [type="application/atom+xml" i])::attr(href)'


class Feed:
    """A feed's entries, with `title` and `date` in `extra`. `url` is the feed, or a page that announces one.

    With `poll`, the feed is read again every so many seconds.
    """

    def __init__(self, url: str, *, poll: float | None = None, **request_fields: Any) -> None:
        check_type("url", url, str, "a string")
        self._url = checked_url(url)
        self._poll = checked_poll(poll)
        self._template = Template(request_fields)
        self.endless = poll is not None

    def __aiter__(self) -> Requests:
        return in_rounds(partial(self._read, set()), self._poll)

    def __repr__(self) -> str:
        return f"Feed({redact(self._url)!r})"

    async def _read(self, last_round: set[tuple[str, str | None]], crawl: Crawl) -> Requests:
        try:
            listing = await self._fetch(crawl)
        except FetchError as error:
            await crawl.fail(error.url, error.cause)
            return
        for entry in listing.entries:
            if (entry.url, entry.date) in last_round:
                continue
            moment = moment_of(entry.date)
            try:
                extra = {"title": entry.title, "date": moment and moment.isoformat()}
                request = self._template.link(entry.url, self._url, extra)
            except ValueError as error:
                await crawl.fail(f"{redact(self._url)} {await listing.place_of(entry)}", str(error))
            else:
                yield request
        if listing.fault:
            await crawl.fail(self._url, listing.fault)
        else:
            last_round.clear()
            last_round.update((entry.url, entry.date) for entry in listing.entries)

    async def _fetch(self, crawl: Crawl) -> Listing:
        # `revisit` gets past a cache, and lets the server answer "not modified".
        request = Request(self._url, headers=self._template.headers, revisit=self.endless, browser=False)
        fields = request.fields()
        page = await crawl.fetch(request)
        listing = await read_listing(page)
        if listing is None and (href := page.css(_ANNOUNCED).get()) and (url := absolute(href, page.base_url)):
            listing = await read_listing(await crawl.fetch(found(url, self._url, fields)))
        return listing or Listing(fault="it is no RSS or Atom feed, and announces none")
