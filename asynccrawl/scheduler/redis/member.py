"""A node while it is in a crawl. Each step is one script, so the node keeps nothing that the crawl needs."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from secrets import token_hex
from time import monotonic
from typing import Any

from ...job import Failed, Lease
from ..admin import node_name
from ..journal import JOURNAL_BYTES, JOURNAL_ITEMS
from ..store import Changes, Committed, Demand, Done, Grant, Opened, Settings, StateError
from .cursors import Cursors
from .link import Expired, Link
from .packing import Standings, lease_of, packed_entries, packed_facts, packed_outcomes, packed_paces
from .pulse import Pulse
from .scripts import JOIN, LOOKUP, PRESENCE, STEP, Reply
from .server import Server

log = logging.getLogger("asynccrawl")

# A node that is not heard from for this long has lost its leases.
LEASE_SECONDS = 10.0
# A request that this many nodes have died with goes alone from then on, and at more it is given up.
ALONE_AFTER = 2
GIVEN_UP_AFTER = 4

# Nothing tells a node what the others have done. It asks again soon after it last had news, and less often later.
_SOONEST, _LATEST = 0.005, 0.1
_TELL_OF_WAIT_AFTER = 3.0


class Member:
    def __init__(self, server: Server, settings: Settings) -> None:
        self._server = server
        self._settings = settings
        self._name = f"{node_name()}:{token_hex(3)}"
        self._pulse: Pulse | None = None
        self._steps = Link(server, settings.name, self._name, self._is_patient)
        # So that a step never waits behind a large read.
        self._aside = Link(server, settings.name, self._name, self._is_patient)
        self.cursors = Cursors(self._aside)
        self.journal_is_full = False
        self._known: dict[str, Any] = {}  # what Redis last said of the crawl, which shows if it has forgotten since
        self._next_id = 1
        self._lost = range(0)  # the leases that were held when this node last expired
        self._gates: set[int] = set()
        self._standings: Standings = {}
        self._news_at = self._joined_at = monotonic()
        self._told_of_wait = False
        self._totals = [0, 0, 0, 0]

    def _is_patient(self) -> bool:
        return self._pulse is not None and self._settings.is_patient()

    async def _ask_to_join(self, **ask: Any) -> Reply:
        settings = self._settings
        node: dict[str, Any] = {"name": self._name, "role": settings.role, "lasts": LEASE_SECONDS}
        node |= {"max_pages": settings.max_pages, "rules": dict.fromkeys(settings.rules, True)}
        return await self._steps.run(
            JOIN, once=True, node=node, outputs=settings.outputs, by_level=settings.by_level, **ask
        )

    async def join(self) -> Opened:
        settings = self._settings
        ask: dict[str, Any] = {"create": token_hex(8)}
        ask["awaits_master" if settings.role == "worker" else "fresh"] = settings.fresh
        refusal = None
        while b"crawl" not in (reply := await self._ask_to_join(**ask)):
            if b"wait_since" in reply:
                ask["since"], refusal = reply[b"wait_since"], None
                await asyncio.sleep(_LATEST / 2)
            elif refusal is not None:
                raise refusal
            else:
                try:
                    if settings.before_fresh is not None:
                        await settings.before_fresh()
                    ask["confirmed"] = True
                except Exception as error:
                    # It does not count if another node has begun the crawl, and its files, just now.
                    refusal = error
        self._pulse = Pulse(self._server, self._steps.prefix, self._name, LEASE_SECONDS / 10)
        self._known = {"crawl": reply[b"crawl"], "known_facts": 0}
        self.cursors.crawl, self.cursors.stop = reply[b"crawl"].decode(), reply[b"stop"]
        self._totals = reply[b"totals"]
        held = {
            output: self.cursors.hold(output, cursor)
            for output, cursor in zip(settings.outputs, reply[b"held"], strict=True)
            if cursor
        }
        marks = {output: cursor.mark for output, cursor in held.items() if cursor.was_advanced}
        marks |= dict.fromkeys(name for name in map(bytes.decode, reply[b"advanced"]) if name not in settings.outputs)
        elsewhere = set(settings.outputs) - set(held)
        return Opened(self.cursors.crawl, reply[b"known"], marks, elsewhere=elsewhere, alone=reply[b"alone"])

    async def _join_again(self) -> None:
        self._lost = range(1, self._next_id)
        self._gates.clear()
        self._standings.clear()
        self.cursors.lose_all()
        ask = {"crawl": self._known["crawl"], "steps": self._known.get("steps")}
        while since := (await self._ask_to_join(**ask)).get(b"wait_since"):
            ask["since"] = since
            await asyncio.sleep(_LATEST / 2)
        log.warning(
            "This node was silent for over %g s, so its requests have gone to others, and what it made of them is "
            "discarded. It carries on with new ones",
            LEASE_SECONDS,
        )

    async def step(self, changes: Changes, demand: Demand | None) -> tuple[Committed, Reply]:
        while True:
            lost = {outcome.lease.id for outcome in changes.outcomes if outcome.lease.id in self._lost}
            outcomes = [outcome for outcome in changes.outcomes if outcome.lease.id not in lost]
            entries = changes.entries.copy()
            for outcome in outcomes:
                if type(outcome.verdict) is Done:
                    entries += outcome.verdict.entries
            try:
                reply = await self._steps.run(
                    STEP,
                    once=True,
                    paces=packed_paces(changes.paces, self._lost, self._gates) or None,
                    outcomes=packed_outcomes(outcomes, self._standings) if outcomes else None,
                    entries=packed_entries(entries) if entries else None,
                    facts=packed_facts(changes.facts) or None,
                    demand=demand and self._packed_demand(demand),
                    **self._known,
                )
                break
            except Expired:
                await self._join_again()
        if self._gates:
            self._gates.difference_update([pace.lease for pace in changes.paces])
        for outcome in outcomes if self._standings else ():
            self._standings.pop(outcome.lease.id, None)
        self._learn(changes, reply)
        accepted = reply.get(b"accepted", 0)
        return Committed(accepted, len(entries) - accepted, reply.get(b"repeats", 0), lost), reply

    def _packed_demand(self, demand: Demand) -> dict[str, Any]:
        leads = self._settings.role != "worker"
        return {
            "slots": demand.slots,
            "count": demand.count,
            "turns": [turn.host for turn in demand.turns],
            "first_id": self._next_id,
            # While it may be given more seeds, its workers must stay too.
            "seeding": demand.seeding or (leads and self._settings.keep_alive),
            "rooting": demand.more_roots,
            "sowing": demand.sowing,
            "paused": demand.paused,
            "stopping": demand.stopping,
            "alone_after": ALONE_AFTER,
            "journal_items": JOURNAL_ITEMS,
            "journal_bytes": JOURNAL_BYTES,
        }

    def _learn(self, changes: Changes, reply: Reply) -> None:
        assert self._pulse is not None
        now = self._pulse.heard = monotonic()
        has_items = self._settings.outputs and reply[b"stop"] > self.cursors.stop
        if has_items or reply.get(b"rows") or reply.get(b"turns") or reply.get(b"facts"):
            self._news_at = now
        self.cursors.start, self.cursors.stop = reply[b"start"], reply[b"stop"]
        # A fact that this node had never had needs no forgetting, and one that it has just sent is the newest.
        is_first = not self._known["known_facts"]
        reply[b"facts"] = {
            name: None if fact is False else fact
            for raw, fact in reply.get(b"facts", ())
            if (name := raw.decode()) not in changes.facts and not (is_first and fact is False)
        }
        self._known = {"crawl": reply[b"crawl"], "steps": reply[b"steps"], "known_facts": reply[b"known_facts"]}

    def grant(self, demand: Demand, reply: Reply) -> Grant:
        turns = []
        for index, gated in reply[b"turns"]:
            turns.append(turn := demand.turns[index])
            turn.id, turn.gated = self._next_id, gated
            self._next_id += 1
            if gated:
                self._gates.add(turn.id)
        leases = [lease_of(row, id, self._standings) for id, row in enumerate(reply.get(b"rows", ()), self._next_id)]
        self._next_id += len(leases)
        for index in reply.get(b"gated", ()):
            leases[index].gated = True
            self._gates.add(leases[index].id)
        self.journal_is_full = reply[b"full"]
        self._tell_of_wait(reply)
        # An output gathers items for a while anyway, so a master need not ask as often as a node that downloads.
        soonest = _SOONEST if demand.count or demand.turns else 4 * _SOONEST
        wake_in = min(max((monotonic() - self._news_at) / 4, soonest), _LATEST, reply.get(b"due_in", _LATEST))
        return Grant(
            leases,
            turns,
            max(wake_in, 0.001),
            reply[b"pending"],
            reply[b"shelved"],
            reply.get(b"idle", False),
            reply.get(b"spent", False),
            reply[b"facts"],
            order=reply[b"order"].decode() if b"order" in reply else None,
            draining=bool(reply.get(b"draining")),
            doomed=self._doomed(leases),
            by_workers=self._by_workers(reply),
        )

    def _by_workers(self, reply: Reply) -> tuple[int, int, int] | None:
        if self._settings.role != "master":
            return None
        before, self._totals = self._totals, reply[b"totals"]
        pages, items, failed, _ = (now - then for now, then in zip(self._totals, before, strict=True))
        return pages, items, failed

    def _doomed(self, leases: list[Lease]) -> list[tuple[Lease, Failed]]:
        """Takes it out of `leases`. It comes alone, as every suspect does."""
        deaths = self._standings.get(leases[0].id, (0, 0))[1] if leases else 0
        if deaths < GIVEN_UP_AFTER:
            return []
        cause = f"{deaths} nodes died with this request in flight, the last {deaths - ALONE_AFTER} with no other"
        return [(leases.pop(), Failed(cause))]

    def _tell_of_wait(self, reply: Reply) -> None:
        if self._told_of_wait or monotonic() - max(self._news_at, self._joined_at) < _TELL_OF_WAIT_AFTER:
            return
        has_work = reply[b"pending"] and not (reply[b"full"] or reply.get(b"awaits"))
        if self._settings.role == "worker" and not (reply[b"led"] or has_work or reply.get(b"idle")):
            self._told_of_wait = True
            log.warning("%s has no master, so this worker waits for one", self._steps.shown)
        elif self._settings.role == "master" and reply[b"nodes"] == 1 and has_work:
            self._told_of_wait = True
            log.warning("%s has no worker, so this master waits for one", self._steps.shown)

    async def look_up(self, **ask: Any) -> Reply:
        return await self._aside.run(LOOKUP, crawl=self._known["crawl"], **ask)

    async def leave(self, ended: bool) -> None:
        # If Redis cannot be told, the leases run out by themselves.
        with suppress(StateError):
            await self._steps.run(PRESENCE, leave=True, ended=ended, writes=True)

    async def disconnect(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._steps.close)
            stack.push_async_callback(self._aside.close)
            if self._pulse is not None:
                await self._pulse.stop()
