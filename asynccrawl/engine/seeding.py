"""Reading seeds, no faster than the crawl needs them."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable, Mapping
from time import monotonic
from typing import Any

from ..checks import checked_url
from ..request import Found, Request
from ..scheduler.dispatcher import Dispatcher
from ..scheduler.intake import Intake

Seed = str | Request
Seeds = Seed | Iterable[Seed] | AsyncIterable[Seed]

CHUNK = 256
# Reading goes past the chunk only while downloaders have nothing to do, as when the seeds so far are on one slow host.
MOST_READ_AHEAD = 50_000
# An async source may never end, so under `max_depth` it holds back deeper levels only this long.
ROOTS_AWAITED_FOR = 5.0

_STARVED_AFTER = 0.01
_AT_ONCE = 4096


def checked_seed(seed: object) -> Request:
    if not isinstance(seed, str | Request):
        raise TypeError(f"seeds are URLs or Requests, not {type(seed).__name__}")
    if isinstance(seed, str):
        return Request.restore(checked_url(seed.removeprefix("\ufeff").strip()), 0, None)
    return type(seed).restore(checked_url(seed.url), 0, seed.fields())


def checked_seeds(seeds: object) -> list[Request] | Iterable[Seed] | AsyncIterable[Seed]:
    """Seeds that are already in memory are checked now, and become a list. Others are left to be read lazily."""
    if isinstance(seeds, str | Request):
        return [checked_seed(seeds)]
    if isinstance(seeds, list | tuple | set | frozenset):
        return [checked_seed(seed) for seed in seeds]
    if isinstance(seeds, bytes | Mapping) or not isinstance(seeds, Iterable | AsyncIterable):
        raise TypeError(f"seeds must be a URL, a Request, or an iterable of them, not {type(seeds).__name__}")
    return seeds


class Seeder:
    """Each open source holds a count. One that the run ends without stays in `added`, for the next run."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        intake: Intake,
        concurrency: int,
        added: list[Seeds],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        on_error: Callable[[Exception], None],
        on_bad_seed: Callable[[str, str], Awaitable[None]],
    ) -> None:
        self._dispatcher = dispatcher
        self._intake = intake
        self._enough = max(CHUNK, 2 * concurrency)
        self._added = added
        self._spawn = spawn
        self._on_error = on_error
        self._on_bad_seed = on_bad_seed
        self._started = False
        dispatcher.holds += 1
        dispatcher.more_roots = True

    def start(self, seeds: Seeds) -> None:
        """What was added before the run is read beside the spider's own seeds, which may never end."""
        self._started = True
        self._spawn(self._feed_own(seeds))
        for added in self._added:
            self._open(added, self._on_error)

    async def add(self, seeds: Seeds) -> None:
        self._added.append(seeds)
        if self._started and not self._dispatcher.stopping:
            errors: list[Exception] = []
            await asyncio.wait([self._open(seeds, errors.append)])
            if errors:
                raise errors[0]

    def _open(self, seeds: Seeds, on_error: Callable[[Exception], None]) -> asyncio.Task[None]:
        async def feed() -> None:
            await self._feed(seeds, on_error)
            self._added[:] = [other for other in self._added if other is not seeds]
            await self._dispatcher.stored()

        self._dispatcher.holds += 1
        return self._spawn(feed())

    async def _feed_own(self, seeds: Seeds) -> None:
        timer = None
        if isinstance(seeds, AsyncIterable):
            timer = asyncio.get_running_loop().call_later(ROOTS_AWAITED_FOR, self._no_more_roots)
        try:
            await self._feed(seeds, self._on_error)
        finally:
            if timer:
                timer.cancel()
            self._no_more_roots()

    async def _feed(self, seeds: Seeds, on_error: Callable[[Exception], None]) -> None:
        try:
            if isinstance(seeds, AsyncIterable):
                await self._read_async(seeds)
            else:
                await self._read([seeds] if isinstance(seeds, str | Request) else seeds)
        except Exception as error:
            on_error(error)
        finally:
            self._dispatcher.holds -= 1
            self._dispatcher.wake()

    def _no_more_roots(self) -> None:
        self._dispatcher.more_roots = False
        self._dispatcher.wake()

    async def _read(self, seeds: Iterable[Seed]) -> None:
        # A list costs no more in the store than where it is, and only there do its priorities count.
        lazy = not isinstance(seeds, list)
        for count, seed in enumerate(seeds, 1):
            await self._add(seed)
            if count % (CHUNK if lazy else _AT_ONCE) == 0:
                await (self._room() if lazy else self._dispatcher.stored())

    async def _read_async(self, seeds: AsyncIterable[Seed]) -> None:
        count = 0
        async for seed in seeds:
            await self._add(seed)
            count += 1
            if count % CHUNK == 0:
                await self._room()

    async def _add(self, seed: Seed) -> None:
        try:
            request = checked_seed(seed)
        except ValueError as error:
            # One bad line among millions must not end the crawl. A blank one, as an open file yields, is no seed.
            if not isinstance(seed, str) or seed.strip():
                await self._on_bad_seed(seed if isinstance(seed, str) else seed.url, str(error))
        else:
            self._dispatcher.add(self._intake.seed(request, own=not isinstance(request, Found)))

    async def _room(self) -> None:
        dispatcher = self._dispatcher
        await dispatcher.stored()
        while dispatcher.backlog >= self._enough or dispatcher.stopping:
            await asyncio.sleep(_STARVED_AFTER)
            since = dispatcher.starved_since
            if since and monotonic() - since >= _STARVED_AFTER and dispatcher.backlog < MOST_READ_AHEAD:
                return
            # Requests that wait for a dead host or a later round would otherwise keep the source shut for good.
            if dispatcher.shelved and dispatcher.backlog - dispatcher.shelved < self._enough:
                return
