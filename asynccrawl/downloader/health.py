"""Hosts in trouble: how much they may be asked, and when."""

import logging
import random
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import monotonic, time

from msgspec import Struct
from multidict import CIMultiDictProxy

from ..site import Site

log = logging.getLogger("asynccrawl")

# This many requests in a row without any answer mean that the host is at fault, not the URLs.
SILENCES_BEFORE_REST = 16
LONGEST_BACKOFF = 20.0
LONGEST_RETRY_AFTER = 3600.0
SHELVED_FOR = 300.0

_MAX_TROUBLED = 50_000


def backoff(site: Site, failures: int) -> float:
    """Doubles with each failure. The jitter keeps requests that failed together from coming back together."""
    return min(site.backoff * 2.0 ** min(failures - 1, 32), max(LONGEST_BACKOFF, site.backoff)) * random.uniform(
        1, 1.25
    )


def retry_after(headers: CIMultiDictProxy[str]) -> float | None:
    value = headers.get("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return min(float(value), 1e9)
    until = _http_date(value)
    # Measured on the server's own clock, which may not be ours.
    return None if until is None else max(0.0, until - (_http_date(headers.get("Date", "")) or time()))


def _http_date(value: str) -> float | None:
    try:
        moment = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


class Trouble(Struct):
    limit: int
    answers: int = 0  # good ones since the limit last changed
    silences: int = 0
    rests: int = 0
    changed_at: float = 0.0
    rest_until: float = 0.0
    down: str | None = None  # why the host is given up until `rest_until`


class Health:
    """A healthy host has no record here.

    `began` is when a request set out: one that was sent before the last change says nothing new.
    """

    def __init__(self) -> None:
        self.troubled: dict[str, Trouble] = {}

    def _trouble(self, host: str, site: Site) -> Trouble:
        if host not in self.troubled:
            if len(self.troubled) >= _MAX_TROUBLED:
                del self.troubled[next(iter(self.troubled))]
            self.troubled[host] = Trouble(site.concurrency)
        return self.troubled[host]

    def answered(self, host: str, site: Site) -> None:
        if trouble := self.troubled.get(host):
            if trouble.rest_until > monotonic():
                return
            if trouble.rests:
                trouble.limit = max(trouble.limit, site.concurrency // 2)
            trouble.silences, trouble.rests, trouble.down = 0, 0, None
            trouble.answers += 1
            if trouble.answers >= trouble.limit:
                trouble.limit, trouble.answers = trouble.limit + 1, 0
            if trouble.limit >= site.concurrency:
                del self.troubled[host]

    def throttled(self, host: str, site: Site, began: float, wait: float, cause: str) -> None:
        trouble = self._trouble(host, site)
        trouble.silences = trouble.answers = 0
        if began >= trouble.changed_at:
            trouble.limit, trouble.changed_at = max(1, trouble.limit // 2), monotonic()
        if wait > LONGEST_RETRY_AFTER:
            self.give_up(host, site, f"{cause}, with a Retry-After of {wait:,.0f} s", wait)
        else:
            self.rest(host, site, wait)
            if wait >= 10:
                log.warning("%s answered %s, so it is left alone for %.0f s", host, cause, wait)

    def silent(self, host: str, site: Site, began: float, cause: str, retried: bool = False) -> None:
        """A URL that was `retried` may be broken by itself, and such URLs gather at the end of a backlog."""
        trouble = self._trouble(host, site)
        if retried and not trouble.rests:
            return
        trouble.silences += 1
        if trouble.silences < SILENCES_BEFORE_REST or began < trouble.changed_at:
            return
        trouble.limit, trouble.changed_at = 1, monotonic()
        trouble.rests += 1
        if trouble.rests > max(2, 3 * site.retries):
            self.give_up(host, site, cause)
        else:
            if trouble.rests == 1:
                log.warning("%s does not answer, so it is rested and tried again: %s", host, cause)
            self.rest(host, site, backoff(site, trouble.rests))

    def rest(self, host: str, site: Site, seconds: float) -> None:
        trouble = self._trouble(host, site)
        trouble.rest_until = max(trouble.rest_until, monotonic() + seconds)

    def give_up(self, host: str, site: Site, cause: str, seconds: float = SHELVED_FOR) -> None:
        self.rest(host, site, seconds)
        if self.troubled[host].down is None:
            log.warning("%s is given up for now, and its URLs stay pending: %s", host, cause)
        self.troubled[host].down = cause

    def down(self) -> dict[str, str]:
        return {host: trouble.down for host, trouble in self.troubled.items() if trouble.down}

    def down_now(self, host: str) -> str | None:
        trouble = self.troubled.get(host)
        return trouble.down if trouble and trouble.rest_until > monotonic() else None
