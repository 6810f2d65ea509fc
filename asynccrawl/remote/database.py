"""What the SQL output and SQL seeds ask of each kind of database."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from ..kinds import Kind

# The item's place in its journal. A table that has this column is one whose columns we may add and widen.
PLACE = "_item"
# Next to a datetime's column, which holds UTC, this one holds the offset that the value came with.
OFFSET = "__offset"

T = TypeVar("T")
Row = tuple[Any, ...]
Parts = Iterable[list[Row]]  # some rows at a time
Streamed = tuple[list[str], list[Sequence[Any]]]  # the names of a query's columns, and some of its rows


class Refusal(Exception):
    """The database will never take these rows, or this column."""


class DatabaseError(OSError):
    """Something that no item is to blame for, and that waiting will not mend."""


@dataclass
class Column:
    name: str
    kind: Kind | None  # None for a type that we do not know, whose values are left to the driver
    scale: int | None = None  # the decimal places that it keeps, if they are limited
    zoned: bool = False


@dataclass
class Shape:
    columns: dict[str, Column]
    uniques: dict[str, frozenset[str]]  # by the name of the index, its columns


@dataclass(frozen=True)
class Conflict:
    """What makes an inserted row replace another."""

    columns: tuple[str, ...]
    hashed: bool  # the index is the one that `create` made for them
    alone: bool  # the table has no other unique index


class Database(Protocol):
    """One connection, to one table. Calls raise Refusal, Outage or DatabaseError."""

    name: str
    types: ClassVar[dict[Kind, str]]
    keeps_text: bool  # datetimes, dates and decimals are stored as they are written in JSON
    folds_case: bool  # of column names
    place_type: str
    table_options: str

    @property
    def path(self) -> Path | None:
        """If it is a file."""

    async def connect(self, create: bool) -> bool:
        """False if there is no such database, and none was to be made."""

    async def close(self) -> None:
        """At once, whatever the server does. A transaction that is open is rolled back."""

    def quote(self, name: str) -> str: ...

    async def run(self, sql: str) -> list[Sequence[Any]]: ...

    async def begin(self) -> None: ...

    def stream(self, sql: str, size: int) -> AsyncIterator[Streamed]: ...

    async def describe(self, table: str) -> Shape | None: ...

    async def create(self, table: str, key: list[Column]) -> None:
        """A table with the key's columns and PLACE, unique on the key if there is one, or else on PLACE."""

    async def retype(self, table: str, column: str, kind: Kind, empty: bool) -> None: ...

    async def insert(self, table: str, columns: list[Column], parts: Parts, conflict: Conflict | None) -> None:
        """Each part is asked for while the database works on the one before it."""


async def send_each(parts: Iterable[T], send: Callable[[T], Awaitable[object]]) -> None:
    """One at a time, making each part while the last is being sent."""
    parts = iter(parts)
    part = next(parts, None)
    while part is not None:
        sending = asyncio.ensure_future(send(part))
        try:
            await asyncio.sleep(0)
            part = next(parts, None)
        except asyncio.CancelledError:
            sending.cancel()
            raise
        finally:
            # Even if the next part cannot be made, the connection must be free again.
            await sending


def index_name(table: str, key: Sequence[str]) -> str:
    return "asynccrawl_" + hashlib.sha256(repr([table.rpartition(".")[2], *sorted(key)]).encode()).hexdigest()[:16]


def quote_table(database: Database, table: str) -> str:
    """A dot comes after the name of a schema."""
    return ".".join(map(database.quote, table.split(".", 1)))


def double_quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def on_conflict(target: str, columns: list[Column]) -> str:
    """The clause that SQLite and PostgreSQL share."""
    names = [double_quoted(column.name) for column in columns]
    return f" ON CONFLICT ({target}) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in names)
