"""How far each crawl has come in a table of the user's that has no key, kept in the same transaction as the rows."""

import hashlib

import msgspec

from ...remote.database import Column, Conflict, Database, quote_table
from ..output import Batch

_TABLE = "asynccrawl_progress"
_COLUMNS = [Column("id", "text"), Column("progress", "text")]
_SAME_ID = Conflict(("id",), hashed=False, alone=True)


class _Progress(msgspec.Struct):
    written: int = 0  # the place of the first item that is not
    rejected: dict[int, str] = {}  # by place, in the last batch, which may come again
    last: str = ""  # a digest of the item just before `written`


class Ledger:
    def __init__(self, database: Database, table: str, crawl: str) -> None:
        schema, dot, _ = table.rpartition(".")
        self._database = database
        self._table = table
        self._name = schema + dot + _TABLE
        self._quoted = quote_table(database, self._name)
        self._id = hashlib.sha256(f"{crawl} {table}".encode()).hexdigest()[:32]

    async def create(self) -> None:
        database = self._database
        if await database.describe(self._name) is None:
            columns = f"id {database.place_type} PRIMARY KEY, progress {database.types['text']}"
            await database.run(f"CREATE TABLE IF NOT EXISTS {self._quoted} ({columns}){database.table_options}")

    async def recall(self, items: Batch) -> int:
        """In a transaction. How many of the items are written already; those that were rejected are so again."""
        # Writing the row locks it, against a commit of ours that the server is still working on.
        await self._database.insert(self._name, _COLUMNS[:1], [[[self._id]]], _SAME_ID)
        ((noted,),) = await self._database.run(f"SELECT progress FROM {self._quoted} WHERE id = '{self._id}'")
        progress = self._progress = msgspec.json.decode(noted or "{}", type=_Progress)
        last = progress.written - 1 - items.start
        if 0 <= last < len(items) and _digest(items.lines[last]) != progress.last:
            raise ValueError(
                f"{self._table} holds items that the crawl's state does not know, so the state has gone back in time. "
                "Start again with fresh=True, and give the table a key= so that no item is doubled"
            )
        for place, reason in progress.rejected.items():
            if 0 <= place - items.start < len(items):
                items.reject(place - items.start, reason)
        return min(max(progress.written - items.start, 0), len(items))

    async def note(self, items: Batch) -> None:
        if items.start + len(items) > self._progress.written:
            rejected = {items.start + index: reason for index, reason in items.rejected.items()}
            noted = msgspec.json.encode(
                _Progress(items.start + len(items), rejected, _digest(items.lines[-1]))
            ).decode()
            await self._database.insert(self._name, _COLUMNS, [[[self._id], [noted]]], _SAME_ID)


def _digest(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()[:16]
