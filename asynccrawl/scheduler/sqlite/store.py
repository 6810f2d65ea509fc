"""A state file between runs. It hands each call to the run that has it open."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from ..admin import Admin
from ..store import Changes, Committed, Demand, Grant, Opened, Seen, Settings, StateError
from .admin import SqliteAdmin
from .keys import KeyLog
from .run import Run


class SqliteStore:
    def __init__(self, path: Path, seen: Seen | None = None) -> None:
        self.path = path
        self._log = KeyLog(seen)
        self._run: Run | None = None

    def admin(self, name: str | None, create: bool) -> AbstractAsyncContextManager[Admin]:
        return SqliteAdmin(self.path, create)

    async def open(self, settings: Settings) -> Opened:
        if self._run is not None:
            raise StateError(f"Another crawl is running on {self.path}. Stop it first, or give this one its own state=")
        self._run = run = Run(self.path, settings)
        try:
            return await run.open(self._log)
        except BaseException:
            self._run = None
            await run.release()
            raise

    @property
    def _running(self) -> Run:
        if self._run is None:
            raise StateError(f"No crawl is running on {self.path}")
        return self._run

    async def commit(self, changes: Changes) -> Committed:
        return await self._running.commit(changes)

    async def lease(self, demand: Demand) -> Grant:
        return await self._running.lease(demand)

    async def claim(self, key: bytes, owner: bytes) -> bool:
        return await self._running.claim(key, owner)

    async def known_items(self, keys: list[bytes]) -> set[bytes]:
        return await self._running.known_items(keys)

    def unwritten(self) -> tuple[int, bool]:
        return (0, False) if self._run is None else self._run.unwritten()

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        return await self._running.read_items(output, limit)

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        await self._running.advance(output, position, mark)

    async def close(self, ended: bool) -> None:
        run = self._running
        try:
            await run.finish(ended)
        finally:
            await run.release()
            self._run = None
