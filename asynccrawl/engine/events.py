"""Telling listeners."""

import logging
from contextvars import ContextVar

from ..calls import call, traceback_of

log = logging.getLogger("asynccrawl")

# `around_run(spider)` returns an async context manager, which is left however the run ends.
EVENTS = ("on_start", "on_success", "on_failure", "on_end", "around_run")

# The engine whose task this is. Code that the crawl is waiting for must not wait for the crawl.
inside: ContextVar[object] = ContextVar("inside", default=None)


class Events:
    def __init__(self, listeners: list[object]) -> None:
        self.handlers = {
            event: [getattr(listener, event) for listener in listeners if hasattr(listener, event)] for event in EVENTS
        }

    async def tell(self, event: str, subject: object) -> None:
        for handler in self.handlers[event]:
            try:
                await call(handler, subject)
            except Exception as error:
                log.error("A listener's %s raised, and the crawl goes on:\n%s", event, traceback_of(error))
