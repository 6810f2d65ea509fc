"""PostgreSQL, through asyncpg."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from ..calls import describe
from ..extras import require
from ..kinds import Kind
from .address import Address
from .database import (
    PLACE,
    Column,
    Conflict,
    DatabaseError,
    Parts,
    Refusal,
    Shape,
    Streamed,
    double_quoted,
    index_name,
    on_conflict,
    quote_table,
    send_each,
)
from .outage import Outage

OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "host", "user", "password", "search_path", "application_name")

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("text", "varchar", "bpchar"), "text"),
    **dict.fromkeys(("int2", "int4", "int8"), "int"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    **dict.fromkeys(("timestamp", "timestamptz"), "datetime"),
    "bool": "bool",
    "numeric": "decimal",
    "date": "date",
    "bytea": "bytes",
}
# Classes of SQLSTATE. P0 is what a trigger raises.
_ROW_FAULTS = ("21", "22", "23", "44", "54", "P0", "428C9", "0A000")
_PASSING = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")

_COLUMNS = """
    SELECT attname, typname, CASE WHEN typname = 'numeric' AND atttypmod >= 4 THEN (atttypmod - 4) & 2047 END
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_UNIQUES = """
    SELECT relname, array(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY((indkey::int2[])[0:indnkeyatts - 1]) AND indexprs IS NULL
    )
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    WHERE indrelid = to_regclass($1) AND indisunique AND indpred IS NULL
"""


class Postgres:
    types: ClassVar[dict[Kind, str]] = {
        "text": "text",
        "int": "bigint",
        "float": "double precision",
        "bool": "boolean",
        "json": "jsonb",
        "decimal": "numeric",
        "datetime": "timestamptz",
        "date": "date",
        "bytes": "bytea",
    }
    path = None
    keeps_text = folds_case = False
    place_type = 'text COLLATE "C"'
    table_options = ""

    def __init__(self, address: Address) -> None:
        self.name = f"postgresql://{address.authority(5432)}/{address.path}"
        self._driver = require("asyncpg", "postgresql")
        self._address = address
        self._connection: Any = None

    @contextmanager
    def _translated(self) -> Iterator[None]:
        driver = self._driver
        try:
            yield
        except driver.PostgresError as error:
            state = error.sqlstate or ""
            fault = Refusal if state.startswith(_ROW_FAULTS) else Outage if state.startswith(_PASSING) else None
            # The detail would repeat the whole row.
            message = str(error.args[0])[:500]
            raise (
                fault(message) if fault is Refusal else (fault or DatabaseError)(f"{self.name}: {message}")
            ) from None
        except driver.ClientConfigurationError as error:
            raise DatabaseError(f"{self.name}: {error}") from None
        except (OSError, driver.InterfaceError, driver.InternalClientError) as error:
            raise Outage(f"{self.name} cannot be reached: {describe(error)}") from None

    async def connect(self, create: bool) -> bool:
        address = self._address
        host = quote(address.host, safe="[]:") + (f":{address.port}" if address.port else "")
        with self._translated():
            self._connection = await self._driver.connect(
                f"postgresql://{host}/{quote(address.path, safe='')}?{urlencode(address.options)}",
                user=address.user,
                password=address.password,
                timeout=10,
                # A prepared statement would outlive the types of its columns.
                statement_cache_size=0,
            )
        return True

    async def close(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
        self._connection = None

    def quote(self, name: str) -> str:
        return double_quoted(name)

    async def run(self, sql: str, *parameters: Any) -> list[Sequence[Any]]:
        with self._translated():
            if sql.lstrip().startswith("SELECT"):
                return await self._connection.fetch(sql, *parameters)  # type: ignore[no-any-return]
            await self._connection.execute(sql, *parameters)
            return []

    async def begin(self) -> None:
        # Checked at the commit, a constraint could not be blamed on one row.
        await self.run("BEGIN; SET CONSTRAINTS ALL IMMEDIATE")

    async def stream(self, sql: str, size: int) -> AsyncIterator[Streamed]:
        await self.run(f"BEGIN READ ONLY; DECLARE stored NO SCROLL CURSOR FOR {sql}")
        with self._translated():
            while rows := await self._connection.fetch(f"FETCH {size} FROM stored"):
                yield list(rows[0].keys()), rows

    async def describe(self, table: str) -> Shape | None:
        columns = {
            name: Column(name, _KINDS.get(held), scale, held == "timestamptz")
            for name, held, scale in await self.run(_COLUMNS, quote_table(self, table))
        }
        uniques = {index: frozenset(names) for index, names in await self.run(_UNIQUES, quote_table(self, table))}
        return Shape(columns, uniques) if columns else None

    async def create(self, table: str, key: list[Column]) -> None:
        name = quote_table(self, table)
        columns = "".join(f"{self.quote(column.name)} {self.types[column.kind or 'text']}, " for column in key)
        index = index_name(table, [column.name for column in key] or [PLACE])
        await self.run(
            f"CREATE TABLE {name} ({columns}{PLACE} {self.place_type}); "
            f"CREATE UNIQUE INDEX {index} ON {name} ({self._hashed(key) or PLACE})"
        )

    def _hashed(self, key: list[Column]) -> str:
        """An index holds no value over 2,700 bytes, and some URLs are longer."""
        return ", ".join(
            f"decode(md5({self.quote(column.name)}), 'hex')" if column.kind == "text" else self.quote(column.name)
            for column in key
        )

    async def retype(self, table: str, column: str, kind: Kind, empty: bool) -> None:
        using = " USING NULL" if empty else ""
        await self.run(
            f"ALTER TABLE {quote_table(self, table)} ALTER {self.quote(column)} TYPE {self.types[kind]}{using}"
        )

    async def insert(self, table: str, columns: list[Column], parts: Parts, conflict: Conflict | None) -> None:
        into = f"INSERT INTO {quote_table(self, table)} ({', '.join(self.quote(column.name) for column in columns)})"
        ending = ""
        if conflict:
            hashed = self._hashed([column for column in columns if column.name in conflict.columns])
            ending = on_conflict(hashed if conflict.hashed else ", ".join(map(self.quote, conflict.columns)), columns)
        # The driver sends these as they come.
        rows = chain.from_iterable(parts)
        with self._translated():
            if not all(column.kind for column in columns):
                marks = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
                await self._connection.executemany(f"{into} VALUES ({marks}){ending}", rows)
            elif conflict is None and columns[-1].name == PLACE:
                # Only into a table of ours, since COPY passes over rules and cannot write to a view.
                schema, _, name = table.rpartition(".")
                names = [column.name for column in columns]
                try:
                    await self._connection.copy_records_to_table(
                        name, records=rows, columns=names, schema_name=schema or None
                    )
                except (OverflowError, TypeError) as error:
                    # COPY lets through what its encoders raise. This rejects no row: they come again with a `conflict`.
                    raise Refusal(str(error)) from None
            else:
                arrays = ", ".join(f"${number}::{self._sent_as(column)}[]" for number, column in enumerate(columns, 1))
                statement = await self._connection.prepare(f"{into} SELECT * FROM unnest({arrays}){ending}", name="")
                await send_each(parts, lambda part: statement.fetch(*zip(*part, strict=True)))

    def _sent_as(self, column: Column) -> str:
        """Never the column's own type, since a cast to varchar(10) would cut a value without a word."""
        return "timestamp" if column.kind == "datetime" and not column.zoned else self.types[column.kind or "text"]
