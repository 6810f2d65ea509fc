"""A lease's hold on its host."""

import asyncio
from collections.abc import Callable
from time import monotonic

from ..hop import Hop
from ..job import Lease, Pace
from .health import Health
from .origins import Origin


class Slot:
    """Tells the store when the host's next request may go: as soon as this one is sent, and again when it is done."""

    __slots__ = ("_freed", "_health", "_lease", "_next_at", "_pace", "origin")

    def __init__(self, lease: Lease, pace: Callable[[Pace], None], health: Health) -> None:
        self._lease = lease
        self._pace = pace
        self._health = health
        self._next_at = 0.0
        self._freed = False
        self.origin: Origin | None = None

    def before(self, hop: Hop, opens_host: bool = True) -> None:
        """`opens_host` is off for what must come before any other request: robots.txt and a login."""
        if self.origin is not None and self.origin.delay:
            hop.on_sent = self._sent_and_open if opens_host else self._sent
        elif opens_host and self._lease.gated:
            self._tell(free=False)

    def after(self, hop: Hop) -> None:
        # A Downloader that does not say when it sent has done so by now at the latest.
        if hop.on_sent is not None:
            hop.on_sent = None
            if not (hop.sent or hop.cached):
                self._sent()

    def must_wait(self) -> bool:
        return self._wait() > 0

    async def rest(self) -> None:
        while (wait := self._wait()) > 0:
            await asyncio.sleep(wait)

    def put_off(self, seconds: float) -> None:
        """Have the host hand out nothing for a while after this slot is freed."""
        self._next_at = max(self._next_at, monotonic() + seconds)

    def free(self) -> None:
        if not self._freed:
            self._freed = True
            self._tell(free=True)

    def _sent(self) -> None:
        assert self.origin is not None
        self._next_at = monotonic() + self.origin.delay

    def _sent_and_open(self) -> None:
        self._sent()
        self._tell(free=False)

    def _wait(self) -> float:
        trouble = self._health.troubled.get(self._lease.host)
        until = max(self._next_at, trouble.rest_until) if trouble else self._next_at
        return max(0.0, until - monotonic()) if until else 0.0

    def _tell(self, free: bool) -> None:
        lease, origin = self._lease, self.origin
        limit, spaced, wait, shelve = 1, True, 0.0, False
        if origin is not None and (origin.rules is not None or not origin.site.robots):
            limit, spaced = origin.site.concurrency, origin.delay > 0
        if self._next_at or self._health.troubled:
            wait = self._wait()
            if trouble := self._health.troubled.get(lease.host):
                limit, shelve = min(limit, trouble.limit), trouble.down is not None
        self._pace(Pace(lease.id, lease.host, limit, spaced, wait, free, shelve))
