"""Where the library's log goes: a few of each kind to standard error, and everything to a file."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

from .. import printable
from .scraper import matches
from .screen import Screen
from .settings import Values
from .wording import shortened

SHOWN_OF_A_KIND = 5
_THEN_ONE_EVERY = 60.0
_TRACEBACK = "\nTraceback (most recent call last):"
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def brief(message: str, own_file: str | None) -> str:
    """A message with its traceback cut down to the last place in the user's own file."""
    first, _, traceback = message.partition(_TRACEBACK)
    if not traceback:
        return message
    if first.endswith(":"):
        first += " " + traceback.rstrip().rpartition("\n")[2]
    lines = [line for file, line in _FRAME.findall(traceback) if file == own_file]
    return f"{first} ({own_file}, line {lines[-1]})" if lines else first


class _ToScreen(logging.Handler):
    def __init__(self, screen: Screen, reword: Callable[[str], str], own_file: str | None, verbose: bool) -> None:
        super().__init__()
        self._screen, self._reword, self._own_file, self._verbose = screen, reword, own_file, verbose
        self._seen = Counter[object]()
        self._last_shown: dict[object, float] = {}
        # That log is for the file. The screen has its own form of the same.
        self.addFilter(lambda record: record.name != "asynccrawl.progress")

    def emit(self, record: logging.LogRecord) -> None:
        style = "red" if record.levelno >= logging.ERROR else "yellow" if record.levelno >= logging.WARNING else ""
        if self._verbose:
            return self._screen.say((self._reword(self.format(record)), style))
        kind = (record.pathname, record.lineno)
        self._seen[kind] += 1
        seen = self._seen[kind]
        if seen <= SHOWN_OF_A_KIND or monotonic() - self._last_shown[kind] >= _THEN_ONE_EVERY:
            self._last_shown[kind] = monotonic()
            message = shortened(self._reword(brief(record.getMessage(), self._own_file)), 500)
            self._screen.say((message, style), (f" (number {seen:,} of its kind)" * (seen > SHOWN_OF_A_KIND), "dim"))
        elif seen == SHOWN_OF_A_KIND + 1:
            self._screen.say(("More like that are not shown. --verbose and --log-file have them all.", "dim"))


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Matches(logging.Handler):
    def __init__(self, matched: set[str]) -> None:
        super().__init__()
        self._matched = matched

    def emit(self, record: logging.LogRecord) -> None:
        self._matched.add(record.getMessage())


@contextmanager
def logging_to(
    screen: Screen, given: Values, reword: Callable[[str], str], own_file: str | None = None
) -> Iterator[set[str]]:
    """Yields the names of the fields that have matched so far."""
    verbose, matched = given.get("verbose", False), set[str]()
    handlers: list[logging.Handler] = [_ToScreen(screen, reword, own_file, verbose)]
    handlers[0].setLevel(logging.DEBUG if verbose else logging.ERROR if given.get("quiet") else logging.WARNING)
    if "log_file" in given:
        handlers.append(file := logging.FileHandler(given["log_file"], encoding="utf-8"))
        file.setLevel(given.get("log_level", "info").upper())
        file.setFormatter(_Printable("%(asctime)s %(levelname)s %(message)s"))
    with ExitStack() as stack:
        for logger, own in ((logging.getLogger("asynccrawl"), handlers), (matches, [_Matches(matched)])):
            stack.callback(logger.setLevel, logger.level)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.setLevel(min(handler.level for handler in own) or logging.INFO)
            logger.propagate = False
            for handler in own:
                logger.addHandler(handler)
                stack.callback(handler.close)
                stack.callback(logger.removeHandler, handler)
        yield matched
