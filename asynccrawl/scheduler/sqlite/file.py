"""A state file: its format, and the way to open it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import EDQUOT, ENOSPC
from itertools import chain
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from msgspec import DecodeError

from ..store import StateError

APPLICATION_ID = int.from_bytes(b"acrw")
FORMAT = 1

TABLES = {
    "header": "(data BLOB NOT NULL)",
    "backlog": "(place TEXT PRIMARY KEY, job BLOB NOT NULL) WITHOUT ROWID",
    # How many rows the backlog has. Here and in `facts`, `news` marks what was changed behind a crawl's back.
    "hosts": "(host TEXT, level INT, waiting INT, news INT, PRIMARY KEY (host, level)) WITHOUT ROWID",
    # `resting` is the key of a recurring request between two rounds.
    "sleeping": "(id INTEGER PRIMARY KEY, due REAL, level INT, resting BLOB, job BLOB)",
    "recurring": "(key BLOB PRIMARY KEY, job BLOB)",  # no job once it is removed, until its last round is over
    # Seeds that are marked `revisit`. One is `offered` if the program has had its fetch of it, or will have.
    "revisits": "(key BLOB PRIMARY KEY, pending INT, offered INT) WITHOUT ROWID",
    "rests": "(host TEXT PRIMARY KEY, until REAL) WITHOUT ROWID",
    "seen": "(key BLOB PRIMARY KEY) WITHOUT ROWID",
    "seen_log": "(id INTEGER PRIMARY KEY, keys BLOB)",
    "seen_filter": "(part INT, data BLOB)",
    "claims": "(key BLOB PRIMARY KEY, owner BLOB) WITHOUT ROWID",
    "item_keys": "(key BLOB PRIMARY KEY) WITHOUT ROWID",
    "journal": "(stop INTEGER PRIMARY KEY, lines BLOB)",  # `stop` is the position after a row's last line
    "outputs": "(name TEXT PRIMARY KEY, position INT, mark BLOB)",
    "failures": "(id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE, at REAL, cause TEXT, failed BLOB, job BLOB)",
    "facts": "(name TEXT PRIMARY KEY, fact BLOB, news INT) WITHOUT ROWID",
    "days": "(day INTEGER PRIMARY KEY, pages INT, items INT, failed INT, dropped INT)",
}
_INDEXES = (
    "sleeping_due ON sleeping (due)",
    "sleeping_level ON sleeping (level) WHERE resting IS NULL",
    "sleeping_resting ON sleeping (resting) WHERE resting IS NOT NULL",
    "failures_cause ON failures (cause)",
)
_PRAGMAS = ("synchronous = NORMAL", "cache_size = -32768", "wal_autocheckpoint = 8192", "secure_delete = FAST")

_PATIENCE = 60.0
_ROWS_AT_ONCE = 384
_ROWS_GRAIN = 16


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, DecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _not_a_state(path) from None
        advice = "Check the path and its permissions"
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or getattr(error, "errno", 0) in (ENOSPC, EDQUOT):
            advice = "Its disk is full or failing. Nothing is lost: make room, and run the crawl again to resume it"
        elif code == sqlite3.SQLITE_CORRUPT or isinstance(error, DecodeError):
            advice = "Restore it from a copy, or delete it to start again"
        elif code == sqlite3.SQLITE_BUSY:
            advice = "Another program holds a write transaction on it; end that, and try again"
        raise StateError(f"The state {path} cannot be used: {error}. {advice}") from error


def _not_a_state(path: Path) -> StateError:
    return StateError(f"{path} is not a crawl's state, and is left as it is. Give state= a file of its own")


def connect(path: Path, create: bool) -> sqlite3.Connection:
    if not path.exists():
        if not create:
            raise StateError(f"There is no state at {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only ever a new file: closing one that is open elsewhere in this process would drop SQLite's locks on it.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    db = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, cached_statements=128)
    try:
        if _is_blank(db, path):
            path.chmod(0o600)  # it will hold cookies; SQLite gives its side files the same mode
            _lay_out(db, path)
        _keep_private(path)
        for pragma in _PRAGMAS:
            db.execute(f"PRAGMA {pragma}")
    except BaseException:
        db.close()
        raise
    return db


def _keep_private(path: Path) -> None:
    """A copy, a checkout or a restored backup often comes with a wider mode."""
    for ending in ("", "-wal", "-shm", "-lock"):
        file = path.with_name(path.name + ending)
        # Not all of them exist, and only the owner may change them.
        with suppress(OSError):
            if (mode := file.stat().st_mode) & 0o077:
                file.chmod(mode & 0o700)


def _is_blank(db: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return True
    if application != APPLICATION_ID:
        raise _not_a_state(path)
    if version != FORMAT:
        raise StateError(
            f"The state {path} has format {version}, and this asynccrawl reads format {FORMAT}. "
            "It is left as it is: upgrade asynccrawl to use it"
        )
    return False


def _lay_out(db: sqlite3.Connection, path: Path) -> None:
    deadline = monotonic() + _PATIENCE
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this lock, which another process that is creating the file may hold.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                raise
            sleep(0.01)
    db.execute("BEGIN IMMEDIATE")
    if _is_blank(db, path):
        for name, columns in TABLES.items():
            db.execute(f"CREATE TABLE {name} {columns}")
        for index in _INDEXES:
            db.execute(f"CREATE INDEX {index}")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT}")
    db.execute("COMMIT")


def for_rows(db: sqlite3.Connection, statement: str, rows: list[tuple[Any, ...]], pad: bool = False) -> list[Any]:
    """Run a statement whose `{}` stands for the rows as VALUES, and return the first column of what it selects.

    `executemany` gives up the GIL for every row, and a busy crawl makes it wait each time to have it back.
    Where a repeated row does no harm, `pad` rounds their number up, so that the statement is seldom compiled anew.
    """
    found = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        if pad and len(chunk) > _ROWS_GRAIN:
            chunk += chunk[-1:] * (-len(chunk) % _ROWS_GRAIN)
        values = "VALUES " + ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
        found += [row[0] for row in db.execute(statement.format(values), list(chain.from_iterable(chunk)))]
    return found


def sync_log(path: Path) -> None:
    """SQLite syncs its log before a checkpoint, while the crawl waits. Done ahead on another thread, that is quick.

    SQLite keeps no locks on this file, so closing it drops none.
    """
    with suppress(OSError), open(f"{path}-wal", "r+b", 0) as log:
        os.fsync(log.fileno())
