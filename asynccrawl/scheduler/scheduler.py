"""The Scheduler: which requests a crawl accepts."""

import inspect
import os
from pathlib import Path

import msgspec

from ..checks import check_type, checked_url
from ..redact import redact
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
    if seen is not None and not all(hasattr(seen, method) for method in ("add", "__contains__", "clear")):
        raise TypeError("seen must have `add`, `__contains__` and `clear`, as a set or a BloomFilter does")
    if state is None:
        return MemoryStore(seen)
    if hasattr(state, "lease"):
        if seen is not None:
            raise ValueError(
                "A store has its own way to remove duplicates; give seen= to the store, or a path as state"
            )
        return state  # type: ignore[return-value]
    check_type("state", state, (str, os.PathLike), "None, a path or a store")
    text = os.fspath(state)
    if text.strip().lower().startswith(("redis://", "rediss://")):
        if seen is not None:
            raise ValueError("seen= lives in one process, and nodes on Redis must share what they have seen")
        from .redis import RedisStore

        return RedisStore(text)
    if "://" in text or text.strip() in ("", ":memory:"):
        raise ValueError(
            f"state must be a file's path such as 'crawl.db', a redis:// URL, or None for memory, not {redact(text)!r}"
        )
    path = Path(text).expanduser().resolve()
    if text.endswith(("/", os.sep)) or path.is_dir():
        raise ValueError(f"state must be a file such as {str(path / 'crawl.db')!r}, and {text!r} is a folder")
    from .sqlite import SqliteStore

    return SqliteStore(path, seen)
