"""A spider's checked arguments, and what it carries from one run to the next."""

from pathlib import Path
from typing import Any

import aiohttp
from msgspec import Struct, field

from ..downloader.fetcher import Knowledge
from ..downloader.http import HttpDownloader
from ..hop import Downloader
from ..pipelines.named import Function
from ..pipelines.output import Output
from ..processor.stage import ExecutorChoice
from ..processor.work import Processor
from ..scheduler import Scheduler
from ..scheduler.store import Role
from ..scope import Scope
from ..source import Seeds


class Plan(Struct, kw_only=True):
    processor: Processor
    seeds: Seeds
    scope: Scope
    scheduler: Scheduler
    downloader: Downloader
    functions: list[Function]
    outputs: dict[str, Output]
    listeners: list[object]
    concurrency: int
    executor: ExecutorChoice
    workers: int | None
    queue_size: int
    max_pages: int | None
    max_depth: int | None
    follow: bool
    keep_alive: bool
    process_timeout: float
    overwrite: bool
    append: bool
    fresh: bool
    unique: str | None
    role: Role | None
    name: str | None
    cache: Path | None
    knowledge: Knowledge = field(default_factory=Knowledge)


def checked_downloader(downloader: Any, concurrency: int) -> Downloader:
    if downloader is None or isinstance(downloader, aiohttp.ClientSession):
        return HttpDownloader(downloader, concurrency=concurrency)
    if isinstance(downloader, type) or not callable(getattr(downloader, "download", None)):
        raise TypeError("downloader must be an aiohttp session, or an object with `async def download(self, hop)`")
    return downloader  # type: ignore[no-any-return]
