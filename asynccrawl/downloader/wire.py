"""One hop, with all that surrounds the Downloader: headers, cookies, hooks, caches, proxies and the deadline."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from aiohttp import encode_basic_auth

from ..calls import call, call_optional, describe
from ..checks import checked_headers, checked_url
from ..disk import DiskThread
from ..hop import Downloader, Fault, Hop, Refused
from ..job import Job
from ..response import Response
from ..scope import Scope, is_same_origin_or_upgrade
from ..site import public_headers
from ..urls import host_of, origin_of, split_userinfo
from .cache import DENIALS, DiskCache, MemoryCache, ask_if_changed, cache_key, refreshed
from .cookies import CookieJar, renewed
from .deadlines import Deadlines
from .hooks import HookGuard
from .http import HttpDownloader
from .origins import Origin


class Wire:
    def __init__(
        self, downloader: Downloader, scope: Scope, jar: CookieJar, revisited: MemoryCache, cache: Path | None
    ):
        self.hooks = HookGuard()
        self._downloader = downloader
        self._tracks_sending = isinstance(downloader, HttpDownloader)
        self._scope = scope
        self._jar = jar
        self._disk = DiskThread()
        self._disk_cache = None if cache is None else DiskCache(cache, self._disk)
        self._revisited = revisited
        self._deadlines = Deadlines()

    async def open(self) -> None:
        await call_optional(self._downloader, "open")

    async def close(self) -> None:
        self._deadlines.close()
        await self._disk.close()
        await call_optional(self._downloader, "close")

    def hop_for(self, job: Job, origin: Origin, session_headers: Mapping[str, str] | None = None) -> Hop:
        url, site, headers = job.target, origin.site, origin.headers.copy()
        hop = Hop(url, "GET", headers, None, site, origin.trusted, origin.trusted or self._scope.allow_private)
        hop.retry = job.attempts > 0
        if session_headers:
            headers.update(session_headers)
        if "@" in url:
            hop.url, login = split_userinfo(url)
            if login:
                headers["Authorization"] = encode_basic_auth(*login)
        if job.fields:
            own = job.field("_headers") or {}
            if job.hops and not is_same_origin_or_upgrade(origin.name, origin_of(job.url)):
                own = public_headers(own)
            if job.as_get:
                own = {name: value for name, value in own.items() if not name.startswith("Content-")}
            else:
                hop.method, hop.body, hop.idempotent = job.field("method"), job.field("body"), job.request().idempotent
            headers.update(own)
            if job.set_cookies and "Cookie" in own:
                headers["Cookie"] = renewed(own["Cookie"], hop.url, job.set_cookies)
                if not headers["Cookie"]:
                    del headers["Cookie"]
            hop.save_to = job.field("save_to")
        if self._jar.by_domain or site.cookies:
            # A Cookie header copied from a browser is a starting point, which the server may then replace.
            given = headers.get("Cookie") if headers.get("Cookie") is not origin.headers.get("Cookie") else None
            copied = [pair.strip().partition("=")[::2] for pair in origin.headers.get("Cookie", "").split(";") if pair]
            if cookies := self._jar.header(hop.url, given, [*site.cookies.items(), *copied]):
                headers["Cookie"] = cookies
        return hop

    async def send(self, hop: Hop, job: Job, origin: Origin, refresh: bool = False) -> Response:
        """Raises `Fault` or `Refused`. With `refresh`, a cached response is checked with the server."""
        site = hop.site
        revisit = job.fields is not None and bool(job.field("revisit") or job.field("every"))
        cache = self._disk_cache or (self._revisited if revisit else None)
        key = cache_key(hop, [job.url, *(job.hops or ())].count(job.target), job.own_cookie) if cache else ""
        known = await cache.get(key) if cache else None
        if known is not None and not (revisit or refresh or hop.retry or known.status in DENIALS):
            response, hop.cached = known, True
        else:
            conditional = known is not None and revisit and not hop.retry and ask_if_changed(hop, known)
            if site.before_request is not None:
                await self._let_hook_change(hop, origin)
            try:
                response = await (self._download(hop) if origin.pool is None else self._through_proxies(hop, origin))
            except Fault as fault:
                if known is None or cache is not self._disk_cache or not fault.unsent:
                    raise
                response, hop.cached = known, True
            if known is not None and conditional and response.status == 304:
                response = refreshed(known, response)
            elif cache and not hop.cached:
                await cache.put(key, response)
        if "Set-Cookie" in response.headers:
            self._jar.update(hop.url, response.headers.getall("Set-Cookie"))
        if site.after_response is not None:
            with self.hooks.running():
                await call(site.after_response, hop, response)
        return response

    async def _let_hook_change(self, hop: Hop, origin: Origin) -> None:
        assert hop.site.before_request is not None
        before = dict(hop.headers)
        with self.hooks.running():
            await call(hop.site.before_request, hop)
        changed = {name: value for name, value in hop.headers.items() if before.get(name) != value}
        kept = {name: value for name, value in hop.headers.items() if name not in changed}
        hop.headers = kept | checked_headers("A header from before_request", changed)
        hop.url = checked_url(hop.url)
        if origin_of(hop.url) != origin.name:
            hop.may_be_private = self._scope.allow_private or self._scope.trusts(origin_of(hop.url))
            if reason := self._scope.refusal(hop.url, host_of(hop.url), any_domain=True):
                raise Refused(reason)

    async def _through_proxies(self, hop: Hop, origin: Origin) -> Response:
        pool = origin.pool
        assert pool is not None
        while True:
            hop.proxy = pool.pick()
            try:
                response = await self._download(hop)
                if response.status == 407:
                    raise Fault("the proxy answered HTTP 407", unsent=True, of_proxy=True)
            except Fault as fault:
                if fault.of_proxy and pool.failed(hop.proxy, fault.cause):
                    hop.sent = hop.answered = False
                    continue
                if fault.passing and not hop.answered:
                    pool.doubt(hop.proxy, fault.cause)
                raise
            if response.status in (502, 504):
                pool.doubt(hop.proxy, f"HTTP {response.status}")
            else:
                pool.worked(hop.proxy)
            return response

    async def _download(self, hop: Hop) -> Response:
        task = self._deadlines.watch(hop)
        try:
            response = await self._downloader.download(hop)
        except asyncio.CancelledError:
            if self._deadlines.release(task):
                cause = f"no complete response within the site's timeout of {hop.site.timeout:g} s"
                raise Fault(cause, unsent=self._tracks_sending and not hop.sent) from None
            raise
        except Exception as error:
            self._deadlines.release(task)
            if isinstance(error, OSError):
                raise Fault(describe(error)) from None
            raise
        self._deadlines.release(task)
        return response
