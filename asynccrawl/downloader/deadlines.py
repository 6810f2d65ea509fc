"""Time limits for hops."""

import asyncio
from time import monotonic
from typing import Any

from ..hop import Hop

_GRAIN = 0.02


class Deadlines:
    """One timer for all hops in flight, where `asyncio.timeout` would set and cancel one for each."""

    def __init__(self) -> None:
        self._watched: dict[asyncio.Task[Any], Hop] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._due = 0.0

    def watch(self, hop: Hop) -> asyncio.Task[Any]:
        """Cancel the current task when the hop's time is up, unless `release` comes first."""
        task = asyncio.current_task()
        assert task is not None
        hop.deadline = monotonic() + hop.site.timeout
        self._watched[task] = hop
        if self._timer is None or hop.deadline < self._due:
            self._check_at(hop.deadline)
        return task

    def release(self, task: asyncio.Task[Any]) -> bool:
        """Returns whether the deadline, and nothing else, has cancelled the task."""
        return self._watched.pop(task, None) is None and task.uncancel() == 0

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _check_at(self, due: float) -> None:
        self.close()
        self._due = due
        self._timer = asyncio.get_running_loop().call_later(max(due - monotonic(), _GRAIN), self._check)

    def _check(self) -> None:
        self._timer = None
        now = monotonic()
        for task in [task for task, hop in self._watched.items() if hop.deadline <= now]:
            del self._watched[task]
            task.cancel()
        if self._watched:
            self._check_at(min(hop.deadline for hop in self._watched.values()))
