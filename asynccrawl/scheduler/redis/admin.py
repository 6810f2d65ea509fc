"""Looking at and steering a crawl on Redis, through a connection of its own."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from secrets import token_hex
from typing import Any, Self

from ...job import Job
from ...urls import host_of
from ..admin import KeptFailure, Node, Recurring, Summary, tallied
from ..records import pack, unpack_failed, unpack_job
from ..store import Entry, Order, StateError
from .cursors import lines_from
from .link import Link
from .packing import job_of, lane_of, packed_entries, packed_facts
from .scripts import ADMIN, PRESENCE, Reply, from_lua
from .server import Server

# A script keeps every node waiting, so long work is cut up.
_AT_ONCE = 2000


class RedisAdmin:
    def __init__(self, server: Server, name: str | None, create: bool) -> None:
        self._link = Link(server, name, token_hex(8), lambda: False)
        self._create = token_hex(8) if create else None
        self._has_written = False

    async def __aenter__(self) -> Self:
        try:
            await self._ask("exists")
        except BaseException:
            await self._link.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._has_written:
                with suppress(StateError):
                    await self._link.run(PRESENCE, leave=True)
        finally:
            await self._link.close()

    async def _ask(self, action: str, **ask: Any) -> Reply:
        return await self._link.run(ADMIN, action=action, create=self._create, **ask)

    async def _change(self, action: str, **ask: Any) -> Reply:
        self._has_written = True
        return await self._ask(action, once=True, **ask)

    async def summary(self, hosts: int) -> Summary:
        reply = await self._ask("summary", hosts=hosts)
        nodes = reply[b"nodes"]
        return Summary(
            bool(nodes),
            reply[b"pending"],
            reply[b"unwritten"],
            reply[b"failures"],
            reply[b"recurring"],
            *tallied(dict(reply[b"days"])),
            _counts(reply[b"hosts"]),
            paused=bool(nodes) and all(node.get(b"paused") for node in nodes),
        )

    async def nodes(self) -> list[Node]:
        reply = await self._ask("nodes")
        nodes = []
        for node in reply[b"nodes"]:
            role, (pages, items, failed, _) = node.get(b"role"), node[b"counts"]
            seen = max(0.0, reply[b"now"] - node[b"heard"])
            nodes.append(
                Node(node[b"name"].decode(), role and role.decode(), pages, items, failed, node[b"leased"], seen)
            )
        return sorted(nodes, key=lambda node: (node.role != "master", node.name))

    async def order(self, order: Order) -> None:
        await self._change("order", order=order)

    async def _failures(self, cause: str | None, after: int, limit: int) -> AsyncIterator[list[Reply]]:
        """In pages, without those that come about meanwhile."""
        last = None
        while limit > 0:
            reply = await self._ask("failures", cause=cause, after=min(after, 2**47), limit=min(limit, _AT_ONCE))
            last = reply[b"last"] if last is None else last
            page = [failure for failure in reply[b"failures"] if failure[b"id"] <= last]
            if not page:
                return
            yield page
            after, limit = page[-1][b"id"], limit - len(page)

    async def failures(self, cause: str | None, after: int, limit: int) -> list[KeptFailure]:
        return [
            KeptFailure.of(kept[b"id"], kept[b"at"], unpack_job(kept[b"job"]), unpack_failed(kept[b"failed"]))
            async for page in self._failures(cause, after, limit)
            for kept in page
        ]

    async def causes(self) -> dict[str, int]:
        return _counts((await self._ask("causes"))[b"causes"])

    async def retry(self, ids: list[int] | None, cause: str | None) -> int:
        if ids == []:
            return 0
        wanted, retried = set(ids or ()), 0
        after, most = (min(wanted) - 1, max(wanted) - min(wanted) + 1) if wanted else (0, 2**48)
        async for page in self._failures(cause, max(after, 0), most):
            jobs = {kept[b"id"]: unpack_job(kept[b"job"]).restarted() for kept in page}
            chosen = [
                (id, host_of(job.url), lane_of(job, job.depth), pack(job), job.key or False, bool(job.field("every")))
                for id, job in jobs.items()
                if ids is None or id in wanted
            ]
            retried += (await self._change("retry", failures=chosen))[b"retried"]
        return retried

    async def add(self, entries: list[Entry], facts: dict[str, bytes | None]) -> int:
        accepted, listed = 0, list(facts.items())
        for start in range(0, len(listed), _AT_ONCE):
            await self._change("add_facts", facts=packed_facts(dict(listed[start : start + _AT_ONCE])))
        for start in range(0, len(entries), _AT_ONCE):
            accepted += (await self._change("add", entries=packed_entries(entries[start : start + _AT_ONCE])))[b"added"]
        return accepted

    async def _scan(self, command: str, key: str) -> AsyncIterator[list[bytes]]:
        cursor = None
        while cursor != b"0":
            cursor, found = (await self._ask("scan", command=command, key=key, cursor=cursor or b"0"))[b"found"]
            yield found

    async def _rounds(self) -> dict[bytes, Reply]:
        return {
            key: from_lua(packed)
            async for found in self._scan("HSCAN", "recurring")
            for key, packed in zip(found[::2], found[1::2], strict=True)
        }

    async def recurring(self) -> list[Recurring]:
        rounds = sorted((await self._rounds()).items(), key=lambda pair: pair[1][b"order"])
        return [
            Recurring.of(key, unpack_job(kept[b"job"]), kept.get(b"due"))
            for key, kept in rounds
            if not kept.get(b"removed")
        ]

    async def remove_recurring(self, keys: list[bytes]) -> int:
        removed: int = (await self._change("remove_recurring", keys=keys))[b"removed"]
        return removed

    async def remember(self, requests: list[bytes], items: list[bytes]) -> None:
        await self._remember("seen", requests)
        await self._remember("item_keys", items)

    async def _remember(self, key: str, members: Iterable[bytes | None]) -> None:
        listed = list(filter(None, members))
        for start in range(0, len(listed), _AT_ONCE):
            await self._change("remember", key=key, members=listed[start : start + _AT_ONCE])

    async def forget_requests(self, key_of: Callable[[Job], bytes]) -> None:
        steps = (await self._change("rebuild"))[b"steps"]
        async for found in self._scan("ZSCAN", "backlog"):
            await self._remember("rebuilt", [key_of(job_of(row)) for row in found[::2]])
        async for found in self._scan("ZSCAN", "sleeping"):
            await self._remember("rebuilt", [key_of(job_of(row)) for row in found[::2] if row.startswith(b"w")])
        await self._remember("rebuilt", [key_of(unpack_job(kept[b"job"])) for kept in (await self._rounds()).values()])
        await self._change("rebuild", key="seen", steps_before=steps)

    async def forget_items(self, key_of: Callable[[bytes], bytes | None]) -> None:
        steps, after = (await self._change("rebuild"))[b"steps"], b"0-0"
        while (reply := await self._ask("journal", after=after))[b"entries"]:
            entries = [[entry_id, fields[1]] for entry_id, fields in reply[b"entries"]]
            await self._remember("rebuilt", map(key_of, lines_from(reply[b"start"], entries)))
            after = entries[-1][0]
        await self._change("rebuild", key="item_keys", steps_before=steps)


def _counts(flat: list[bytes]) -> dict[str, int]:
    """Names and numbers in turn, as a mapping with the largest first."""
    counts = [(name.decode(), int(count)) for name, count in zip(flat[::2], flat[1::2], strict=True)]
    return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))
