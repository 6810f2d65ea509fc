"""A Dispatcher and a Fetcher, joined: all that it takes to fetch under a crawl's rules."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from ..downloader.cookies import COOKIE_FACT
from ..downloader.fetcher import Fetcher
from ..job import Download
from ..page import Page
from ..report import Stats
from ..request import Found, Request
from ..scheduler import Scheduler
from ..scheduler.dispatcher import ORIGIN_FACT, Dispatcher
from ..scheduler.intake import Intake
from ..urls import origin_of
from .plan import Plan


class Network:
    def __init__(self, plan: Plan, scheduler: Scheduler, stats: Stats, *, keep_alive: bool) -> None:
        self._plan = plan
        self.intake = Intake(scheduler, plan.scope, stats, plan.max_depth)
        self.dispatcher = Dispatcher(
            scheduler.store,
            self.intake,
            stats,
            self._learn,
            concurrency=plan.concurrency,
            queue_size=plan.queue_size,
            keep_alive=keep_alive,
        )
        turn, pace = self.dispatcher.turn, self.dispatcher.pace
        self.fetcher = Fetcher(plan.downloader, plan.scope, plan.knowledge, stats, plan.cache, turn, pace)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[asyncio.Task[None]]:
        """Yields the pump. It is halted and never cancelled, so that its last step is whole."""
        await self.fetcher.open()
        pump = asyncio.create_task(self.dispatcher.pump(), name="asynccrawl-pump")
        try:
            yield pump
        finally:
            self.dispatcher.halt()
            await asyncio.wait([pump])
            await self.fetcher.close()
        pump.result()

    async def fetch_for_source(self, request: Request) -> Page:
        """A sitemap or a feed: one of the user's own seeds, unless another one has named it."""
        if isinstance(request, Found):
            request.depth = 1
        else:
            request.url = self._plan.scope.adopt(request.url)
            self.dispatcher.remember(ORIGIN_FACT + origin_of(request.url), b"")
        return (await self.fetcher.fetch(request)).page()

    def _learn(self, facts: dict[str, bytes | None]) -> None:
        for name, fact in facts.items():
            if name.startswith(ORIGIN_FACT):
                self._plan.scope.trust(name.removeprefix(ORIGIN_FACT))
            elif name.startswith(COOKIE_FACT):
                self._plan.knowledge.jar.restore(name.removeprefix(COOKIE_FACT), fact)


class Errands:
    """Fetches while no crawl runs. Those that overlap share one Network, and so keep to a host's limits together."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Its backlog stays empty. It is here for the host clocks, which outlast each errand.
        self._scheduler = Scheduler()
        self._stack = AsyncExitStack()
        self._network: Network | None = None
        self._lock = asyncio.Lock()
        self._users = 0

    async def fetch(self, request: Request) -> Download:
        self._users += 1
        try:
            async with self._lock:
                if self._network is None:
                    network = Network(self._plan, self._scheduler, Stats(), keep_alive=True)
                    await self._stack.enter_async_context(network.running())
                    self._network = network
            return await self._network.fetcher.fetch(request)
        finally:
            self._users -= 1
            if not self._users:
                stack, self._stack = self._stack, AsyncExitStack()
                self._network, self._lock = None, asyncio.Lock()
                await stack.aclose()
