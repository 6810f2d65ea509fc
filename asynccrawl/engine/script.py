"""Running a crawl as the whole of a program."""

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from time import monotonic
from typing import Any, TypeVar

from ..processor.work import YOUNG_OBJECTS

log = logging.getLogger("asynccrawl")

T = TypeVar("T")

# `timeout` sends one SIGTERM to the process and then one to its group, and means only one.
_ECHO = 0.25


def run_script(main: Callable[[], Coroutine[Any, Any, T]], stop: Callable[[], object] | None = None) -> T:
    """Run `main()` on uvloop, where that exists, and handle Ctrl-C and SIGTERM.

    The first signal calls `stop`. The second, or the first if there is no `stop`, cancels `main` and comes out as
    KeyboardInterrupt.
    """
    if asyncio._get_running_loop() is not None:
        raise RuntimeError("run_sync() cannot be used inside an event loop, as in a notebook; use `await spider.run()`")
    signals, last_term = 0, -_ECHO

    def on_signal(task: asyncio.Task[Any], number: int, at: float) -> None:
        nonlocal signals, last_term
        if number == signal.SIGTERM:
            if at - last_term < _ECHO:
                return
            last_term = at
        signals += 1
        if signals == 1 and stop is not None:
            stop()
            log.warning("Stopping once the requests in flight are done. Press Ctrl-C again to stop at once")
        else:
            task.cancel()

    with asyncio.Runner(loop_factory=_loop_factory()) as runner, ExitStack() as handlers:
        loop = runner.get_loop()
        if not gc.get_freeze_count():
            # What is loaded by now outlives the crawl, and each full collection would stall the loop to walk it.
            gc.freeze()
            handlers.callback(gc.unfreeze)
        if 0 < (thresholds := gc.get_threshold())[0] < YOUNG_OBJECTS:
            gc.set_threshold(YOUNG_OBJECTS)
            handlers.callback(gc.set_threshold, *thresholds)
        task = loop.create_task(main())
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(
                    number, lambda got, _: loop.call_soon_threadsafe(on_signal, task, got, monotonic())
                )
                handlers.callback(signal.signal, number, before)
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    try:
        import uvloop
    except ImportError:
        return None
    return uvloop.new_event_loop
