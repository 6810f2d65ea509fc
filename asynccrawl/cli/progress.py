"""How far a crawl has got: a live line on a terminal, and a plain one now and then elsewhere."""

import asyncio
import logging
from collections import deque
from math import ceil
from time import monotonic

from .. import Spider
from .screen import Piece, Screen
from .wording import count, duration, rate

log = logging.getLogger("asynccrawl.progress")

_TICK = 0.2
_TICKS_AVERAGED = 50
_BAR = 16
# Plain lines come ever less often, so that a month's log stays readable.
_FIRST_LINE, _LONGEST_GAP = 5.0, 60.0


class Progress:
    def __init__(self, spider: Spider, max_pages: int | None) -> None:
        self.stopping = False
        self._spider = spider
        self._max_pages = max_pages
        self._samples = deque([(monotonic(), 0, 0)], _TICKS_AVERAGED)

    async def keep_showing(self, screen: Screen | None) -> None:
        gap, told = _FIRST_LINE, None
        next_line = monotonic() + gap
        while True:
            await asyncio.sleep(_TICK)
            stats = self._spider.stats
            self._samples.append((now := monotonic(), stats.pages + stats.failed, stats.pending))
            if screen is not None and screen.is_terminal:
                screen.show(*self._line(screen.width - 1))
            if now >= next_line:
                gap = min(2 * gap, _LONGEST_GAP)
                next_line = now + gap
                if told != (told := (*self._samples[-1][1:], self._spider.status)):
                    log.info("%s", line := ", ".join(text for text, _ in self._parts()))
                    if screen is not None and not screen.is_terminal:
                        screen.say(line)

    def _left(self) -> int:
        stats = self._spider.stats
        return stats.pending if self._max_pages is None else max(0, min(stats.pending, self._max_pages - stats.pages))

    def _parts(self) -> list[tuple[str, str]]:
        stats = self._spider.stats
        (then, done_then, _), (now, done, pending) = self._samples[0], self._samples[-1]
        speed = (done - done_then) / ((now - then) or 1)
        if self.stopping or self._spider.status == "paused":
            outlook = ("stopping" if self.stopping else "paused", "yellow")
        elif speed and self._left():
            # Links that are yet to be found can only add to it.
            growing = self._left() == pending and pending > self._samples[len(self._samples) // 2][2]
            outlook = (f"{'over ' * growing}{duration(ceil(self._left() / speed))} left", "")
        else:
            outlook = ("waiting", "dim")
        return [
            (count(stats.pages, "page"), "bold"),
            (rate(speed), ""),
            (count(stats.items, "item"), ""),
            (f"{pending:,} queued", ""),
            (f"{stats.failed:,} failed", "red" if stats.failed else "dim"),
            outlook,
        ]

    def _line(self, width: int) -> list[Piece]:
        parts = self._parts()
        # A narrow terminal loses the bar, then the items, then what is last.
        for least_needed in (2, -1, -1, -1, -1, -1):
            if (needed := sum(len(text) + 2 for text, _ in parts)) <= width + 2:
                break
            del parts[least_needed]
        line: list[Piece] = [piece for part in parts for piece in ("  ", part)][1:]
        if (room := min(_BAR, width - needed)) >= 6:
            done = self._samples[-1][1]
            filled = room * done // ((done + self._left()) or 1)
            line[:0] = [("━" * filled, "cyan"), ("─" * (room - filled), "dim"), "  "]
        return line
