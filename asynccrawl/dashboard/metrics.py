"""The crawl in Prometheus's text format. Hosts and causes are left out of the labels, since they have no bound."""

from collections.abc import Iterator, Mapping
from typing import Any

from .. import Activity, Stats
from .monitor import Monitor, Stored
from .overview import QUEUES, status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STATUSES = ("new", "running", "paused", "stopping", "stopped", "unknown")
_STAGES = ("seeds", "hosts", "downloader", "loop", "processor", "pipelines", "outputs")


def metrics(monitor: Monitor) -> str:
    spider, stored = monitor.spider, monitor.stored
    activity = spider.activity(hosts=0, items=0) if spider else None
    now = status(monitor, activity)
    is_up = stored.value is not None and stored.error is None
    families = [
        _family("status", "1 for what the crawl is doing.", {one: one == now for one in _STATUSES}, "status"),
        _family("state_up", "1 if the state could be read.", is_up),
        *(_of_state(stored.value) if stored.value and is_up else ()),
        *(_of_run(spider.stats) if spider else ()),
        *(_of_activity(activity) if activity else ()),
    ]
    return "".join(families)


def _of_state(stored: Stored) -> Iterator[str]:
    summary = stored.summary
    yield _family("pages_total", "Pages processed, over all runs and nodes.", summary.total.pages)
    yield _family("items_total", "Items emitted, over all runs and nodes.", summary.total.items)
    yield _family(
        "failed_total",
        "Requests given up, over all runs and nodes.",
        summary.total.failed,
    )
    yield _family("dropped_total", "Accepted requests dropped, over all runs and nodes.", summary.total.dropped)
    yield _family("pending", "Requests that are waiting, in flight, delayed or recurring.", summary.pending)
    yield _family("unwritten", "Items that some output has yet to write.", summary.unwritten)
    yield _family("failures", "Failures that are kept, and can be retried.", summary.failures)
    yield _family("recurring", "Recurring requests.", summary.recurring)
    yield _family("nodes", "Processes that are running the crawl.", len(stored.nodes))


def _of_run(stats: Stats) -> Iterator[str]:
    yield _family("run_pages_total", "Pages processed in this run.", stats.pages)
    yield _family("run_items_total", "Items emitted in this run.", stats.items)
    yield _family(
        "run_failed_total", "Requests given up, and items that an output rejected, in this run.", stats.failed
    )
    yield _family("run_retries_total", "Attempts repeated in this run.", stats.retries)
    yield _family("run_duplicates_total", "Requests left out as duplicates in this run.", stats.duplicates)
    yield _family("run_bytes_total", "Bytes downloaded in this run.", stats.bytes)
    yield _family("run_responses_total", "Responses in this run.", stats.statuses, "status")
    yield _family("run_dropped_total", "Requests dropped in this run.", stats.dropped, "reason")


def _of_activity(activity: Activity) -> Iterator[str]:
    fills = {name: getattr(activity, name) for name in QUEUES}
    yield _family("queue_size", "What a queue holds.", {name: fill.size for name, fill in fills.items()}, "queue")
    yield _family("queue_limit", "What a queue may hold.", {name: fill.limit for name, fill in fills.items()}, "queue")
    stages = {stage: stage == activity.bottleneck for stage in _STAGES}
    yield _family("bottleneck", "1 for the stage that holds the crawl up.", stages, "stage")


def _family(name: str, described: str, values: int | Mapping[Any, int], label: str = "") -> str:
    """Labels' values are the library's own words and numbers, never crawled text, so they need no escapes."""
    name = f"asynccrawl_{name}"
    lines = [f"# HELP {name} {described}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
    if isinstance(values, Mapping):
        lines += [f'{name}{{{label}="{key}"}} {value:d}' for key, value in values.items()]
    else:
        lines.append(f"{name} {values:d}")
    return "\n".join(lines) + "\n"
