"""`spider.activity()`: what a run is doing right now. Nothing is recorded until somebody asks."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from heapq import nlargest
from time import monotonic, thread_time, time
from typing import Any, Literal

from ..items import encode
from ..job import Again, Failed
from ..pipelines.output import Batch
from ..redact import redact
from ..scheduler.journal import JOURNAL_ITEMS
from ..scheduler.store import Done, Outcome
from .network import Network
from .plan import Plan
from .settling import Settler

Bottleneck = Literal["seeds", "hosts", "downloader", "loop", "processor", "pipelines", "outputs"]

# Recording ends when nobody has asked for this long.
WATCHED_FOR = 120.0
LATEST_ITEMS = 20

# Queues fill and empty many times a second, so the bottleneck is what most of the latest looks have found.
_LOOK_EVERY = 0.1
_LOOKS = 30
_RATE_OVER = 5.0  # seconds at the least, and twice that at the most
_MOST_HOSTS = 1000
_BUSY_LOOP = 0.85


@dataclass(frozen=True)
class Fill:
    size: int
    limit: int


@dataclass(frozen=True)
class HostActivity:
    """`pages` and `errors` count from when watching began. An error is any attempt that went wrong."""

    host: str
    rate: float  # pages each second
    pages: int
    errors: int
    delay: float  # between its requests, from its Site or its robots.txt
    resting: float  # seconds for which it is still left alone
    throttled_to: int | None  # requests at a time, while that is fewer than its Site allows
    down: str | None  # why it is given up for now


@dataclass(frozen=True)
class LatestItem:
    url: str  # of its page, with secrets masked
    at: datetime
    item: dict[str, Any] = field(repr=False)  # as JSON values


@dataclass(frozen=True)
class Activity:
    requests: Fill  # leased, and waiting for a downloader
    downloads: Fill  # in flight
    pages: Fill  # downloaded, and waiting for the processor
    unwritten: Fill  # items that wait for an output
    bottleneck: Bottleneck | None  # None while the crawl is idle, paused or stopping
    stopping: bool
    hosts: list[HostActivity]  # those in trouble, then the fastest
    items: list[LatestItem]  # newest first


@dataclass(slots=True)
class _Tally:
    url: str  # any of the host's, to look up its rules by
    pages: int = 0
    errors: int = 0
    older: int = 0  # `pages` at each of the last two marks
    newer: int = 0


class Watch:
    def __init__(self, plan: Plan, network: Network, settler: Settler) -> None:
        self._plan = plan
        self._dispatcher = network.dispatcher
        self._fetcher = network.fetcher
        self._settler = settler
        self._tallies: dict[str, _Tally] = {}
        self._latest = deque[tuple[float, str, list[Any]]](maxlen=LATEST_ITEMS)
        self._looks = deque[tuple[Bottleneck | None, float, float]](maxlen=_LOOKS)
        self._timer: asyncio.TimerHandle | None = None
        self._asked = self._older = self._newer = 0.0

    def activity(self, hosts: int, items: int) -> Activity:
        self._asked = monotonic()
        dispatcher = self._dispatcher
        if self._timer is None:
            self._begin()
        return Activity(
            requests=Fill(dispatcher.requests.qsize(), dispatcher.requests.maxsize),
            downloads=Fill(dispatcher.in_flight, self._plan.concurrency),
            pages=Fill(dispatcher.pages.qsize(), dispatcher.pages.maxsize),
            unwritten=Fill(self._plan.scheduler.store.unwritten()[0], JOURNAL_ITEMS),
            bottleneck=self._bottleneck(),
            stopping=dispatcher.stopping,
            hosts=self._hosts(hosts) if hosts else [],
            items=self._items(items),
        )

    def _begin(self) -> None:
        self._older = self._newer = self._asked
        self._dispatcher.on_outcomes = self._count
        self._settler.on_items = self._keep if self._settler.live else None
        self._look()

    def end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._dispatcher.on_outcomes = self._settler.on_items = None
        self._tallies.clear()
        self._latest.clear()
        self._looks.clear()

    def _count(self, outcomes: list[Outcome]) -> None:
        tallies = self._tallies
        for outcome in outcomes:
            lease, verdict = outcome.lease, outcome.verdict
            tally = tallies.get(lease.host)
            if tally is None:
                tally = tallies[lease.host] = _Tally(lease.job.target)
            if type(verdict) is Done:
                tally.pages += 1
                if verdict.items and not self._settler.live:
                    self._latest.append((time(), lease.job.target, verdict.items))
            elif type(verdict) is Failed or (type(verdict) is Again and verdict.job.attempts > lease.job.attempts):
                tally.errors += 1

    def _keep(self, url: str, items: list[Any]) -> None:
        if items:
            self._latest.append((time(), url, items))

    def _look(self) -> None:
        now = monotonic()
        if now - self._asked > WATCHED_FOR:
            return self.end()
        if self._dispatcher.paused:
            self._looks.clear()
        self._looks.append((self._holdup(), now, thread_time()))
        if now - self._newer >= _RATE_OVER:
            self._older, self._newer = self._newer, now
            if len(self._tallies) > _MOST_HOSTS:
                self._tallies = {host: self._tallies[host] for host in self._busiest(_MOST_HOSTS // 2)}
            for tally in self._tallies.values():
                tally.older, tally.newer = tally.newer, tally.pages
        self._timer = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def _holdup(self) -> Bottleneck | None:
        """A slow stage fills every queue before it, so the last one that is full tells."""
        dispatcher, pages = self._dispatcher, self._dispatcher.pages
        if self._plan.scheduler.store.unwritten()[1]:
            return "outputs"
        if dispatcher.sowing:
            return "seeds"
        if self._plan.role == "master":
            return None
        if self._settler.is_behind:
            return "pipelines"
        if pages.full() or 2 * pages.qsize() > pages.maxsize:
            return "processor"
        if dispatcher.in_flight >= 0.9 * self._plan.concurrency:
            return "downloader"
        if dispatcher.backlog > dispatcher.unsettled:
            return "hosts"
        return "seeds" if dispatcher.backlog or dispatcher.holds else None

    def _bottleneck(self) -> Bottleneck | None:
        if self._dispatcher.paused or self._dispatcher.stopping:
            return None
        found = Counter(look[0] for look in self._looks).most_common(1)[0][0]
        (_, then, cpu_then), (_, now, cpu_now) = self._looks[0], self._looks[-1]
        # Responses that the loop has had no time to read look like slow ones.
        if found in ("hosts", "downloader") and now - then >= 1 and cpu_now - cpu_then > _BUSY_LOOP * (now - then):
            return "loop"
        return found

    def _busiest(self, count: int) -> list[str]:
        ranks = ((tally.pages - tally.older, tally.errors, tally.pages, host) for host, tally in self._tallies.items())
        return [rank[-1] for rank in nlargest(count, ranks)]

    def _hosts(self, count: int) -> list[HostActivity]:
        tallies, troubled, now = self._tallies, self._fetcher.health.troubled, monotonic()
        ailing = nlargest(count, tallies.keys() & troubled.keys(), key=lambda host: (tallies[host].errors, host))
        # A crawl of the whole web always has hosts in trouble, so they are sure of only half of the places.
        chosen = list(dict.fromkeys([*ailing[: count // 2], *self._busiest(count)]))[:count]
        listed = []
        for host in chosen:
            tally, trouble, origin = tallies[host], troubled.get(host), self._fetcher.origin(tallies[host].url)
            listed.append(
                HostActivity(
                    host=host,
                    rate=(tally.pages - tally.older) / max(now - self._older, _LOOK_EVERY),
                    pages=tally.pages,
                    errors=tally.errors,
                    delay=origin.delay,
                    resting=max(0.0, trouble.rest_until - now) if trouble else 0.0,
                    throttled_to=trouble.limit if trouble and trouble.limit < origin.site.concurrency else None,
                    down=redact(trouble.down) if trouble and trouble.down else None,
                )
            )
        return listed

    def _items(self, count: int) -> list[LatestItem]:
        latest: list[LatestItem] = []
        for at, url, items in reversed(self._latest):
            for item in items[: -1 - (count - len(latest)) : -1]:
                latest.append(LatestItem(redact(url), datetime.fromtimestamp(at, UTC), _as_json(item)))
            if len(latest) == count:
                break
        return latest


def _as_json(item: Any) -> dict[str, Any]:
    try:
        return Batch(0, [item if isinstance(item, bytes) else encode(item)])[0]
    except Exception:
        # With no output, an item need not be fit for JSON, and its `repr` may hold anything.
        return {"type": type(item).__name__}
