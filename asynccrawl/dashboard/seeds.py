"""Adding a typed or uploaded list of seeds."""

import os
import tempfile
from asyncio import wrap_future
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

from aiohttp import StreamReader

from .. import Request, SeedError, SeedFile, redacted
from .monitor import Monitor

MOST_BYTES = 2**30


@dataclass
class Added:
    read: int = 0
    added: int = 0
    problem: str | None = None  # with the lines that gave no seed; the others were added


async def add_seeds(monitor: Monitor, body: StreamReader, name: str, fields: dict[str, Any], disk: Executor) -> Added:
    """`name` is the uploaded file's. It is only shown, and asked whether it ends in .csv or .tsv."""
    suffix = ".csv" if PurePath(name).suffix.lower() in (".csv", ".tsv") else ".txt"
    file = await wrap_future(disk.submit(partial(tempfile.NamedTemporaryFile, suffix=suffix, delete=False)))
    result = Added()

    async def good_seeds(source: SeedFile) -> AsyncIterator[Request]:
        try:
            async for seed in source:
                result.read += 1
                yield seed
        except SeedError as error:
            result.problem = redacted(str(error).replace(file.name, name or "The list"))

    try:
        size = 0
        async for chunk in body.iter_chunked(2**20):
            size += len(chunk)
            if size > MOST_BYTES:
                raise ValueError(f"The list is over {MOST_BYTES >> 20} MiB. Split it, or use `asynccrawl add`")
            await wrap_future(disk.submit(partial(file.write, chunk)))
        await wrap_future(disk.submit(file.close))
        seeds = good_seeds(SeedFile(file.name, **fields))
        if monitor.spider is not None and monitor.spider.status == "new":
            # With `fresh=True`, the state is about to be emptied.
            await monitor.spider.add([seed async for seed in seeds])
            result.added = result.read
        else:
            result.added = await (await monitor.state()).add(seeds)
    finally:
        disk.submit(file.close)
        disk.submit(os.unlink, file.name)
    if not result.read:
        raise ValueError(result.problem or f"{name or 'The list'} holds no URL. Give one on each line")
    return result
