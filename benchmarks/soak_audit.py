"""The soak's checks. Each yields what is wrong, judged by the site's layout and its record of what it served."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import msgspec

from .soak_site import HOSTS, NEVER_PROCESSED, Layout, Served

# By then the crawl's bounded caches are full, of which SQLite's 32 MB is the largest.
WARM_AFTER = 250_000
MOST_GROWTH_MB = 8
MOST_MB = 250
# A connection for each of the 8 slots of each host, and the process's own files, pipes and workers.
MOST_DESCRIPTORS = 8 * HOSTS + 40

CAUSES = {
    "missing": "HTTP 404",
    "cut": "cut short",
    "reset": "without a full answer",
    "loop": "redirects",
    "raises": "this page raises",
    "fatal": "killed by signal 9",
}


class Item(msgspec.Struct, gc=False):
    url: str
    serial: str | None
    crc: int


class Sample(NamedTuple):
    pages: int
    crawl_mb: float
    worker_mb: float  # of the oldest worker
    descriptors: int


@dataclass
class Evidence:
    layout: Layout
    served: Served
    items: list[Item]
    failures: list[tuple[str, str]]
    report: dict[str, Any]
    samples: list[Sample]
    kills: int


def audit(evidence: Evidence) -> list[str]:
    layout = evidence.layout
    extras = {(kind, number) for number in range(layout.pages) if (kind := layout.extra(number))}
    return [*_pages(evidence), *_extras(evidence, extras), *_counts(evidence, extras), *_resources(evidence)]


def _some(what: str, cases: Collection[object]) -> Iterator[str]:
    if cases:
        yield f"{what}: {len(cases):,}, such as {next(iter(cases))}"


def _pages(evidence: Evidence) -> Iterator[str]:
    layout, served = evidence.layout, evidence.served
    times, strangers, damaged = [0] * layout.pages, [], []
    for item in evidence.items:
        number = int(item.url.rpartition("/")[2])
        if number >= layout.pages or item.url != layout.url(layout.home(number), number):
            strangers.append(item.url)
            continue
        times[number] += 1
        serial = int(item.serial) if item.serial and item.serial.isdecimal() else 63
        if not served.whole[number] >> serial & 1 or item.crc != zlib.crc32(layout.body(number, serial)):
            damaged.append(f"{item.url} ({layout.answer(number, serial) or 'served whole'})")
    yield from _some("pages with no item", [number for number, count in enumerate(times) if not count])
    yield from _some("pages with several items", [number for number, count in enumerate(times) if count > 1])
    yield from _some("items of what is no page", strangers)
    yield from _some("items of a body that was not whole", damaged)


def _extras(evidence: Evidence, extras: set[tuple[str, int]]) -> Iterator[str]:
    doomed = {evidence.layout.url(kind, number): CAUSES[kind] for kind, number in extras if kind in NEVER_PROCESSED}
    failed = Counter(url for url, _ in evidence.failures)
    yield from _some("broken URLs with no failure", doomed.keys() - failed.keys())
    yield from _some("URLs with several failures", [url for url, count in failed.items() if count > 1])
    yield from _some("failures of sound URLs", [failure for failure in evidence.failures if failure[0] not in doomed])
    wrong = [(url, cause) for url, cause in evidence.failures if doomed.get(url, "") not in cause]
    yield from _some("failures with the wrong cause", wrong)
    asked, private = evidence.served.extras.keys(), {extra for extra in extras if extra[0] == "private"}
    yield from _some("links that were never asked for", extras - private - asked)
    yield from _some("requests that robots.txt forbids", private & asked)


def _counts(evidence: Evidence, extras: set[tuple[str, int]]) -> Iterator[str]:
    report, kinds = evidence.report, Counter(kind for kind, _ in extras)
    dropped = Counter(report["dropped"])
    expected = {
        "reason": "finished",
        "pages": evidence.layout.pages,
        "items": len(evidence.items),
        "failed": len(evidence.failures),
        "pending": 0,
        "requests": report["pages"] + report["failed"] + dropped.total() + report["pending"],
        "dropped": dict(+Counter(robots=kinds["private"], duplicate=min(dropped["duplicate"], kinds["alias"]))),
    }
    for name, value in expected.items():
        if report[name] != value:
            yield f"the report's {name} is {report[name]}, and should be {value}"


def growth(samples: list[Sample], pages: int, name: str) -> float | None:
    """From the second quarter of the pages to the last, by their medians. None if the first is too short a warm-up."""
    early, late = ([getattr(one, name) for one in samples if 4 * one.pages // pages == part] for part in (1, 3))
    return median(late) - median(early) if pages >= 4 * WARM_AFTER and early and late else None


def _resources(evidence: Evidence) -> Iterator[str]:
    samples = evidence.samples
    for name, whose in (("crawl_mb", "the crawl's"), ("worker_mb", "the oldest worker's")):
        if (peak := max(getattr(sample, name) for sample in samples)) > MOST_MB:
            yield f"{whose} memory reached {peak:.0f} MB, over the limit of {MOST_MB}"
        if (grown := growth(samples, evidence.layout.pages, name) or 0) > MOST_GROWTH_MB:
            yield f"{whose} memory grew by {grown:.1f} MB, over the limit of {MOST_GROWTH_MB}"
    if (most := max(sample.descriptors for sample in samples)) > MOST_DESCRIPTORS:
        yield f"{most} descriptors were open, over the limit of {MOST_DESCRIPTORS}"
    for name, count in evidence.report["left"].items():
        if count > 0:
            yield f"{name} left behind by the run: {count}"
