"""Keeping a site's hooks and login from waiting for the crawl that is waiting for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A list that is emptied afterwards, since a task that a hook starts keeps a copy of the context.
_running: ContextVar[list[object] | None] = ContextVar("hooks", default=None)


class HookGuard:
    """A hook runs in its request's slot, so a fetch of its own could wait for that slot for ever."""

    @contextmanager
    def running(self) -> Iterator[None]:
        mark: list[object] = [self]
        token = _running.set(mark)
        try:
            yield
        finally:
            mark.clear()
            _running.reset(token)

    def check_outside(self) -> None:
        if self in (_running.get() or ()):
            raise RuntimeError(
                "A site's login or hook cannot wait for its own spider's fetch(). "
                "In a login, use the fetch that it is given; in a hook, another Spider's"
            )
