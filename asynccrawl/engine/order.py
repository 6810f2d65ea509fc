"""Orders to a running crawl: pause, resume and stop."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from functools import cached_property
from typing import Any

from .engine import Engine
from .events import inside


class Order(Coroutine[Any, Any, None]):
    """Is given as soon as it is made, from any thread. Awaiting it is optional; for a stop, that waits for the end."""

    def __init__(self, latest: Callable[[], Engine | None], act: Callable[[Engine], None]) -> None:
        self._latest = latest
        self._act = act
        self._engine = self._give()

    def _give(self) -> Engine | None:
        engine = self._latest()
        if engine is None or engine.task.done():
            return None
        if asyncio._get_running_loop() is engine.task.get_loop():
            self._act(engine)
        else:
            engine.task.get_loop().call_soon_threadsafe(self._act, engine)
        return engine

    async def _follow(self) -> None:
        if self._engine is None:
            # A run that was made a task just now has yet to take its first step.
            await asyncio.sleep(0)
            self._engine = self._give()
        engine = self._engine
        # The crawl cannot drain while its own processor, listener or consumer is waiting for that.
        if engine is not None and self._act is Engine.stop and not engine.has_consumer and inside.get() is not engine:
            await asyncio.wait([engine.task])

    @cached_property
    def _following(self) -> Coroutine[Any, Any, None]:
        """Made on demand, so that an order that nobody awaits causes no warning."""
        return self._follow()

    def __await__(self) -> Generator[Any, None, None]:
        return self._following.__await__()

    def send(self, value: Any) -> Any:
        return self._following.send(value)

    def throw(self, *error: Any) -> Any:
        return self._following.throw(*error)

    def close(self) -> None:
        self._following.close()
