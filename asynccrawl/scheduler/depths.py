"""Under `max_depth`, noticing that a request has come by a shorter path than before, as after a seed that came late.

It is then accepted once more, for its links only. So that this needs no table of its own, the seen set has a second key
for each depth at which a request was accepted, apart from a first time at depth 0. lua/intake.lua does the same.
"""

import logging

from ..job import Dropped, Job
from ..redact import redact
from .store import Entry, Seen

log = logging.getLogger("asynccrawl")


def depth_key(key: bytes, depth: int) -> bytes:
    return key[:-4] + (int.from_bytes(key[-4:]) ^ (depth + 1)).to_bytes(4)


def may_repeat(job: Job) -> bool:
    """A file has no links, and what is marked to come again has rules of its own."""
    return job.field("method") == "GET" and not any(map(job.field, ("revisit", "every", "save_to")))


def keys_to_ask(entry: Entry, deepest: int) -> list[bytes]:
    """For each depth up to the `deepest` that was ever accepted. A crawl that goes level by level never needs any."""
    if entry.job.depth >= deepest or not may_repeat(entry.job):
        return []
    return [depth_key(entry.key, depth) for depth in range(deepest + 1)]


def is_nearer(entry: Entry, deepest: int, seen: Seen) -> bool:
    before = next((depth for depth, key in enumerate(keys_to_ask(entry, deepest)) if key in seen), 0)
    return entry.job.depth < before


def without_links(job: Job, cause: str) -> Dropped:
    """What a `links_only` request that fails ends as. Its page has an outcome already, from the longer path."""
    log.warning("The links of %s are not followed from its shorter path: %s", redact(job.url), cause)
    return Dropped("duplicate")
