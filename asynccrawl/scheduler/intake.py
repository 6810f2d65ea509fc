"""Turning seeds and links into a store's entries."""

import logging
from itertools import filterfalse
from typing import Any

from xxhash import xxh3_128_digest

from ..job import Job, are_plain
from ..redact import redact
from ..report import Stats
from ..request import Request
from ..scope import EXPLANATIONS, Scope
from ..urls import host_of
from .memory import MemoryStore
from .scheduler import Scheduler
from .store import Done, Entry, Seen

log = logging.getLogger("asynccrawl")

_MAX_RECENT = 50_000


class Intake:
    """Applies the Scheduler's policy and the scope. Under the stock policy, a plain link never becomes a Request."""

    def __init__(self, scheduler: Scheduler, scope: Scope, stats: Stats, max_depth: int | None) -> None:
        self._scheduler = scheduler
        self._scope = scope
        self._stats = stats
        self._max_depth = max_depth
        kind = type(scheduler)
        self._stock = kind.push is Scheduler.push and kind.key is Scheduler.key and "push" not in vars(scheduler)
        # Plain links that the store is known to have seen. Most links of most pages stop here.
        self._recent: set[str] = set()
        # A store in memory can be asked at once, which spares a large crawl an Entry for each of its other duplicates.
        self._seen: Seen = scheduler.store.seen if isinstance(scheduler.store, MemoryStore) else set()
        # Links from above the deepest level so far may be shorter paths to what was seen. Only the store can tell.
        self._deepest = scheduler.store.deepest if max_depth and isinstance(scheduler.store, MemoryStore) else 0

    def key(self, request: Request) -> bytes:
        return xxh3_128_digest(self._scheduler.key(request))

    def seed(self, request: Request, own: bool) -> list[Entry]:
        """The entries for a seed. One that is not the user's `own`, such as a sitemap's, is treated as a link."""
        entries, refusal = self._through_policy(request, own)
        if refusal and own:
            log.warning("The seed %s is skipped: %s", redact(request.url), EXPLANATIONS[refusal])
        return entries

    @property
    def has_pushed(self) -> bool:
        return bool(self._scheduler.pushed)

    def pushed_directly(self) -> list[Entry]:
        """The entries for what the user's own code has pushed. These are seeds."""
        pushed, self._scheduler.pushed = self._scheduler.pushed, []
        return [entry for request in pushed if isinstance(entry := self._entry(request, True), Entry)]

    def links(self, links: list[str | tuple[str, dict[str, Any]]], depth: int) -> list[Entry]:
        if self._max_depth and self._deepest < depth <= self._max_depth:
            self._deepest = depth
        if self._stock and are_plain(links):
            return self._plain_links(links, depth)
        entries = []
        for link in links:
            if self._stock and type(link) is str:
                entries += self._plain_links([link], depth)
            else:
                url, fields = (link, None) if isinstance(link, str) else link
                entries += self._through_policy(Request.restore(url, depth, fields), False)[0]
        return entries

    def _plain_links(self, urls: list[str], depth: int) -> list[Entry]:
        stats = self._stats
        recent, seen = (self._recent, self._seen) if depth >= self._deepest else (set[str](), set[bytes]())
        if urls and self._max_depth is not None and depth > self._max_depth:
            stats.refuse("depth", len(urls))
            return []
        entries, refused = [], 0
        for url in filterfalse(recent.__contains__, urls):
            key = xxh3_128_digest(url.encode())
            if key in seen:
                self._recent.add(url)
            elif refusal := self._scope.refusal(url, host := host_of(url)):
                stats.refuse(refusal)
                refused += 1
            else:
                entries.append(Entry(key, host, Job(url, depth)))
        stats.duplicates += len(urls) - len(entries) - refused
        if len(self._recent) > _MAX_RECENT:
            self._recent.clear()
        return entries

    def stored(self, done: Done) -> None:
        # Under the user's own policy, nothing would read these or clear them.
        if self._stock:
            self._recent.update([entry.job.url for entry in done.entries if entry.job.fields is None])

    def _through_policy(self, request: Request, own: bool) -> tuple[list[Entry], str | None]:
        scheduler = self._scheduler
        outside, scheduler.pushed = scheduler.pushed, []
        try:
            scheduler.push(request)
        finally:
            pushed, scheduler.pushed = scheduler.pushed, outside
        entries = []
        refusal = None if pushed else "policy"
        if refusal:
            self._stats.refuse(refusal)
        for accepted in pushed:
            entry = self._entry(accepted, own)
            if isinstance(entry, str):
                refusal = entry
            else:
                entries.append(entry)
        return entries, refusal

    def _entry(self, request: Request, own: bool) -> Entry | str:
        """The entry for a request that `push` has accepted, or why it is dropped."""
        url = request.url = self._scope.adopt(request.url) if own else request.url
        host = host_of(url)
        too_deep = self._max_depth is not None and request.depth > self._max_depth
        if refusal := "depth" if too_deep else self._scope.refusal(url, host):
            self._stats.refuse(refusal)
            return refusal
        return Entry(self.key(request), host, Job.of(request, own))
