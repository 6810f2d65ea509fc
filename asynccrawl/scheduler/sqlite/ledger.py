"""The rules by which requests enter and leave a state file. A crawl and an admin both write through them."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import time

import msgspec

from ...job import Again, Dropped, Failed, Job
from ...urls import host_of
from ..depths import depth_key, is_nearer, keys_to_ask
from ..records import pack, pack_failed, unpack_job
from ..store import Done, Entry, day_of
from .file import for_rows
from .keys import KeyLog, KeyTable
from .rows import Header, fingerprint, lane_of, level_of, rank_of, split_place, unpack_list

_WOKEN_AT_ONCE = 5000


class Ledger:
    """After a transaction, `queued` and `growth` tell what it did to the backlog."""

    def __init__(self, db: sqlite3.Connection, log: KeyLog, *, outsider: bool) -> None:
        self.db = db
        self.log = log
        self.header = Header()
        self.item_keys = KeyTable(db, "item_keys")
        self.seen: KeyTable | KeyLog = KeyTable(db, "seen")
        self.queued: list[tuple[str, str, bytes]] = []  # host, rank, job
        self.growth: Counter[tuple[str, int]] = Counter()  # by host and level
        self.today = [0, 0, 0, 0]  # the fields of `Counts`
        self._outsider = outsider
        self._version: int | None = None
        self._saved_header = b""
        self._gone: list[tuple[str]] = []
        self._dozing: list[tuple[float, int, bytes | None, bytes]] = []
        self._failures: list[tuple[bytes | None, float, str, bytes, bytes]] = []

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[bool]:
        """Yields whether someone else has written since the last one."""
        db = self.db
        self.queued, self.growth, self.today = [], Counter(), [0, 0, 0, 0]
        self._gone, self._dozing, self._failures = [], [], []
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            version = db.execute("PRAGMA data_version").fetchone()[0]
            if changed := version != self._version:
                self._version = version
                self.reload()
            yield changed
            if write:
                self._write_out()
            db.execute("COMMIT")
        except BaseException:
            self._version = None
            with suppress(sqlite3.Error):
                db.execute("ROLLBACK")
            raise
        if isinstance(self.seen, KeyLog):
            self.seen.committed()

    def reload(self) -> None:
        row = self.db.execute("SELECT data FROM header").fetchone()
        self._saved_header = row[0] if row else b""
        self.header = msgspec.msgpack.decode(row[0], type=Header) if row else Header()
        self.choose_seen()

    def choose_seen(self) -> None:
        self.seen = self.log.follow(self.db, self.header) if self.header.seen_is_logged else KeyTable(self.db, "seen")

    def _write_out(self) -> None:
        db = self.db
        for_rows(db, "DELETE FROM backlog WHERE place IN ({})", self._gone, pad=True)
        queued = sorted([(f"{host} {rank}", job) for host, rank, job in self.queued])
        for_rows(db, "INSERT OR IGNORE INTO backlog {}", queued, pad=True)
        for_rows(
            db,
            "INSERT INTO hosts {} ON CONFLICT (host, level) "
            "DO UPDATE SET waiting = waiting + excluded.waiting, news = news OR excluded.news",
            [(host, level, rows, self._outsider) for (host, level), rows in self.growth.items() if rows],
        )
        self._write_sleeping()
        for_rows(db, "INSERT OR REPLACE INTO failures (key, at, cause, failed, job) {}", self._failures)
        if any(self.today):
            db.execute(
                "INSERT INTO days VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (day) DO UPDATE "
                "SET pages = pages + ?2, items = items + ?3, failed = failed + ?4, dropped = dropped + ?5",
                (day_of(time()), *self.today),
            )
        if (header := pack(self.header)) != self._saved_header:
            db.execute("INSERT OR REPLACE INTO header (rowid, data) VALUES (1, ?)", (header,))
            self._saved_header = header

    def _write_sleeping(self) -> None:
        for_rows(self.db, "INSERT INTO sleeping (due, level, resting, job) {}", self._dozing)
        self._dozing = []

    def keep_facts(self, facts: dict[str, bytes | None]) -> None:
        kept = [(name, fact, self._outsider) for name, fact in facts.items() if fact is not None]
        for_rows(self.db, "INSERT OR REPLACE INTO facts {}", kept)
        forgotten = [(name,) for name, fact in facts.items() if fact is None]
        for_rows(self.db, "DELETE FROM facts WHERE name IN ({})", forgotten)

    def accept(self, entries: list[Entry]) -> int:
        if not entries:
            return 0
        known = self.seen.among({entry.key for entry in entries})
        header = self.header
        if header.by_level:
            deepest = max(header.deepest, max(entry.job.depth for entry in entries))
            known |= self.seen.among({key for one in entries if one.key in known for key in keys_to_ask(one, deepest)})
        new, accepted, now = [], 0, time()
        rules = self._starts_to_recur, self._is_revisited
        for entry in entries:
            job, key = entry.job, entry.key
            is_seen = key in known
            if not (entry.is_admitted(is_seen, *rules) if job.fields else not is_seen):
                if not (header.by_level and is_nearer(entry, header.deepest, known)):
                    continue
                job.links_only = True
            if not is_seen:
                known.add(key)
                new.append(key)
            if header.by_level and (job.links_only or (job.depth and not is_seen)):
                known.add(at_depth := depth_key(key, job.depth))
                new.append(at_depth)
                header.deepest = max(header.deepest, job.depth)
            accepted += 1
            if job.fields and job.field("delay"):
                self._sleep(job, now + job.field("delay"))
            else:
                self.queue(entry.host, job)
        self.seen.add(new)
        header.known |= bool(accepted)
        return accepted

    def _is_revisited(self, key: bytes, in_program: bool = False, in_flight: int = 0) -> bool:
        row = self.db.execute("SELECT pending, offered FROM revisits WHERE key = ?", (key,)).fetchone()
        pending, offered = row or (0, False)
        is_new = pending <= in_flight and not (in_program and offered)
        self.db.execute("REPLACE INTO revisits VALUES (?, ?, ?)", (key, pending + is_new, offered or in_program))
        return is_new

    def _starts_to_recur(self, key: bytes, job: Job) -> bool:
        row = self.db.execute("SELECT job FROM recurring WHERE key = ?", (key,)).fetchone()
        old = unpack_job(row[0]) if row and row[0] else None
        if old is None or (job.seed and job != old):
            self.db.execute("INSERT OR REPLACE INTO recurring VALUES (?, ?)", (key, pack(job)))
            if old is not None and (due := self.end_rest(key)) is not None:
                self._sleep(job, due - old.field("every") + job.field("every"), resting=key)
        return row is None

    def end_rest(self, key: bytes) -> float | None:
        """If a recurring request is between two rounds, take it out of its wait, and say when that was to end."""
        self._write_sleeping()
        row = self.db.execute("SELECT id, due FROM sleeping WHERE resting = ?", (key,)).fetchone()
        if row is None:
            return None
        self.db.execute("DELETE FROM sleeping WHERE id = ?", row[:1])
        self.header.asleep -= 1
        return float(row[1])

    def queue(self, host: str, job: Job, *, front: bool = False) -> None:
        header = self.header
        header.arrivals += 1
        rank = rank_of(lane_of(job, header.by_level), -header.arrivals if front else header.arrivals)
        self.queued.append((host, rank, pack(job)))
        self.growth[host, job.depth if header.by_level else 0] += 1

    def queue_again(self, job: Job) -> None:
        """For a request that has failed."""
        if job.key and (self.end_rest(job.key) is None if job.field("every") else not self._is_revisited(job.key)):
            return
        self.queue(host_of(job.url), job.restarted())

    def _sleep(self, job: Job, until: float, resting: bytes | None = None) -> None:
        self._dozing.append((until, job.depth, resting, pack(job)))
        self.header.asleep += 1

    def wake(self) -> tuple[float | None, int | None]:
        """Queue what is due. Returns when the next is, and the shallowest level that is asleep and unfinished."""
        if not self.header.asleep:
            return None, None
        self._write_sleeping()
        select = "SELECT id, job FROM sleeping WHERE due <= ? ORDER BY due LIMIT ?"
        due = self.db.execute(select, (time(), _WOKEN_AT_ONCE)).fetchall()
        for_rows(self.db, "DELETE FROM sleeping WHERE id IN ({})", [row[:1] for row in due])
        self.header.asleep -= len(due)
        for _, packed in due:
            job = unpack_job(packed)
            self.queue(host_of(job.target), job)
        next_due, level = self.db.execute(
            "SELECT (SELECT min(due) FROM sleeping), (SELECT min(level) FROM sleeping WHERE resting IS NULL)"
        ).fetchone()
        return next_due, level

    def _take_out(self, place: str) -> None:
        host, rank = split_place(place)
        self._gone.append((place,))
        self.growth[host, level_of(rank)] -= 1

    def settle(self, place: str, job: Job, verdict: Done | Again | Failed | Dropped) -> None:
        """All that an outcome does to its own request."""
        self._take_out(place)
        if isinstance(verdict, Again):
            verdict.job.key = job.key
            if verdict.wait:
                self._sleep(verdict.job, time() + verdict.wait)
            else:
                self.queue(host_of(verdict.job.target), verdict.job, front=True)
            return
        if self.header.deaths:
            self.header.deaths.pop(fingerprint(job), None)
        if job.key:
            self._end_round(job.key, job)
        if isinstance(verdict, Done):
            self.header.processed += 1
            self.today[0] += 1
        elif isinstance(verdict, Failed):
            self._failures.append((job.key, time(), *pack_failed(verdict), pack(job)))
            self.today[2] += 1
        else:
            self.today[3] += 1

    def _end_round(self, key: bytes, job: Job) -> None:
        db = self.db
        db.execute("DELETE FROM failures WHERE key = ?", (key,))
        if not job.field("every"):
            db.execute("UPDATE revisits SET pending = pending - 1 WHERE key = ?", (key,))
            db.execute("DELETE FROM revisits WHERE key = ? AND NOT (pending OR offered)", (key,))
        elif packed := db.execute("SELECT job FROM recurring WHERE key = ?", (key,)).fetchone()[0]:
            next_round = unpack_job(packed)
            self._sleep(next_round, time() + next_round.field("every"), resting=key)
        else:
            db.execute("DELETE FROM recurring WHERE key = ?", (key,))

    def journal(self) -> list[bytes]:
        lines = [line for (row,) in self.db.execute("SELECT lines FROM journal") for line in unpack_list(row)]
        return lines[len(lines) - (self.header.journal_stop - self.header.journal_start) :]
