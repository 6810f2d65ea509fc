"""A fast asyncio web crawler that never loses a page."""

import importlib
from typing import TYPE_CHECKING, Any

from .extract.errors import ExtractionError, FieldError, MarkupError, SelectorError
from .extract.selection import Selection
from .items import Drop
from .page import Page
from .redact import printable
from .redact import redact as redacted
from .report import Failure, FetchError, Report, Stats, Success
from .request import Request
from .response import Response, SavedFile
from .version import __version__

if TYPE_CHECKING:
    from .dashboard import Dashboard
    from .downloader.http import HttpDownloader
    from .engine.activity import Activity
    from .engine.script import run_script
    from .extract.article import Article
    from .extract.fields import pick
    from .hop import Downloader, Fault, Hop
    from .pipelines import Batch, Console, JsonLines, Opening, Outage, Output
    from .pipelines.broker import RabbitMQ
    from .pipelines.csvfile import Csv
    from .pipelines.folder import JsonFolder
    from .pipelines.jsonarray import JsonArray
    from .pipelines.parquet import Parquet
    from .pipelines.search import Elasticsearch
    from .pipelines.sql import Sql
    from .processor.router import Router
    from .scheduler import Scheduler
    from .scheduler.admin import Counts, KeptFailure, Node, Recurring, Summary, general_cause
    from .scheduler.bloom import BloomFilter
    from .scheduler.store import StateError
    from .seeds.broker import RabbitSeeds
    from .seeds.feed import Feed
    from .seeds.file import SeedFile
    from .seeds.sitemap import Sitemap
    from .seeds.sql import SqlSeeds
    from .site import Site
    from .source import SeedError
    from .spider import Spider
    from .state import CrawlState

# Imported on first use, so that a worker process starts without asyncio or aiohttp.
_HOMES = {
    "Activity": "engine.activity",
    "Article": "extract.article",
    "Batch": "pipelines",
    "BloomFilter": "scheduler.bloom",
    "Console": "pipelines",
    "Counts": "scheduler.admin",
    "CrawlState": "state",
    "Csv": "pipelines.csvfile",
    "Dashboard": "dashboard",
    "Downloader": "hop",
    "Elasticsearch": "pipelines.search",
    "Fault": "hop",
    "Feed": "seeds.feed",
    "Hop": "hop",
    "HttpDownloader": "downloader.http",
    "JsonArray": "pipelines.jsonarray",
    "JsonFolder": "pipelines.folder",
    "JsonLines": "pipelines",
    "KeptFailure": "scheduler.admin",
    "Node": "scheduler.admin",
    "Opening": "pipelines",
    "Outage": "pipelines",
    "Output": "pipelines",
    "Parquet": "pipelines.parquet",
    "RabbitMQ": "pipelines.broker",
    "RabbitSeeds": "seeds.broker",
    "Recurring": "scheduler.admin",
    "Router": "processor.router",
    "Scheduler": "scheduler",
    "SeedError": "source",
    "SeedFile": "seeds.file",
    "Site": "site",
    "Sitemap": "seeds.sitemap",
    "Spider": "spider",
    "Sql": "pipelines.sql",
    "SqlSeeds": "seeds.sql",
    "StateError": "scheduler.store",
    "Summary": "scheduler.admin",
    "general_cause": "scheduler.admin",
    "pick": "extract.fields",
    "run_script": "engine.script",
}

__all__ = [
    "Activity",
    "Article",
    "Batch",
    "BloomFilter",
    "Console",
    "Counts",
    "CrawlState",
    "Csv",
    "Dashboard",
    "Downloader",
    "Drop",
    "Elasticsearch",
    "ExtractionError",
    "Failure",
    "Fault",
    "Feed",
    "FetchError",
    "FieldError",
    "Hop",
    "HttpDownloader",
    "JsonArray",
    "JsonFolder",
    "JsonLines",
    "KeptFailure",
    "MarkupError",
    "Node",
    "Opening",
    "Outage",
    "Output",
    "Page",
    "Parquet",
    "RabbitMQ",
    "RabbitSeeds",
    "Recurring",
    "Report",
    "Request",
    "Response",
    "Router",
    "SavedFile",
    "Scheduler",
    "SeedError",
    "SeedFile",
    "Selection",
    "SelectorError",
    "Site",
    "Sitemap",
    "Spider",
    "Sql",
    "SqlSeeds",
    "StateError",
    "Stats",
    "Success",
    "Summary",
    "__version__",
    "general_cause",
    "pick",
    "printable",
    "redacted",
    "run_script",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
