"""A step's changes as the scripts take them, and leases as they give them.

Redis has one thread for all nodes, so whatever can be added up or sorted out beforehand is done here.
"""

from collections import Counter
from typing import Any

import msgspec

from ...job import Again, Failed, Job, Lease, Pace
from ...urls import host_of
from ..depths import may_repeat
from ..records import pack, pack_failed, unpack_job
from ..store import Done, Entry, Outcome
from .scripts import to_lua

# A lane is a level and a priority in one number, the smallest going first. lua/backlog.lua has the layout of a row.
_LEVEL = 2**32
_DEEPEST = 2**16 - 1
_HIGHEST = 2**31 - 1
_LANE, _DEATHS = 6, 12
# A script cannot change a packed job, so it puts this byte, with which no job begins, in front of one.
_LINKS_ONLY = 0

# By lease, its level and how many nodes have died with it, unless both are zero.
Standings = dict[int, tuple[int, int]]


def lane_of(job: Job, level: int) -> int:
    priority: int = job.field("priority") if job.fields else 0
    return min(level, _DEEPEST) * _LEVEL + _HIGHEST - priority


def _job_in(rest: bytes) -> Job:
    """`rest` is a row without its host."""
    if rest[_DEATHS + 1] != _LINKS_ONLY:
        return unpack_job(rest[_DEATHS + 1 :])
    return msgspec.structs.replace(unpack_job(rest[_DEATHS + 2 :]), links_only=True)


def job_of(row: bytes) -> Job:
    return _job_in(row.partition(b"\0")[2])


def lease_of(row: bytes, id: int, standings: Standings) -> Lease:
    host, _, rest = row.partition(b"\0")
    level, rank = divmod(int.from_bytes(rest[:_LANE]), _LEVEL)
    if level or rest[_DEATHS]:
        standings[id] = level, rest[_DEATHS]
    return Lease(id, host.decode(), _job_in(rest), False, _HIGHEST - rank)


def packed_entries(entries: list[Entry]) -> list[Any]:
    depths: dict[bytes, int] = {}
    columns: tuple[list[Any], ...] = ([], [], [], [])
    marked: dict[int, dict[str, Any]] = {}
    for entry in entries:
        job, key = entry.job, entry.key
        if job.fields and (marks := _marks(entry)):
            marked[len(columns[0]) + 1] = marks
        elif key in depths and depths[key] <= job.depth:
            continue
        depths[key] = job.depth
        columns[0].append(key)
        columns[1].append(entry.host)
        columns[2].append(lane_of(job, job.depth))
        columns[3].append(pack(job))
    return [*columns, marked]


def _marks(entry: Entry) -> dict[str, Any] | None:
    job = entry.job
    marks = {name: value for name in ("every", "revisit", "delay") if (value := job.field(name))}
    if not may_repeat(job):
        marks["once"] = True
    if "every" in marks:
        job.key = entry.key
    elif key := entry.revisit_key():
        job.key = marks["key"] = key
        marks["in_flight"] = entry.in_flight
    return marks | {"seed": job.seed, "in_program": entry.in_program} if marks else None


def packed_facts(facts: dict[str, bytes | None]) -> dict[str, bytes | bool]:
    return {name: False if fact is None else fact for name, fact in facts.items()}


def packed_paces(paces: list[Pace], lost: range, gates: set[int]) -> dict[str, dict[str, Any]]:
    """One for each host. Of a lease that is `lost`, only the wait still counts."""
    hosts: dict[str, dict[str, Any]] = {}
    for pace in paces:
        host = hosts.get(pace.host)
        if host is None:
            host = hosts[pace.host] = {"freed": 0, "gates": [], "wait": 0}
        if pace.wait:
            host["wait"] = max(host["wait"], pace.wait)
            host["shelve"] = pace.shelve or host.get("shelve")
        if pace.lease not in lost:
            host["limit"], host["spaced"] = pace.concurrency, pace.spaced
            host["freed"] += pace.free
            if pace.lease in gates:
                host["gates"].append(pace.lease)
    return hosts


def packed_outcomes(outcomes: list[Outcome], standings: Standings) -> dict[str, Any]:
    counts, levels = [0, 0, 0, 0], Counter[int]()
    again, ended, pages = [], [], []
    for outcome in outcomes:
        job, verdict = outcome.lease.job, outcome.verdict
        level, deaths = standings.get(outcome.lease.id, (0, 0))
        failure: object = False
        if type(verdict) is Done:
            pages.append(verdict)
            counts[0] += 1
            counts[1] += verdict.emitted
        elif type(verdict) is Again:
            verdict.job.key, job = job.key, verdict.job
            again.append((host_of(job.target), lane_of(job, level), deaths, pack(job), verdict.wait))
            continue
        elif type(verdict) is Failed:
            counts[2] += 1
            failure = _packed_failure(job, verdict)
        else:
            counts[3] += 1
        levels[level] += 1
        if job.key or failure:
            ended.append((job.key or False, bool(job.field("every")), failure))
    return {
        "ids": [outcome.lease.id.to_bytes(6) for outcome in outcomes],
        "hosts": Counter([outcome.lease.host for outcome in outcomes]),
        "levels": levels,
        "counts": counts,
        "again": again,
        "ended": ended,
        **_packed_items(pages),
    }


def _packed_failure(job: Job, failed: Failed) -> dict[str, Any]:
    cause, packed = pack_failed(failed)
    return {"cause": cause, "failed": packed, "job": pack(job)}


def _packed_items(pages: list[Done]) -> dict[str, Any]:
    lines = [line for done in pages for line in done.items]
    if any(done.keys for done in pages):
        keys = [key or False for done in pages for key in done.keys or [None] * len(done.items)]
        return {"item_keys": keys, "lines": lines}
    return {"lines": to_lua(lines), "line_count": len(lines)}
