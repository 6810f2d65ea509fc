"""Everything that the page shows each second, as one JSON value."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from time import monotonic, time
from typing import Any

import msgspec

from .. import Activity, Counts, Stats, printable, redacted
from .monitor import BACKLOGS, Monitor, Stored

DAYS = 30
QUEUES = ("requests", "downloads", "pages", "unwritten")
_CAUSES = 20
_FIELDS = 8
_CHARACTERS = 240


def overview(monitor: Monitor) -> dict[str, Any]:
    spider, stored = monitor.spider, monitor.stored
    activity = spider.activity(hosts=10, items=8) if spider else None
    return {
        "now": time(),
        "status": status(monitor, activity),
        "alone": monitor.is_alone,
        "history": list(monitor.history.points),
        "run": _run(spider.stats) if spider else None,
        "activity": _activity(activity) if activity else None,
        "state": _state(stored.value, monotonic() - stored.at) if stored.value else None,
        "state_error": stored.error,
    }


def status(monitor: Monitor, activity: Activity | None) -> str:
    """The whole crawl's, where this spider is only one of its nodes."""
    if activity is not None and activity.stopping:
        return "stopping"
    if monitor.spider is not None and monitor.is_alone:
        return monitor.spider.status
    stored = monitor.stored.value
    if stored is None or monitor.stored.error:
        return "unknown"
    return "paused" if stored.summary.paused else "running" if stored.summary.running else "stopped"


def _run(stats: Stats) -> dict[str, Any]:
    names = ("pages", "items", "failed", "pending", "duplicates", "retries", "redirects", "bytes", "dropped")
    return {name: getattr(stats, name) for name in names}


def _activity(activity: Activity) -> dict[str, Any]:
    return {
        "queues": {name: getattr(activity, name) for name in QUEUES},
        "bottleneck": activity.bottleneck,
        "hosts": activity.hosts,
        "items": [
            {
                "url": latest.url,
                "at": latest.at,
                "fields": [(_clipped(name), _clipped(value)) for name, value in islice(latest.item.items(), _FIELDS)],
                "more": max(0, len(latest.item) - _FIELDS),
            }
            for latest in activity.items
        ],
    }


def _clipped(value: Any) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    # Secrets are masked before the last cut, which might leave half of one that no longer looks like it.
    text = (redacted if "://" in text else printable)(text[: 4 * _CHARACTERS])
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"


def _state(stored: Stored, age: float) -> dict[str, Any]:
    summary, today = stored.summary, datetime.now(UTC).date()
    days = [today - timedelta(back) for back in reversed(range(DAYS))]
    return {
        "age": round(age, 1),
        "pending": summary.pending,
        "unwritten": summary.unwritten,
        "failures": summary.failures,
        "recurring": summary.recurring,
        "total": summary.total,
        "today": summary.days.get(today, Counts()),
        "days": [{"date": day, **vars(summary.days.get(day, Counts()))} for day in days],
        "backlogs": [{"host": host, "pending": count} for host, count in summary.hosts.items()],
        "more_backlogs": len(summary.hosts) >= BACKLOGS,
        "nodes": [{**vars(node), "rate": stored.node_rates.get(node.name)} for node in stored.nodes],
        "causes": [{"cause": cause, "count": count} for cause, count in islice(stored.causes.items(), _CAUSES)],
        "more_causes": max(0, len(stored.causes) - _CAUSES),
    }
