"""Two threads take quick batches one after the other, and slow ones side by side.

A small page is parsed in about the time that it takes to pass the GIL on, so a second thread only gets in the way.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic


class Turn:
    """`quick` is the most seconds that a quick page takes."""

    def __init__(self, quick: float = 0.00025) -> None:
        self._quick = quick
        self._lock = threading.Lock()
        self._over_at = 0.0

    @contextmanager
    def taken(self, pages: int) -> Iterator[None]:
        """Waits for the other thread's batch, but no longer than that would take if its pages were quick."""
        is_ours = self._lock.acquire(timeout=max(0.0, self._over_at - monotonic()))
        if is_ours:
            self._over_at = monotonic() + pages * self._quick
        try:
            yield
        finally:
            if is_ours:
                self._lock.release()
