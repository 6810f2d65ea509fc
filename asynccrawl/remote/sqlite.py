"""SQLite, through the standard library on a thread."""

import asyncio
import errno
import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import reduce
from operator import iadd
from pathlib import Path
from queue import SimpleQueue
from typing import Any, ClassVar, TypeVar

from ..disk import DiskThread
from ..kinds import Kind
from .database import (
    PLACE,
    Column,
    Conflict,
    DatabaseError,
    Parts,
    Refusal,
    Row,
    Shape,
    Streamed,
    double_quoted,
    index_name,
    on_conflict,
)
from .outage import Outage

T = TypeVar("T")
_Statement = tuple[str, list[Any]]  # with its parameters

# As in SQLite itself, a declared type counts by the first of these that it contains.
_KINDS: dict[str, Kind] = {
    "JSON": "json",
    "DEC|NUMERIC": "decimal",
    "BOOL": "bool",
    "DATETIME|TIMESTAMP": "datetime",
    "DATE": "date",
    "INT": "int",
    "CHAR|CLOB|TEXT": "text",
    "BLOB": "bytes",
    "REAL|FLOA|DOUB": "float",
}
_ROW_FAULTS = (sqlite3.IntegrityError, sqlite3.DataError, OverflowError)
_ROWS_IN_STATEMENT = 1024
_AS_INTEGER = {True: 1, False: 0}


class Sqlite:
    # "TEXT" in a type stops SQLite from turning a value that looks like a number into one.
    types: ClassVar[dict[Kind, str]] = {
        "text": "TEXT",
        "int": "INTEGER",
        "float": "REAL",
        "bool": "BOOLEAN",
        "json": "JSON TEXT",
        "decimal": "DECIMAL TEXT",
        "datetime": "DATETIME",
        "date": "DATE",
        "bytes": "BLOB",
    }
    keeps_text = folds_case = True
    place_type = "TEXT"
    table_options = ""

    def __init__(self, path: Path) -> None:
        self.name = f"sqlite:///{path}"
        self.path = path
        self._connection: sqlite3.Connection | None = None

    async def connect(self, create: bool) -> bool:
        self._disk = DiskThread()
        return await self._call(self._connect, create)

    def _connect(self, create: bool) -> bool:
        is_new = not self.path.exists()
        if is_new and not create:
            return False
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(self.path, timeout=1, isolation_level=None)
        self._most_parameters = self._connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        if is_new:
            # So that someone who reads the table does not hold up the crawl.
            self._connection.execute("PRAGMA journal_mode = WAL")
        return True

    async def close(self) -> None:
        await self._disk.run(self._close)
        await self._disk.close()

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    @property
    def _open(self) -> sqlite3.Connection:
        assert self._connection is not None
        return self._connection

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return await self._disk.run(function, *arguments)
        except (sqlite3.Error, OverflowError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if isinstance(error, _ROW_FAULTS) or str(error).startswith("too many columns"):
                raise Refusal(str(error)) from None
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise Outage(f"{self.path} is locked by another program") from None
            if code == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, str(error), str(self.path)) from None
            raise DatabaseError(f"{self.path}: {error}") from None

    def quote(self, name: str) -> str:
        return double_quoted(name)

    async def run(self, sql: str, *parameters: Any) -> list[Sequence[Any]]:
        return await self._call(lambda: self._open.execute(sql, parameters).fetchall())

    async def begin(self) -> None:
        await self.run("BEGIN IMMEDIATE")

    async def stream(self, sql: str, size: int) -> AsyncIterator[Streamed]:
        cursor = await self._call(self._open.execute, sql)
        while rows := await self._call(cursor.fetchmany, size):
            yield [column[0] for column in cursor.description], rows

    async def describe(self, table: str) -> Shape | None:
        rows = await self.run("SELECT name, upper(type), pk FROM pragma_table_info(?)", table)
        columns = {
            name: Column(name, next((kind for words, kind in _KINDS.items() if re.search(words, declared)), None))
            for name, declared, _ in rows
        }
        uniques = {"": frozenset(name for name, _, primary in rows if primary)}
        for (index,) in await self.run('SELECT name FROM pragma_index_list(?) WHERE "unique" AND NOT partial', table):
            uniques[index] = frozenset(row[0] for row in await self.run("SELECT name FROM pragma_index_info(?)", index))
        return Shape(columns, uniques) if columns else None

    async def create(self, table: str, key: list[Column]) -> None:
        names = [column.name for column in key] or [PLACE]
        columns = "".join(f"{self.quote(column.name)} {self.types[column.kind or 'text']}, " for column in key)
        await self.begin()
        await self.run(f"CREATE TABLE {self.quote(table)} ({columns}{PLACE} TEXT)")
        await self.run(
            f"CREATE UNIQUE INDEX {index_name(table, names)} ON {self.quote(table)} "
            f"({', '.join(map(self.quote, names))})"
        )
        await self.run("COMMIT")

    async def retype(self, table: str, column: str, kind: Kind, empty: bool) -> None:
        """SQLite cannot change a column's type, so a new column takes the place of the old."""
        alter, name = f"ALTER TABLE {self.quote(table)}", self.quote(column)
        await self.begin()
        try:
            await self.run(f"{alter} ADD COLUMN _widened {self.types[kind]}")
            if not empty:
                await self.run(f"UPDATE {self.quote(table)} SET _widened = {name}")
            await self.run(f"{alter} DROP COLUMN {name}")
            await self.run(f"{alter} RENAME COLUMN _widened TO {name}")
        except DatabaseError as error:
            if "drop column" not in str(error):
                raise
            # An index or a view of the user's needs the column.
            await self.run("ROLLBACK")
            raise Refusal(str(error)) from None
        await self.run("COMMIT")

    async def insert(self, table: str, columns: list[Column], parts: Parts, conflict: Conflict | None) -> None:
        """Many rows to a statement, since `executemany` waits for the GIL again after each row."""
        names = ", ".join(self.quote(column.name) for column in columns)
        # FAIL keeps no journal for the statement. The caller rolls back after a refusal in any case.
        into = f"INSERT OR FAIL INTO {self.quote(table)} ({names}) VALUES "
        marks = f"({','.join('?' * len(columns))})"
        ending = on_conflict(", ".join(map(self.quote, conflict.columns)), columns) if conflict else ""
        most = min(_ROWS_IN_STATEMENT, self._most_parameters // len(columns))

        def statements() -> Iterator[_Statement]:
            for part in parts:
                for start in range(0, len(part), most):
                    rows = part[start : start + most]
                    yield into + ",".join([marks] * len(rows)) + ending, _parameters(rows, columns)

        await self._execute_each(statements())

    async def _execute_each(self, statements: Iterator[_Statement]) -> None:
        """Each is made while the one before it runs, so the thread does not wait for the loop between them."""
        loop, taken = asyncio.get_running_loop(), asyncio.Semaphore(0)
        waiting: SimpleQueue[_Statement | None] = SimpleQueue()

        def execute() -> None:
            while statement := waiting.get():
                # Had the loop gone on to the next rows at once, it would hold the GIL that this needs to start.
                loop.call_soon_threadsafe(taken.release)
                self._open.execute(*statement)

        executing = asyncio.ensure_future(self._call(execute))
        executing.add_done_callback(lambda _: taken.release())
        try:
            for statement in statements:
                waiting.put(statement)
                await taken.acquire()
                if executing.done():
                    break
        finally:
            waiting.put(None)
            await executing


def _parameters(rows: list[Row], columns: list[Column]) -> list[Any]:
    cells: list[Any] = reduce(iadd, rows, [])
    for at, column in enumerate(columns):
        if column.kind == "bool":
            # The driver looks for an adapter for each bool, which takes several times as long as binding an int.
            values = cells[at :: len(columns)]
            cells[at :: len(columns)] = map(_AS_INTEGER.get, values, values)
    return cells
