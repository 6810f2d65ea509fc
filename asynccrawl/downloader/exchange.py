"""One request, and what its answer means for the job and for the host."""

from time import monotonic, time

from msgspec.structs import replace

from ..extract.media import chosen_type
from ..hop import Fault
from ..job import Again, Download, Failed, Job
from ..report import Stats
from ..scope import is_same_origin_or_upgrade
from ..site import Site
from . import redirects
from .health import Health, backoff, retry_after
from .login import Session
from .origins import Origin
from .refresh import STUB_BYTES, refresh_target
from .slot import Slot
from .wire import Wire

PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 507, 520, 521, 522, 523, 524})


class Exchange:
    def __init__(self, wire: Wire, health: Health, stats: Stats) -> None:
        self._wire = wire
        self._health = health
        self._stats = stats

    async def run(
        self,
        job: Job,
        origin: Origin,
        slot: Slot,
        session: Session | None,
        asset: bool = False,
        for_login: bool = False,
    ) -> Download | Again | Failed:
        """An `asset` is part of a page in a browser, which wants it whatever its status."""
        site, host, stats, health = origin.site, origin.host, self._stats, self._health
        number, session_headers = None, None
        if session is not None:
            number = session.number
            if session.is_open and is_same_origin_or_upgrade(origin.name, session.origin):
                session_headers = session.headers
        hop = self._wire.hop_for(job, origin, session_headers)
        slot.before(hop, not for_login)
        began = monotonic()
        try:
            response = await self._wire.send(hop, job, origin, for_login and bool(number))
        except Fault as fault:
            if fault.passing and not hop.answered:
                health.silent(host, site, began, fault.cause, retried=job.attempts > 0 and not fault.unsent)
            may_repeat = fault.passing and (fault.unsent or hop.idempotent)
            return self.retry(job, site, fault.cause) if may_repeat else Failed(fault.cause)
        finally:
            slot.after(hop)
        status, headers, body = response.status, response.headers, response.body
        if session_headers and session and session.number == number and not job.own_cookie:
            session.renew(hop.url, headers.getall("Set-Cookie", []))
        stats.statuses[status] += 1
        stats.bytes += len(body)
        if status in PASSING_STATUSES and (status in (429, 503) or "Retry-After" in headers):
            wait = retry_after(headers)
            if wait is None:
                wait = backoff(site, job.attempts + 1) if status == 429 else 0.0
            health.throttled(host, site, began, wait, f"HTTP {status}")
        elif health.troubled:
            health.answered(host, site)
        if not redirects.is_redirect(response) if asset else status in site.accept_status:
            kind = chosen_type(", ".join(headers.getall("Content-Type", ())))
            download = Download(job, status, headers, body, kind, site.charset, time(), response.file, number)
            may_refresh = "Refresh" in headers or (len(body) <= STUB_BYTES and b"refresh" in body.lower())
            if may_refresh and not (asset or response.file) and (url := refresh_target(download)):
                stats.redirects += 1
                return redirects.go_to(job, url, status, as_get=True, cookie_lines=headers.getall("Set-Cookie", ()))
            return download
        if redirects.is_redirect(response):
            stats.redirects += 1
            return redirects.follow(job, hop.method, response)
        if status in PASSING_STATUSES and hop.idempotent:
            return self.retry(job, site, f"HTTP {status}", status)
        return Failed(f"HTTP {status}" + ", which the site's accept_status leaves out" * (status < 300), status)

    def retry(self, job: Job, site: Site, cause: str, status: int | None = None) -> Again | Failed:
        attempts = job.attempts + 1
        if attempts > site.retries:
            return Failed(cause if attempts == 1 else f"{cause} ({attempts} attempts)", status)
        self._stats.retries += 1
        # Never no wait at all: that would put the job at the front of the backlog.
        return Again(replace(job, attempts=attempts), backoff(site, attempts) or 1e-6)
