"""From settings to seeds."""

import os
import re
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any

from .. import Request
from .settings import Values, arguments_for
from .values import UsageError


def seeds_for(given: Values) -> list[Any]:
    fields, urls = arguments_for(Request, given), given.get("urls", [])
    if given.get("sitemap"):
        from .. import Sitemap

        if not urls:
            raise UsageError("--sitemap needs the URL of a site, or of its sitemap")
        # It is the sitemap that is read again, and not every page in it.
        own = {name: value for name, value in fields.items() if name != "every"}
        sitemaps = [Sitemap(url, since=given.get("since"), poll=given.get("every"), **own) for url in urls]
        only = () if given.get("follow") else given.get("only", ())
        seeds: list[Any] = [_Chosen(sitemap, only, given.get("deny", ())) for sitemap in sitemaps]
    elif "since" in given:
        raise UsageError("--since chooses among a sitemap's entries, so it needs --sitemap")
    else:
        seeds = [Request(url.strip(), **fields) if fields else url for url in urls]
    layout = {name: given[f"seeds_{name}"] for name in ("column", "encoding") if f"seeds_{name}" in given}
    for file in dict.fromkeys(given.get("seeds", ())):
        from .. import SeedFile

        seeds.append(SeedFile(file, **layout, **fields))
        if file != "-" and any(_is_same(file, output) for output in given.get("output", ())):
            raise UsageError(f"{file} holds the seeds, and would be written to while it is read. Give -o another file")
    return seeds


def _is_same(one: str, other: str) -> bool:
    one, other = os.path.expanduser(one), os.path.expanduser(other)
    return os.path.exists(other) and os.path.samefile(one, other)


class _Chosen:
    """A sitemap's entries are links, and so obey the patterns."""

    def __init__(self, source: AsyncIterable[Request], only: Sequence[str], deny: Sequence[str]) -> None:
        self.endless = getattr(source, "endless", None)
        self._source, self._only, self._deny = source, only, deny

    async def __aiter__(self) -> AsyncIterator[Request]:
        async with aclosing(aiter(self._source)) as requests:  # type: ignore[type-var]
            async for request in requests:
                wanted = not self._only or any(re.search(pattern, request.url) for pattern in self._only)
                if wanted and not any(re.search(pattern, request.url) for pattern in self._deny):
                    yield request
