"""Looking at and steering a crawl through a connection of its own. A running crawl finds the changes in the file."""

from collections.abc import Callable
from pathlib import Path
from time import time
from typing import Any, Self, TypeVar

from ...disk import DiskThread
from ...job import Job
from ..admin import KeptFailure, Node, Recurring, Summary, tallied
from ..records import unpack_failed, unpack_job
from ..store import Entry, Order, StateError
from .file import connect, explained, for_rows
from .keys import KeyLog
from .ledger import Ledger
from .lock import CrawlLock

T = TypeVar("T")

# A transaction keeps the crawl's own waiting, so long work is cut up.
_AT_ONCE = 2000


class SqliteAdmin:
    def __init__(self, path: Path, create: bool) -> None:
        self._path = path
        self._create = create

    async def __aenter__(self) -> Self:
        self._disk = DiskThread()
        try:
            await self._disk.run(self._connect)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._disk.run(self._disconnect)
        finally:
            await self._disk.close()

    def _connect(self) -> None:
        with explained(self._path):
            self._ledger = Ledger(connect(self._path, self._create), KeyLog(), outsider=True)

    def _disconnect(self) -> None:
        if hasattr(self, "_ledger"):
            self._ledger.db.close()

    async def _transact(self, work: Callable[[Ledger], T], *, write: bool = True) -> T:
        def transact() -> T:
            with explained(self._path), self._ledger.transaction(write=write):
                return work(self._ledger)

        return await self._disk.run(transact)

    async def _select(self, statement: str, *values: object) -> list[Any]:
        return await self._transact(lambda ledger: ledger.db.execute(statement, values).fetchall(), write=False)

    async def summary(self, hosts: int) -> Summary:
        def read(ledger: Ledger) -> Summary:
            db, header = ledger.db, ledger.header
            waiting, failures, recurring = db.execute(
                "SELECT (SELECT coalesce(sum(waiting), 0) FROM hosts), (SELECT count(*) FROM failures), "
                "(SELECT count(job) FROM recurring)"
            ).fetchone()
            busiest = "SELECT host, sum(waiting) AS n FROM hosts GROUP BY host HAVING n ORDER BY n DESC, host LIMIT ?"
            running = CrawlLock(self._path).is_held()
            return Summary(
                running,
                waiting + header.asleep,
                header.journal_stop - header.journal_start,
                failures,
                recurring,
                *tallied({day: counts for day, *counts in db.execute("SELECT * FROM days")}),
                dict(db.execute(busiest, (hosts,))),
                running and header.paused,
            )

        return await self._transact(read, write=False)

    async def nodes(self) -> list[Node]:
        def read(ledger: Ledger) -> list[Node]:
            header = ledger.header
            if not (header.node and CrawlLock(self._path).is_held()):
                return []
            pages, items, failed, _ = header.counts
            return [Node(header.node, None, pages, items, failed, len(header.flight), max(0.0, time() - header.heard))]

        return await self._transact(read, write=False)

    async def order(self, order: Order) -> None:
        def give(ledger: Ledger) -> None:
            if ledger.header.order != "stop":
                ledger.header.order, ledger.header.paused = order, order == "pause"

        await self._transact(give)

    async def failures(self, cause: str | None, after: int, limit: int) -> list[KeptFailure]:
        select = f"SELECT id, at, job, failed FROM failures WHERE {_of_cause(cause)} AND id > ?2 ORDER BY id LIMIT ?3"
        return [
            KeptFailure.of(number, at, unpack_job(job), unpack_failed(failed))
            for number, at, job, failed in await self._select(select, cause, after, limit)
        ]

    async def causes(self) -> dict[str, int]:
        return dict(await self._select("SELECT cause, count(*) FROM failures GROUP BY cause ORDER BY 2 DESC, min(id)"))

    async def retry(self, ids: list[int] | None, cause: str | None) -> int:
        # Chosen first, since a running crawl may fail them again while this goes on.
        chosen = await self._select(f"SELECT id FROM failures WHERE {_of_cause(cause)} ORDER BY id", cause)
        if ids is not None:
            wanted = set(ids)
            chosen = [row for row in chosen if row[0] in wanted]

        def retry_some(ledger: Ledger) -> int:
            some = chosen[:_AT_ONCE]
            del chosen[:_AT_ONCE]
            jobs = for_rows(ledger.db, "SELECT job FROM failures WHERE id IN ({}) ORDER BY id", some)
            for_rows(ledger.db, "DELETE FROM failures WHERE id IN ({})", some)
            for job in jobs:
                ledger.queue_again(unpack_job(job))
            return len(jobs)

        retried = 0
        while chosen:
            retried += await self._transact(retry_some)
        return retried

    async def add(self, entries: list[Entry], facts: dict[str, bytes | None]) -> int:
        def add(ledger: Ledger) -> int:
            ledger.keep_facts(facts)
            return ledger.accept(entries)

        return await self._transact(add)

    async def recurring(self) -> list[Recurring]:
        rows = await self._select(
            "SELECT key, recurring.job, due FROM recurring LEFT JOIN sleeping ON resting = key "
            "WHERE recurring.job IS NOT NULL ORDER BY recurring.rowid"
        )
        return [Recurring.of(key, unpack_job(job), due) for key, job, due in rows]

    async def remove_recurring(self, keys: list[bytes]) -> int:
        def remove(ledger: Ledger) -> int:
            db, removed = ledger.db, 0
            for key in keys:
                removed += db.execute("UPDATE recurring SET job = NULL WHERE key = ? AND job NOT NULL", (key,)).rowcount
                if ledger.end_rest(key) is not None:
                    db.execute("DELETE FROM recurring WHERE key = ?", (key,))
            return removed

        return await self._transact(remove)

    async def remember(self, requests: list[bytes], items: list[bytes]) -> None:
        def remember(ledger: Ledger) -> None:
            ledger.seen.add(set(requests) - ledger.seen.among(requests) if requests else ())
            ledger.header.known |= bool(requests)
            ledger.item_keys.add(items)

        await self._transact(remember)

    async def forget_requests(self, key_of: Callable[[Job], bytes]) -> None:
        def forget(ledger: Ledger) -> None:
            self._check_stopped()
            ledger.seen.clear()
            ledger.db.execute("DELETE FROM claims")
            pending = ledger.db.execute("SELECT job FROM backlog UNION ALL SELECT job FROM sleeping")
            while rows := pending.fetchmany(_AT_ONCE):
                ledger.seen.add([key_of(unpack_job(job)) for (job,) in rows])

        await self._transact(forget)

    async def forget_items(self, key_of: Callable[[bytes], bytes | None]) -> None:
        def forget(ledger: Ledger) -> None:
            self._check_stopped()
            ledger.item_keys.clear()
            ledger.item_keys.add(list(filter(None, map(key_of, ledger.journal()))))

        await self._transact(forget)

    def _check_stopped(self) -> None:
        if CrawlLock(self._path).is_held():
            raise StateError(f"What the crawl on {self._path} has seen cannot be rebuilt while it runs; stop it first")


def _of_cause(cause: str | None) -> str:
    return "?1 IS NULL" if cause is None else "cause = ?1"
