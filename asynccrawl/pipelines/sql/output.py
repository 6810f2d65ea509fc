"""The output itself: one transaction for each batch, from which only the rows at fault are left out."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ...remote.address import refuse_others, take_option
from ...remote.database import Conflict, Database, Refusal
from ...remote.locate import locate, reach
from ..keys import Key, take_key
from ..output import Batch, Opening, Outage
from .careful import Rows, careful_rows
from .progress import Ledger, refuse_places_ahead
from .table import Table, check_name
from .usual import Ahead, Usual, usual_rows
from .values import as_json

_OPTIONS = ("table", "key", "rejects")
_VALUES_AT_ONCE = 5000
# A server that has vanished without a word looks like one that is slow.
_WRITE_SECONDS = 600


class Sql:
    """`url` is `sqlite:///file.db`, `mysql://user:password@host/database` or `postgresql://...`."""

    remote = reads_ahead = True

    def __init__(
        self, url: str, *, table: str | None = None, key: Key = None, rejects: str | os.PathLike[str] | None = None
    ) -> None:
        self._new_database, options, extra_options = locate(url)
        table = take_option(options, "table", table)
        self.table = "items" if table is None else table
        self.key = take_key(options, key)
        self.rejects = take_option(options, "rejects", None if rejects is None else os.fspath(rejects))
        for name in (*self.table.split(".", 1), *self.key):
            check_name(name)
        self._database = self._new_database()
        self.path = self._database.path
        self.name = f"{self._database.name}?table={self.table}"
        refuse_others(options, (*_OPTIONS, *extra_options), self.name)
        self._table: Table | None = None  # as long as there is a connection

    async def check(self, opening: Opening) -> None:
        async with self._visit() as (database, table):
            if table.shape is None or self.key:
                return
            if table.conflict is None:
                await Ledger(database, self.table, opening.crawl).refuse_if_ahead(opening.unwritten)
            else:
                await refuse_places_ahead(database, self.table, opening.crawl, opening.unwritten)

    async def open(self, opening: Opening) -> None:
        self._crawl = opening.crawl
        await self._connect()

    async def write(self, items: Batch) -> None:
        table = self._table or await self._connect()
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                try:
                    await self._write(table, items)
                except Refusal:
                    await self._database.run("ROLLBACK")
                    await self._write_any(table, items, was_refused=True)
        except BaseException as error:
            # The next try starts from nothing, and so also sees what others have done to the table.
            await self.close()
            if isinstance(error, TimeoutError):
                raise Outage(f"{self.name} has not answered for {_WRITE_SECONDS} s") from None
            raise

    async def close(self) -> None:
        if self._table is not None:
            self._table = None
            await self._database.close()

    async def values(self, field: str) -> AsyncIterator[list[Any]]:
        """Batches of one field's stored values, nulls aside, as JSON values. It needs no `open`."""
        async with self._visit() as (database, table):
            if table.shape is None:
                return
            column = table.column(field)
            if column is None:
                if table.is_ours and not await database.run(f"SELECT 1 FROM {table.quoted} LIMIT 1"):
                    return
                raise ValueError(f"{self.name} has no column {field!r}")
            name, offset = database.quote(column.name), table.offset_column(column)
            selected = f"{name}, {database.quote(offset.name) if offset else 'NULL'}"
            query = f"SELECT {selected} FROM {table.quoted} WHERE {name} IS NOT NULL"
            async for _, rows in database.stream(query, _VALUES_AT_ONCE):
                yield [as_json(value, column, zone, offset is not None) for value, zone in rows]

    @asynccontextmanager
    async def _visit(self) -> AsyncIterator[tuple[Database, Table]]:
        """A connection of its own, which changes nothing."""
        database = self._new_database()
        table = Table(database, self.table, self.key)
        try:
            if await reach(database, create=False):
                await table.load()
            yield database, table
        finally:
            await database.close()

    async def _connect(self) -> Table:
        table = Table(self._database, self.table, self.key)
        try:
            await reach(self._database, create=True)
            await table.load()
            self._ledger = None
            self._ahead: Ahead | None = None
            if table.shape is not None and table.conflict is None:
                self._ledger = Ledger(self._database, self.table, self._crawl)
                await self._ledger.create()
        except BaseException:
            await self._database.close()
            raise
        self._table = table
        return table

    async def _write(self, table: Table, items: Batch) -> None:
        items.rejected.clear()
        ahead, self._ahead = self._ahead, None
        if usual := (ahead and ahead.rows_of(items)) or usual_rows(table, items, self._crawl):
            await self._write_usual(table, items, usual)
        else:
            await self._write_any(table, items, was_refused=False)

    async def _write_usual(self, table: Table, items: Batch, usual: Usual) -> None:
        columns, parts = usual
        if await self._begin(items):
            raise Refusal("some are there already")
        async with Ahead(table, items.following, self._crawl) as ahead:
            # SQLite needs the GIL until it commits, and a server never does.
            parts = parts if self.path else ahead.start_after(parts)
            await self._database.insert(table.name, columns, parts, self._quick_conflict(table))
            ahead.start()
            await self._commit(items)
        self._ahead = ahead

    async def _write_any(self, table: Table, items: Batch, was_refused: bool) -> None:
        items.rejected.clear()
        # Before the transaction, since MySQL commits when a column is added.
        groups = await careful_rows(table, items, self._crawl)
        written = await self._begin(items)
        for rows in groups:
            rows = rows.part(sum(index < written for index in rows.indexes), None) if written else rows
            if was_refused:
                await self._insert_what_fits(table, items, rows)
            elif rows.indexes:
                await self._database.insert(table.name, rows.columns, [rows.rows], self._quick_conflict(table))
        await self._commit(items)

    def _quick_conflict(self, table: Table) -> Conflict | None:
        """A place comes twice only after a crash. A plain insert is faster, and is then refused."""
        return table.conflict if self.key else None

    async def _begin(self, items: Batch) -> int:
        """Returns how many of the items are known to be written."""
        await self._database.begin()
        return await self._ledger.recall(items) if self._ledger else 0

    async def _commit(self, items: Batch) -> None:
        if self._ledger:
            await self._ledger.note(items)
        await self._database.run("COMMIT")

    async def _insert_what_fits(self, table: Table, items: Batch, rows: Rows) -> None:
        """Halve the rows until those that the database refuses stand alone."""
        database, count = self._database, len(rows.indexes)
        if not count:
            return
        await database.run("SAVEPOINT part")
        try:
            await database.insert(table.name, rows.columns, [rows.rows], table.conflict)
            reason = None
        except Refusal as refusal:
            await database.run("ROLLBACK TO SAVEPOINT part")
            reason = str(refusal)
        await database.run("RELEASE SAVEPOINT part")
        if reason is not None and count == 1:
            items.reject(rows.indexes[0], reason)
        elif reason is not None:
            await self._insert_what_fits(table, items, rows.part(0, count // 2))
            await self._insert_what_fits(table, items, rows.part(count // 2, None))
