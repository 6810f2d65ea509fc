"""What a crawl tells about itself."""

from collections import Counter, deque
from dataclasses import dataclass, field

from .redact import redact
from .request import Request

KEPT_FAILURES = 100


@dataclass(frozen=True)
class Success:
    """A page whose processor returned. `url` is the final one."""

    url: str
    status: int
    request: Request
    items: int

    def __repr__(self) -> str:
        return f"Success({redact(self.url)!r}, status={self.status}, items={self.items})"


@dataclass(frozen=True)
class Failure:
    """A request that was given up, or an item that an output rejected, which has no `request`.

    `url` has its secrets masked; `request.url` is whole.
    """

    url: str
    cause: str
    status: int | None = None
    traceback: str | None = field(default=None, repr=False)
    request: Request | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.url}: {self.cause}"


class FetchError(Exception):
    """`page.fetch()` or `spider.fetch()` got no page."""

    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        self.url, self.cause, self.status = redact(url), redact(cause), status
        super().__init__(self.url, self.cause, status)

    def __str__(self) -> str:
        return f"{self.url}: {self.cause}"


@dataclass
class Stats:
    """Live counts for the current or latest run. `pending` is the store's, and includes requests in flight."""

    pages: int = 0
    items: int = 0
    failed: int = 0  # requests that were given up, and `failed_in_outputs`
    pending: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    requests: int = 0  # that were no duplicates; each ends as a page, a failure, a drop, or pending
    duplicates: int = 0
    dropped_items: int = 0
    # An item that an output rejected, or an output that was stopped in an outage. Their pages count as processed.
    failed_in_outputs: int = 0
    retries: int = 0
    redirects: int = 0
    bytes: int = 0
    statuses: Counter[int] = field(default_factory=Counter)
    failures: deque[Failure] = field(default_factory=lambda: deque(maxlen=KEPT_FAILURES), repr=False)

    def refuse(self, reason: str, count: int = 1) -> None:
        """Count requests that are dropped before they reach the store."""
        self.requests += count
        self.dropped[reason] += count


@dataclass(frozen=True)
class Report:
    """How a run went. `reason` is "finished", "max_pages", "stopped" or "hosts_down"."""

    pages: int
    items: int
    failed: int
    pending: int
    dropped: dict[str, int]
    failures: list[Failure] = field(repr=False)
    reason: str
    elapsed: float
    ok: bool
    hosts_down: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [
            f"{self.reason}: {self.pages} pages, {self.items} items, {self.failed} failed, "
            f"{self.pending} pending in {self.elapsed:.2f} s"
        ]
        if self.dropped:
            lines.append("dropped: " + ", ".join(f"{count} {reason}" for reason, count in self.dropped.items()))
        lines += [f"{host} is down, and its URLs stay pending: {cause}" for host, cause in self.hosts_down.items()]
        lines += [f"failed: {failure}" for failure in self.failures[-5:]]
        return "\n".join(lines)
