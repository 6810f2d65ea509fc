"""The Scheduler: which requests a crawl accepts."""

import inspect
import os

import msgspec

from ..checks import checked_url
from ..request import Request
from .memory import MemoryStore
from .store import Seen, Store

State = str | os.PathLike[str] | Store | None


class Scheduler:
    """Accepts requests into a store. Override `push` to add a policy, and `key` to say what a duplicate is."""

    def __init__(self, state: State = None, *, seen: Seen | None = None) -> None:
        if inspect.iscoroutinefunction(self.push):
            raise TypeError("Scheduler.push never waits, so an override must be a plain `def`, not `async def`")
        self.store = _store_for(state, seen)
        self.pushed: list[Request] = []  # accepted by `push`, and not yet handed to the store

    def push(self, request: Request) -> None:
        """Accept a request, unless it is a duplicate or out of scope. It is stored with the crawl's next step.

        Every seed and link comes through here, with its `depth` set. An override drops one by not passing it on.
        """
        if not isinstance(request, Request):
            raise TypeError(f"push() takes a Request, not {type(request).__name__}")
        self.pushed.append(Request.restore(checked_url(request.url), request.depth, request.fields()))

    def key(self, request: Request) -> bytes:
        """What makes two requests the same: method, URL, body, and the request's own headers apart from Referer."""
        headers = sorted(item for item in request.headers.items() if item[0] != "Referer")
        if request.method == "GET" and request.body is None and not headers:
            return request.url.encode()
        return msgspec.msgpack.encode((request.method, request.url, request.body, headers))


def _store_for(state: State, seen: Seen | None) -> Store:
    if state is None:
        return MemoryStore(seen)
    if hasattr(state, "lease"):
        return state  # type: ignore[return-value]
    raise ValueError("state must be None or a Store: this version keeps a crawl's state in memory")
