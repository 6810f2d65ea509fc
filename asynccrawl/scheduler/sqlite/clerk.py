"""A running crawl's work on its state file. All of it happens on one thread, a transaction at a time."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from sqlite3 import OperationalError
from time import time

import msgspec
from msgspec import Struct, field

from ...job import Again, Dropped, Failed, Job
from ...redact import redact
from ...report import Failure
from ..admin import node_name
from ..bloom import BloomFilter
from ..depths import without_links
from ..journal import Journal
from ..records import pack, unpack_job
from ..store import Committed, Done, Entry, Opened, Order, Settings, StateError
from ..unique import without_repeats
from .file import TABLES, connect, explained, for_rows
from .keys import KeyLog, KeyTable
from .ledger import Ledger
from .lock import CrawlLock
from .rows import RANK, fingerprint, unpack_list
from .window import Row

# A request that was in flight at this many deaths of the process goes alone from then on, and at more is given up.
ALONE_AFTER = 2
GIVEN_UP_AFTER = 5

# One value for all hosts, because each row that Python fetches is another wait for the GIL.
_READ_ON = f"""
SELECT json_group_array(json_array(w.column1, json((
    SELECT json_group_array(json_array(substr(place, -{RANK}), hex(job))) FROM (
        SELECT * FROM backlog WHERE place >= w.column1 || ' ' || w.column2 AND place < w.column1 || '!'
        ORDER BY place LIMIT %d))))) FROM ({{}}) AS w"""
_LINES = f"""
SELECT json_group_array(json_array(first, host, level, waiting)) FROM (
    SELECT *, (SELECT substr(min(place), -{RANK}) FROM backlog WHERE place > host || ' ') AS first
    FROM hosts WHERE waiting AND (? OR host IN (SELECT host FROM hosts WHERE news)))"""
_decode_rows = msgspec.json.Decoder(list[tuple[str, list[tuple[str, str]]]]).decode


class Step(Struct):
    """What one transaction is to do."""

    entries: list[Entry] = []
    outcomes: list[tuple[str, Job, Done | Again | Failed | Dropped]] = []  # with each lease's place and job
    facts: dict[str, bytes | None] = {}
    rests: dict[str, float] = {}
    claims: list[tuple[bytes, bytes]] = []
    cursors: dict[str, tuple[int, bytes | None]] = {}
    flight: list[str] = []
    wanted: list[tuple[str, str]] = []
    share: int = 0
    ended: bool = False
    paused: bool = False


class Result(Struct):
    """What a transaction read and did, in that order."""

    fills: list[tuple[str, list[Row], str | None]] = []
    lines: dict[str, tuple[str, dict[int, int]]] = {}
    facts: dict[str, bytes | None] = {}
    growth: Counter[tuple[str, int]] = field(default_factory=Counter)
    queued: list[tuple[str, str, bytes]] = []
    items: list[bytes] = []
    committed: Committed = field(default_factory=lambda: Committed(0, 0))
    claimed: list[bool] = []
    asleep: int = 0
    due: float | None = None
    asleep_level: int | None = None
    order: Order | None = None


class Resumed(Struct):
    opened: Opened
    result: Result
    journal: Journal
    rests: list[tuple[str, float]]
    processed: int
    killed: bool
    suspects: set[bytes]


class Clerk:
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path
        self._settings = settings
        self._lock = CrawlLock(path)
        self._cursors: dict[str, int] = {}

    def open(self, log: KeyLog) -> Resumed:
        with explained(self._path):
            self._ledger = ledger = Ledger(connect(self._path, create=True), log, outsider=False)
            killed = self._lock.acquire()
            db, settings, result = ledger.db, self._settings, Result()
            if settings.fresh:
                self._wipe()
            with ledger.transaction():
                header = ledger.header
                self._check_name()
                self._adopt_seen()
                header.node, header.heard, header.counts = node_name(), time(), [0, 0, 0, 0]
                header.paused, header.order = False, None
                header.by_level = settings.by_level
                db.execute("DELETE FROM hosts WHERE NOT waiting")
                db.execute("DELETE FROM rests WHERE until < ?", (time(),))
                given_up = self._count_deaths() if killed else []
                header.flight = []
                result.due, result.asleep_level = ledger.wake()
            with ledger.transaction():
                header = ledger.header
                self._read_news(result, everything=True)
                result.asleep = header.asleep
                journal = self._read_journal()
                rests = db.execute("SELECT host, until FROM rests").fetchall()
            suspects = {request for request, deaths in header.deaths.items() if deaths >= ALONE_AFTER}
            opened = Opened(header.crawl, header.known, dict(journal.marks), given_up)
            return Resumed(opened, result, journal, rests, header.processed, killed, suspects)

    def _wipe(self) -> None:
        with self._ledger.transaction():
            for table in TABLES:
                self._ledger.db.execute(f"DELETE FROM {table}")
            self._ledger.reload()
        with suppress(OperationalError):  # it only gives the room back
            self._ledger.db.execute("VACUUM")

    def _check_name(self) -> None:
        header, name = self._ledger.header, self._settings.name
        if name is not None and header.name not in (None, name):
            raise StateError(f"{self._path} is the state of the crawl {header.name!r}; give {name!r} a file of its own")
        header.name = name or header.name

    def _adopt_seen(self) -> None:
        """Keys move from the table to the log or back if the last run kept them the other way."""
        ledger, header, db = self._ledger, self._ledger.header, self._ledger.db
        seen = ledger.log.given
        bloom = (seen.capacity, seen.error_rate) if isinstance(seen, BloomFilter) else None
        if header.bloom not in (None, bloom):
            raise StateError(
                f"The crawl in {self._path} began with a Bloom filter, whose keys cannot be read back. "
                f"Pass scheduler=Scheduler(state, seen=BloomFilter{header.bloom}) to carry on, or fresh=True"
            )
        table, log = KeyTable(db, "seen"), ledger.log.follow(db, header)
        if seen is None and header.seen_is_logged:
            for (keys,) in db.execute("SELECT keys FROM seen_log"):
                table.add(unpack_list(keys))
            log.clear()
        elif seen is not None and not header.seen_is_logged:
            rows = db.execute("SELECT key FROM seen")
            while keys := rows.fetchmany(10_000):
                log.add([key for (key,) in keys])
            table.clear()
        if bloom != header.bloom:
            header.seen_epoch = token_hex(8)
        header.seen_is_logged, header.bloom = seen is not None, bloom
        ledger.choose_seen()
        if isinstance(ledger.seen, KeyLog):
            ledger.seen.loaded()

    def _count_deaths(self) -> list[Failure]:
        ledger, given_up = self._ledger, []
        before = dict(ledger.header.deaths)
        for place in ledger.header.flight:
            job = unpack_job(ledger.db.execute("SELECT job FROM backlog WHERE place = ?", (place,)).fetchone()[0])
            request = fingerprint(job)
            deaths = ledger.header.deaths[request] = before.get(request, 0) + 1
            if deaths >= GIVEN_UP_AFTER:
                alone = deaths - ALONE_AFTER
                cause = f"the process died {deaths} times with this request in flight, the last {alone} with no other"
                if job.links_only:
                    ledger.settle(place, job, without_links(job, cause))
                else:
                    ledger.settle(place, job, Failed(cause))
                    given_up.append(Failure(redact(job.url), cause, request=job.request()))
        return given_up

    def _read_journal(self) -> Journal:
        journal = Journal(self._ledger.header.journal_start)
        journal.extend(self._ledger.journal())
        for name, position, mark in self._ledger.db.execute("SELECT * FROM outputs"):
            journal.cursors[name], journal.marks[name] = position, mark
        journal.follow(self._settings.outputs)
        self._cursors = {name: journal.cursors[name] for name in journal.outputs}
        return journal

    def _read_news(self, result: Result, everything: bool) -> None:
        db = self._ledger.db
        for first, host, level, waiting in sorted(msgspec.json.decode(db.execute(_LINES, (everything,)).fetchone()[0])):
            result.lines.setdefault(host, (first, {}))[1][level] = waiting
        result.facts = dict(db.execute("SELECT name, fact FROM facts WHERE news OR ?", (everything,)))
        db.execute("UPDATE hosts SET news = 0 WHERE news")
        db.execute("UPDATE facts SET news = 0 WHERE news")

    def step(self, step: Step) -> Result:
        ledger, result = self._ledger, Result()
        with explained(self._path), ledger.transaction() as has_news:
            header = ledger.header
            result.fills = self._read_on(step.wanted, step.share)
            if has_news:
                self._read_news(result, everything=False)
            if isinstance(ledger.seen, KeyLog):
                ledger.seen.compact()
            self._settle(step, result)
            result.claimed = self._claim(step.claims)
            ledger.keep_facts(step.facts)
            for_rows(ledger.db, "INSERT OR REPLACE INTO rests {}", list(step.rests.items()))
            if step.cursors:
                self._advance(step.cursors)
            result.due, result.asleep_level = ledger.wake()
            header.flight = step.flight
            self._report_in(step, result)
            if step.ended:
                header.processed = 0
                ledger.db.execute("DELETE FROM revisits WHERE NOT pending")
        result.growth, result.queued, result.asleep = ledger.growth, ledger.queued, header.asleep
        return result

    def _report_in(self, step: Step, result: Result) -> None:
        header = self._ledger.header
        header.counts = [sum(pair) for pair in zip(header.counts, self._ledger.today, strict=True)]
        result.order, header.order = header.order, None
        if result.order is None:
            header.paused = step.paused
        # Not at every look, or a crawl with nothing to do would write all the time.
        if abs(time() - header.heard) >= 1:
            header.heard = time()

    def _read_on(self, wanted: list[tuple[str, str]], share: int) -> list[tuple[str, list[Row], str | None]]:
        fills = []
        for text in for_rows(self._ledger.db, _READ_ON % (share + 1), wanted):
            for host, found in _decode_rows(text):
                found.sort()
                edge = found.pop()[0] if len(found) > share else None
                fills.append((host, [(rank, bytes.fromhex(job)) for rank, job in found], edge))
        return fills

    def _settle(self, step: Step, result: Result) -> None:
        ledger, entries = self._ledger, step.entries.copy()
        pages = [verdict for _, _, verdict in step.outcomes if isinstance(verdict, Done)]
        for outcome in step.outcomes:
            ledger.settle(*outcome)
        known = ledger.item_keys.among({key for done in pages if done.keys for key in done.keys if key})
        added: set[bytes] = set()
        repeats = 0
        for done in pages:
            entries += done.entries
            lines, repeated = without_repeats(done, known, added)
            repeats += repeated
            ledger.today[1] += done.emitted - repeated
            if self._cursors:
                result.items += lines
        ledger.item_keys.add(added)
        if result.items:
            ledger.header.journal_stop += len(result.items)
            ledger.db.execute("INSERT INTO journal VALUES (?, ?)", (ledger.header.journal_stop, pack(result.items)))
        accepted = ledger.accept(entries)
        result.committed = Committed(accepted, len(entries) - accepted, repeats)

    def _claim(self, claims: list[tuple[bytes, bytes]]) -> list[bool]:
        if not claims:
            return []
        db, seen = self._ledger.db, self._ledger.seen
        known = seen.among({key for key, _ in claims})
        owners: dict[bytes, bytes] = {}
        for key, owner in claims:
            if key not in known:
                owners.setdefault(key, owner)
        seen.add(owners)
        for_rows(db, "INSERT OR REPLACE INTO claims {}", list(owners.items()))
        for key in known:
            owners.update(db.execute("SELECT key, owner FROM claims WHERE key = ?", (key,)))
        return [owners.get(key) == owner for key, owner in claims]

    def _advance(self, cursors: dict[str, tuple[int, bytes | None]]) -> None:
        db, header = self._ledger.db, self._ledger.header
        for_rows(db, "INSERT OR REPLACE INTO outputs {}", [(name, *cursor) for name, cursor in cursors.items()])
        self._cursors |= {name: position for name, (position, _) in cursors.items()}
        header.journal_start = min(self._cursors.values())
        db.execute("DELETE FROM journal WHERE stop <= ?", (header.journal_start,))

    def known_items(self, keys: list[bytes]) -> set[bytes]:
        with explained(self._path):
            return self._ledger.item_keys.among(keys)

    def close(self) -> None:
        try:
            if hasattr(self, "_ledger"):
                self._ledger.db.close()
        finally:
            self._lock.release()
