"""Which request goes next, and the state that says so."""

from .scheduler import Scheduler

__all__ = ["Scheduler"]
