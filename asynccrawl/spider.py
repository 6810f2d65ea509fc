"""The user's handle on a crawl."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import aiohttp

from .checks import check_count, check_flags, check_seconds, check_type, checked_url
from .engine.engine import Engine
from .engine.events import EVENTS, inside
from .engine.network import Errands
from .engine.order import Order
from .engine.plan import Plan, checked_downloader
from .engine.script import run_script
from .engine.settling import Consumer
from .engine.stream import ItemStream
from .hop import Downloader
from .page import Page, as_request
from .pipelines.clashes import refuse_clashes
from .pipelines.named import Pipeline, sort_pipelines
from .processor.stage import ExecutorChoice
from .processor.work import Processor, check_processor, is_async
from .report import Report, Stats
from .request import Found, Request
from .scheduler.scheduler import Scheduler, State
from .scheduler.store import is_shared
from .scope import Scope
from .site import Site
from .source import Seeds, checked_seeds
from .urls import origin_of

if TYPE_CHECKING:
    from .engine.activity import Activity
    from .state import CrawlState


class Spider:
    """Joins a Downloader, a processor, a Scheduler and pipelines. docs/api.md describes each argument."""

    def __init__(
        self,
        processor: Processor,
        seeds: Seeds = (),
        *,
        site: Site | None = None,
        sites: Mapping[str, Site] | None = None,
        pipelines: Pipeline | Iterable[Pipeline] = (),
        state: State = None,
        scheduler: Scheduler | None = None,
        downloader: Downloader | aiohttp.ClientSession | None = None,
        listeners: Iterable[object] = (),
        concurrency: int = 64,
        executor: ExecutorChoice = "thread",
        workers: int | None = None,
        queue_size: int | None = None,
        max_pages: int | None = None,
        max_depth: int | None = None,
        allowed_domains: Iterable[str] | None = None,
        allow_private: bool = False,
        follow: bool = True,
        keep_alive: bool = False,
        process_timeout: float = 60,
        overwrite: bool = False,
        append: bool = False,
        fresh: bool = False,
        unique: str | None = None,
        cache: str | os.PathLike[str] | None = None,
        role: Literal["master", "worker"] | None = None,
        name: str | None = None,
    ) -> None:
        check_processor(processor)
        check_count("concurrency", concurrency, 1)
        for argument, count in (("workers", workers), ("queue_size", queue_size), ("max_pages", max_pages)):
            if count is not None:
                check_count(argument, count, 1)
        if max_depth is not None:
            check_count("max_depth", max_depth, 0)
        check_seconds("process_timeout", process_timeout, zero=False)
        check_flags(allow_private=allow_private, follow=follow, keep_alive=keep_alive)
        check_flags(overwrite=overwrite, append=append, fresh=fresh)
        if overwrite and append:
            raise ValueError("overwrite and append exclude each other")
        check_type("site", site, (Site, type(None)), "a Site")
        check_type("sites", sites, (Mapping, type(None)), "a mapping of hosts to Sites")
        check_type("allowed_domains", allowed_domains, (Iterable, type(None)), "a list of domains")
        check_type("scheduler", scheduler, (Scheduler, type(None)), "a Scheduler")
        check_type("cache", cache, (str, os.PathLike, type(None)), "a folder")
        check_type("unique", unique, (str, type(None)), "the name of an item's field")
        check_type("name", name, (str, type(None)), "a string")
        if state is not None and scheduler is not None:
            raise ValueError("Give state or scheduler, not both: state is short for scheduler=Scheduler(state)")
        scheduler = scheduler or Scheduler(state)
        _check_role(role, name, scheduler)
        scope = Scope(site or Site(), sites or {}, allowed_domains, allow_private)
        seeds = checked_seeds(seeds)
        for seed in seeds if isinstance(seeds, list) else ():
            if not isinstance(seed, Found):
                scope.trust(origin_of(seed.url))
        functions, outputs = sort_pipelines(pipelines)
        refuse_clashes(outputs, getattr(scheduler.store, "path", None))
        self._plan = Plan(
            processor=processor,
            seeds=seeds,
            scope=scope,
            scheduler=scheduler,
            downloader=checked_downloader(downloader, concurrency),
            functions=functions,
            outputs=outputs,
            listeners=_checked_listeners(listeners),
            concurrency=concurrency,
            executor=_checked_executor(executor, processor),
            workers=workers,
            queue_size=queue_size or 2 * concurrency,
            max_pages=max_pages,
            max_depth=max_depth,
            follow=follow,
            keep_alive=keep_alive,
            process_timeout=process_timeout,
            overwrite=overwrite,
            append=append,
            fresh=fresh,
            unique=unique,
            role=role,
            name=name,
            cache=None if cache is None else Path(cache).expanduser().absolute(),
        )
        self._engine: Engine | None = None
        self._errands = Errands(self._plan)
        self._added: list[Seeds] = []

    @property
    def scheduler(self) -> Scheduler:
        return self._plan.scheduler

    @property
    def state(self) -> "CrawlState":
        """This spider's failures, recurring requests and counts over all its runs, wherever they are kept."""
        from .state import CrawlState

        return CrawlState._of_spider(self._plan.scheduler, self._plan.name, self._plan.scope)

    @property
    def stats(self) -> Stats:
        """Live counts of the current run, or of the latest."""
        return Stats() if self._engine is None else self._engine.stats

    @property
    def status(self) -> Literal["new", "running", "paused", "stopped"]:
        if self._engine is None:
            return "new"
        if self._engine.task.done():
            return "stopped"
        return "paused" if self._engine.dispatcher.paused else "running"

    def activity(self, *, hosts: int = 10, items: int = 10) -> "Activity | None":
        """The queues, the bottleneck, the busiest hosts and the latest items, or None unless the crawl is running.

        Hosts and items are recorded from the first call on, for as long as calls keep coming. Call it on the loop.
        """
        check_count("hosts", hosts, 0)
        check_count("items", items, 0)
        engine = self._engine
        return None if engine is None else engine.activity(hosts, items)

    async def run(self) -> Report:
        """Crawl until nothing is left to do. After the end, running again carries on."""
        await self._let_last_run_close()
        return await self._start(None).result()

    def run_sync(self) -> Report:
        """`run` for scripts. The first Ctrl-C or SIGTERM drains the crawl, and the second ends it at once."""
        return run_script(self.run, self.stop)

    def items(self) -> ItemStream:
        """Run the crawl, at the pace at which its items are taken."""
        if self._plan.role == "master":
            raise ValueError("items() yields what this node processes, and a master processes nothing; give it outputs")

        async def start(consumer: Consumer) -> Engine:
            await self._let_last_run_close()
            return self._start(consumer)

        return ItemStream(start)

    async def add(self, seeds: Seeds, **request_fields: Any) -> None:
        """Add seeds. While the crawl runs, this returns once the store holds them; otherwise they wait for `run`."""
        seeds = checked_seeds(seeds)
        if request_fields:
            if not isinstance(seeds, list):
                raise TypeError("Request fields apply to a URL or a list; let a lazy source yield Requests")
            seeds = [as_request(seed, request_fields) for seed in seeds]
        if self._engine is not None and not self._engine.task.done():
            await self._engine.seeder.add(seeds)
        else:
            self._added.append(seeds)

    async def fetch(self, target: str | Request, **request_fields: Any) -> Page:
        """One page, under the spider's rules, and without its processor. Raises `FetchError`."""
        request = as_request(target, request_fields)
        if not isinstance(target, Found):
            request.url = self._plan.scope.adopt(checked_url(request.url))
        download = await self._engine.fetch(request) if self._engine is not None else None
        page = (download or await self._errands.fetch(request)).page()
        # What this page leads to is a link, and its origin is not the user's own.
        page.fetcher = lambda link: self.fetch(Found.restore(link.url, 0, link.fields()))
        return page

    def listen(self, listener: object) -> None:
        """Add a listener, from the next run on."""
        self._plan.listeners += _checked_listeners([listener])

    def pause(self) -> Order:
        """Start no more requests. Those in flight are finished."""
        return Order(lambda: self._engine, lambda engine: engine.pause(True))

    def resume(self) -> Order:
        return Order(lambda: self._engine, lambda engine: engine.pause(False))

    def stop(self) -> Order:
        """Finish what is in flight, write it out, and end the run. The rest stays pending."""
        return Order(lambda: self._engine, Engine.stop)

    async def _let_last_run_close(self) -> None:
        """Leaving a bare `async for` over `items()` closes its crawl a few turns of the loop later."""
        engine = self._engine
        if engine is not None and engine.has_consumer and inside.get() is not engine:
            for _ in range(8):
                await asyncio.sleep(0)
            if engine.is_abandoned:
                await asyncio.wait([engine.task])

    def _start(self, consumer: Consumer | None) -> Engine:
        if self.status in ("running", "paused"):
            raise RuntimeError("This spider is already running; use add() to give it more, or make another Spider")
        self._engine = Engine(self._plan, self, self._added, consumer)
        return self._engine

    def __repr__(self) -> str:
        return f"<Spider {self.status}>"


def _check_role(role: object, name: str | None, scheduler: Scheduler) -> None:
    if role not in (None, "master", "worker"):
        raise ValueError(f'role must be "master", "worker" or None, not {role!r}')
    if is_shared(store := scheduler.store):
        store.check_name(name)
    elif role is not None:
        raise ValueError("role needs a state that several machines share, such as state='redis://localhost'")


def _checked_listeners(listeners: Any) -> list[object]:
    listed = list(listeners) if isinstance(listeners, Iterable) else [listeners]
    for listener in listed:
        if isinstance(listener, type) or not any(hasattr(listener, event) for event in EVENTS):
            raise TypeError(f"listeners are objects with one or more of {', '.join(EVENTS)}; {listener!r} is not")
    return listed


def _checked_executor(executor: Any, processor: Processor) -> ExecutorChoice:
    if not isinstance(executor, Executor) and executor not in ("thread", "process", "auto"):
        raise ValueError(f'executor must be "thread", "process", "auto" or an Executor, not {executor!r}')
    if executor not in ("thread", "auto") and is_async(processor):
        raise ValueError("An `async def` processor runs on the loop, so it cannot have an executor")
    if executor == "process" and os.name != "posix":
        raise ValueError('executor="process" needs Linux or macOS; pass a ProcessPoolExecutor instead')
    return executor  # type: ignore[no-any-return]
