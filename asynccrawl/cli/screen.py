"""Standard error: lines that stay, and on a terminal one line that is drawn again and again below them."""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from .. import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_ERASE = "\r\x1b[K"
# Time for `jq` or `grep` to print what it was just given, before the live line is in its way again.
_READERS_TURN = 0.005

# Text, or text with its styles.
Piece = str | tuple[str, str]


class Screen:
    """All text passes `printable` here, so only this file can drive the terminal."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stderr
        self.is_terminal = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self.is_terminal and not os.environ.get("NO_COLOR")
        self._lock = threading.RLock()
        self._live = ""
        self._is_live = False
        self._hidden = 0
        self._mid_line = False

    @property
    def width(self) -> int:
        with suppress(OSError, ValueError):
            return os.get_terminal_size(self._stream.fileno()).columns or 80
        return 80

    def say(self, *pieces: Piece) -> None:
        with self.aside():
            # This also wipes an echoed ^C.
            start = ("\n" if self._mid_line else _ERASE) if self._is_live else ""
            self._mid_line = False
            self._write(start + self._painted(pieces) + "\n")

    def error(self, message: str) -> None:
        self.say(("asynccrawl: ", "bold red"), message)

    def show(self, *pieces: Piece) -> None:
        """Replace the live line, which the caller keeps within `width`."""
        with self._lock:
            self._live = self._painted(pieces)
            self._draw()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Take the live line away for a while. No lock is held meanwhile, since a write to a pipe may wait for long."""
        with self._lock:
            if self._live and not (self._hidden or self._mid_line):
                self._write(_ERASE)
            self._hidden += 1
        try:
            yield
        finally:
            with self._lock:
                self._hidden -= 1
                self._draw()

    @contextmanager
    def live(self) -> Iterator[None]:
        """Items, and whatever else is printed, go above the live line."""
        with ExitStack() as stack:
            if self.is_terminal:
                self._is_live = True
                stack.enter_context(redirect_stderr(_Above(self, sys.stderr)))
                if not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
                    stack.enter_context(redirect_stdout(_Above(self, sys.stdout)))
            try:
                yield
            finally:
                self.end_live()

    def end_live(self) -> None:
        with self.aside():
            self._live = ""

    def _draw(self) -> None:
        if self._live and not (self._hidden or self._mid_line):
            # The cursor waits at the start, where an echoed ^C is overwritten.
            self._write(f"\r{self._live}\x1b[K\r")

    def _painted(self, pieces: tuple[Piece, ...]) -> str:
        parts = []
        for piece in pieces:
            text, styles = (piece, "") if isinstance(piece, str) else piece
            codes = ";".join(_STYLES[style] for style in styles.split()) if self._coloured else ""
            parts.append(f"\x1b[{codes}m{printable(text)}\x1b[0m" if codes else printable(text))
        return "".join(parts)

    def _write(self, text: str) -> None:
        # A crawl outlives the reader of its messages.
        with suppress(OSError):
            self._stream.write(text)
            self._stream.flush()


class _Above:
    """A stream that may share the terminal, directly or through the next program in a pipe."""

    def __init__(self, screen: Screen, stream: Any) -> None:
        self._screen = screen
        self._stream = stream
        self._is_pipe = not stream.isatty()
        if hasattr(stream, "buffer"):
            self.buffer = _Above(screen, stream.buffer)

    def write(self, data: str | bytes) -> int:
        if not data:
            return 0
        with self._screen.aside():
            written: int = self._stream.write(data)
            self._stream.flush()
            if not self._is_pipe:
                self._screen._mid_line = data[-1:] not in ("\n", b"\n")
            elif isinstance(data, bytes):
                time.sleep(_READERS_TURN)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
