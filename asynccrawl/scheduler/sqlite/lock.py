"""The lock that keeps a second crawl out of a state file."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..store import StateError


class CrawlLock:
    """An empty file beside the state, under one of SQLite's own locks, which the system drops when a process dies.

    A run that ends removes the file, which needs no room on the disk. So finding it means that the last run was killed.
    """

    def __init__(self, state: Path) -> None:
        self._state = state
        self._path = state.with_name(state.name + "-lock")
        self._db: sqlite3.Connection | None = None

    def acquire(self) -> bool:
        """Returns whether the last run was killed."""
        while True:
            try:
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
                killed = False
            except FileExistsError:
                killed = True
            # Its holder may remove the file while this waits for it.
            with suppress(FileNotFoundError):
                before = self._path.stat()
                self._db = self._lock()
                if os.path.samestat(before, self._path.stat()):
                    return killed
            self._unlock()

    def _lock(self) -> sqlite3.Connection:
        # Long enough for someone who is only looking whether a crawl runs.
        db = sqlite3.connect(self._path, timeout=0.5, isolation_level=None)
        try:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            db.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise StateError(
                f"Another crawl is running on {self._state}. Stop it first, or give this one its own state="
            ) from None
        return db

    def _unlock(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def release(self) -> None:
        if self._db is not None:
            if os.name == "nt":  # where an open file cannot be removed
                self._unlock()
            with suppress(OSError):
                self._path.unlink()
            self._unlock()

    def is_held(self) -> bool:
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", timeout=0, uri=True)) as db:
                db.execute("SELECT count(*) FROM sqlite_master")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False
