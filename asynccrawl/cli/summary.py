"""What is said when a crawl has ended."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .. import Failure, Report, Stats, general_cause
from .screen import Piece
from .wording import count, duration, rate, shortened, volume

_CAUSES_SHOWN = 5
_CAUSES_COUNTED = 1000
_UNREADABLE = re.compile(r"cannot read ['\"].*['\"] as")
_LINE = re.compile(r", line \d+$")
_HEADLINES = {"finished": "Finished", "max_pages": "Reached the page limit", "hosts_down": "Gave up"}
_DROPS = {
    "robots": "forbidden by robots.txt",
    "depth": "links beyond max_depth",
    "domain": "outside allowed_domains",
    "private": "at a loopback or private address (allow_private=True lets them through)",
    "duplicate": "led to a page that was already fetched",
    "url_length": "with a URL that is too long",
    "not_http": "links that are not http(s)",
    "policy": "refused by the scheduler",
}

Line = Sequence[Piece]


class Causes:
    """A listener that counts failures by cause, and keeps a URL for each. A report holds only the latest."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.examples: dict[str, str] = {}
        self.of_seeds = 0  # bad lines in files of seeds, which a state does not keep

    def on_failure(self, failure: Failure) -> None:
        self.of_seeds += failure.request is None and bool(_LINE.search(failure.url))
        cause = general_cause(failure.cause).replace(failure.url, "the page")
        cause = _UNREADABLE.sub("cannot read its text as", cause)
        if cause in self.counts or len(self.counts) < _CAUSES_COUNTED:
            self.counts[cause] += 1
            self.examples.setdefault(cause, failure.url)


@dataclass
class Closing:
    report: Report
    stats: Stats
    causes: Causes
    reword: Callable[[str], str]
    outputs: Sequence[str] = ()
    unmatched: dict[str, str] = field(default_factory=dict)
    advice: Sequence[str] = ()

    def lines(self) -> Iterator[Line]:
        yield from self._totals()
        for title, style, rows in (
            ("Failed", "red", self._failures()),
            ("Hosts that are down, whose URLs stay pending", "red", self._hosts()),
            ("Dropped", "", self._drops()),
            ("Never matched", "yellow", self._unmatched()),
        ):
            if listed := list(rows):
                yield []
                yield [(title, f"bold {style}")]
                yield from listed
        if self.advice:
            yield ["\n", "\n".join(self.advice)]

    def _totals(self) -> Iterator[Line]:
        report, stats = self.report, self.stats
        fine = report.ok and not self.unmatched and report.reason != "stopped"
        colour = "green" if fine else "yellow" if report.pages or report.reason == "stopped" else "red"
        headline = _HEADLINES.get(report.reason, "Stopped")
        if report.reason == "finished" and not (report.pages or report.ok):
            headline = "Crawled nothing"
        yield [
            (headline, f"bold {colour}"),
            f" in {duration(report.elapsed)}: ",
            (f"{count(report.pages, 'page')}, {count(report.items, 'item')}", "bold"),
            ", ",
            (f"{report.failed:,} failed", "red" if report.failed else ""),
            f", {report.pending:,} pending" * bool(report.pending),
        ]
        details = [rate(report.pages / (report.elapsed or 1), " pages"), f"{volume(stats.bytes)} downloaded"]
        details += [count(stats.redirects, "redirect")] * bool(stats.redirects)
        details += [f"{stats.retries:,} retried"] * bool(stats.retries)
        if report.pages > 1:
            yield [("  " + ", ".join(details), "dim")]
        if self.outputs and report.items:
            yield ["  Saved to ", (", ".join(self.outputs), "cyan")]

    def _row(self, number: int, text: str) -> Line:
        widest = len(f"{max(self.report.failed, self.stats.dropped_items, *self.report.dropped.values()):,}")
        return [f"  {number:>{widest},}  ", shortened(self.reword(text), 200)]

    def _failures(self) -> Iterator[Line]:
        commonest = self.causes.counts.most_common(_CAUSES_SHOWN)
        for cause, number in commonest:
            row = self._row(number, cause)
            example = "such as " * (number > 1) + shortened(self.causes.examples[cause], 120)
            yield row
            yield [" " * len(row[0]), (example, "dim")]
        if (rest := self.report.failed - sum(number for _, number in commonest)) > 0:
            yield self._row(rest, "of other causes")

    def _hosts(self) -> Iterator[Line]:
        down = list(self.report.hosts_down.items())
        for host, cause in down[:_CAUSES_SHOWN]:
            yield [f"  {host}  ", (shortened(self.reword(cause), 200), "dim")]
        if down[_CAUSES_SHOWN:]:
            yield [f"  and {len(down) - _CAUSES_SHOWN:,} more"]

    def _drops(self) -> Iterator[Line]:
        for reason, number in Counter(self.report.dropped).most_common():
            yield self._row(number, _DROPS.get(reason, reason))
        if self.stats.dropped_items:
            yield self._row(self.stats.dropped_items, "items, as repeats or by a pipeline")

    def _unmatched(self) -> Iterator[Line]:
        for name, selector in self.unmatched.items():
            yield [f"  {name:<{max(map(len, self.unmatched))}}  ", (selector, "dim")]
