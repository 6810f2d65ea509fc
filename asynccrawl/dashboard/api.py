"""The JSON API. docs/dashboard.md lists its routes."""

from concurrent.futures import Executor
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from .errors import refusal
from .metrics import CONTENT_TYPE, metrics
from .monitor import Monitor
from .overview import overview
from .seeds import add_seeds

T = TypeVar("T")

# How long an answer waits for a slow state before it makes do with the last reading.
_PAGE_PATIENCE = 0.3
_PATIENCE = 5.0
_MOST_ROWS = 1000


class _Failures(msgspec.Struct, forbid_unknown_fields=True):
    cause: str | None = None
    after: int = 0
    limit: int = 100


class _Retry(msgspec.Struct, forbid_unknown_fields=True):
    ids: list[int] | None = None
    cause: str | None = None


class _Seeds(msgspec.Struct, forbid_unknown_fields=True):
    priority: int = 0
    every: float | None = None
    revisit: bool = False
    name: str = ""


class _Recurring(msgspec.Struct, forbid_unknown_fields=True):
    containing: str = ""
    limit: int = 100


class Api:
    def __init__(self, monitor: Monitor, disk: Executor) -> None:
        self._monitor = monitor
        self._disk = disk

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/metrics", self._metrics),
            web.get("/api/overview", self._overview),
            web.get("/api/failures", self._failures),
            web.get("/api/recurring", self._recurring),
            web.delete("/api/recurring/{id:[0-9a-f]+}", self._remove_recurring),
            web.post("/api/seeds", self._add_seeds),
            web.post("/api/retry", self._retry),
            web.post("/api/{order:pause|resume|stop}", self._steer),
        ]

    async def _metrics(self, request: web.Request) -> web.Response:
        await self._monitor.stored.refresh(_PATIENCE)
        return web.Response(body=metrics(self._monitor).encode(), headers={"Content-Type": CONTENT_TYPE})

    async def _overview(self, request: web.Request) -> web.Response:
        await self._monitor.stored.refresh(_PAGE_PATIENCE)
        return _json(overview(self._monitor))

    async def _failures(self, request: web.Request) -> web.Response:
        asked = _query(request, _Failures)
        state = await self._monitor.state()
        kept = await state.failures(cause=asked.cause, after=asked.after, limit=_rows(asked.limit))
        names = ("id", "url", "cause", "status", "at", "traceback")
        return _json({"failures": [{name: getattr(failure, name) for name in names} for failure in kept]})

    async def _recurring(self, request: web.Request) -> web.Response:
        asked, reading = _query(request, _Recurring), self._monitor.recurring
        await reading.refresh(_PATIENCE)
        if reading.value is None or reading.error:
            return refusal(503, reading.error or "The recurring seeds are still being read; ask again")
        wanted = asked.containing.strip().lower()
        found = [one for one in reading.value if wanted in one.url.lower()]
        rows = [
            {"id": one.id, "url": one.url, "every": one.every, "due": one.due, "priority": one.request.priority}
            for one in found[: _rows(asked.limit)]
        ]
        return _json({"count": len(found), "recurring": rows})

    async def _remove_recurring(self, request: web.Request) -> web.Response:
        state = await self._monitor.state()
        return self._done(removed=await state.remove_recurring(request.match_info["id"]))

    async def _add_seeds(self, request: web.Request) -> web.Response:
        fields = msgspec.structs.asdict(_query(request, _Seeds))
        name = fields.pop("name")
        return self._done(**vars(await add_seeds(self._monitor, request.content, name, fields, self._disk)))

    async def _retry(self, request: web.Request) -> web.Response:
        if request.query:
            raise ValueError('Send what to retry as JSON, such as {"cause": "HTTP 503"}, and not in the query')
        asked = msgspec.json.decode(await request.read() or b"{}", type=_Retry)
        state = await self._monitor.state()
        return self._done(retried=await state.retry(asked.ids, cause=asked.cause))

    async def _steer(self, request: web.Request) -> web.Response:
        monitor, order = self._monitor, request.match_info["order"]
        try:
            state = await monitor.state()
            if not (monitor.is_running_here or await state.nodes()):
                return refusal(409, f"The crawl is not running, so there is nothing to {order}")
            await getattr(state, order)()
        finally:
            # The spider here obeys at once, and even while its state is away.
            if monitor.spider is not None:
                getattr(monitor.spider, order)()
        return self._done(order=order)

    def _done(self, **answer: object) -> web.Response:
        self._monitor.changed()
        return _json(answer)


def _json(value: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def _query(request: web.Request, shape: type[T]) -> T:
    return msgspec.convert(dict(request.query), shape, strict=False)


def _rows(limit: int) -> int:
    if not 1 <= limit <= _MOST_ROWS:
        raise ValueError(f"limit must be from 1 to {_MOST_ROWS}, not {limit}")
    return limit
