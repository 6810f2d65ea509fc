"""Each kind of output, with a way to read it back that owes nothing to the code under test."""

import csv
import gzip
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from asynccrawl import Batch, Opening, Spider
from asynccrawl.items import encode
from tests.support import HASTY, links

FILES = ["out.jsonl", "out.jsonl.gz", "out.json", "out.csv", "out.parquet", "folder/"]
DATABASES = ["sqlite", "mariadb", "postgresql"]
SERVERS = ["mariadb", "postgresql", "opensearch"]
KINDS = [*FILES, *DATABASES, "opensearch"]


def make_target(request, folder):
    kind = request.param
    if kind in FILES:
        return File(kind, folder)
    if kind == "opensearch":
        return Documents(request.getfixturevalue(kind))
    return Rows(kind, SqliteFile(folder / "out.db") if kind == "sqlite" else request.getfixturevalue(kind))


class File:
    def __init__(self, kind, folder):
        self.kind, self.name, self.path = kind, f"{folder}/{kind}", folder / kind

    async def read(self):
        return read_file(self.path)


def read_file(path):
    path = Path(path)
    if path.is_dir():
        return [json.loads(file.read_bytes()) for file in path.iterdir()]
    if path.suffix == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(path).read(use_threads=False).to_pylist()
    data = path.read_bytes()
    if path.suffix == ".csv":
        limit = csv.field_size_limit(2**30)
        rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
        csv.field_size_limit(limit)
        return rows
    if path.suffix == ".json":
        return json.loads(data)
    return [json.loads(line) for line in (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()]


class SqliteFile:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    async def query(self, sql):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql)]


class Rows:
    def __init__(self, kind, place):
        self.kind, self.place, self.name, self.query = kind, place, place.url, place.query

    async def read(self, order="_item"):
        rows = await self.query(f"SELECT * FROM items ORDER BY {order}")
        return [{name: value for name, value in row.items() if name != "_item"} for row in rows]


class Documents:
    kind = "opensearch"

    def __init__(self, place):
        self.place, self.name = place, place.url

    async def read(self):
        return list((await self.place.documents()).values())


def batch(*items, start=0):
    return Batch(start, list(map(encode, items)))


async def write(output, *batches, **opening):
    """One run of an output. Returns the reasons for the items that it rejected, by place."""
    opening = Opening(**{"crawl": "c0ffee"} | opening)
    await output.check(opening)
    await output.open(opening)
    rejected, start = {}, 0
    try:
        for items in batches:
            items = items if isinstance(items, Batch) else batch(*items, start=start)
            await output.write(items)
            rejected |= {items.start + index: reason for index, reason in items.rejected.items()}
            start = items.start + len(items)
    finally:
        await output.close()
    return rejected


async def emit(serve, items, *pipelines, **options):
    """A whole crawl of one page, which emits `items`."""
    server = await serve({"/": "<p>"})

    def processor(page):
        for item in items:
            page.emit(item)

    return await Spider(processor, server.url(), pipelines=pipelines, site=HASTY, **options).run()


def numbered_site(pages):
    """Page n links to the next few."""

    def page(request):
        number = int(request.path[1:])
        return links(*(f"/{after}" for after in range(number + 1, min(number + 4, pages))))

    return {"*": page}


def three_items(page):
    for part in "abc":
        page.emit({"id": page.url.rpartition("/")[2] + part, "text": "新闻 " * 20})
    page.follow(page.links())


def ids(items):
    return sorted(item["id"] for item in items)


def all_ids(pages):
    return sorted(f"{number}{part}" for number in range(pages) for part in "abc")
