"""Looking at and steering a crawl's state."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from functools import partial
from time import monotonic
from typing import Any, Protocol, Self

from .checks import check_count, check_flags, check_type
from .page import as_request
from .redact import redact
from .report import Stats
from .request import Found, Request
from .scheduler.admin import Admin, KeptFailure, Node, Recurring, Summary, general_cause
from .scheduler.dispatcher import origin_facts
from .scheduler.intake import Intake
from .scheduler.scheduler import Scheduler, State
from .scheduler.store import Entry, Order, is_shared
from .scheduler.unique import ItemKeys
from .scope import Scope
from .site import Site
from .source import Seed, SeedError, Seeds, checked_seed, checked_seeds, is_endless
from .urls import absolute, split_userinfo

# Seeds on many hosts touch as many pages of a file in a small batch as in a large one. A slow source is not waited for.
_MOST_AT_ONCE = 50_000
_GATHER_FOR = 1.0
_BETWEEN_TURNS = 500


class Table(Protocol):
    """Where items were saved, such as a SQL output."""

    def values(self, field: str) -> AsyncIterator[list[Any]]: ...


class CrawlState:
    """A crawl's state, whether or not the crawl is running, and from any process.

    `async with` keeps one connection for many calls; without it, each call makes its own. If the crawl has a Scheduler
    with its own `push` or `key`, pass that as `state`. A state that does not exist is an error, unless `create` is set.
    """

    def __init__(self, state: State | Scheduler, *, name: str | None = None, create: bool = False) -> None:
        if state is None:
            raise TypeError("CrawlState needs a state such as 'crawl.db'; for a crawl in memory, use spider.state")
        check_type("name", name, (str, type(None)), "a string")
        check_flags(create=create)
        self._scheduler = state if isinstance(state, Scheduler) else Scheduler(state)
        if is_shared(store := self._scheduler.store):
            store.check_name(name)
        self._name = name
        self._create = create
        self._scope: Scope | None = None
        self._held: list[tuple[Admin, AsyncExitStack]] = []

    @classmethod
    def _of_spider(cls, scheduler: Scheduler, name: str | None, scope: Scope) -> Self:
        state = cls(scheduler, name=name, create=True)
        state._scope = scope
        return state

    async def __aenter__(self) -> Self:
        stack = AsyncExitStack()
        self._held.append((await stack.enter_async_context(self._admin()), stack))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._held.pop()[1].aclose()

    def _admin(self) -> AbstractAsyncContextManager[Admin]:
        return nullcontext(self._held[0][0]) if self._held else self._scheduler.store.admin(self._name, self._create)

    def _intake(self) -> Intake:
        return Intake(self._scheduler, self._scope or Scope(Site(), {}, None, allow_private=False), Stats(), None)

    async def summary(self, *, hosts: int = 10) -> Summary:
        """What is pending, what was done each day and in all, and the `hosts` longest backlogs."""
        check_count("hosts", hosts, 0)
        async with self._admin() as admin:
            return await admin.summary(hosts)

    async def nodes(self) -> list[Node]:
        """The processes that are running the crawl. Only a crawl on Redis can have more than one."""
        async with self._admin() as admin:
            return await admin.nodes()

    async def pause(self) -> None:
        """Make every running node start no more requests. Like `resume` and `stop`, it leaves later runs alone."""
        await self._order("pause")

    async def resume(self) -> None:
        await self._order("resume")

    async def stop(self) -> None:
        """Tell every running node to finish what is in flight and end. This does not wait for that."""
        await self._order("stop")

    async def _order(self, order: Order) -> None:
        async with self._admin() as admin:
            await admin.order(order)

    async def failures(self, *, cause: str | None = None, after: int = 0, limit: int = 100) -> list[KeptFailure]:
        """A page of failures, oldest first. For the next page, pass the last one's `id` as `after`."""
        check_count("after", after, 0)
        check_count("limit", limit, 1)
        async with self._admin() as admin:
            return await admin.failures(_checked_cause(cause), after, limit)

    async def causes(self) -> dict[str, int]:
        """How many failures each cause has, commonest first."""
        async with self._admin() as admin:
            return await admin.causes()

    async def retry(self, ids: Iterable[int] | None = None, *, cause: str | None = None) -> int:
        """Queue failures again: all of them, or those with these ids or this cause. Returns how many."""
        check_type("ids", ids, (Iterable, type(None)), "a list of failures' ids")
        listed = None if ids is None else list(ids)
        for number in listed or ():
            check_count("A failure's id", number, 0)
        async with self._admin() as admin:
            return await admin.retry(listed, _checked_cause(cause))

    async def add(self, seeds: Seeds, **request_fields: Any) -> int:
        """Add seeds, and return how many were new. A `SeedError` comes after the good ones are stored."""
        seeds = checked_seeds(seeds)
        if is_endless(seeds):
            raise ValueError("A polled or brokered source never ends, so it is read by a Spider: pass it as seeds")
        intake, accepted, began = self._intake(), 0, monotonic()
        entries: list[Entry] = []
        async with self._admin() as admin:
            try:
                async for given in seeds if isinstance(seeds, AsyncIterable) else _in_turns(seeds):
                    seed = checked_seed(given)
                    if self._scope is None and "@" in seed.url and split_userinfo(seed.url)[1]:
                        raise ValueError(
                            f"The seed {redact(seed.url)} has a password, which a state does not keep. "
                            "Give it to the spider as Site(auth=...)"
                        )
                    request = as_request(seed, request_fields) if request_fields else seed
                    entries += intake.seed(request, own=not isinstance(seed, Found))
                    if len(entries) >= _MOST_AT_ONCE or monotonic() - began >= _GATHER_FOR:
                        accepted += await admin.add(entries, origin_facts(entries))
                        entries, began = [], monotonic()
            except SeedError as error:
                error.added = accepted + await admin.add(entries, origin_facts(entries))
                raise
            return accepted + await admin.add(entries, origin_facts(entries))

    async def recurring(self) -> list[Recurring]:
        async with self._admin() as admin:
            return await admin.recurring()

    async def remove_recurring(self, id_or_url: str) -> int:
        """End the recurring request with this id, or all with this URL, and return how many."""
        check_type("id_or_url", id_or_url, str, "a recurring request's id or URL")
        url = absolute(id_or_url)
        async with self._admin() as admin:
            found = [one for one in await admin.recurring() if one.id == id_or_url or one.request.url == url]
            return await admin.remove_recurring([bytes.fromhex(one.id) for one in found])

    async def warm_urls(self, table: Table, field: str = "url", *, rebuild: bool = False) -> int:
        """Count the URLs in a field of saved items as seen, and return how many there were.

        With `rebuild`, every other URL is forgotten unless it is pending. That needs a crawl that is not running.
        """
        key = self._intake().key

        def key_of(value: Any) -> bytes | None:
            url = absolute(value) if isinstance(value, str) else None
            if url is None and value not in (None, ""):
                raise ValueError(f"The field {field!r} holds {redact(repr(value))[:80]}, which is not an absolute URL")
            return None if url is None else key(Request.restore(url, 0, None))

        async with self._admin() as admin:
            forget = partial(admin.forget_requests, lambda job: key(job.request())) if rebuild else None
            return await _warm(table, field, key_of, forget, lambda keys: admin.remember(keys, []))

    async def warm_items(self, table: Table, field: str, *, rebuild: bool = False) -> int:
        """Count saved items as seen by `Spider(unique=field)`, and return how many there were.

        With `rebuild`, every other item is forgotten unless it has yet to be written. That needs a stopped crawl too.
        """
        check_type("field", field, str, "a field's name")
        item_keys = ItemKeys(field)
        async with self._admin() as admin:
            forget = partial(admin.forget_items, item_keys.of_line) if rebuild else None
            return await _warm(table, field, item_keys.of_value, forget, partial(admin.remember, []))


def _checked_cause(cause: str | None) -> str | None:
    check_type("cause", cause, (str, type(None)), "a string")
    return None if cause is None else general_cause(cause)


async def _warm(
    table: Table,
    field: str,
    key_of: Callable[[Any], bytes | None],
    forget: Callable[[], Awaitable[None]] | None,
    remember: Callable[[list[bytes]], Awaitable[None]],
) -> int:
    """Nothing is forgotten before the table has answered, since it may be away."""
    if isinstance(table, dict) or not callable(getattr(table, "values", None)):
        raise TypeError(f"table must be an output that has values(field), such as Sql, not {type(table).__name__}")
    count = 0
    async for values in table.values(field):
        keys = list(filter(None, map(key_of, values)))
        if forget is not None:
            await forget()
            forget = None
        await remember(keys)
        count += len(keys)
    if forget is not None:
        await forget()
    return count


async def _in_turns(seeds: Iterable[Seed]) -> AsyncIterator[Seed]:
    for count, seed in enumerate(seeds, 1):
        yield seed
        if count % _BETWEEN_TURNS == 0:
            await asyncio.sleep(0)
