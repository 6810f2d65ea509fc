"""How far a crawl has come in a table that has no key, so that no item is doubled, skipped or written over."""

import hashlib

import msgspec
import xxhash

from ...remote.database import PLACE, Column, Conflict, Database, quote_table
from ..keys import place_name, state_is_behind
from ..output import Batch

_TABLE = "asynccrawl_progress"
_COLUMNS = [Column("id", "text"), Column("progress", "text")]
_SAME_ID = Conflict(("id",), hashed=False, alone=True)
_LAST_PLACE = 10**12 - 1


class _Progress(msgspec.Struct):
    """The last batch. The cursor moves after each, so only this one may rightly come again."""

    start: int = 0
    end: int = 0
    digest: str = ""
    rejected: dict[int, str] = {}  # by index

    def begins(self, items: Batch) -> bool:
        return items.start == self.start and _digest(items.lines[: self.end - self.start]) == self.digest


class Ledger:
    """For a table of the user's. It is kept in the same transaction as the rows."""

    def __init__(self, database: Database, table: str, crawl: str) -> None:
        schema, dot, _ = table.rpartition(".")
        self._database = database
        self._table = table
        self._name = schema + dot + _TABLE
        self._quoted = quote_table(database, self._name)
        self._id = hashlib.sha256(f"{crawl} {table}".encode()).hexdigest()[:32]
        self._row = f"FROM {self._quoted} WHERE id = '{self._id}'"

    async def create(self) -> None:
        database = self._database
        if await database.describe(self._name) is None:
            columns = f"id {database.place_type} PRIMARY KEY, progress {database.types['text']}"
            await database.run(f"CREATE TABLE IF NOT EXISTS {self._quoted} ({columns}){database.table_options}")

    async def refuse_if_ahead(self, unwritten: Batch) -> None:
        if await self._database.describe(self._name) is not None:
            progress = await self._read()
            if progress.end > unwritten.start and not progress.begins(unwritten):
                raise self._ahead()

    async def recall(self, items: Batch) -> int:
        """In a transaction. How many of the items are written already; those that were rejected are so again."""
        # Writing the row locks it, against a commit of ours that the server is still working on.
        await self._database.insert(self._name, _COLUMNS[:1], [[(self._id,)]], _SAME_ID)
        progress = self._progress = await self._read()
        if progress.end > items.start + len(items):
            # `refuse_if_ahead` let this node start, so another has taken the output over since.
            return len(items)
        if progress.end <= items.start:
            return 0
        if not progress.begins(items):
            raise self._ahead()
        items.rejected.update(progress.rejected)
        return progress.end - items.start

    async def note(self, items: Batch) -> None:
        if (end := items.start + len(items)) > self._progress.end:
            noted = msgspec.json.encode(_Progress(items.start, end, _digest(items.lines), items.rejected)).decode()
            await self._database.insert(self._name, _COLUMNS, [[(self._id, noted)]], _SAME_ID)

    async def _read(self) -> _Progress:
        rows = await self._database.run(f"SELECT progress {self._row}")
        return msgspec.json.decode((rows and rows[0][0]) or "{}", type=_Progress)

    def _ahead(self) -> ValueError:
        advice = f"To carry on, and get some rows twice, run: DELETE {self._row}"
        return state_is_behind(f"The table {self._table}", advice)


async def refuse_places_ahead(database: Database, table: str, crawl: str, unwritten: Batch) -> None:
    """For a table whose rows have places. New items would get the same ones, and be merged into those rows."""
    # The name goes into a statement. A crawl that is yet to begin has none.
    if crawl.isalnum():
        first, last = place_name(crawl, unwritten.start + len(unwritten)), place_name(crawl, _LAST_PLACE)
        rows = f"FROM {quote_table(database, table)} WHERE {PLACE} BETWEEN '{first}' AND '{last}'"
        if await database.run(f"SELECT 1 {rows} LIMIT 1"):
            advice = f"To carry on, remove them, since their pages are fetched again: DELETE {rows}"
            raise state_is_behind(f"The table {table}", advice)


def _digest(lines: list[bytes]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(lines))
