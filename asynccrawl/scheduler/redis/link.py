"""A connection that runs a crawl's scripts, waits out outages, and explains what cannot be waited out."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from time import monotonic
from typing import Any

from redis import exceptions
from redis.asyncio import Connection

from ...calls import describe
from ...redact import printable
from ..store import StateError
from .scripts import FORMAT, Reply, Script, from_lua, to_lua
from .server import Server, prefix_of

log = logging.getLogger("asynccrawl")

# With no reply for this long, the call is made again on a new connection.
REPLY_WITHIN = 5.0
# How long an outage is waited out by whoever cannot wait for ever: an admin, or a node that is starting or stopping.
PATIENCE = 5.0

_WAITS = (0.0, 0.05, 0.1, 0.2, 0.5)  # the last one repeats
_REMIND_EVERY = 60.0
_PASSING = (
    *(OSError, exceptions.ConnectionError, exceptions.TimeoutError),
    *(exceptions.ReadOnlyError, exceptions.ClusterDownError, exceptions.TryAgainError, exceptions.AskError),
)

_REFUSALS = {
    "format": f"has format {{detail}}, and this asynccrawl reads format {FORMAT}. It is left as it is: upgrade "
    "asynccrawl to use it",
    "missing": "does not exist",
    "lost": "has lost its data, or some of it: Redis was flushed, or restarted without an append-only file, or the "
    "crawl was started afresh elsewhere. Set `appendonly yes`, and restore it or start again with fresh=True",
    "behind": "has lost its latest changes, in a restart or a failover of Redis. Start the nodes again, which carries "
    "on from what is left, and set `appendfsync always`",
    "running": "is running, so fresh=True cannot start it again. Stop its nodes first, or join it without fresh=True",
    "outputs": "is running with other outputs ({detail}). Every node that writes must name the same ones, files by "
    'the same absolute path, since each item is written by one of them; or give this node role="worker"',
    "rules": "has a master with {detail}, which this worker lacks. That acts where pages are processed, so give it "
    "to every worker too",
    "rebuilding": "cannot have what it has seen rebuilt while it runs; stop it first",
}


class Expired(Exception):
    """This node was silent for too long, and its leases have gone to others."""


class Link:
    """Calls go one at a time. `is_patient` says whether an outage is to be waited out however long it takes."""

    def __init__(self, server: Server, name: str | None, caller: str, is_patient: Callable[[], bool]) -> None:
        self.prefix = prefix_of(name)
        self.shown = f"The crawl {name!r} in the Redis at {server}"
        self._server = server
        self._caller = caller
        self._is_patient = is_patient
        self._connection: Connection | None = None
        self._lock = asyncio.Lock()
        self._number = self._answered = 0
        self._impatient_since: float | None = None

    async def run(self, script: Script, *, once: bool = False, **ask: Any) -> Reply:
        """A call that would do harm if it took effect twice must say `once`."""
        async with self._lock:
            ask["caller"] = self._caller
            if once:
                self._number += 1
                ask["number"], ask["answered"] = self._number, self._answered
            reply: Reply = from_lua(await self._insist(script, to_lua(ask))) or {}
            if once:
                self._answered = self._number
        if refusal := reply.get(b"refused"):
            if refusal == b"expired":
                raise Expired
            detail = printable(reply.get(b"detail", b"").decode(errors="replace")) or "none"
            raise StateError(f"{self.shown} {_REFUSALS[refusal.decode()].format(detail=detail)}")
        return reply

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.disconnect(nowait=True)

    async def _insist(self, script: Script, ask: bytes) -> bytes:
        failures, told_at = 0, None
        while True:
            place = self._server.place
            try:
                # A call that is slow because it is large gets longer each time.
                async with asyncio.timeout(REPLY_WITHIN * min(1 + failures, 6 if self._is_patient() else 1)):
                    reply = await self._attempt(script, ask)
            except (exceptions.RedisError, OSError) as error:
                await self.close()
                if isinstance(error, exceptions.MovedError):
                    self._server.move(error.host, error.port)
                else:
                    self._refuse_to_wait(error)
                    self._server.pass_over(place)
                cause = "it does not answer" if isinstance(error, TimeoutError) else describe(error)
            except BaseException:
                await self.close()
                raise
            else:
                if told_at is not None:
                    log.warning("The Redis at %s is back", self._server)
                self._impatient_since = None
                return reply
            now = monotonic()
            if not self._is_patient():
                self._impatient_since = self._impatient_since or now
                if now - self._impatient_since >= PATIENCE:
                    raise StateError(f"{self.shown} cannot be reached: {cause}. Check that Redis runs there")
            if failures > 1 and self._answered and (told_at is None or now - told_at > _REMIND_EVERY):
                told_at = now
                log.warning("Waiting for the Redis at %s: %s", self._server, cause)
            await asyncio.sleep(_WAITS[min(failures, len(_WAITS) - 1)])
            failures += 1

    def _refuse_to_wait(self, error: Exception) -> None:
        if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
            advice = f"Check the user and password, and that they may run scripts on the keys {self.prefix}*"
        elif isinstance(error, exceptions.OutOfMemoryError) or "OOM " in str(error):
            advice = "Nothing is lost: raise its maxmemory, and start the nodes again"
        elif isinstance(error.__context__, ssl.SSLCertVerificationError):
            advice = "If its certificate is from your own authority, add ?ssl_ca_certs=FILE to the state"
        elif isinstance(error, _PASSING) or str(error).startswith(("BUSY ", "MISCONF ")):
            return
        else:
            advice = "It needs Redis 7 or later, or Valkey, and keys that nothing else writes to"
        raise StateError(f"{self.shown} cannot be used: {describe(error).rstrip('.')}. {advice}") from None

    async def _attempt(self, script: Script, ask: bytes) -> bytes:
        if self._connection is None:
            self._connection = self._server.connection()
            await self._connection.connect()  # type: ignore[no-untyped-call]
            self._refuse_eviction(await self._command("INFO", "memory"))
        try:
            return await self._command("EVALSHA", script.sha, 1, self.prefix, ask)
        except exceptions.NoScriptError:
            return await self._command("EVAL", script.text, 1, self.prefix, ask)

    async def _command(self, *words: str | bytes | int) -> bytes:
        assert self._connection is not None
        await self._connection.send_command(*words)
        reply: bytes = await self._connection.read_response()
        return reply

    def _refuse_eviction(self, info: bytes) -> None:
        policy = info.partition(b"maxmemory_policy:")[2].partition(b"\r")[0].decode(errors="replace")
        if policy not in ("", "noeviction"):
            raise StateError(
                f"The Redis at {self._server} is set to evict keys (maxmemory-policy {printable(policy)}), which "
                "would silently lose pages. Set `maxmemory-policy noeviction`"
            )
