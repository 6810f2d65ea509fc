"""The rules of a visit: robots.txt, logins, politeness, redirects and retries."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, time
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ..calls import describe, traceback_of
from ..checks import checked_url
from ..hop import Downloader, Fault, Hop, Refused
from ..job import Again, Download, Dropped, Failed, Job, Lease, Pace
from ..page import Page, as_request
from ..report import FetchError, Stats
from ..request import Request
from ..response import Response
from ..scope import EXPLANATIONS, Scope, is_same_origin_or_upgrade
from ..site import Site
from ..urls import absolute, host_of, origin_of
from . import redirects
from .cache import MemoryCache
from .cookies import CookieJar
from .health import Health, backoff, retry_after
from .login import Session
from .origins import Origin, Origins
from .robots import RobotsFiles
from .robots_desk import RobotsDesk
from .slot import Slot
from .wire import Wire

if TYPE_CHECKING:
    from .browser import Browser

Verdict = Download | Again | Failed | Dropped

PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 507, 520, 521, 522, 523, 524})


@dataclass
class Knowledge:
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
        self._stats = stats
        self._turn = turn
        self._pace = pace
        self._wire = Wire(downloader, scope, knowledge.jar, knowledge.revisited, cache)
        self._origins = Origins(scope)
        self._robots = RobotsDesk(knowledge.robots, self._wire, self._origins, scope, self.health, self.retry)
        self._browser: Browser | None = None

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

    def site_of(self, job: Job) -> Site:
        return self._origins.get(origin_of(job.url)).site

    async def visit(self, lease: Lease, *, asset: bool = False) -> Verdict:
        """Take the job one hop further, and free its slot. An `asset` is something that a browser asks for."""
        job = lease.job
        url = job.target
        slot = Slot(lease, self._pace, self.health)
        try:
            origin = slot.origin = self._origins.get(("https://" if url[4] == "s" else "http://") + lease.host)
            verdict = await self._visit(job, url, origin, slot, asset)
        except Refused as refused:
            return Dropped(refused.reason)
        except Exception as error:
            return Failed(describe(error), None, traceback_of(error))
        finally:
            slot.free()
        if type(verdict) is Download and not asset and (job.fields or origin.site.browser or origin.site.wait_for):
            return await self._render_if_asked(verdict, origin.site)
        return verdict

    async def _visit(self, job: Job, url: str, origin: Origin, slot: Slot, asset: bool) -> Verdict:
        site, host = origin.site, origin.host
        if job.hops and (reason := self._scope.refusal(url, host, any_domain=asset)):
            return Dropped(reason)
        if site.robots and not origin.is_known_to_allow(url) and (verdict := await self._robots.ask(job, origin, slot)):
            return verdict
        session = None
        if site.login is not None and origin.trusted:
            session = self._knowledge.sessions.setdefault(host, Session())
            if not session.is_open:
                await session.open(site, origin.name, self._fetch_for_login(origin, slot, session))
                if not session.is_open:
                    self.health.give_up(host, site, session.error or "")
                    return Failed(session.error or "")
                if origin.delay:
                    return Again(job)
        return await self._exchange(job, origin, slot, session, asset=asset)

    async def _exchange(
        self,
        job: Job,
        origin: Origin,
        slot: Slot,
        session: Session | None,
        asset: bool = False,
        for_login: bool = False,
    ) -> Verdict:
        site, host, stats = origin.site, origin.host, self._stats
        number, headers = None, None
        if session is not None:
            number = session.number
            if session.is_open and is_same_origin_or_upgrade(origin.name, session.origin):
                headers = session.headers
        hop = self._wire.hop_for(job, origin, headers)
        slot.before(hop, opens_host=not for_login)
        began = monotonic()
        try:
            response = await self._wire.send(hop, job, origin, refresh=for_login and bool(number))
        except Fault as fault:
            if fault.passing and not hop.answered:
                self.health.silent(host, site, began, fault.cause)
            may_repeat = fault.passing and (fault.unsent or _is_idempotent(job))
            return self.retry(job, site, fault.cause) if may_repeat else Failed(fault.cause)
        finally:
            slot.after(hop)
        status = response.status
        stats.statuses[status] += 1
        stats.bytes += len(response.body)
        if status == 429 or status == 503:
            wait = retry_after(response.headers)
            if wait is None:
                wait = backoff(site, job.attempts + 1) if status == 429 else 0.0
            self.health.throttled(host, site, began, wait, f"HTTP {status}")
        elif self.health.troubled:
            self.health.answered(host, site)
        if status == 206 and _is_unasked_part(hop, response):
            return self.retry(job, site, "HTTP 206 with only a part of the body", status)
        moved = status in redirects.STATUSES and "Location" in response.headers
        if not moved if asset else status in site.accept_status:
            content_type = response.headers.get("Content-Type", "")
            if not content_type.isascii():
                content_type = content_type.encode("ascii", "ignore").decode()
            return Download(
                job, status, response.headers, response.body, content_type, site.charset, time(), response.file, number
            )
        if moved:
            stats.redirects += 1
            return redirects.follow(job, hop.method, response)
        if status in PASSING_STATUSES and _is_idempotent(job):
            return self.retry(job, site, f"HTTP {status}", status)
        return Failed(f"HTTP {status}", status)

    def retry(self, job: Job, site: Site, cause: str, status: int | None = None) -> Again | Failed:
        attempts = job.attempts + 1
        if attempts > site.retries:
            return Failed(cause if attempts == 1 else f"{cause} ({attempts} attempts)", status)
        self._stats.retries += 1
        # Never no wait at all: that would put the job at the front of the backlog.
        return Again(replace(job, attempts=attempts), backoff(site, attempts) or 1e-6)

    def session_lost(self, download: Download) -> None:
        """The page that says so may be on another host, such as that of a single sign-on."""
        for url in (download.job.url, download.job.target):
            if session := self._knowledge.sessions.get(host_of(url)):
                session.lost(session.number if download.session is None else download.session)

    async def fetch(self, request: Request, *, asset: bool = False) -> Download:
        """One page, now, outside the backlog. Raises `FetchError`."""

        async def in_turn(job: Job) -> Verdict:
            host = host_of(job.target)
            lease = await self._turn(job)
            if cause := self.health.down_now(host):
                Slot(lease, self._pace, self.health).free()
                return Failed(cause)
            return await self.visit(lease, asset=asset)

        return await self._to_the_end(request, in_turn, asset)

    def _fetch_for_login(self, origin: Origin, slot: Slot, session: Session) -> Callable[..., Awaitable[Page]]:
        """A login runs inside the slot of the request that waits for it, so it keeps to the delay by itself."""

        async def in_slot(job: Job) -> Verdict:
            there = self._origins.get(origin_of(job.target))
            await slot.rest()
            if there.site.robots and (verdict := await self._robots.ask(job, there, slot)):
                return verdict
            return await self._exchange(job, there, slot, session, for_login=True)

        async def fetch(target: str | Request, **fields: Any) -> Page:
            request = as_request(target, fields)
            request.url = absolute(request.url, origin.name) or request.url
            return (await self._to_the_end(request, in_slot, any_domain=True)).page()

        return fetch

    async def _to_the_end(
        self, request: Request, step: Callable[[Job], Awaitable[Verdict]], any_domain: bool
    ) -> Download:
        request.url = checked_url(request.url)
        verdict: Verdict = Again(Job.of(request, seed=request.depth == 0), request.delay)
        while isinstance(verdict, Again):
            job = verdict.job
            if verdict.wait:
                await asyncio.sleep(verdict.wait)
            reason = self._scope.refusal(job.target, host_of(job.target), any_domain=any_domain)
            verdict = Dropped(reason) if reason else await step(job)
        if isinstance(verdict, Dropped):
            raise FetchError(request.url, EXPLANATIONS[verdict.reason])
        if isinstance(verdict, Failed):
            raise FetchError(request.url, verdict.cause, verdict.status)
        return verdict

    async def _render_if_asked(self, download: Download, site: Site) -> Verdict:
        job = download.job
        wait_for = job.field("wait_for") or site.wait_for
        asked = job.field("browser")
        if not (bool(site.browser or wait_for) if asked is None else asked) or download.file:
            return download
        if self._browser is None:
            from .browser import Browser

            self._browser = Browser(lambda request: self.fetch(request, asset=True), self._knowledge.jar)
        try:
            return await self._browser.render(download, site, wait_for)
        except Fault as fault:
            may_repeat = fault.passing and _is_idempotent(job)
            return self.retry(job, site, fault.cause) if may_repeat else Failed(fault.cause)


def _is_idempotent(job: Job) -> bool:
    return job.as_get or job.request().idempotent


def _is_unasked_part(hop: Hop, response: Response) -> bool:
    size = response.file.size if response.file else len(response.body)
    return "Range" not in hop.headers and response.headers.get("Content-Range") != f"bytes 0-{size - 1}/{size}"
