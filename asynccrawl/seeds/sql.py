"""Seeds from the rows of a query."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import msgspec

from ..checks import check_type
from ..disk import DiskThread
from ..redact import redact
from ..remote.address import refuse_others
from ..remote.database import DatabaseError, Refusal
from ..remote.locate import locate, reach
from ..remote.outage import Outage
from ..source import Crawl, SeedError
from .entries import Template, url_column
from .rounds import Patience, Requests, checked_poll, in_rounds

_ROWS_AT_ONCE = 1000
# A server that has vanished without a word looks like one that is slow.
_QUERY_SECONDS = 600
_encode = msgspec.json.Encoder(enc_hook=str).encode


class SqlSeeds:
    """A seed for each row. The URL is the column `url`, or the only one; other columns become `extra`.

    With `poll`, the query is run again every so many seconds.
    """

    def __init__(
        self, url: str, query: str, *, poll: float | None = None, column: str | None = None, **request_fields: Any
    ) -> None:
        check_type("query", query, str, "a SELECT statement")
        check_type("column", column, (str, type(None)), "a column's name")
        self._new_database, options, known = locate(url)
        self._name = self._new_database().name
        refuse_others(options, known, self._name)
        self._query = query
        self._column = column
        self._poll = checked_poll(poll)
        self._template = Template(request_fields)
        self.endless = poll is not None

    def __aiter__(self) -> Requests:
        return in_rounds(partial(self._read, Patience()), self._poll)

    def __repr__(self) -> str:
        return f"SqlSeeds({self._name!r})"

    async def _read(self, patience: Patience, crawl: Crawl) -> Requests:
        """Through a file: a cursor kept open for as long as a crawl takes would time out, or hold up writers."""
        disk, number = DiskThread(), 0
        with tempfile.TemporaryFile() as spool:
            try:
                names = await self._run_patiently(patience, spool, disk)
                await disk.run(spool.seek, 0)
                while batch := await disk.run(spool.readline):
                    column = self._url_column(names)
                    for row in msgspec.json.decode(batch):
                        number += 1
                        extra = dict(zip(names, row, strict=True))
                        try:
                            request = self._template.request(extra.pop(column), extra)
                        except ValueError as error:
                            await crawl.fail(f"{self._name} row {number}", str(error))
                        else:
                            yield request
            finally:
                await disk.close()

    def _url_column(self, names: Sequence[str]) -> str:
        if len(set(names)) < len(names):
            raise SeedError(f"The query on {self._name} gives two columns the same name; rename one with AS")
        column = names[0] if len(names) == 1 and self._column is None else url_column(names, self._column)
        if column is None:
            raise SeedError(
                f"The query on {self._name} has no column {self._column or 'url'!r}, only {', '.join(names)}. "
                "Name the URLs' column with AS url, or with column="
            )
        return column

    async def _run_patiently(self, patience: Patience, spool: IO[bytes], disk: DiskThread) -> Sequence[str]:
        while True:
            try:
                names = await self._run(spool, disk)
            except (Outage, DatabaseError, Refusal) as error:
                if not (self.endless and isinstance(error, Outage)):
                    raise SeedError(redact(f"The query for seeds failed: {error}")) from None
                await asyncio.sleep(patience.after(self._name, error))
                await disk.run(spool.seek, 0)
                await disk.run(spool.truncate)
            else:
                patience.answered(self._name)
                return names

    async def _run(self, spool: IO[bytes], disk: DiskThread) -> Sequence[str]:
        database, names = self._new_database(), list[str]()
        try:
            if not await reach(database, create=False):
                raise SeedError(f"The database {self._name} does not exist")
            loop = asyncio.get_running_loop()
            async with asyncio.timeout(_QUERY_SECONDS) as deadline:
                async for streamed in database.stream(self._query, _ROWS_AT_ONCE):
                    names, rows = streamed
                    await disk.run(spool.write, _encode([list(map(_readable, row)) for row in rows]) + b"\n")
                    deadline.reschedule(loop.time() + _QUERY_SECONDS)
        except TimeoutError:
            raise Outage(f"{self._name} has not answered for {_QUERY_SECONDS} s") from None
        finally:
            await database.close()
        return names


def _readable(value: Any) -> Any:
    """URLs are often kept in binary columns, to be compared exactly. Bytes that are no text become base64."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value
