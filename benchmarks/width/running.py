"""One run of one case by one program, in a folder of its own, and the items that it left."""

import asyncio
import json
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asynccrawl.cli.settings import SETTINGS
from tests.pipelines.targets import Documents, Rows, SqliteFile, read_file
from tests.redis_server import Redis
from tests.seeds.rabbit_server import Queue, RabbitServer
from tests.servers import Daemon, Database, Index, OpenSearch

from ..measure import ROOT, Measured, measure
from .cases import EXTRACTIONS, SERVER, TUNNEL, Case, Job
from .judging import Items
from .web import Web

BARE = "bare"

_DEFAULTS = {"extract": "title", "output": "out.jsonl", "host_concurrency": 64}


@dataclass
class Bench:
    web: Web
    tunnel: str
    scratch: Path
    daemon: Daemon | None = None

    async def run(self, case: Case, pages: int, program: str) -> tuple[Measured, Items]:
        """`program` is an interface, or BARE."""
        job = _DEFAULTS | case.start(self.web, pages) | case.options
        place = await self._empty_place() if case.server else None
        for key, value in job.items():
            if isinstance(value, str):
                job[key] = place.url if value == SERVER else value.replace(TUNNEL, self.tunnel)
        with _emptied_after(Path(tempfile.mkdtemp(dir=self.scratch))) as folder:
            if "listed" in job:
                await _hand_over(job.pop("listed"), folder / job["seeds"], place)
            command = _command(job, program, folder)
            environment = {"PYTHONPATH": str(ROOT), "SSL_CERT_FILE": str(self.web.authority)}
            if case.warmed:
                await asyncio.to_thread(measure, command, folder, environment)
                (folder / job["output"]).unlink()
            # On a thread, since the tunnel runs on this loop.
            measured = await asyncio.to_thread(measure, command, folder, environment, 0.08)
            return measured, await _read(job["output"], folder, place)

    async def _empty_place(self) -> Any:
        match self.daemon:
            case Redis():
                self.daemon.ask("FLUSHALL")
                return self.daemon
            case RabbitServer():
                return Queue(self.daemon)
            case OpenSearch():
                return Index(self.daemon)
        return await Database.create(self.daemon)


@contextmanager
def _emptied_after(folder: Path) -> Iterator[Path]:
    """Its files are cut to nothing and kept. ext4 is slow to create files just after many were deleted."""
    try:
        yield folder
    finally:
        for path in filter(Path.is_file, folder.rglob("*")):
            os.truncate(path, 0)


async def _hand_over(urls: list[str], path: Path, place: Any) -> None:
    if isinstance(place, Queue):
        await place.declare()
        await place.publish(*urls)
    elif path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE seeds (url TEXT, section TEXT)")
            database.executemany("INSERT INTO seeds VALUES (?, 'notes')", zip(urls))
    else:
        head, line = {".csv": ("url,section\n", "%s,notes\n"), ".jsonl": ("", '{"url":"%s","section":"notes"}\n')}.get(
            path.suffix, ("", "%s\n")
        )
        path.write_text(head + "".join(line % url for url in urls))


def _command(job: Job, program: str, folder: Path) -> list[str | Path]:
    if program in (BARE, "run", "items"):
        (folder / "job.json").write_text(json.dumps(job))
        return [sys.executable, "-m", f"{__package__}.with_{'libraries' if program == BARE else 'spider'}", program]
    keys = job | EXTRACTIONS[job["extract"]] | ({} if job.get("no_follow") else {"follow": r"\.html$"})
    del keys["extract"]
    command: list[str | Path] = [Path(sys.executable).with_name("asynccrawl")]
    if program == "job":
        (folder / "job.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
        return [*command, "run", "job.toml"]
    command += ["crawl", *keys.pop("urls", ())]
    for key, value in keys.items():
        option = SETTINGS[key].option
        command += [option if one is True else f"{option}={one}" for one in (value if type(value) is list else [value])]
    return command


async def _read(output: str, folder: Path, place: Any) -> Items:
    if output.startswith("sqlite:"):
        return await Rows("sqlite", SqliteFile(folder / "out.db")).read(order="url")
    if "://" not in output:
        return read_file(folder / output)
    if isinstance(place, Queue):
        return await place.items()
    return await (Documents(place).read() if isinstance(place, Index) else Rows("", place).read(order="url"))
