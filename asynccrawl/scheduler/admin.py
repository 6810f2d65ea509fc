"""What `CrawlState` asks of a store. Every call may come while a crawl runs, unless it says otherwise."""

import os
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Protocol, Self

from ..job import Failed, Job
from ..redact import redact
from ..report import Failure
from ..request import Request
from .store import Entry, Order

_PARTICULARS = re.compile(r"( \(\d+ attempts\))?( \(at \S+\))?$")


@dataclass(frozen=True)
class Counts:
    pages: int = 0
    items: int = 0
    failed: int = 0
    dropped: int = 0  # after they were accepted, as by robots.txt


@dataclass(frozen=True)
class Summary:
    running: bool
    pending: int  # waiting, in flight, delayed or recurring
    unwritten: int  # items that some output has yet to write
    failures: int  # that are kept, and can be retried
    recurring: int
    total: Counts
    days: dict[date, Counts]  # by UTC, oldest first
    hosts: dict[str, int]  # the longest backlogs, longest first; requests in flight count, delayed ones do not
    paused: bool = False  # it is running, and every node is paused


@dataclass(frozen=True)
class Node:
    """A process that is running the crawl. Its counts are those of its present run."""

    name: str
    role: str | None
    pages: int
    items: int
    failed: int
    leased: int  # the requests that it is working on
    seen: float  # seconds since it was last heard from


@dataclass(frozen=True, kw_only=True)
class KeptFailure(Failure):
    id: int
    at: datetime

    @classmethod
    def of(cls, id: int, at: float, job: Job, failed: Failed) -> Self:
        when = datetime.fromtimestamp(at, UTC)
        return cls(redact(job.url), failed.cause, failed.status, failed.traceback, job.request(), id=id, at=when)


@dataclass(frozen=True)
class Recurring:
    """`url` has its secrets masked; `request.url` is whole. `due` is None while a round is under way."""

    id: str
    url: str
    every: float
    due: datetime | None
    request: Request = field(repr=False)

    @classmethod
    def of(cls, key: bytes, job: Job, due: float | None) -> Self:
        when = None if due is None else datetime.fromtimestamp(due, UTC)
        return cls(key.hex(), redact(job.url), job.field("every"), when, job.request())


class Admin(Protocol):
    async def summary(self, hosts: int) -> Summary: ...

    async def nodes(self) -> list[Node]: ...

    async def order(self, order: Order) -> None:
        """Each node that is running gets it in a grant. Nothing replaces a stop, and no later run is affected."""

    async def failures(self, cause: str | None, after: int, limit: int) -> list[KeptFailure]:
        """Those with an id above `after`, oldest first. Here and in `retry`, `cause` is a key of `causes()`."""

    async def causes(self) -> dict[str, int]:
        """How many failures there are of each `general_cause`, commonest first."""

    async def retry(self, ids: list[int] | None, cause: str | None) -> int:
        """Queue the failures that match again, with no attempts, and forget them. A recurring one becomes due."""

    async def add(self, entries: list[Entry], facts: dict[str, bytes | None]) -> int:
        """Returns how many were accepted. A running crawl gets the facts no later than the requests."""

    async def recurring(self) -> list[Recurring]: ...

    async def remove_recurring(self, keys: list[bytes]) -> int:
        """A round that is under way is finished."""

    async def remember(self, requests: list[bytes], items: list[bytes]) -> None:
        """Mark these keys as seen."""

    async def forget_requests(self, key_of: Callable[[Job], bytes]) -> None:
        """Forget every seen request but the pending ones. Raises `StateError` while a crawl runs."""

    async def forget_items(self, key_of: Callable[[bytes], bytes | None]) -> None:
        """Forget every item's key but those of the lines in the journal. Raises `StateError` while a crawl runs."""


def node_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def general_cause(cause: str) -> str:
    """A cause without what differs from one request to the next."""
    return _PARTICULARS.sub("", cause, count=1)


def tallied(days: dict[int, list[int]]) -> tuple[Counts, dict[date, Counts]]:
    """A summary's `total` and `days`, from the fields of `Counts` for each `day_of`."""
    dated = {datetime.fromtimestamp(day * 86400, UTC).date(): Counts(*days[day]) for day in sorted(days)}
    return Counts(*map(sum, zip(*days.values(), strict=True))), dated
