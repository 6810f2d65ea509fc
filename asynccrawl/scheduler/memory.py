"""The store that lives and dies with its process."""

import os
from collections import Counter
from heapq import heappop, heappush
from itertools import count
from time import monotonic

from ..job import Again, Job, Lease
from ..urls import host_of
from .backlog import Backlog
from .store import Changes, Committed, Demand, Done, Entry, Grant, Opened, Outcome, Seen, Settings

JOURNAL_ITEMS = 10_000
JOURNAL_BYTES = 16 * 2**20


class MemoryStore:
    def __init__(self, seen: Seen | None = None) -> None:
        self._seen: Seen = set[bytes]() if seen is None else seen
        self._crawl = os.urandom(8).hex()
        self._settings = Settings()
        self._backlog = Backlog(by_level=False)
        self._known = False
        self._claims: dict[bytes, bytes] = {}
        self._recurring: set[bytes] = set()
        # Due time, a tie-break, the job, and whether it is a recurring request between two rounds.
        self._sleeping: list[tuple[float, int, Job, bool]] = []
        self._leased: dict[int, Lease] = {}
        self._ids = count(1)
        self._unfinished: Counter[int] = Counter()  # by depth; kept only when going level by level
        self._processed = 0
        self._journal: list[bytes] = []
        self._journal_start = 0
        self._journal_bytes = 0
        self._cursors: dict[str, int] = {}
        self._marks: dict[str, bytes | None] = {}

    async def open(self, settings: Settings) -> Opened:
        if not self._known:
            self._backlog = Backlog(settings.by_level)
        elif settings.by_level != self._settings.by_level:
            raise ValueError("This scheduler's crawl began with another max_depth; give the spider a new Scheduler")
        self._settings = settings
        self._cursors = {name: self._cursors.get(name, self._journal_start) for name in settings.outputs}
        return Opened(self._crawl, self._known, dict(self._marks))

    async def commit(self, changes: Changes) -> Committed:
        now = monotonic()
        hosts = self._backlog.hosts
        for pace in changes.paces:
            hosts.pace(pace, now)
        entries = changes.entries.copy()
        for outcome in changes.outcomes:
            entries += self._settle(outcome, now)
        accepted = sum(self._accept(entry, now) for entry in entries)
        return Committed(accepted, len(entries) - accepted)

    def _accept(self, entry: Entry, now: float) -> bool:
        job = entry.job
        if job.fields and job.field("every"):
            if entry.key in self._recurring:
                return False
            self._recurring.add(entry.key)
        elif entry.key in self._seen and not job.field("revisit"):
            return False
        self._seen.add(entry.key)
        self._known = True
        if self._settings.by_level:
            self._unfinished[job.depth] += 1
        if job.fields and job.field("delay"):
            self._sleep(job, now + job.field("delay"))
        else:
            self._backlog.put(entry.host, job)
        return True

    def _settle(self, outcome: Outcome, now: float) -> list[Entry]:
        job = self._leased.pop(outcome.lease.id).job
        verdict = outcome.verdict
        if type(verdict) is Again:
            if verdict.wait:
                self._sleep(verdict.job, now + verdict.wait)
            else:
                self._backlog.put(host_of(verdict.job.target), verdict.job, front=True)
            return []
        if self._settings.by_level:
            self._unfinished[job.depth] -= 1
        if job.fields and job.field("every"):
            self._sleep(job.restarted(), now + job.field("every"), resting=True)
        if type(verdict) is not Done:
            return []
        self._processed += 1
        if self._cursors:
            self._journal += verdict.items
            self._journal_bytes += sum(map(len, verdict.items))
        return verdict.entries

    def _sleep(self, job: Job, until: float, resting: bool = False) -> None:
        heappush(self._sleeping, (until, next(self._ids), job, resting))

    async def lease(self, demand: Demand) -> Grant:
        now = monotonic()
        backlog, sleeping, max_pages = self._backlog, self._sleeping, self._settings.max_pages
        while sleeping and sleeping[0][0] <= now:
            _, _, job, resting = heappop(sleeping)
            if resting and self._settings.by_level:
                self._unfinished[job.depth] += 1
            backlog.put(host_of(job.target), job)
        backlog.hosts.wake(now)
        turns = backlog.hosts.grant_turns(demand.turns, demand.slots, self._ids)

        shelved = backlog.shelved() if backlog.hosts.shelved else None
        deepest = 0
        if self._settings.by_level and not demand.more_roots:
            deepest = min(self._unfinished - (shelved or Counter()), default=0)
        room = min(demand.count, demand.slots - len(turns))
        if max_pages is not None:
            room = min(room, max_pages - self._processed - len(self._leased))
        if len(self._journal) >= JOURNAL_ITEMS or self._journal_bytes >= JOURNAL_BYTES:
            room = 0
        leases: list[Lease] = []
        while len(leases) < room and (lease := backlog.take(next(self._ids), deepest)):
            self._leased[lease.id] = lease
            leases.append(lease)

        due = backlog.hosts.next_wake()
        if sleeping and (due is None or sleeping[0][0] < due):
            due = sleeping[0][0]
        pending = backlog.size + len(sleeping) + len(self._leased)
        set_aside = shelved.total() if shelved else 0
        idle = pending == set_aside and not self._journal and not demand.seeding
        spent = max_pages is not None and self._processed >= max_pages
        return Grant(leases, turns, None if due is None else due - now, pending, set_aside, idle, spent)

    async def claim(self, key: bytes, owner: bytes) -> bool:
        if key in self._seen:
            return self._claims.get(key) == owner
        self._seen.add(key)
        self._claims[key] = owner
        return True

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        position = self._cursors[output]
        offset = position - self._journal_start
        return position, self._journal[offset : offset + limit]

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        self._cursors[output] = position
        self._marks[output] = mark
        written = min(self._cursors.values()) - self._journal_start
        self._journal_bytes -= sum(map(len, self._journal[:written]))
        del self._journal[:written]
        self._journal_start += written

    async def close(self, ended: bool) -> None:
        for lease in reversed(self._leased.values()):
            self._backlog.put(lease.host, lease.job, front=True)
        self._leased.clear()
        self._backlog.hosts.reset()
        if ended:
            self._processed = 0
