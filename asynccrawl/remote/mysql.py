"""MySQL and MariaDB, through asyncmy."""

import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, ClassVar

import msgspec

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
    Row,
    Shape,
    Streamed,
    index_name,
    quote_table,
    send_each,
)
from .names import dial
from .outage import Outage
from .tls import trusting

OPTIONS = ("unix_socket", "ssl", "ssl_ca", "charset")

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum"), "text"),
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint"), "int"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("datetime", "timestamp"), "datetime"),
    **dict.fromkeys(("varbinary", "tinyblob", "blob", "mediumblob", "longblob"), "bytes"),
    "json": "json",
    "decimal": "decimal",
    "date": "date",
}
# Without the strict mode, the server cuts a value to fit its column and only warns.
_SESSION = "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00'"
_OTHER_UNIQUE = 1242
_ROW_FAULTS = {
    *(1048, 1062, 1264, 1265, 1292, 1300, 1364, 1366, 1367, 1406, 1411, 1451, 1452, 1526, 1586, 1644, 1690),
    *(1906, 3105, 3140, 3157, 3819, 4025, _OTHER_UNIQUE),
    *(1059, 1117, 1118, 1166),  # a column that cannot be added
}
_PASSING = {1021, 1040, 1047, 1053, 1114, 1152, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1290, 1317, 1836, 1927, 4031}
_LOST = {0, 2002, 2003, 2006, 2013, 2055}
_MOST_PARAMETERS = 65535


class Mysql:
    types: ClassVar[dict[Kind, str]] = {
        "text": "LONGTEXT",
        "int": "BIGINT",
        "float": "DOUBLE",
        "bool": "BOOLEAN",
        "json": "JSON COMMENT 'json'",  # MariaDB shows the type as LONGTEXT
        "decimal": "DECIMAL(65, 30)",
        "datetime": "DATETIME(6)",
        "date": "DATE",
        "bytes": "LONGBLOB",
    }
    path = None
    keeps_text = False
    folds_case = True
    place_type = "VARCHAR(255) CHARACTER SET ascii COLLATE ascii_bin"
    table_options = " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4"

    def __init__(self, address: Address) -> None:
        self.name = f"mysql://{address.authority(3306)}/{address.path}"
        if not address.path:
            raise ValueError(f"{self.name} names no database; add one after the slash")
        self._driver = require("asyncmy", "mysql")
        self._address = address
        self._connection: Any = None
        options = address.options
        if options.get("ssl", "true").lower() not in ("true", "false"):
            raise ValueError(f"ssl must be true or false in the URL of {self.name}")
        self._tls = None
        if "ssl_ca" in options or options.get("ssl", "").lower() == "true":
            self._tls = trusting("ssl_ca", options.get("ssl_ca"))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._driver.errors.MySQLError as error:
            code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
            message = str(error.args[-1] if error.args else error)[:500]
            if code in _ROW_FAULTS:
                raise Refusal(
                    "another row has one of its unique values" if code == _OTHER_UNIQUE else message
                ) from None
            if code in _LOST:
                raise Outage(f"{self.name} cannot be reached: {message}") from None
            raise (Outage if code in _PASSING else DatabaseError)(f"{self.name}: {message}") from None
        except (OSError, EOFError) as error:
            raise Outage(f"{self.name} cannot be reached: {describe(error)}") from None

    async def connect(self, create: bool) -> bool:
        address = self._address
        host, port, dialled = address.host.strip("[]") or "localhost", address.port or 3306, None
        # On a socket that it is given, the driver would begin TLS before the server's greeting, and not after.
        if not (self._tls or address.options.get("unix_socket")):
            with self._translated():
                dialled = await dial(host, port)
            dialled.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # Made apart from connecting, so that `close` has it if the handshake is cancelled.
        self._connection = self._driver.Connection(
            host=host,
            port=port,
            sock=dialled,
            user=address.user,
            password=(address.password or "").encode(),
            database=address.path,
            unix_socket=address.options.get("unix_socket"),
            ssl=self._tls,
            charset="utf8mb4",
            autocommit=True,
            init_command=_SESSION,
        )
        with self._translated():
            await self._connection.connect()
        ((self._packet_bytes, version),) = await self.run("SELECT @@max_allowed_packet, @@version")
        self._has_bulk = "MariaDB" in version
        return True

    async def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    async def run(self, sql: str, *parameters: Any) -> list[Sequence[Any]]:
        with self._translated():
            cursor = self._connection.cursor()
            await cursor.execute(sql, parameters or None)
            return list(await cursor.fetchall() or ())

    async def begin(self) -> None:
        await self.run("BEGIN")

    async def stream(self, sql: str, size: int) -> AsyncIterator[Streamed]:
        with self._translated():
            cursor = self._connection.cursor(self._driver.cursors.SSCursor)
            await cursor.execute(sql)
            while rows := await cursor.fetchmany(size):
                yield [column[0] for column in cursor.description], rows

    async def describe(self, table: str) -> Shape | None:
        schema, _, name = table.rpartition(".")
        where = "WHERE table_schema = %s AND table_name = %s", schema or self._address.path, name
        columns = {}
        for column, held, declared, scale, comment in await self.run(
            "SELECT column_name, data_type, column_type, numeric_scale, column_comment "
            f"FROM information_schema.columns {where[0]} ORDER BY ordinal_position",
            *where[1:],
        ):
            kind = "json" if comment == "json" else "bool" if declared == "tinyint(1)" else _KINDS.get(held)
            columns[column] = Column(column, kind, scale if kind == "decimal" else None)
        uniques = defaultdict[str, frozenset[str]](frozenset)
        for index, column in await self.run(
            f"SELECT index_name, column_name FROM information_schema.statistics {where[0]} AND NOT non_unique",
            *where[1:],
        ):
            uniques[index] |= {column}
        return Shape(columns, uniques) if columns else None

    async def create(self, table: str, key: list[Column]) -> None:
        columns = [f"{self.quote(column.name)} {self.types[column.kind or 'text']}" for column in key]
        columns.append(f"{PLACE} {self.place_type}")
        index = index_name(table, [column.name for column in key] or [PLACE])
        if key:
            # An index on the text itself would hold only its start, and would take /a and /A for the same.
            hashes = ", ".join(f"SHA2({self.quote(column.name)}, 256)" for column in key)
            digest = hashes if len(key) == 1 else f"SHA2(CONCAT({hashes}), 256)"
            columns.append(f"_key BINARY(32) AS (UNHEX({digest})) STORED INVISIBLE")
        columns.append(f"UNIQUE KEY {index} ({'_key' if key else PLACE})")
        await self.run(f"CREATE TABLE {quote_table(self, table)} ({', '.join(columns)}){self.table_options}")

    async def retype(self, table: str, column: str, kind: Kind, empty: bool) -> None:
        await self.run(f"ALTER TABLE {quote_table(self, table)} MODIFY {self.quote(column)} {self.types[kind]}")

    async def insert(self, table: str, columns: list[Column], parts: Parts, conflict: Conflict | None) -> None:
        names = [self.quote(column.name) for column in columns]
        into = f"INSERT INTO {quote_table(self, table)} ({', '.join(names)}) VALUES "
        marks = f"({', '.join('?' * len(names))})"
        ending = ""
        if conflict:
            changes = [f"{name} = VALUES({name})" for name in names]
            if not conflict.alone:
                # The clause answers to any unique index. If it was not the key's, fail, and spare the other row.
                key = [self.quote(name) for name in conflict.columns]
                same = " AND ".join(f"{name} = VALUES({name})" for name in key)
                changes.insert(0, f"{key[0]} = IF({same}, {key[0]}, (SELECT 1 UNION SELECT 2))")
            ending = " ON DUPLICATE KEY UPDATE " + ", ".join(changes)

        async def send(rows: list[Row]) -> None:
            if self._has_bulk:
                # ValueError comes before anything is sent, for a column that is all null or of mixed types.
                with suppress(ValueError):
                    await for_one_row.execute_bulk(rows)
                    return
            async with await self._connection.prepare(into + ", ".join([marks] * len(rows)) + ending) as statement:
                await statement.execute(tuple(chain.from_iterable(rows)))

        with self._translated():
            async with await self._connection.prepare(into + marks + ending) as for_one_row:
                await send_each(chain.from_iterable(map(self._packets, parts)), send)

    def _packets(self, rows: list[Row]) -> Iterator[list[Row]]:
        """The server hangs up on a packet that is too long, which would look like an outage that never ends."""
        count, cells = len(rows), len(rows) * len(rows[0])
        if cells <= _MOST_PARAMETERS and _size_of(rows) + 80 * cells < self._packet_bytes:
            yield rows
        elif count == 1:
            raise Refusal(f"it is larger than the server's max_allowed_packet of {self._packet_bytes} bytes")
        else:
            yield from self._packets(rows[: count // 2])
            yield from self._packets(rows[count // 2 :])


def _size_of(rows: list[Row]) -> int:
    """At least the bytes of their texts and blobs. Packing them is several times as fast as adding up lengths."""
    try:
        return len(msgspec.msgpack.encode(rows))
    except OverflowError:
        # An integer beyond 64 bits, for a column of a type that we do not know.
        return len(msgspec.json.encode(rows))
