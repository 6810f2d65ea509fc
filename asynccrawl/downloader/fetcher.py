"""The order of a visit: the scope, robots.txt and a login, then the exchange, then the browser."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from ..calls import describe, traceback_of
from ..checks import checked_url
from ..hop import Downloader, Fault, Refused
from ..job import Again, Download, Dropped, Failed, Job, Lease, Pace
from ..page import Page, as_request
from ..report import FetchError, Stats
from ..request import Request
from ..scope import EXPLANATIONS, Scope
from ..site import Site
from ..urls import absolute, host_of, origin_of
from .cache import MemoryCache
from .cookies import CookieJar
from .exchange import Exchange
from .health import Health
from .login import Session
from .origins import Origin, Origins
from .robots import RobotsFiles
from .robots_desk import RobotsDesk
from .slot import Slot
from .wire import Wire

if TYPE_CHECKING:
    from .browser import Browser

Final = Download | Failed | Dropped
Verdict = Final | Again

# Short, since the requests of the pages that are being rendered wait as long.
_WAIT_FOR_A_TAB = 0.05


class Knowledge(Struct):
    """What a spider has learnt about hosts. It outlasts a run."""

    jar: CookieJar = field(default_factory=CookieJar)
    robots: RobotsFiles = field(default_factory=RobotsFiles)
    sessions: dict[str, Session] = field(default_factory=dict)
    revisited: MemoryCache = field(default_factory=MemoryCache)


class Fetcher:
    def __init__(
        self,
        downloader: Downloader,
        scope: Scope,
        knowledge: Knowledge,
        stats: Stats,
        cache: Path | None,
        turn: Callable[[Job], Awaitable[Lease]],
        pace: Callable[[Pace], None],
    ) -> None:
        self.health = Health()
        self._scope = scope
        self._knowledge = knowledge
        self._turn = turn
        self._pace = pace
        self._wire = Wire(downloader, scope, knowledge.jar, knowledge.revisited, cache)
        self._exchange = Exchange(self._wire, self.health, stats)
        self.retry = self._exchange.retry
        self._origins = Origins(scope)
        self._robots = RobotsDesk(knowledge.robots, self._wire, self._origins, scope, self.health, self.retry)
        self._browser: Browser | None = None
        self._for_browser = Counter[str]()  # each host's pages that are in the browser or on their way to it

    async def open(self) -> None:
        for session in self._knowledge.sessions.values():
            session.begin_run()
        await self._wire.open()

    async def close(self) -> None:
        try:
            if self._browser is not None:
                await self._browser.close()
        finally:
            await self._wire.close()

    def origin(self, url: str) -> Origin:
        return self._origins.get(origin_of(url))

    def site_of(self, job: Job) -> Site:
        return self.origin(job.url).site

    async def visit(self, lease: Lease, asset: bool = False, render: bool = True) -> Verdict:
        """Take the job one hop further, and free its slot. An `asset` is part of a page in a browser."""
        job = lease.job
        url = job.target
        slot = Slot(lease, self._pace, self.health)
        try:
            origin = slot.origin = self._origins.get(("https://" if url[4] == "s" else "http://") + lease.host)
            site = origin.site
            if render and (job.fields or site.browser or site.wait_for) and _wants_browser(job, site):
                return await self._visit_and_render(job, origin, slot)
            return await self._visit(job, url, origin, slot, asset)
        except Refused as refused:
            return Dropped(refused.reason)
        except Exception as error:
            return Failed(describe(error), None, traceback_of(error))
        finally:
            slot.free()

    async def _visit(self, job: Job, url: str, origin: Origin, slot: Slot, asset: bool) -> Verdict:
        site, host = origin.site, origin.host
        if job.hops and (reason := self._scope.refusal(url, host, any_domain=asset)):
            return Dropped(reason)
        if site.robots and not origin.is_known_to_allow(url) and (verdict := await self._robots.ask(job, origin, slot)):
            return verdict
        if site.login is not None and origin.trusted:
            return await self._logged_in(job, origin, slot, asset)
        return await self._exchange.run(job, origin, slot, None, asset)

    async def _logged_in(self, job: Job, origin: Origin, slot: Slot, asset: bool) -> Verdict:
        session = self._knowledge.sessions.setdefault(origin.host, Session())
        if not session.is_open:
            with self._wire.hooks.running():
                await session.open(origin.site, origin.name, self._fetch_for_login(origin, slot, session))
            if not session.is_open:
                self.health.give_up(origin.host, origin.site, session.error or "")
                return Failed(session.error or "")
            if slot.must_wait():
                return Again(job)
        number = session.number
        verdict = await self._exchange.run(job, origin, slot, session, asset)
        if isinstance(verdict, Again) and verdict.job.hops and not job.hops:
            session.redirected(job.url, number)
        return verdict

    def session_lost(self, download: Download) -> None:
        """The page that says so may be on another host, such as that of a single sign-on."""
        for url in (download.job.url, download.job.target):
            if session := self._knowledge.sessions.get(host_of(url)):
                session.lost(download)

    async def fetch(self, request: Request) -> Download:
        """One page, now, outside the backlog. Raises `FetchError`."""
        self._wire.hooks.check_outside()
        return _or_error(request, await self._fetch_in_turn(request))

    async def _fetch_in_turn(self, request: Request, asset: bool = False, render: bool = True) -> Final:
        async def in_turn(job: Job) -> Verdict:
            lease = await self._turn(job)
            if cause := self.health.down_now(lease.host):
                Slot(lease, self._pace, self.health).free()
                return Failed(cause)
            return await self.visit(lease, asset, render)

        return await self._to_the_end(request, in_turn, asset)

    def _fetch_for_login(self, origin: Origin, slot: Slot, session: Session) -> Callable[..., Awaitable[Page]]:
        """A login runs inside the slot of the request that waits for it, so it keeps to the delay by itself."""

        async def in_slot(job: Job) -> Verdict:
            there = self._origins.get(origin_of(job.target))
            await slot.rest()
            if there.site.robots and (verdict := await self._robots.ask(job, there, slot)):
                return verdict
            return await self._exchange.run(job, there, slot, session, for_login=True)

        async def fetch(target: str | Request, **fields: Any) -> Page:
            request = as_request(target, fields)
            request.url = absolute(request.url, origin.name) or request.url
            page = _or_error(request, await self._to_the_end(request, in_slot, any_domain=True)).page()
            page.fetcher = fetch
            return page

        return fetch

    async def _to_the_end(self, request: Request, step: Callable[[Job], Awaitable[Verdict]], any_domain: bool) -> Final:
        request.url = checked_url(request.url)
        verdict: Verdict = Again(Job.of(request, seed=request.depth == 0), request.delay)
        while isinstance(verdict, Again):
            job = verdict.job
            if verdict.wait:
                await asyncio.sleep(verdict.wait)
            reason = self._scope.refusal(job.target, host_of(job.target), any_domain=any_domain)
            verdict = Dropped(reason) if reason else await step(job)
        return verdict

    async def _visit_and_render(self, job: Job, origin: Origin, slot: Slot) -> Verdict:
        """A page gives up its slot before it is rendered, since its own requests need slots.

        So the slots no longer keep one host from tying up every download coroutine, and a count does instead.
        """
        from .browser import OPEN_TABS, Browser

        site, host = origin.site, origin.host
        if self._for_browser[host] >= max(site.concurrency, OPEN_TABS):
            slot.put_off(_WAIT_FOR_A_TAB)
            return Again(job)
        self._for_browser[host] += 1
        try:
            verdict = await self._visit(job, job.target, origin, slot, False)
            slot.free()
            if not isinstance(verdict, Download) or verdict.file:
                return verdict
            if self._browser is None:
                self._browser = Browser(partial(self._fetch_in_turn, render=False), self._knowledge.jar)
            return await self._browser.render(verdict, site, job.field("wait_for") or site.wait_for)
        except Fault as fault:
            may_repeat = fault.passing and (job.as_get or job.request().idempotent)
            return self.retry(job, site, fault.cause) if may_repeat else Failed(fault.cause)
        finally:
            self._for_browser -= Counter([host])


def _wants_browser(job: Job, site: Site) -> bool:
    asked = job.field("browser")
    return bool(site.browser or site.wait_for if asked is None else asked)


def _or_error(request: Request, verdict: Final) -> Download:
    if isinstance(verdict, Dropped):
        raise FetchError(request.url, EXPLANATIONS[verdict.reason])
    if isinstance(verdict, Failed):
        raise FetchError(request.url, verdict.cause, verdict.status)
    return verdict
