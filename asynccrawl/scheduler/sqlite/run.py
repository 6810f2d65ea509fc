"""A run on a state file, as the loop sees it: it leases from memory, and writes outcomes behind, in groups.

A request stays in the file until the transaction that holds its outcome, links and items. Links are leased and items
are read only once they are in the file. So whatever a kill takes away is simply done again.
"""

import asyncio
from collections import Counter
from itertools import count
from pathlib import Path
from time import monotonic, time

from ...disk import DiskThread
from ...job import Again, Job, Lease, Pace
from ...urls import host_of
from ..journal import JOURNAL_ITEMS, Journal
from ..records import unpack_job
from ..store import Changes, Committed, Demand, Done, Grant, Opened, Order, Settings, StateError
from .clerk import Clerk, Result, Resumed, Step
from .file import sync_log
from .keys import KeyLog
from .rows import fingerprint, lane_of, level_of, priority_of
from .window import Window

# How long an outcome waits for company, and how often the file is looked at for what others have added.
LINGER = 0.025
POLL = 0.25
# After a kill, this many leases are written down before they start, so that a request that kills at once is caught.
WATCHED_LEASES = 1000
_SHORTEST_KEPT_REST = 1.0
_SAVES_A_SYNC = 16


class _Group:
    """A step, and what leasing must know of it until it is saved."""

    def __init__(self) -> None:
        self.step = Step()
        self.result = Result()
        self.saved = asyncio.Event()
        self.is_needed = False
        self.is_urgent = False
        self.finished = 0  # requests that will be pending no more
        self.hosts: set[str] = set()  # that may gain a request
        self.best = "~"  # no rank that it brings is better
        self.item_keys: set[bytes | None] = set()


class Run:
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path
        self._clerk = Clerk(path, settings)
        self._settings = settings
        self._disk = DiskThread()
        self._syncer = DiskThread()
        self._syncing: asyncio.Future[None] | None = None
        self._saves = 0  # since the last sync
        self._window = Window()
        self._journal = Journal()
        self._ids = count(1)
        self._leased: dict[int, tuple[str, Job]] = {}
        self._open = _Group()
        self._saving: _Group | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._looked = monotonic()
        self._error: BaseException | None = None
        self._latest = Result()
        self._untold = Committed(0, 0)
        self._facts: dict[str, bytes | None] = {}
        self._slots = 1  # the most that were asked for, which bounds the outcomes that a kill can undo
        self._alone: int | None = None
        self._order: Order | None = None
        self._paused = False
        self._starved = False  # more could be leased once the file has been written and read

    async def open(self, log: KeyLog) -> Opened:
        resumed: Resumed = await self._disk.run(self._clerk.open, log)
        self._journal, self._processed, self._suspects = resumed.journal, resumed.processed, resumed.suspects
        self._watched = WATCHED_LEASES if resumed.killed else 0
        self._apply(resumed.result)
        for host, until in resumed.rests:
            self._window.hosts.pace(Pace(0, host, 1, True, max(until - time(), 1e-6), False), monotonic())
        return resumed.opened

    def _check(self) -> None:
        if self._error is not None:
            raise self._error

    def _need_save(self, urgent: bool) -> _Group:
        group = self._open
        group.is_needed = True
        group.is_urgent |= urgent
        if self._saving is None and self._error is None:
            if group.is_urgent:
                self._begin_save()
            elif self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(LINGER, self._begin_save)
        return group

    async def _save(self, urgent: bool = True) -> Result:
        self._check()
        group = self._need_save(urgent)
        await group.saved.wait()
        self._check()
        return group.result

    def _begin_save(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        self._saving, self._open = self._open, _Group()
        step = self._saving.step
        step.flight = [place for place, _ in self._leased.values()]
        step.paused = self._paused
        step.wanted, step.share = self._window.wanted(), self._window.share
        self._looked = monotonic()
        self._disk.run(self._clerk.step, step).add_done_callback(self._end_save)
        self._saves += bool(step.outcomes or step.entries)
        if self._saves >= _SAVES_A_SYNC and (self._syncing is None or self._syncing.done()):
            self._saves, self._syncing = 0, self._syncer.run(sync_log, self._path)

    def _end_save(self, future: asyncio.Future[Result]) -> None:
        group, self._saving = self._saving, None
        assert group is not None
        before = self._latest
        try:
            result = group.result = future.result()
            self._apply(result)
        except BaseException as error:
            self._error = error
            self._open.saved.set()
            self._settings.wake()
        else:
            self._window.out.difference_update([outcome[0] for outcome in group.step.outcomes])
            has_news = result.lines or result.facts or result.order
            if result.growth or result.fills or has_news or result.asleep != before.asleep:
                self._settings.wake()
            if self._open.is_needed:
                self._need_save(urgent=False)
        group.saved.set()

    def _apply(self, result: Result) -> None:
        window, untold = self._window, self._untold
        for fill in result.fills:
            window.fill(*fill)
        for host, (first, levels) in result.lines.items():
            window.reset(host, first, levels)
        # Gains first, so that a host is not forgotten in between.
        for (host, level), rows in result.growth.most_common():
            if rows:
                window.grow(host, level, rows)
        window.put(result.queued)
        self._journal.extend(result.items)
        self._facts |= result.facts
        untold.accepted += result.committed.accepted
        untold.duplicates += result.committed.duplicates
        untold.repeats += result.committed.repeats
        self._latest = result
        if result.order and self._order != "stop":
            self._order, self._paused = result.order, result.order == "pause"

    def _tell(self) -> Committed:
        untold, self._untold = self._untold, Committed(0, 0)
        return untold

    async def commit(self, changes: Changes) -> Committed:
        self._check()
        now, group, step = monotonic(), self._open, self._open.step
        for pace in changes.paces:
            self._window.hosts.pace(pace, now)
            if pace.wait >= _SHORTEST_KEPT_REST:
                step.rests[pace.host] = 0.0 if pace.shelve else time() + pace.wait
        for name, fact in changes.facts.items():
            step.facts[name] = fact
            self._facts.pop(name, None)
        for outcome in changes.outcomes:
            place, job = self._leased.pop(outcome.lease.id)
            step.outcomes.append((place, job, outcome.verdict))
            self._foresee(group, job, outcome.verdict)
        if changes.entries:
            step.entries += changes.entries
            await self._save()
        elif step.outcomes or step.facts or step.rests:
            self._need_save(urgent=len(step.outcomes) >= 2 * self._slots)
        return self._tell()

    def _foresee(self, group: _Group, job: Job, verdict: object) -> None:
        by_level = self._settings.by_level
        if isinstance(verdict, Again):
            if not verdict.wait:
                group.hosts.add(host_of(verdict.job.target))
                group.best = min(group.best, lane_of(verdict.job, by_level))
            return
        if self._suspects:
            self._suspects.discard(fingerprint(job))
        group.finished += not (job.key and job.field("every"))
        if isinstance(verdict, Done):
            self._processed += 1
            if verdict.keys:
                group.item_keys.update(verdict.keys)
            if verdict.entries:
                group.hosts.update([entry.host for entry in verdict.entries])
                # Plain links of one page share a lane.
                jobs = [verdict.entries[0].job, *(entry.job for entry in verdict.entries if entry.job.fields)]
                if jobs[0].fields:
                    jobs.append(Job("", jobs[0].depth))
                group.best = min(group.best, *(lane_of(found, by_level) + "~" for found in jobs))

    def _unsaved(self) -> list[_Group]:
        return [group for group in (self._saving, self._open) if group is not None and group.step.outcomes]

    async def lease(self, demand: Demand) -> Grant:
        self._check()
        window, hosts = self._window, self._window.hosts
        self._slots = max(self._slots, demand.slots)
        if self._order is None:
            self._paused = demand.paused
        if demand.last:
            await self._save()
        elif self._saving is not None and len(self._open.step.outcomes) >= 3 * self._slots:
            await self._saving.saved.wait()
            self._check()
        hosts.wake(monotonic())
        turns = hosts.grant_turns(demand.turns, demand.slots, self._ids)
        room = min(demand.count, demand.slots - len(turns))
        leases = self._take(room, demand.more_roots)
        # The crawl may be about to end, which only the file can tell.
        is_quiet = not self._leased and (self._unsaved() or self._pending() == window.shelved().total())
        if not leases and not demand.last and (self._starved or is_quiet):
            await self._save()
            hosts.wake(monotonic())
            leases = self._take(room, demand.more_roots)
        if leases and (self._watched > 0 or self._alone in self._leased):
            self._watched -= len(leases)
            await self._save()

        now, due = monotonic(), self._latest.due
        if self._starved or self._is_due() or now - self._looked >= POLL:
            self._need_save(urgent=True)
        waits = [POLL]
        if due is not None:
            waits.append(max(0.0, due - time()))
        if (timer := hosts.next_wake()) is not None:
            waits.append(timer - now)
        pending, shelved = self._pending(), window.shelved().total()
        idle = pending == shelved and self._journal.is_written and not (demand.seeding or self._unsaved())
        spent = self._settings.max_pages is not None and self._processed >= self._settings.max_pages
        facts, self._facts = self._facts, {}
        order, self._order = self._order, None
        return Grant(leases, turns, min(waits), pending, shelved, idle, spent, facts, self._tell(), order)

    def _pending(self) -> int:
        return self._window.size + self._latest.asleep - sum(group.finished for group in self._unsaved())

    def _is_due(self) -> bool:
        return self._latest.due is not None and self._latest.due <= time()

    def _take(self, room: int, more_roots: bool) -> list[Lease]:
        window, leased, settings = self._window, self._leased, self._settings
        self._starved = False
        if settings.max_pages is not None:
            room = min(room, settings.max_pages - self._processed - len(leased))
        if room <= 0 or self._journal.is_full or self._order in ("pause", "stop"):
            return []
        unsaved = self._unsaved()
        best_unsaved = min((group.best for group in unsaved), default="~")
        deepest = self._deepest(more_roots) if settings.by_level else None
        leases: list[Lease] = []
        while len(leases) < room and self._alone not in leased:
            host = window.hosts.best()
            if host is None:
                gaining = (name for group in unsaved for name in group.hosts)
                self._starved = self._is_due() or any(window.hosts.head(name) is None for name in gaining)
                break
            row = window.first(host)
            if row is None or row[0] > best_unsaved:
                self._starved = True
                break
            if deepest is not None and level_of(row[0]) > deepest:
                self._starved = bool(unsaved) or self._is_due()
                break
            job, number = unpack_job(row[1]), next(self._ids)
            if self._suspects and fingerprint(job) in self._suspects:
                if leased:
                    break
                self._alone = number
            place, gated = window.take(host, number)
            leased[number] = place, job
            leases.append(Lease(number, host.name, job, gated, priority_of(row[0]) if job.fields else 0))
        return leases

    def _deepest(self, more_roots: bool) -> int:
        if more_roots:
            return 0
        levels: Counter[int] = self._window.levels - self._window.shelved()
        if self._latest.asleep_level is not None:
            levels[self._latest.asleep_level] += 1
        return min(levels, default=0)

    async def claim(self, key: bytes, owner: bytes) -> bool:
        claims = self._open.step.claims
        claims.append((key, owner))
        number = len(claims) - 1
        return (await self._save()).claimed[number]

    async def known_items(self, keys: list[bytes]) -> set[bytes]:
        unsaved = {key for group in self._unsaved() for key in keys if key in group.item_keys}
        return unsaved | await self._disk.run(self._clerk.known_items, keys)

    def unwritten(self) -> tuple[int, bool]:
        return len(self._journal.lines), self._journal.is_full

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        if not self._journal.read(output, 1)[1] and (unsaved := self._unsaved()) and self._error is None:
            await unsaved[-1].saved.wait()
        self._check()
        return self._journal.read(output, limit)

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        self._open.step.cursors[output] = position, mark
        await self._save(urgent=not self._leased or len(self._journal.lines) > JOURNAL_ITEMS // 4)
        self._journal.advance(output, position, mark)

    async def finish(self, ended: bool) -> None:
        if self._error is None:
            self._leased.clear()
            self._open.step.ended = ended
            await self._save()

    async def release(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._error = self._error or StateError("The crawl has ended")
        self._open.saved.set()
        try:
            await self._syncer.close()
            await self._disk.run(self._clerk.close)
        finally:
            await self._disk.close()
