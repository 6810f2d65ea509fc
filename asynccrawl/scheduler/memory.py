"""The store that lives and dies with its process."""

import os
from collections import Counter
from contextlib import AbstractAsyncContextManager, nullcontext
from heapq import heapify, heappop, heappush
from itertools import count, repeat
from time import monotonic, time
from typing import TYPE_CHECKING

from ..job import Again, Failed, Job, Lease
from ..urls import host_of
from .backlog import Backlog
from .depths import depth_key, is_nearer
from .exact import ExactKeys
from .journal import Journal
from .store import (
    Changes,
    Committed,
    Demand,
    Done,
    Entry,
    Grant,
    Opened,
    Order,
    Outcome,
    Seen,
    Settings,
    StateError,
    day_of,
)
from .unique import without_repeats

if TYPE_CHECKING:
    from .admin import Admin


class MemoryStore:
    """The attributes without an underscore are shared with `MemoryAdmin`."""

    def __init__(self, seen: Seen | None = None) -> None:
        self.seen: Seen = ExactKeys() if seen is None else seen
        self.settings = Settings()
        self.running = False
        self.paused = False
        self.order: Order | None = None
        self.days_before_run: dict[int, list[int]] = {}
        self._ids = count(1)
        self._begin()

    def _begin(self) -> None:
        self._crawl = os.urandom(8).hex()
        self.known = False
        self.deepest = 0  # of all that was accepted level by level
        self._processed = 0
        self._unfinished: Counter[int] = Counter()  # by depth; kept only when going level by level
        self.revisits: Counter[bytes] = Counter()  # the pending seeds that are marked `revisit`
        self._offered: set[bytes] = set()  # such seeds that the program has had its fetch of, or will have
        self.backlog = Backlog(by_level=False)
        self.claims: dict[bytes, bytes] = {}
        self.recurring: dict[bytes, Job | None] = {}  # None once it is removed, until its last round is over
        # Due time, a tie-break, the job, and whether it is a recurring request between two rounds.
        self.sleeping: list[tuple[float, int, Job, bool]] = []
        self.leased: dict[int, Lease] = {}
        self.journal = Journal()
        self.item_keys: set[bytes] = set()
        self.failures: dict[bytes | int, tuple[int, float, Job, Failed]] = {}  # by `Job.key`, or else by id
        self.days: dict[int, list[int]] = {}
        self.facts: dict[str, bytes | None] = {}
        self.news: dict[str, bytes | None] = {}  # the facts that the next grant carries

    def admin(self, name: str | None, create: bool) -> AbstractAsyncContextManager["Admin"]:
        from .memory_admin import MemoryAdmin

        return nullcontext(MemoryAdmin(self))

    async def open(self, settings: Settings) -> Opened:
        if self.running:
            raise StateError("Another spider is running on this scheduler; give each spider its own")
        if settings.fresh:
            if self.known:
                self.seen.clear()
            self._begin()
        if settings.by_level != self.settings.by_level or settings.fresh:
            self._reorder(settings.by_level)
        self.settings, self.running = settings, True
        self.paused, self.order = False, None
        self.days_before_run = {day: counts.copy() for day, counts in self.days.items()}
        self.journal.follow(settings.outputs)
        self.news = {name: fact for name, fact in self.facts.items() if fact is not None}
        return Opened(self._crawl, self.known, dict(self.journal.marks))

    def _reorder(self, by_level: bool) -> None:
        waiting = list(self.backlog.jobs())
        self.backlog = Backlog(by_level)
        for job in waiting:
            self.backlog.put(host_of(job.target), job)
        waiting += [job for _, _, job, resting in self.sleeping if not resting]
        self._unfinished = Counter(job.depth for job in waiting if by_level)

    async def commit(self, changes: Changes) -> Committed:
        now = monotonic()
        hosts = self.backlog.hosts
        for pace in changes.paces:
            hosts.pace(pace, now)
        for name, fact in changes.facts.items():
            self.facts[name] = fact
            self.news.pop(name, None)
        entries = changes.entries.copy()
        repeats = 0
        if changes.outcomes:
            today = self.days.setdefault(day_of(time()), [0, 0, 0, 0])
            for outcome in changes.outcomes:
                if done := self._settle(outcome, now, today):
                    entries += done.entries
                    lines, repeated = without_repeats(done, (), self.item_keys)
                    repeats += repeated
                    today[1] += done.emitted - repeated
                    if lines and self.journal.outputs:
                        self.journal.extend(lines)
        accepted = sum(map(self.accept, entries, repeat(now)))
        return Committed(accepted, len(entries) - accepted, repeats)

    def accept(self, entry: Entry, now: float) -> bool:
        job, is_seen = entry.job, entry.key in self.seen
        if not (entry.is_admitted(is_seen, self._starts_to_recur, self._is_revisited) if job.fields else not is_seen):
            if not (self.settings.by_level and is_nearer(entry, self.deepest, self.seen)):
                return False
            job.links_only = True
        if not is_seen:
            self.seen.add(entry.key)
        if self.settings.by_level and (job.links_only or (job.depth and not is_seen)):
            self.seen.add(depth_key(entry.key, job.depth))
            self.deepest = max(self.deepest, job.depth)
        self.known = True
        self.queue(entry.host, job, now + job.field("delay") if job.fields and job.field("delay") else None)
        return True

    def _is_revisited(self, key: bytes, in_program: bool, in_flight: int) -> bool:
        if in_program:
            if key in self._offered:
                return False
            self._offered.add(key)
        return self.revisits[key] <= in_flight

    def queue(self, host: str, job: Job, until: float | None) -> None:
        if self.settings.by_level:
            self._unfinished[job.depth] += 1
        if job.key and not job.field("every"):
            self.revisits[job.key] += 1
        if until is None:
            self.backlog.put(host, job)
        else:
            self._sleep(job, until)

    def _starts_to_recur(self, key: bytes, job: Job) -> bool:
        """If it does so already, a seed's new period and fields replace those that it had."""
        is_new, old = key not in self.recurring, self.recurring.get(key)
        if old is None or (job.seed and job != old):
            self.recurring[key] = job
            if old is not None and (due := self.end_rest(key)) is not None:
                self._sleep(job, due - old.field("every") + job.field("every"), resting=True)
        return is_new

    def end_rest(self, key: bytes) -> float | None:
        """If a recurring request is between two rounds, take it out of its wait, and say when that was to end."""
        for place, (due, _, job, resting) in enumerate(self.sleeping):
            if resting and job.key == key:
                del self.sleeping[place]
                heapify(self.sleeping)
                return due
        return None

    def _settle(self, outcome: Outcome, now: float, today: list[int]) -> Done | None:
        job = self.leased.pop(outcome.lease.id).job
        verdict = outcome.verdict
        if type(verdict) is Again:
            verdict.job.key = job.key
            if verdict.wait:
                self._sleep(verdict.job, now + verdict.wait)
            else:
                self.backlog.put(host_of(verdict.job.target), verdict.job, front=True)
            return None
        if self.settings.by_level:
            self._unfinished[job.depth] -= 1
        if job.key:
            self._end_round(job.key, job, now)
        if type(verdict) is Done:
            self._processed += 1
            today[0] += 1
            return verdict
        if type(verdict) is Failed:
            number = next(self._ids)
            self.failures[job.key or number] = (number, time(), job, verdict)
        today[2 if type(verdict) is Failed else 3] += 1
        return None

    def _end_round(self, key: bytes, job: Job, now: float) -> None:
        self.failures.pop(key, None)
        if not job.field("every"):
            self.revisits[key] -= 1
            if not self.revisits[key]:
                del self.revisits[key]
        elif (next_round := self.recurring[key]) is None:
            del self.recurring[key]
        else:
            self._sleep(next_round, now + next_round.field("every"), resting=True)

    def _sleep(self, job: Job, until: float, resting: bool = False) -> None:
        heappush(self.sleeping, (until, next(self._ids), job, resting))

    @property
    def pending(self) -> int:
        return self.backlog.size + len(self.sleeping) + len(self.leased)

    async def lease(self, demand: Demand) -> Grant:
        now = monotonic()
        backlog, sleeping, max_pages = self.backlog, self.sleeping, self.settings.max_pages
        while sleeping and sleeping[0][0] <= now:
            _, _, job, resting = heappop(sleeping)
            if resting and self.settings.by_level:
                self._unfinished[job.depth] += 1
            backlog.put(host_of(job.target), job)
        backlog.hosts.wake(now)
        turns = backlog.hosts.grant_turns(demand.turns, demand.slots, self._ids)

        shelved = backlog.shelved() if backlog.hosts.shelved else None
        deepest = 0
        if self.settings.by_level and not demand.more_roots:
            deepest = min(self._unfinished - (shelved or Counter()), default=0)
        room = min(demand.count, demand.slots - len(turns))
        if max_pages is not None:
            room = min(room, max_pages - self._processed - len(self.leased))
        order, self.order = self.order, None
        if order is None:
            self.paused = demand.paused
        if self.journal.is_full or order in ("pause", "stop"):
            room = 0
        leases: list[Lease] = []
        while len(leases) < room and (lease := backlog.take(next(self._ids), deepest)):
            self.leased[lease.id] = lease
            leases.append(lease)

        due = backlog.hosts.next_wake()
        if sleeping and (due is None or sleeping[0][0] < due):
            due = sleeping[0][0]
        pending = self.pending
        set_aside = shelved.total() if shelved else 0
        idle = pending == set_aside and self.journal.is_written and not demand.seeding
        spent = max_pages is not None and self._processed >= max_pages
        news, self.news = self.news, {}
        wake_in = None if due is None else due - now
        return Grant(leases, turns, wake_in, pending, set_aside, idle, spent, news, order=order)

    async def claim(self, key: bytes, owner: bytes) -> bool:
        if key in self.seen:
            return self.claims.get(key) == owner
        self.seen.add(key)
        self.claims[key] = owner
        return True

    async def known_items(self, keys: list[bytes]) -> set[bytes]:
        return self.item_keys.intersection(keys)

    def unwritten(self) -> tuple[int, bool]:
        return len(self.journal.lines), self.journal.is_full

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        return self.journal.read(output, limit)

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        self.journal.advance(output, position, mark)

    async def close(self, ended: bool) -> None:
        for lease in reversed(self.leased.values()):
            self.backlog.put(lease.host, lease.job, front=True)
        self.leased.clear()
        self.backlog.hosts.reset()
        self.running = False
        if ended:
            self._processed = 0
            self._offered &= self.revisits.keys()
