"""Keeping a node's leases while it takes no steps: as it opens or drains its outputs, or while its loop is blocked."""

import asyncio
import threading
from contextlib import suppress
from time import monotonic

from redis.exceptions import RedisError

from .scripts import PRESENCE, to_lua
from .server import Server

# A loop that has been blocked for this long is taken to be stuck, and its leases are left to run out.
STUCK_AFTER = 300.0


class Pulse:
    """It has a thread, since a function pipeline or an `async def` processor may keep the loop for a long time."""

    def __init__(self, server: Server, prefix: str, node: str, every: float) -> None:
        self.heard = self._turned = monotonic()  # the store sets `heard` at each step
        self._server = server
        self._every = every
        self._command = ("EVAL", PRESENCE.text, 1, prefix, to_lua({"caller": node, "writes": True}))
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._beat, name="asynccrawl-pulse", daemon=True)
        self._thread.start()

    async def stop(self) -> None:
        self._stopping.set()
        await self._stopped.wait()
        self._thread.join()

    def _turn(self) -> None:
        self._turned = monotonic()

    def _beat(self) -> None:
        # The loop refuses calls once it is closed.
        with suppress(RuntimeError):
            try:
                while not self._stopping.wait(self._every):
                    self._loop.call_soon_threadsafe(self._turn)
                    if monotonic() - self.heard >= self._every and monotonic() - self._turned < STUCK_AFTER:
                        self._renew()
            finally:
                self._loop.call_soon_threadsafe(self._stopped.set)

    def _renew(self) -> None:
        connection = self._server.blocking_connection(max(2 * self._every, 1))
        # Whatever is wrong, the node's next step finds it and says so.
        with suppress(RedisError, OSError):
            try:
                connection.send_command(*self._command)  # type: ignore[no-untyped-call]
                connection.read_response()
            finally:
                connection.disconnect()  # type: ignore[no-untyped-call]
