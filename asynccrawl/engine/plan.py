"""A spider's checked arguments, and what it carries from one run to the next."""

from dataclasses import dataclass, field
from pathlib import Path

from ..downloader.fetcher import Knowledge
from ..hop import Downloader
from ..pipelines.named import Function
from ..pipelines.output import Output
from ..processor.stage import ExecutorChoice
from ..processor.work import Processor
from ..scheduler import Scheduler
from ..scheduler.store import Role
from ..scope import Scope
from .seeding import Seeds


@dataclass(kw_only=True)
class Plan:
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
