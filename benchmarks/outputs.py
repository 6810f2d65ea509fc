"""Each output beside its driver's own bulk call: `python -m benchmarks.outputs [name ...]`.

An output starts from the journal's lines of JSON, as it does in a crawl. Its driver starts from values that are ready
in the form that it likes best, and puts them in a table or index of the same definition, in batches of the same size.
"""

import argparse
import csv
import gzip
import io
import os
import random
import sqlite3
import statistics
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from time import perf_counter

import aiohttp
import msgspec
import pyarrow
import pyarrow.parquet
import uvloop

from asynccrawl import Article, Batch, Opening
from asynccrawl.engine.writing import BATCH_ITEMS, first_batch, items_to_read
from asynccrawl.items import encode
from asynccrawl.pipelines.named import output_named
from asynccrawl.scheduler.journal import JOURNAL_BYTES
from benchmarks.shapes import SHAPES
from tests import servers

CRAWL = "0123456789abcdef"


def room_for(items: list) -> int:
    """How many like these the journal holds."""
    return JOURNAL_BYTES * 100 // sum(map(len, map(encode, items[:100])))


def batches(values: list, items: list) -> list[list]:
    size = min(BATCH_ITEMS, room_for(items))
    return [values[start : start + size] for start in range(0, len(values), size)]


def as_dict(item: Article | dict) -> dict:
    return item if isinstance(item, dict) else asdict(item)


def flat(item: dict) -> dict:
    """With its lists and objects as JSON, which is how a cell holds them."""
    return {
        name: msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value
        for name, value in item.items()
    }


async def ours(name: str, items: list) -> float:
    journal, start = list(map(encode, items)), 0
    output, opening = output_named(name), Opening(CRAWL, overwrite=True)
    wanted, room = items_to_read(output), room_for(items)
    began = perf_counter()
    await output.check(opening)
    await output.open(opening)
    while start < len(journal):
        await output.write(batch := first_batch(output, start, journal[start : start + min(wanted, room)]))
        wanted = items_to_read(output, batch.entries[-1])
        start += len(batch)
        assert not batch.rejected
    await output.close()
    return perf_counter() - began


def write_file(kind: str, path: Path, items: list) -> float:
    encoder = msgspec.json.Encoder()
    dicts = list(map(as_dict, items))
    ready = batches(dicts, items)
    if kind == "csv":
        texts = [tuple(flat(item).values()) for item in msgspec.to_builtins(items)]
    elif kind == "parquet":
        dicts = [flat(item) | ({"tags": item["tags"]} if "tags" in item else {}) for item in dicts]
    began = perf_counter()
    if kind in ("jsonl", "jsonl.gz"):
        with gzip.open(path, "wb", 6) if kind == "jsonl.gz" else path.open("wb") as file:
            for batch in ready:
                file.write(encoder.encode_lines(batch))
    elif kind == "json":
        path.write_bytes(encoder.encode(dicts))
    elif kind == "csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(texts)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(dicts), path)
    else:
        path.mkdir()
        for number, item in enumerate(dicts):
            with open(f"{path}/part", "wb") as file:
                file.write(encoder.encode(item))
            os.replace(f"{path}/part", f"{path}/{number}.json")
    return perf_counter() - began


def rows(items: list, kind: str) -> tuple[list[str], list[list[tuple]]]:
    made = []
    for number, item in enumerate(items):
        row = flat(msgspec.to_builtins(item) if kind == "sqlite" else as_dict(item))
        for field in [name for name, value in row.items() if isinstance(value, datetime)]:
            row[field + "__offset"] = row[field].isoformat()[-6:]
            row[field] = row[field].astimezone(UTC).replace(tzinfo=UTC if kind == "postgresql" else None)
        made.append(row | {"_item": f"{CRAWL}-{number:012d}"})
    return list(made[0]), batches([tuple(row.values()) for row in made], items)


async def write_sqlite(path: Path, items: list) -> float:
    names, ready = rows(items, "sqlite")
    began = perf_counter()
    with closing(sqlite3.connect(path)) as connection:
        for batch in ready:
            connection.executemany(
                f"INSERT INTO items ({','.join(names)}) VALUES ({','.join('?' * len(names))})", batch
            )
            connection.commit()
    return perf_counter() - began


async def write_mariadb(database: servers.Database, items: list) -> float:
    names, ready = rows(items, "mariadb")
    began = perf_counter()
    # With a statement cache, `executemany` uses MariaDB's binary bulk command.
    async with await database.daemon.connect(database.name, stmt_cache_size=8) as connection:
        for batch in ready:
            sql = f"INSERT INTO items ({','.join(names)}) VALUES ({','.join(['%s'] * len(names))})"
            # A batch that fills the journal is a little over the server's max_allowed_packet.
            for part in (
                [batch] if len(ready[0]) == BATCH_ITEMS else [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
            ):
                await connection.cursor().executemany(sql, part)
    return perf_counter() - began


async def write_postgresql(database: servers.Database, items: list) -> float:
    names, ready = rows(items, "postgresql")
    began = perf_counter()
    connection = await database.daemon.connect(database.name)
    for batch in ready:
        await connection.copy_records_to_table("items", records=batch, columns=names)
    await connection.close()
    return perf_counter() - began


async def write_opensearch(index: servers.Index, items: list) -> float:
    lines = [b'{"index":{"_id":"%d"}}\n%b\n' % (n, msgspec.json.encode(item)) for n, item in enumerate(items)]
    bodies = list(map(b"".join, batches(lines, items)))
    began = perf_counter()
    async with aiohttp.ClientSession(headers={"Content-Type": "application/x-ndjson"}) as session:
        for body in bodies:
            async with session.post(f"{index.url}/_bulk?filter_path=errors", data=io.BytesIO(body)) as response:
                assert not (await response.json())["errors"]
    return perf_counter() - began


async def one_round(kind: str, daemon: servers.Daemon | None, folder: Path, items: list) -> tuple[float, float]:
    """Seconds for the output, and for its driver."""
    if kind == "sqlite":
        names = [f"sqlite:///{folder}/{side}.db" for side in "ab"]
    elif kind == "opensearch":
        names = [(place := servers.Index(daemon)).url for _ in "ab"]
    elif daemon:
        names = [(await servers.Database.create(daemon)).url, (place := await servers.Database.create(daemon)).url]
    else:
        name = f"{folder}/a/" if kind == "folder" else f"{folder}/a.{kind}"
        return await ours(name, items), write_file(kind, folder / "b", items)
    # The output makes the table or index for both sides, with one item that is no part of the timing.
    for name in names:
        output = output_named(name)
        await output.open(Opening("first"))
        await output.write(Batch(0, [encode(items[0])]))
        await output.close()
    seconds = await ours(names[0], items)
    if kind == "sqlite":
        return seconds, await write_sqlite(folder / "b.db", items)
    write = {"mariadb": write_mariadb, "postgresql": write_postgresql, "opensearch": write_opensearch}[kind]
    return seconds, await write(place, items)


KINDS = {
    **dict.fromkeys(["jsonl", "jsonl.gz", "json", "csv", "parquet", "folder", "sqlite"]),
    "mariadb": servers.MariaDB,
    "postgresql": servers.PostgreSQL,
    "opensearch": servers.OpenSearch,
}


async def rates(kind: str, daemon: servers.Daemon | None, items: list, rounds: int) -> list[float]:
    seconds = []
    # The first round only warms up.
    for _ in range(rounds + 1):
        with tempfile.TemporaryDirectory() as folder:
            seconds.append(await one_round(kind, daemon, Path(folder), items))
    return [len(items) / statistics.median(side) for side in zip(*seconds[1:], strict=True)]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="name", help=", ".join(KINDS))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of items")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{'':25}{'items/s':>10}{'driver':>11}{'ratio':>7}")
    with ExitStack() as stack:
        needed = dict.fromkeys(filter(None, map(KINDS.__getitem__, arguments.kinds)))
        daemons = {server: stack.enter_context(server.running()) for server in needed}
        for shape in arguments.shapes:
            make, count = SHAPES[shape]
            items = list(islice(make(random.Random(0)), int(count * arguments.scale)))
            for kind in arguments.kinds:
                mine, theirs = await rates(kind, daemons.get(KINDS[kind]), items, arguments.rounds)
                print(f"{shape:9}{kind:16}{mine:10,.0f}{theirs:11,.0f}{mine / theirs:7.0%}", flush=True)


if __name__ == "__main__":
    uvloop.run(main())
