"""How values are written in a state file."""

from secrets import token_hex

import msgspec
from msgspec import Struct, field
from xxhash import xxh3_128_digest

from ...job import Job
from ..records import pack
from ..store import Order

unpack_list = msgspec.msgpack.Decoder(list[bytes]).decode

# A row's place in the backlog is its host, a space, and its rank. A rank is level, priority and arrival in hex, so that
# the smallest goes first. Arrivals count up from the middle, and down from it for a job that goes to the front.
RANK = 28
LANE = 16  # of which level and priority
_MIDDLE = 2**47
_HIGHEST = 2**31 - 1


def lane_of(job: Job, by_level: bool) -> str:
    if not (by_level or job.fields):
        return "000000007fffffff"
    return f"{job.depth if by_level else 0:08x}{_HIGHEST - job.field('priority'):08x}"


def rank_of(lane: str, arrival: int) -> str:
    return f"{lane}{_MIDDLE + arrival:012x}"


def level_of(rank: str) -> int:
    return int(rank[:8], 16)


def priority_of(rank: str) -> int:
    return _HIGHEST - int(rank[8:16], 16)


def split_place(place: str) -> tuple[str, str]:
    return place[: -RANK - 1], place[-RANK:]


def fingerprint(job: Job) -> bytes:
    """The same through a request's retries and redirects."""
    return xxh3_128_digest(pack((job.url, job.field("method"), job.field("body"))))


class Header(Struct):
    """The crawl's single values, which nearly every transaction changes together."""

    crawl: str = field(default_factory=lambda: token_hex(8))
    name: str | None = None
    known: bool = False
    by_level: bool = False
    deepest: int = 0  # of all that was accepted level by level
    processed: int = 0  # towards `max_pages`
    arrivals: int = 0
    asleep: int = 0
    journal_start: int = 0
    journal_stop: int = 0
    flight: list[str] = []  # the places of leased requests
    deaths: dict[bytes, int] = {}  # by `fingerprint`: how often the process died with the request in flight
    seen_is_logged: bool = False
    bloom: tuple[int, float] | None = None  # capacity and error rate
    seen_epoch: str = field(default_factory=lambda: token_hex(8))  # changes when the log starts over
    # Of the latest run.
    node: str = ""
    heard: float = 0
    counts: list[int] = []  # the fields of `Counts`
    paused: bool = False
    order: Order | None = None  # that it has yet to read
