"""Bringing each lease to its one outcome."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import compress
from typing import Any

from msgspec.structs import replace

from ..calls import call, describe, traceback_of
from ..items import Drop, check_item, encode
from ..job import Again, Download, Dropped, Failed, Job, Lease, Processed
from ..processor.stage import Finished
from ..redact import redact
from ..report import Failure, Stats, Success
from ..scheduler.depths import depth_key, may_repeat, without_links
from ..scheduler.store import Done, Entry
from ..scheduler.unique import ItemKeys, firsts
from ..scope import EXPLANATIONS
from ..urls import host_of
from .events import Events
from .network import Network
from .plan import Plan

log = logging.getLogger("asynccrawl")

# Is given a page's items, and returns once it has taken them all.
Consumer = Callable[[list[Any]], Awaitable[None]]

_MOST_HANDED = 10_000


class Settler:
    def __init__(
        self, plan: Plan, network: Network, stats: Stats, events: Events, consumer: Consumer | None, has_outputs: bool
    ) -> None:
        self.live = bool(plan.functions or consumer)
        self.on_items: Callable[[str, list[Any]], None] | None = None  # set while somebody is watching live items
        self._plan = plan
        self._network = network
        self._settle = network.dispatcher.settle
        self._stats = stats
        self._events = events
        self._consumer = consumer
        self._has_outputs = has_outputs
        self._item_keys = None if plan.unique is None else ItemKeys(plan.unique)
        self._handed: set[bytes] = set()  # the keys of items that the consumer has had, and the store perhaps not
        self._told_of_keyless = False
        self._failed_with_links = 0
        self._piped = asyncio.Queue[Finished](1)

    @property
    def is_behind(self) -> bool:
        """Whether processed pages are waiting for the function pipelines or the consumer."""
        return self._piped.full()

    async def downloaded(self, lease: Lease, verdict: Download | Again | Failed | Dropped) -> None:
        """For anything but a page that came straight from the URL that was asked for."""
        if isinstance(verdict, Download):
            # Under a login, only the processor can tell a page from the form that every lost session is sent to.
            if self._is_under_login(verdict) or await self._claim(verdict):
                await self._network.dispatcher.pages.put((-lease.priority, lease.id, lease, verdict))
                return
            verdict = Dropped("duplicate")
        await self._end(lease, verdict)

    def _is_under_login(self, download: Download) -> bool:
        return self._network.fetcher.site_of(download.job).login is not None

    async def _claim(self, download: Download) -> bool:
        request = download.job.request()
        if request.method != "GET" or request.revisit or request.every or download.job.links_only:
            return True
        key = self._network.intake.key
        owner = key(request)
        request.url = download.job.target
        final = key(request)
        if final == owner:
            return True
        is_ours = await self._plan.scheduler.store.claim(final, owner)
        if self._plan.max_depth and may_repeat(download.job):
            await self._note_depth(download.job, final, owner, is_ours)
        return is_ours

    async def _note_depth(self, job: Job, final: bytes, owner: bytes, is_ours: bool) -> None:
        """A redirect may be the shorter path to its page, or the longer one."""
        if not is_ours:
            # It keeps its hops, which decide what headers it may send there and which site its links stay on.
            self._network.dispatcher.add([Entry(final, host_of(job.target), replace(job, attempts=0))])
        elif job.depth:
            await self._plan.scheduler.store.claim(depth_key(final, job.depth), owner)

    async def _end(self, lease: Lease, verdict: Again | Failed | Dropped) -> None:
        job = lease.job
        if isinstance(verdict, Failed):
            where = f" (at {job.target})" if job.hops and "redirects" not in verdict.cause else ""
            verdict.cause = redact(verdict.cause + where)
            if job.links_only:
                verdict = without_links(job, verdict.cause)
            else:
                await self._announce(
                    Failure(redact(job.url), verdict.cause, verdict.status, verdict.traceback, job.request())
                )
        elif isinstance(verdict, Dropped) and job.seed and verdict.reason != "duplicate":
            where = f" redirects to {job.target}, which" if job.hops else ""
            log.warning("The seed %s is skipped: %s", redact(job.url + where), EXPLANATIONS[verdict.reason])
        self._settle(lease, verdict)

    async def bad_seed(self, url: str, cause: str) -> None:
        self._stats.requests += 1
        self._stats.failed += 1
        await self._announce(Failure(redact(url.strip())[:200], cause))

    async def given_up(self, failures: list[Failure]) -> None:
        for failure in failures:
            self._stats.failed += 1
            await self._announce(failure)

    async def output_failed(self, failures: list[Failure]) -> None:
        self._stats.failed_in_outputs += len(failures)
        await self.given_up(failures)

    async def _announce(self, failure: Failure) -> None:
        self._stats.failures.append(failure)
        log.warning("Failed: %s%s", failure, "\n" + failure.traceback.rstrip() if failure.traceback else "")
        await self._events.tell("on_failure", failure)

    async def processed(self, batch: Finished) -> None:
        if self.live:
            await self._piped.put(batch)
        else:
            await self._finish(batch)

    async def run_functions(self) -> None:
        """The stage of function pipelines and `items()`. It takes one item at a time, so they need no locks."""
        while True:
            await self._finish(await self._piped.get())

    async def _finish(self, batch: Finished) -> None:
        network, stats = self._network, self._stats
        for lease, download, result in batch:
            job = download.job
            if (result.error or result.retry is not None or job.hops or job.links_only) and (
                verdict := await self._setback(download, result)
            ):
                await self._end(lease, verdict)
                continue
            try:
                entries = network.intake.links(result.links, job.depth + 1) if self._plan.follow else []
                items = lines = result.items
                if self.live:
                    items = await self._through_functions(items) if self._plan.functions else items
                    lines = list(map(encode, items)) if self._has_outputs or self._item_keys else []
                    if self.on_items:
                        self.on_items(job.target, items)
                keys = self._keys_of(lines, self._item_keys, job.url) if self._item_keys else None
            except Exception as error:
                await self._end(lease, Failed(describe(error), download.status, traceback_of(error)))
                continue
            if self._consumer is not None and (unseen := await self._unseen(items, keys) if keys else items):
                await self._consumer(unseen)
            if result.bad_links and self._plan.follow:
                stats.refuse("not_http", result.bad_links)
            if self._events.handlers["on_success"]:
                await self._events.tell("on_success", Success(job.target, download.status, job.request(), len(items)))
            self._settle(lease, Done(entries, lines, len(items), keys))

    def _keys_of(self, lines: list[bytes], item_keys: ItemKeys, url: str) -> list[bytes | None]:
        keys = list(map(item_keys.of_line, lines))
        if None in keys and not self._told_of_keyless:
            self._told_of_keyless = True
            log.warning("An item of %s has no %r for unique=. Such items are all kept", redact(url), item_keys.field)
        return keys

    async def _unseen(self, items: list[Any], keys: list[bytes | None]) -> list[Any]:
        """The consumer gets items before their commit, so it cannot wait for the store's verdict on them."""
        if len(self._handed) > _MOST_HANDED:
            await self._network.dispatcher.stored()
            self._handed.clear()
        known = await self._plan.scheduler.store.known_items(list(filter(None, keys)))
        return list(compress(items, firsts(keys, known, self._handed)))

    async def _setback(self, download: Download, result: Processed) -> Again | Failed | Dropped | None:
        fetcher, job = self._network.fetcher, download.job
        if result.error:
            failed = Failed(result.error, download.status, result.traceback)
            return self._with_links(failed, download, result) if result.links and self._may_follow_failure() else failed
        if result.retry is not None:
            if result.lost_session:
                fetcher.session_lost(download)
            again = job.restarted(job.attempts)
            return fetcher.retry(again, fetcher.site_of(job), result.retry, download.status)
        if self._is_under_login(download) and not await self._claim(download):
            return Dropped("duplicate")
        return self._with_links(Dropped("duplicate"), download, result) if job.links_only else None

    def _may_follow_failure(self) -> bool:
        """Failures do not count towards `max_pages`, so without a bound here a crawl of them would have no limit."""
        self._failed_with_links += 1
        return self._plan.max_pages is None or self._failed_with_links <= self._plan.max_pages

    def _with_links(self, verdict: Failed | Dropped, download: Download, result: Processed) -> Failed | Dropped:
        """For a page whose links count, though its items do not."""
        try:
            if self._plan.follow:
                self._network.dispatcher.add(self._network.intake.links(result.links, download.job.depth + 1))
        except Exception as error:
            return Failed(describe(error), download.status, traceback_of(error))
        return verdict

    async def _through_functions(self, items: list[Any]) -> list[Any]:
        kept = []
        for item in items:
            try:
                for function in self._plan.functions:
                    replacement = await call(function, item)
                    if replacement is not None:
                        check_item(replacement)
                        item = replacement
            except Drop:
                self._stats.dropped_items += 1
            else:
                kept.append(item)
        return kept
