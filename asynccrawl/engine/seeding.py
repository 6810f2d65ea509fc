"""Reading seeds, no faster than the crawl needs them."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
)
from time import monotonic
from typing import Any

from ..page import Page
from ..request import Found, Request
from ..scheduler.dispatcher import Dispatcher
from ..scheduler.intake import Intake
from ..source import Seed, Seeds, checked_seed, is_endless, parts_of, reading

CHUNK = 256
# Reading goes past the chunk only while downloaders have nothing to do, as when the seeds so far are on one slow host.
MOST_READ_AHEAD = 50_000
# An async source may never end. Unless its `endless` is False, it holds back the crawl only this long.
ROOTS_AWAITED_FOR = 5.0

_STARVED_AFTER = 0.01
_AT_ONCE = 4096


def _may_go_on(seeds: Seeds) -> bool:
    """Whether it may keep its reader waiting for ever, and may not start over in the next run."""
    return isinstance(seeds, AsyncIterable) and getattr(seeds, "endless", None) is not False


class Seeder:
    """Each open source holds a count. One that the run ends without stays in `added`, for the next run.

    To the sources that it reads, it is their `Crawl`.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        intake: Intake,
        concurrency: int,
        added: list[Seeds],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        on_error: Callable[[Exception], None],
        on_bad_seed: Callable[[str, str], Awaitable[None]],
        fetch: Callable[[Request], Awaitable[Page]],
        by_level: bool,
    ) -> None:
        self._fetch = fetch
        self._on_bad_seed = on_bad_seed
        self._by_level = by_level
        self._roots: set[object] = set()  # the tasks whose seeds deeper levels wait for
        self._sown_first: set[object] = set()  # those that every request waits for
        self._dispatcher = dispatcher
        self._intake = intake
        self._enough = max(CHUNK, 2 * concurrency)
        self._added = added
        self._spawn = spawn
        self._on_error = on_error
        self._started = False
        dispatcher.holds += 1
        dispatcher.more_roots = True

    def start(self, seeds: Seeds) -> None:
        """What was added before the run is read beside the spider's own seeds, which may never end."""
        self._started = True
        self._added[:] = [part for added in self._added for part in parts_of(added)]
        for part in parts_of(seeds):
            self._dispatcher.holds += 1
            self._hold_back(part, self._spawn(self._feed(part, self._on_error, in_program=not _may_go_on(part))))
        for part in self._added:
            self._hold_back(part, self._open(part, self._on_error))
        self._dispatcher.holds -= 1

    def _hold_back(self, seeds: Seeds, task: asyncio.Task[None]) -> None:
        """Going by level, a seed that some page links to before it is read must be fetched a second time."""
        self._roots.add(task)
        if self._by_level and not is_endless(seeds):
            self._sown_first.add(task)
        self._tell_dispatcher()
        task.add_done_callback(self._hold_back_no_more)
        if _may_go_on(seeds):
            timer = asyncio.get_running_loop().call_later(ROOTS_AWAITED_FOR, self._hold_back_no_more, task)
            task.add_done_callback(lambda _: timer.cancel())

    def _hold_back_no_more(self, task: asyncio.Task[None]) -> None:
        self._roots.discard(task)
        self._sown_first.discard(task)
        self._tell_dispatcher()

    def _tell_dispatcher(self) -> None:
        self._dispatcher.more_roots, self._dispatcher.sowing = bool(self._roots), bool(self._sown_first)
        self._dispatcher.wake()

    async def fetch(self, request: Request) -> Page:
        return await self._fetch(request)

    async def fail(self, where: str, cause: str) -> None:
        await self._on_bad_seed(where, cause)

    async def stored(self) -> None:
        await self._dispatcher.stored()

    async def add(self, seeds: Seeds) -> None:
        """Returns once the store holds the seeds, apart from those of a source that never ends."""
        parts = parts_of(seeds)
        self._added += parts
        if self._started and not self._dispatcher.stopping:
            errors: list[Exception] = []
            for part in filter(is_endless, parts):
                self._open(part, self._on_error)
            if ending := [self._open(part, errors.append) for part in parts if not is_endless(part)]:
                await asyncio.wait(ending)
            if errors:
                raise errors[0]

    def _open(self, seeds: Seeds, on_error: Callable[[Exception], None]) -> asyncio.Task[None]:
        async def feed() -> None:
            await self._feed(seeds, on_error)
            self._added[:] = [other for other in self._added if other is not seeds]
            await self._dispatcher.stored()

        self._dispatcher.holds += 1
        return self._spawn(feed())

    async def _feed(self, seeds: Seeds, on_error: Callable[[Exception], None], in_program: bool = False) -> None:
        reading.set(self)
        try:
            if isinstance(seeds, AsyncIterable):
                await self._read_async(seeds, in_program)
            else:
                await self._read([seeds] if isinstance(seeds, str | Request) else seeds, in_program)
        except Exception as error:
            on_error(error)
        finally:
            self._dispatcher.holds -= 1
            self._dispatcher.wake()

    async def _read(self, seeds: Iterable[Any], in_program: bool) -> None:
        # A list costs no more in the store than where it is, and only there do its priorities count.
        lazy = not isinstance(seeds, list)
        for count, seed in enumerate(seeds, 1):
            await self._add(seed, in_program)
            if count % (CHUNK if lazy else _AT_ONCE) == 0:
                await (self._room(seeds, count) if lazy else self._dispatcher.stored())

    async def _read_async(self, seeds: AsyncIterable[Seed], in_program: bool) -> None:
        count, iterator = 0, aiter(seeds)
        try:
            async for seed in iterator:
                await self._add(seed, in_program)
                count += 1
                if count % CHUNK == 0:
                    await self._room(seeds, count)
        finally:
            # A source starts over in the next run. A generator that the user made carries on, so it stays open.
            if iterator is not seeds and isinstance(iterator, AsyncGenerator):
                await iterator.aclose()

    async def _add(self, seed: Seed, in_program: bool) -> None:
        try:
            request = checked_seed(seed)
        except ValueError as error:
            # One bad line among millions must not end the crawl. A blank one, as an open file yields, is no seed.
            if not isinstance(seed, str) or seed.strip():
                await self.fail(seed if isinstance(seed, str) else seed.url, str(error))
        else:
            entries = self._intake.seed(request, own=not isinstance(request, Found))
            for entry in entries if request.revisit else ():
                entry.in_program = in_program
            self._dispatcher.add(entries)

    async def _room(self, seeds: object, count: int) -> None:
        dispatcher = self._dispatcher
        if self._sown_first and count >= MOST_READ_AHEAD and getattr(seeds, "endless", None) is not False:
            self._sown_first.discard(asyncio.current_task())
            self._tell_dispatcher()
        await dispatcher.stored()
        while (dispatcher.backlog >= self._enough and not dispatcher.sowing) or dispatcher.stopping:
            await asyncio.sleep(_STARVED_AFTER)
            since = dispatcher.starved_since
            # Deeper levels wait for the last seed, so however large they grow, they must not keep it out.
            has_room = dispatcher.backlog < MOST_READ_AHEAD or (self._by_level and dispatcher.more_roots)
            if since and monotonic() - since >= _STARVED_AFTER and has_room:
                return
            # Requests that wait for a dead host or a later round would otherwise keep the source shut for good.
            if dispatcher.shelved and dispatcher.backlog - dispatcher.shelved < self._enough:
                return
