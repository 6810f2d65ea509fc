"""Looking at and steering a crawl whose state is in memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from time import monotonic, time
from typing import TYPE_CHECKING

from ..job import Failed, Job
from ..urls import host_of
from .admin import KeptFailure, Node, Recurring, Summary, general_cause, node_name, tallied
from .store import Entry, Order, StateError

if TYPE_CHECKING:
    from .memory import MemoryStore


class MemoryAdmin:
    def __init__(self, store: "MemoryStore") -> None:
        self._store = store

    async def summary(self, hosts: int) -> Summary:
        store = self._store
        backlogs = store.backlog.sizes() + Counter(lease.host for lease in store.leased.values())
        recurring = sum(job is not None for job in store.recurring.values())
        counts = (store.pending, len(store.journal.lines), len(store.failures), recurring)
        paused = store.running and store.paused
        return Summary(store.running, *counts, *tallied(store.days), dict(backlogs.most_common(hosts)), paused)

    async def nodes(self) -> list[Node]:
        store = self._store
        now, before = tallied(store.days)[0], tallied(store.days_before_run)[0]
        counts = (now.pages - before.pages, now.items - before.items, now.failed - before.failed)
        return [Node(node_name(), None, *counts, len(store.leased), 0.0)] if store.running else []

    async def order(self, order: Order) -> None:
        store = self._store
        if store.running and store.order != "stop":
            store.order, store.paused = order, order == "pause"
            store.settings.wake()

    def _failures(self, cause: str | None) -> Iterator[tuple[int, float, Job, Failed]]:
        return (kept for kept in self._store.failures.values() if cause in (None, general_cause(kept[3].cause)))

    async def failures(self, cause: str | None, after: int, limit: int) -> list[KeptFailure]:
        return list(islice((KeptFailure.of(*kept) for kept in self._failures(cause) if kept[0] > after), limit))

    async def causes(self) -> dict[str, int]:
        return dict(Counter(general_cause(failed.cause) for *_, failed in self._store.failures.values()).most_common())

    async def retry(self, ids: list[int] | None, cause: str | None) -> int:
        store, wanted = self._store, set(ids or ())
        chosen = [(number, job) for number, _, job, _ in self._failures(cause) if ids is None or number in wanted]
        for number, job in chosen:
            del store.failures[job.key or number]
            if job.key and (store.end_rest(job.key) is None if job.field("every") else job.key in store.revisits):
                continue
            store.queue(host_of(job.url), job.restarted(), None)
        store.settings.wake()
        return len(chosen)

    async def add(self, entries: list[Entry], facts: dict[str, bytes | None]) -> int:
        store = self._store
        store.facts |= facts
        if store.running:
            store.news |= facts
        store.settings.wake()
        return sum(store.accept(entry, monotonic()) for entry in entries)

    async def recurring(self) -> list[Recurring]:
        to_wall = time() - monotonic()
        dues = {job.key: due + to_wall for due, _, job, resting in self._store.sleeping if resting}
        return [Recurring.of(key, job, dues.get(key)) for key, job in self._store.recurring.items() if job]

    async def remove_recurring(self, keys: list[bytes]) -> int:
        store = self._store
        found = {key for key in keys if store.recurring.get(key)}
        for key in found:
            store.recurring[key] = None
            if store.end_rest(key) is not None:
                del store.recurring[key]
        store.settings.wake()
        return len(found)

    async def remember(self, requests: list[bytes], items: list[bytes]) -> None:
        for key in requests:
            if key not in self._store.seen:
                self._store.seen.add(key)
        self._store.known |= bool(requests)
        self._store.item_keys.update(items)

    async def forget_requests(self, key_of: Callable[[Job], bytes]) -> None:
        store = self._stopped()
        store.seen.clear()
        store.claims.clear()
        for job in chain(store.backlog.jobs(), (job for _, _, job, _ in store.sleeping)):
            store.seen.add(key_of(job))

    async def forget_items(self, key_of: Callable[[bytes], bytes | None]) -> None:
        store = self._stopped()
        store.item_keys = set(filter(None, map(key_of, store.journal.lines)))

    def _stopped(self) -> "MemoryStore":
        if self._store.running:
            raise StateError("What a crawl has seen cannot be rebuilt while it runs; stop it first")
        return self._store
