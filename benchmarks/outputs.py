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
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from time import perf_counter

import aiohttp
import msgspec
import pyarrow
import pyarrow.parquet
import uvloop

from asynccrawl import Article, Batch, Opening
from asynccrawl.engine.writing import BATCH_ITEMS
from asynccrawl.items import encode
from asynccrawl.pipelines.named import output_named
from tests import servers

CRAWL = "0123456789abcdef"
ZONE = timezone(timedelta(hours=8))


def articles(count: int) -> list[Article]:
    """About 1 kB each, mostly Chinese."""
    chance = random.Random(0)
    words = ["".join(chr(chance.randrange(0x4E00, 0x5E00)) for _ in range(2)) for _ in range(3000)]
    now = datetime.now(UTC)
    return [
        Article(
            title="".join(chance.choices(words, k=8)),
            published_at=datetime(2024, 1, 1, tzinfo=ZONE) + timedelta(minutes=number),
            url=f"https://news.example.org/{number}.html",
            author=chance.choice([None, "记者"]),
            source="新闻网",
            body="，".join(chance.choices(words, k=chance.randrange(40, 140))),
            fetched_at=now,
        )
        for number in range(count)
    ]


def batches(values: list) -> list[list]:
    return [values[start : start + BATCH_ITEMS] for start in range(0, len(values), BATCH_ITEMS)]


async def ours(name: str, items: list[Article]) -> float:
    journal = batches(list(map(encode, items)))
    output, opening = output_named(name), Opening(CRAWL, overwrite=True)
    began = perf_counter()
    await output.check(opening)
    await output.open(opening)
    for number, entries in enumerate(journal):
        await output.write(batch := Batch(number * BATCH_ITEMS, entries))
        assert not batch.rejected
    await output.close()
    return perf_counter() - began


def write_file(kind: str, path: Path, items: list[Article]) -> float:
    encoder = msgspec.json.Encoder()
    dicts = list(map(asdict, items))
    texts = [tuple(item.values()) for item in msgspec.to_builtins(items)]
    began = perf_counter()
    if kind in ("jsonl", "jsonl.gz"):
        with gzip.open(path, "wb", 6) if kind == "jsonl.gz" else path.open("wb") as file:
            for batch in batches(dicts):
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


def rows(items: list[Article], kind: str) -> tuple[list[str], list[list[tuple]]]:
    made = []
    for number, item in enumerate(items):
        row = msgspec.to_builtins(item) if kind == "sqlite" else asdict(item)
        for field in () if kind == "sqlite" else ("published_at", "fetched_at"):
            row[field + "__offset"] = row[field].isoformat()[-6:]
            row[field] = row[field].astimezone(UTC).replace(tzinfo=UTC if kind == "postgresql" else None)
        made.append(row | {"_item": f"{CRAWL}-{number:012d}"})
    return list(made[0]), batches([tuple(row.values()) for row in made])


async def write_sqlite(path: Path, items: list[Article]) -> float:
    names, ready = rows(items, "sqlite")
    began = perf_counter()
    with closing(sqlite3.connect(path)) as connection:
        for batch in ready:
            connection.executemany(
                f"INSERT INTO items ({','.join(names)}) VALUES ({','.join('?' * len(names))})", batch
            )
            connection.commit()
    return perf_counter() - began


async def write_mariadb(database: servers.Database, items: list[Article]) -> float:
    names, ready = rows(items, "mariadb")
    began = perf_counter()
    # With a statement cache, `executemany` uses MariaDB's binary bulk command.
    async with await database.daemon.connect(database.name, stmt_cache_size=8) as connection:
        for batch in ready:
            sql = f"INSERT INTO items ({','.join(names)}) VALUES ({','.join(['%s'] * len(names))})"
            await connection.cursor().executemany(sql, batch)
    return perf_counter() - began


async def write_postgresql(database: servers.Database, items: list[Article], copy: bool) -> float:
    names, ready = rows(items, "postgresql")
    marks = ",".join(f"${number + 1}" for number in range(len(names)))
    began = perf_counter()
    connection = await database.daemon.connect(database.name)
    for batch in ready:
        if copy:
            await connection.copy_records_to_table("items", records=batch, columns=names)
        else:
            await connection.executemany(f"INSERT INTO items ({','.join(names)}) VALUES ({marks})", batch)
    await connection.close()
    return perf_counter() - began


async def write_opensearch(index: servers.Index, items: list[Article]) -> float:
    lines = [b'{"index":{"_id":"%d"}}\n%b\n' % (n, msgspec.json.encode(item)) for n, item in enumerate(items)]
    bodies = list(map(b"".join, batches(lines)))
    began = perf_counter()
    async with aiohttp.ClientSession(headers={"Content-Type": "application/x-ndjson"}) as session:
        for body in bodies:
            async with session.post(f"{index.url}/_bulk?filter_path=errors", data=io.BytesIO(body)) as response:
                assert not (await response.json())["errors"]
    return perf_counter() - began


async def one_round(
    kind: str, daemon: servers.Daemon | None, folder: Path, items: list[Article]
) -> tuple[float, float]:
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
    if kind.startswith("postgresql"):
        return seconds, await write_postgresql(place, items, copy=kind.endswith("copy"))
    return seconds, await (write_mariadb if kind == "mariadb" else write_opensearch)(place, items)


KINDS = {
    **dict.fromkeys(["jsonl", "jsonl.gz", "json", "csv", "parquet", "folder", "sqlite"]),
    "mariadb": servers.MariaDB,
    "postgresql": servers.PostgreSQL,
    "postgresql-copy": servers.PostgreSQL,
    "opensearch": servers.OpenSearch,
}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="name", help=", ".join(KINDS))
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    items = articles(arguments.items)
    print(f"{'':16}{'items/s':>10}{'driver':>10}{'ratio':>7}")
    for kind in arguments.kinds:
        with ExitStack() as stack:
            daemon = KINDS[kind] and stack.enter_context(KINDS[kind].running())
            rounds = []
            # The first round only warms up.
            for _ in range(arguments.rounds + 1):
                with tempfile.TemporaryDirectory() as folder:
                    rounds.append(await one_round(kind, daemon, Path(folder), items))
        mine, theirs = (len(items) / statistics.median(side) for side in zip(*rounds[1:], strict=True))
        print(f"{kind:16}{mine:10,.0f}{theirs:10,.0f}{mine / theirs:7.0%}", flush=True)


if __name__ == "__main__":
    uvloop.run(main())
