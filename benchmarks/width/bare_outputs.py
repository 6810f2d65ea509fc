"""Each output straight on its driver, in batches. A writer is a generator that yields the function for one batch."""

import asyncio
import csv
import gzip
import os
from contextlib import asynccontextmanager
from itertools import count
from urllib.parse import unquote, urlsplit

from msgspec.json import Encoder, encode

BATCH = 1000

_TABLE = "CREATE TABLE items (url TEXT, name TEXT, link TEXT)"


class Batches:
    def __init__(self, write):
        self._write, self._items, self._lock = write, [], asyncio.Lock()

    async def add(self, items):
        self._items += items
        if len(self._items) >= BATCH:
            await self.flush()

    async def flush(self):
        items, self._items = self._items, []
        async with self._lock:
            if items and asyncio.iscoroutine(writing := self._write(items)):
                await writing


@asynccontextmanager
async def opened(name, session):
    kind = urlsplit(name).scheme or name.partition(".")[2] or "folder"
    async with asynccontextmanager(_WRITERS[kind])(name, session) as write:
        yield (batches := Batches(write))
        await batches.flush()


def _rows(items):
    return [tuple(item.values()) for item in items]


async def _lines(name, session):
    with gzip.open(name, "wb", 6) if name.endswith(".gz") else open(name, "wb") as file:
        yield lambda items: file.write(Encoder().encode_lines(items))


async def _array(name, session):
    everything = []
    yield everything.extend
    with open(name, "wb") as file:
        file.write(encode(everything))


async def _csv(name, session):
    with open(name, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["url", "name", "link"])
        yield lambda items: writer.writerows(_rows(items))


async def _parquet(name, session):
    import pyarrow.parquet

    tables = []
    yield lambda items: tables.append(pyarrow.Table.from_pylist(items))
    pyarrow.parquet.write_table(pyarrow.concat_tables(tables), name)


async def _folder(name, session):
    os.mkdir(name)
    numbers = count()

    def write(items):
        for item in items:
            with open(name + "part", "wb") as file:
                file.write(encode(item))
            os.replace(name + "part", f"{name}{next(numbers)}.json")

    yield write


async def _sqlite(name, session):
    import sqlite3

    database = sqlite3.connect(name.removeprefix("sqlite:///"))
    database.execute(_TABLE)

    def write(items):
        with database:
            database.executemany("INSERT INTO items VALUES (?, ?, ?)", _rows(items))

    yield write


async def _mysql(name, session):
    import asyncmy

    url = urlsplit(name)
    login = {"user": url.username, "password": unquote(url.password), "database": url.path[1:]}
    async with await asyncmy.connect(host=url.hostname, port=url.port, autocommit=True, **login) as connection:
        cursor = connection.cursor()
        await cursor.execute(_TABLE + " CHARACTER SET utf8mb4")

        async def write(items):
            await cursor.executemany("INSERT INTO items VALUES (%s, %s, %s)", _rows(items))

        yield write


async def _postgresql(name, session):
    import asyncpg

    connection = await asyncpg.connect(name)
    await connection.execute(_TABLE)
    yield lambda items: connection.copy_records_to_table("items", records=_rows(items))
    await connection.close()


async def _opensearch(name, session):
    async def write(items):
        body = b"".join(b'{"index":{}}\n%b\n' % encode(item) for item in items)
        headers = {"Content-Type": "application/x-ndjson"}
        async with session.post(f"{name}/_bulk?filter_path=errors", data=body, headers=headers) as response:
            assert not (await response.json())["errors"]

    yield write


async def _rabbitmq(name, session):
    import aiormq

    connection, queue = await aiormq.connect(name), name.rpartition("=")[2]
    channel = await connection.channel()
    await channel.queue_declare(queue, durable=True)
    kept = aiormq.spec.Basic.Properties

    async def write(items):
        await asyncio.gather(
            *(
                channel.basic_publish(encode(item), routing_key=queue, properties=kept(delivery_mode=2))
                for item in items
            )
        )

    yield write
    await connection.close()


_WRITERS = {
    "jsonl": _lines,
    "jsonl.gz": _lines,
    "json": _array,
    "csv": _csv,
    "parquet": _parquet,
    "folder": _folder,
    "sqlite": _sqlite,
    "mysql": _mysql,
    "postgresql": _postgresql,
    "http": _opensearch,
    "amqp": _rabbitmq,
}
