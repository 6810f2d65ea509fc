"""Sets of keys in a state file."""

import sqlite3
from collections.abc import Collection
from itertools import groupby
from secrets import token_hex
from typing import Self

from ..bloom import BloomFilter
from ..records import pack
from ..store import Seen
from .file import for_rows
from .rows import Header, unpack_list

_PART_BYTES = 16 * 2**20
_LEAST_LOGGED = 100_000


class KeyTable:
    """Exact, and takes no memory. Keys go in order, so that a large batch visits each page once."""

    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self._db = db
        self._table = table

    def among(self, keys: Collection[bytes]) -> set[bytes]:
        select = f"SELECT group_concat(hex(key)) FROM {self._table} WHERE key IN ({{}})"
        found = for_rows(self._db, select, [(key,) for key in sorted(keys)], pad=True)
        return {bytes.fromhex(key) for listed in found if listed for key in listed.split(",")}

    def add(self, keys: Collection[bytes]) -> None:
        for_rows(self._db, f"INSERT OR IGNORE INTO {self._table} {{}}", [(key,) for key in sorted(keys)], pad=True)

    def clear(self) -> None:
        self._db.execute(f"DELETE FROM {self._table}")


class KeyLog:
    """Any `Seen`, kept in memory and rebuilt from a log of its keys. A Bloom filter replaces its log now and then.

    A key reaches the `Seen` only once it is committed, since it could not be taken out again.
    """

    def __init__(self, seen: Seen | None = None) -> None:
        self.given = self._seen = seen
        self._epoch: str | None = None
        self._last = self._logged = 0
        self._stale = True
        self._uncommitted: set[bytes] = set()
        self._wrote: int | None = None

    def follow(self, db: sqlite3.Connection, header: Header) -> Self:
        """To be called first, and whenever someone else may have written to the file."""
        self._db, self._header, self._stale, self._wrote = db, header, True, None
        self._uncommitted.clear()
        return self

    def loaded(self) -> Seen:
        header = self._header
        if self._seen is None or (self.given is None and self._epoch != header.seen_epoch):
            self._seen = BloomFilter(*header.bloom) if header.bloom else set[bytes]()
        seen = self._seen
        if self._stale:
            if self._epoch != header.seen_epoch:
                if self._epoch is not None:
                    seen.clear()
                rows = self._db.execute("SELECT part, data FROM seen_filter ORDER BY rowid")
                parts = [b"".join(data for _, data in pieces) for _, pieces in groupby(rows, lambda row: row[0])]
                if parts and isinstance(seen, BloomFilter):
                    seen.load(parts)
                self._epoch, self._last, self._logged = header.seen_epoch, 0, 0
            for number, keys in self._db.execute("SELECT id, keys FROM seen_log WHERE id > ?", (self._last,)):
                self._learn(seen, number, unpack_list(keys))
            self._stale = False
        return seen

    def _learn(self, seen: Seen, last: int, keys: Collection[bytes]) -> None:
        for key in keys:
            seen.add(key)
        self._last = last
        self._logged += len(keys)

    def among(self, keys: Collection[bytes]) -> set[bytes]:
        seen = self.loaded()
        return {key for key in keys if key in self._uncommitted or key in seen}

    def add(self, keys: Collection[bytes]) -> None:
        if keys:
            self._wrote = self._db.execute("INSERT INTO seen_log (keys) VALUES (?)", (pack(list(keys)),)).lastrowid
            if not self._stale:
                self._uncommitted.update(keys)

    def committed(self) -> None:
        if self._wrote is not None and self._seen is not None and not self._stale:
            self._learn(self._seen, self._wrote, self._uncommitted)
        self._uncommitted, self._wrote = set(), None

    def clear(self) -> None:
        self._db.execute("DELETE FROM seen_log")
        self._db.execute("DELETE FROM seen_filter")
        self._header.seen_epoch = token_hex(8)
        self._stale = True

    def compact(self) -> None:
        """To be called before a transaction adds any key."""
        seen = self.loaded()
        if isinstance(seen, BloomFilter) and self._logged >= _LEAST_LOGGED and self._logged * 64 >= seen.size:
            self.clear()
            for number, part in enumerate(seen.dump()):
                for start in range(0, len(part), _PART_BYTES):
                    piece = memoryview(part)[start : start + _PART_BYTES]
                    self._db.execute("INSERT INTO seen_filter VALUES (?, ?)", (number, piece))
            self._epoch, self._last, self._logged, self._stale = self._header.seen_epoch, 0, 0, False
