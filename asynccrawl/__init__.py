"""A fast asyncio web crawler that never loses a page."""

import importlib
from typing import TYPE_CHECKING, Any

from .extract.selection import Selection
from .items import Drop
from .page import Page
from .report import Failure, FetchError, Report, Stats, Success
from .request import Request
from .response import Response, SavedFile
from .version import __version__

if TYPE_CHECKING:
    from .downloader.http import HttpDownloader
    from .hop import Downloader, Fault, Hop
    from .pipelines import Batch, Console, JsonLines, Opening, Output
    from .processor.router import Router
    from .scheduler import Scheduler
    from .site import Site
    from .spider import Spider

# Imported on first use, so that a worker process starts without asyncio or aiohttp.
_HOMES = {
    "Batch": "pipelines",
    "Console": "pipelines",
    "Downloader": "hop",
    "Fault": "hop",
    "Hop": "hop",
    "HttpDownloader": "downloader.http",
    "JsonLines": "pipelines",
    "Opening": "pipelines",
    "Output": "pipelines",
    "Router": "processor.router",
    "Scheduler": "scheduler",
    "Site": "site",
    "Spider": "spider",
}

__all__ = [
    "Batch",
    "Console",
    "Downloader",
    "Drop",
    "Failure",
    "Fault",
    "FetchError",
    "Hop",
    "HttpDownloader",
    "JsonLines",
    "Opening",
    "Output",
    "Page",
    "Report",
    "Request",
    "Response",
    "Router",
    "SavedFile",
    "Scheduler",
    "Selection",
    "Site",
    "Spider",
    "Stats",
    "Success",
    "__version__",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
