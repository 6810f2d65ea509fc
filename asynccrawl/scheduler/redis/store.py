"""A crawl's place in a Redis. It hands each call to the member that has joined it."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import compress

from ..admin import Admin
from ..store import Changes, Committed, Demand, Grant, Held, Opened, Settings, StateError
from .admin import RedisAdmin
from .member import Member
from .server import Server, prefix_of


@dataclass
class _Claim:
    key: bytes
    owner: bytes
    granted: bool | None = None


class RedisStore:
    def __init__(self, url: str) -> None:
        self._server = Server(url)
        self._node: Member | None = None
        self._claims: list[_Claim] = []  # that have no answer yet

    def check_name(self, name: str | None) -> None:
        prefix_of(name)

    def admin(self, name: str | None, create: bool) -> AbstractAsyncContextManager[Admin]:
        return RedisAdmin(self._server, name, create)

    async def open(self, settings: Settings) -> Opened:
        if self._node is not None:
            raise StateError("Another spider is running on this scheduler; give each spider its own")
        self._claims, self._claiming = [], asyncio.Lock()
        self._node = node = Member(self._server, settings)
        try:
            return await node.join()
        except BaseException:
            self._node = None
            await node.disconnect()
            raise

    @property
    def _running(self) -> Member:
        if self._node is None:
            raise StateError(f"This node is not in a crawl on the Redis at {self._server}")
        return self._node

    async def step(self, changes: Changes, demand: Demand) -> tuple[Committed, Grant]:
        committed, reply = await self._running.step(changes, demand)
        return committed, self._running.grant(demand, reply)

    async def commit(self, changes: Changes) -> Committed:
        return (await self._running.step(changes, None))[0]

    async def lease(self, demand: Demand) -> Grant:
        return (await self.step(Changes(), demand))[1]

    async def claim(self, key: bytes, owner: bytes) -> bool:
        """Those that gather while one call is out share the next."""
        node = self._running
        self._claims.append(own := _Claim(key, owner))
        async with self._claiming:
            if own.granted is None:
                claims = self._claims.copy()
                reply = await node.look_up(keys=[one.key for one in claims], owners=[one.owner for one in claims])
                del self._claims[: len(claims)]
                for claim, granted in zip(claims, reply[b"claimed"], strict=True):
                    claim.granted = bool(granted)
        return bool(own.granted)

    async def known_items(self, keys: list[bytes]) -> set[bytes]:
        return set(compress(keys, (await self._running.look_up(items=keys))[b"known"]))

    def unwritten(self) -> tuple[int, bool]:
        node = self._node
        return (0, False) if node is None else (node.cursors.stop - node.cursors.start, node.journal_is_full)

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        return await self._running.cursors.read(output, limit)

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        await self._running.cursors.advance(output, position, mark)

    async def take_output(self, output: str) -> Held | None:
        return await self._running.cursors.take(output)

    async def release_output(self, output: str) -> None:
        await self._running.cursors.release(output)

    async def close(self, ended: bool) -> None:
        node = self._running
        try:
            await node.leave(ended)
        finally:
            self._node = None
            await node.disconnect()
