"""Host clocks: which host's request goes next."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import Any

from ..job import Lease, Pace

# Level and priority, requests in flight, the whole rank, and the host. Among equals the least busy host goes first, so
# a broad crawl asks many hosts one thing at a time, on one connection each, and not a few hosts all that they allow.
Ticket = tuple[Any, int, Any, str]

_SPARE_TICKETS = 256


class Host:
    __slots__ = ("active", "gate", "head", "limit", "name", "ready_at", "spaced", "ticket", "timed")

    def __init__(self, name: str) -> None:
        self.name = name
        self.head: Any = None  # the rank of its best waiting request
        self.active = 0
        self.limit = 1
        self.spaced = True
        self.gate: int | None = None
        self.ready_at = 0.0
        self.timed = False
        self.ticket: Ticket | None = None


class Hosts:
    """Knows of a host's backlog only the rank of its first request, so that any store can sit behind it.

    A host is forgotten as soon as it has no backlog, no lease and no time to wait.
    """

    def __init__(self, lane_of: Callable[[Any], Any]) -> None:
        self._lane_of = lane_of  # the part of a rank that is level and priority; the rest is arrival
        self.shelved: set[str] = set()
        self._hosts: dict[str, Host] = {}
        # Tickets that a host no longer holds are skipped as they come up.
        self._ready: list[Ticket] = []
        # Hosts that are owed a ticket. Issuing waits for `best`, since a busy host changes many times before that.
        self._changed: dict[str, Host] = {}
        self._timers: list[tuple[float, str]] = []

    def __len__(self) -> int:
        return len(self._hosts)

    def _host(self, name: str) -> Host:
        host = self._hosts.get(name)
        if host is None:
            host = self._hosts[name] = Host(name)
        return host

    def head(self, name: str) -> Any:
        host = self._hosts.get(name)
        return None if host is None else host.head

    def set_head(self, name: str, head: Any) -> None:
        host = self._host(name)
        host.head = head
        self._review(host)

    def pace(self, pace: Pace, now: float) -> None:
        host = self._host(pace.host)
        host.limit = pace.concurrency
        host.spaced = pace.spaced
        if host.gate == pace.lease:
            host.gate = None
        if pace.free:
            host.active -= 1
        if pace.wait:
            host.ready_at = max(host.ready_at, now + pace.wait)
            if pace.shelve:
                self.shelved.add(host.name)
            if not host.timed:
                host.timed = True
                heappush(self._timers, (host.ready_at, host.name))
        self._review(host)

    def wake(self, now: float) -> None:
        timers = self._timers
        while timers and timers[0][0] <= now:
            host = self._hosts[heappop(timers)[1]]
            if host.ready_at > now:
                heappush(timers, (host.ready_at, host.name))
            else:
                host.timed = False
                self.shelved.discard(host.name)
                self._review(host)

    def next_wake(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def best(self) -> Host | None:
        """The ready host with the best ticket."""
        ready, changed = self._ready, self._changed
        while ready and ((host := self._hosts.get(ready[0][3])) is None or host.ticket is not ready[0]):
            heappop(ready)
        if not ready and len(changed) == 1:
            # With nobody to compete with, it needs no ticket.
            (host,) = changed.values()
            return host
        for host in changed.values():
            host.ticket = (self._lane_of(host.head), host.active, host.head, host.name)
            heappush(ready, host.ticket)
        changed.clear()
        if len(ready) > 2 * len(self._hosts) + _SPARE_TICKETS:
            ready[:] = sorted(host.ticket for host in self._hosts.values() if host.ticket)
        return self._hosts[ready[0][3]] if ready else None

    def take(self, host: Host, lease: int, head: Any) -> bool:
        """Give a slot to `lease`, leaving `head` first in line. Returns whether the lease gates the host."""
        host.active += 1
        host.head = head
        if host.spaced:
            host.gate = lease
        self._review(host)
        return host.spaced

    def grant_turns(self, turns: list[Lease], slots: int, ids: Iterator[int]) -> list[Lease]:
        granted: list[Lease] = []
        for turn in turns:
            if len(granted) >= slots:
                break
            host = self._host(turn.host)
            # A turn on a shelved host is let through, to be told so instead of waiting.
            if _has_room(host) or host.name in self.shelved:
                turn.id = next(ids)
                turn.gated = self.take(host, turn.id, host.head)
                granted.append(turn)
        return granted

    def reset(self) -> None:
        """Between runs: no slot is in use, and shelved hosts get a new chance. Other waits still hold."""
        for name in self.shelved:
            self._hosts[name].ready_at = 0.0
        self.shelved.clear()
        self._timers = sorted((host.ready_at, host.name) for host in self._hosts.values() if host.timed)
        for host in list(self._hosts.values()):
            host.active, host.gate, host.spaced = 0, None, True
            self._review(host)

    def _review(self, host: Host) -> None:
        host.ticket = None
        if host.head is not None and _has_room(host):
            self._changed[host.name] = host
            return
        self._changed.pop(host.name, None)
        if host.head is None and not host.active and not host.timed:
            del self._hosts[host.name]


def _has_room(host: Host) -> bool:
    return host.active < host.limit and host.gate is None and not host.timed
