"""Fetching robots.txt once for each origin, and answering for it."""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

from msgspec import Struct, field

from ..hop import Fault, Refused
from ..job import Again, Dropped, Failed, Job
from ..response import Response
from ..scope import Scope
from ..site import Site
from ..urls import host_of, origin_of
from . import redirects
from .health import Health, backoff, retry_after
from .origins import Origin, Origins
from .robots import PARSED_BYTES, RobotsFiles
from .slot import Slot
from .wire import Wire

log = logging.getLogger("asynccrawl")

ASKED_AGAIN_AFTER = 60.0
_SLOW_CRAWL_DELAY = 1.0


class _Inquiry(Struct):
    """An origin whose file is being fetched, or could not be."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    refusals: int = 0
    verdict: Failed | None = None
    verdict_expires: float = 0.0


class RobotsDesk:
    def __init__(
        self,
        files: RobotsFiles,
        wire: Wire,
        origins: Origins,
        scope: Scope,
        health: Health,
        retry: Callable[[Job, Site, str], Again | Failed],
    ) -> None:
        self._files = files
        self._wire = wire
        self._origins = origins
        self._scope = scope
        self._health = health
        self._retry = retry
        self._inquiries: dict[str, _Inquiry] = {}

    async def ask(self, job: Job, origin: Origin, slot: Slot) -> Again | Failed | Dropped | None:
        """None if the job may go now. The file is fetched in the job's slot if need be."""
        if not self._load(origin):
            inquiry = self._inquiries.setdefault(origin.name, _Inquiry())
            try:
                async with inquiry.lock:
                    verdict = None if self._load(origin) else await self._inquire(job, origin, slot, inquiry)
            finally:
                if not inquiry.refusals:
                    self._inquiries.pop(origin.name, None)
            if verdict is not None:
                return verdict
        assert origin.rules is not None
        if not origin.rules.allows(job.target):
            return Dropped("robots")
        return Again(job) if slot.must_wait() else None

    def _load(self, origin: Origin) -> bool:
        """Give the origin the rules that are on file. Returns whether they are fresh."""
        if kept := self._files.get(origin.name, origin.token):
            self._origins.give_rules(origin, *kept)
        return monotonic() < origin.rules_expire

    async def _inquire(self, job: Job, origin: Origin, slot: Slot, inquiry: _Inquiry) -> Again | Failed | None:
        site, began = origin.site, monotonic()
        if inquiry.verdict is not None and began < inquiry.verdict_expires:
            return inquiry.verdict
        if slot.must_wait():
            return Again(job)
        try:
            response = await self._fetch(origin, slot, retry=bool(job.attempts or inquiry.refusals))
        except Fault as fault:
            if self._keep_old_rules(origin):
                return None
            cause = f"{fault.cause} (while fetching robots.txt)"
            if not fault.passing:
                return self._close(inquiry, Failed(cause))
            self._health.silent(origin.host, site, began, cause)
            return self._retry(job, site, cause)
        if response.status >= 500 or response.status in (408, 429):
            inquiry.refusals += 1
            cause = f"robots.txt answers HTTP {response.status}"
            wait = retry_after(response.headers)
            if wait is not None:
                self._health.throttled(origin.host, site, began, wait, cause)
            if self._keep_old_rules(origin):
                return None
            if inquiry.refusals > site.retries:
                return self._close(inquiry, Failed(f"{cause}, so nothing on its site may be fetched", response.status))
            self._health.rest(origin.host, site, backoff(site, inquiry.refusals))
            return Again(job)
        inquiry.refusals = 0
        self._files.put(origin.name, response.body if response.status < 300 else b"")
        self._load(origin)
        if origin.delay > site.delay and origin.delay >= _SLOW_CRAWL_DELAY:
            log.warning("%s is crawled slowly: its robots.txt sets a Crawl-delay of %g s", origin.host, origin.delay)
        return None

    @staticmethod
    def _close(inquiry: _Inquiry, verdict: Failed) -> Failed:
        inquiry.refusals = inquiry.refusals or 1
        inquiry.verdict, inquiry.verdict_expires = verdict, monotonic() + ASKED_AGAIN_AFTER
        return verdict

    def _keep_old_rules(self, origin: Origin) -> bool:
        """When a refresh fails, the RFC lets yesterday's file stand."""
        if self._files.get(origin.name, origin.token) is None:
            return False
        self._files.extend(origin.name, ASKED_AGAIN_AFTER)
        return self._load(origin)

    async def _fetch(self, origin: Origin, slot: Slot, retry: bool) -> Response:
        """The final response. A redirect that cannot be followed is final, and means that there is no file."""
        job, there = Job(origin.name + "/robots.txt", attempts=retry), origin
        response = None
        while True:
            hop = self._wire.hop_for(job, there)
            hop.enough = PARSED_BYTES + 1
            slot.before(hop, opens_host=False)
            try:
                response = await self._wire.send(hop, job, there)
            except Refused:
                if response is None:
                    raise
                return response
            finally:
                slot.after(hop)
            if not redirects.is_redirect(response):
                return response
            moved = redirects.follow(job, "GET", response)
            if isinstance(moved, Failed):
                return response
            job = moved.job
            if self._scope.refusal(job.target, host_of(job.target), any_domain=True):
                return response
            there = self._origins.get(origin_of(job.target))
            await slot.rest()
