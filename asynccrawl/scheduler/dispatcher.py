"""The Scheduler at work during one run: it moves batches between the store and the two queues."""

import asyncio
from collections.abc import Callable
from operator import countOf
from time import monotonic
from typing import Any

from ..job import Again, Dropped, Failed, Job, Lease, Pace
from ..report import Stats
from ..urls import host_of, origin_of
from .intake import Intake
from .queues import PageQueue, QueuedRequest
from .store import Changes, Committed, Demand, Done, Entry, Grant, Order, Outcome, Store, is_shared

ORIGIN_FACT = "origin "

_TIMER_GRAIN = 0.001
_LINGER = 0.02

Turns = list[tuple[asyncio.Future[Lease], Lease]]


def origin_facts(entries: list[Entry]) -> dict[str, bytes | None]:
    return {ORIGIN_FACT + origin_of(entry.job.url): b"" for entry in entries if entry.job.seed}


class Dispatcher:
    """Stages only note what happened; `pump` alone talks to the store, so that nothing ever waits for room in it."""

    def __init__(
        self,
        store: Store,
        intake: Intake,
        stats: Stats,
        learn: Callable[[dict[str, bytes | None]], None],
        *,
        concurrency: int,
        queue_size: int,
        keep_alive: bool,
    ) -> None:
        self.requests = asyncio.PriorityQueue[QueuedRequest](queue_size)
        self.pages = PageQueue(queue_size)
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.paused = False
        self.stopping = False
        self.holds = 0  # open seed sources, and whatever else must keep the crawl from ending
        self.more_roots = False
        self.sowing = False  # seeds are being read that must be stored before anything is leased
        self.shelved = 0
        self.starved_since: float | None = None  # downloaders have had nothing to do since then
        self.on_step: list[Callable[[bool], None]] = []  # told whether nothing but outputs is left to do
        self.on_outcomes: Callable[[list[Outcome]], None] | None = None  # set while somebody is watching
        self.on_stop: Callable[[], None] = lambda: None  # told when the store passes on an order to stop
        self.on_doomed: Callable[[Lease, Failed], None] = self.settle
        self.feeds_others = False  # the downloaders are on other nodes, so seeds are read as far ahead as they may be
        self._store = store
        self._shared = store if is_shared(store) else None
        self._intake = intake
        self._stats = stats
        self._learn = learn
        self._concurrency = concurrency
        self._keep_alive = keep_alive
        self._changes = Changes()
        self._woken = asyncio.Event()
        self._stored: list[asyncio.Future[None]] = []
        self._turns: dict[asyncio.Future[Lease], Lease] = {}
        self._revisiting: dict[int, bytes] = {}  # the `Job.key` of each unsettled lease that has one
        self._idle_downloaders = 0
        self._slots_in_use = 0
        self._unsettled = 0
        self._halting = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0

    def wake(self) -> None:
        self._woken.set()

    def add(self, entries: list[Entry]) -> None:
        for entry in entries if self._revisiting else ():
            if not entry.in_program and (key := entry.revisit_key()):
                entry.in_flight = countOf(self._revisiting.values(), key)
        self._changes.entries += entries
        self._changes.facts |= origin_facts(entries)
        self._woken.set()

    @property
    def backlog(self) -> int:
        return self._stats.pending + len(self._changes.entries)

    @property
    def in_flight(self) -> int:
        return self._slots_in_use - self.requests.qsize()

    @property
    def unsettled(self) -> int:
        return self._unsettled

    def remember(self, name: str, fact: bytes | None) -> None:
        self._changes.facts[name] = fact

    def stored(self) -> asyncio.Future[None]:
        """Done once the store holds all that was noted so far."""
        future = asyncio.get_running_loop().create_future()
        self._stored.append(future)
        self._woken.set()
        return future

    async def next_lease(self) -> Lease:
        self._idle_downloaders += 1
        self._woken.set()
        try:
            return (await self.requests.get())[2]
        finally:
            self._idle_downloaders -= 1
            self._woken.set()

    async def turn(self, job: Job) -> Lease:
        """A slot of the job's host for a fetch outside the backlog. It must be freed with a `Pace`."""
        future: asyncio.Future[Lease] = asyncio.get_running_loop().create_future()
        self._turns[future] = Lease(0, host_of(job.target), job)
        self._woken.set()
        try:
            return await future
        except asyncio.CancelledError:
            if future.done() and not future.cancelled():
                self._give_back(future.result())
            raise
        finally:
            self._turns.pop(future, None)

    @property
    def waits_for_a_host(self) -> bool:
        """A fetch wants its turn, and nothing is being downloaded."""
        return bool(self._turns) and not self._slots_in_use

    def _give_back(self, turn: Lease) -> None:
        self.pace(Pace(turn.id, turn.host, 1, True, 0, True))

    def pace(self, pace: Pace) -> None:
        self._changes.paces.append(pace)
        self._slots_in_use -= pace.free
        self._woken.set()

    def settle(self, lease: Lease, verdict: Done | Again | Failed | Dropped) -> None:
        self._changes.outcomes.append(Outcome(lease, verdict))
        if self._revisiting:
            self._revisiting.pop(lease.id, None)
        self._woken.set()

    def halt(self) -> None:
        """Make `pump` return after one last step."""
        self._halting = self.stopping = True
        self._woken.set()

    async def pump(self) -> None:
        try:
            while True:
                last = self._halting
                self._woken.clear()
                grant = await self._step()
                for notify in self.on_step:
                    notify(grant.pending == grant.shelved)
                if last:
                    return
                if not self.ended.done() and (reason := self._reason_to_end(grant)):
                    self.stopping = True
                    self.ended.set_result(reason)
                if grant.wake_in is not None:
                    self._wake_in(grant.wake_in)
                if self._intake.has_pushed:
                    self._woken.set()
                if self._woken.is_set():
                    await asyncio.sleep(0)
                await self._woken.wait()
                if self._shared is not None:
                    await self._linger()
        finally:
            if self._timer:
                self._timer.cancel()
            waiters: list[asyncio.Future[Any]] = [*self._stored, *self._turns]
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(RuntimeError("The crawl ended before this could be done"))

    async def _linger(self) -> None:
        """A step costs the server that all nodes share, so let changes gather until one would keep a stage waiting."""
        until = monotonic() + _LINGER
        while (left := until - monotonic()) > _TIMER_GRAIN and not (self._turns or self._stored or self.stopping):
            wants_leases = self._changes.paces or self._idle_downloaders > self.requests.qsize()
            if wants_leases and self.pages.qsize() <= self._concurrency // 2:
                return
            self._woken.clear()
            self._wake_in(left)
            await self._woken.wait()

    def _wake_in(self, seconds: float) -> None:
        due = monotonic() + seconds
        if self._timer is None or due < self._timer_due - _TIMER_GRAIN:
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(max(seconds, _TIMER_GRAIN), self._ring)
            self._timer_due = due

    def _ring(self) -> None:
        self._timer = None
        self._woken.set()

    async def _step(self) -> Grant:
        if pushed := self._intake.pushed_directly():
            self.add(pushed)
        changes, waiting = self._changes, len(self._stored)
        if self._shared is not None:
            self._changes = Changes()
            demand, turns = self._demand()
            committed, grant = await self._shared.step(changes, demand)
            self._committed(changes, committed)
            self._tell_stored(waiting)
            # What this node has noted meanwhile is newer.
            for name in grant.facts.keys() & self._changes.facts.keys():
                del grant.facts[name]
        else:
            if changes.paces or changes.outcomes or changes.entries or changes.facts:
                self._changes = Changes()
                self._committed(changes, await self._store.commit(changes))
            self._tell_stored(waiting)
            demand, turns = self._demand()
            grant = await self._store.lease(demand)
        self._granted(grant, demand, turns)
        return grant

    def _committed(self, changes: Changes, committed: Committed) -> None:
        stats = self._stats
        self._count(committed)
        self._unsettled -= len(changes.outcomes)
        if self.on_outcomes:
            self.on_outcomes(changes.outcomes)
        for outcome in changes.outcomes:
            verdict = outcome.verdict
            if outcome.lease.id in committed.lost:
                continue
            if type(verdict) is Done:
                stats.pages += 1
                stats.items += verdict.emitted
                if verdict.entries:
                    self._intake.stored(verdict)
            elif type(verdict) is Failed:
                stats.failed += 1
            elif type(verdict) is Dropped:
                stats.dropped[verdict.reason] += 1

    def _tell_stored(self, waiting: int) -> None:
        for future in self._stored[:waiting]:
            if not future.done():
                future.set_result(None)
        del self._stored[:waiting]

    def _count(self, committed: Committed) -> None:
        stats = self._stats
        stats.requests += committed.accepted
        stats.duplicates += committed.duplicates
        stats.items -= committed.repeats
        stats.dropped_items += committed.repeats

    def _demand(self) -> tuple[Demand, Turns]:
        free_slots = self._concurrency - self._slots_in_use
        turns = list(self._turns.items()) if free_slots > 0 and not self._halting else []
        count = 0
        if not (self.paused or self.stopping or self.sowing):
            queued = self.requests.qsize()
            count = min(self._idle_downloaders - queued, self.requests.maxsize - queued)
        changes = self._changes
        seeding = bool(self.holds or changes.entries)
        demand = Demand(free_slots, count, [turn for _, turn in turns], seeding, self.more_roots, self._halting)
        demand.paused, demand.stopping, demand.sowing = self.paused, self.stopping, self.sowing
        return demand, turns

    def _granted(self, grant: Grant, demand: Demand, turns: Turns) -> None:
        self._stats.pending, self.shelved = grant.pending, grant.shelved
        if grant.committed:
            self._count(grant.committed)
        if grant.facts:
            self._learn(grant.facts)
        self._slots_in_use += len(grant.leases) + len(grant.turns)
        self._unsettled += len(grant.leases)
        for lease in grant.leases:
            self.requests.put_nowait((-lease.priority, lease.id, lease))
            if lease.job.key:
                self._revisiting[lease.id] = lease.job.key
        for future, turn in turns if grant.turns else ():
            if turn.id:
                self._turns.pop(future, None)
                if future.done():
                    self._give_back(turn)
                else:
                    future.set_result(turn)
        for lease, failed in grant.doomed:
            self._slots_in_use += 1
            self._unsettled += 1
            self._give_back(lease)
            self.on_doomed(lease, failed)
        if grant.by_workers:
            self._stats.pages += grant.by_workers[0]
            self._stats.items += grant.by_workers[1]
            self._stats.failed += grant.by_workers[2]
        if grant.order:
            self._obey(grant.order)
        if grant.leases or (min(demand.count, demand.slots) <= 0 and not self.feeds_others):
            self.starved_since = None
        elif self.starved_since is None:
            self.starved_since = monotonic()

    def _obey(self, order: Order) -> None:
        if order == "stop":
            self.stopping = True
            self.on_stop()
        else:
            self.paused = order == "pause"
        self._woken.set()

    def _reason_to_end(self, grant: Grant) -> str | None:
        if self._unsettled or grant.draining:
            return None
        # Seeds may have come in while the store was answering.
        if grant.idle and not (self._keep_alive or self.holds or self._changes.entries or self._intake.has_pushed):
            return "hosts_down" if grant.shelved else "finished"
        if grant.spent:
            return "max_pages" if grant.pending or self.holds else "finished"
        return "stopped" if self.stopping else None
