"""What a Scheduler asks of the place where a crawl's state lives.

Every call works on a batch. `commit` and `lease` are called by one task, in turn; the others may be called meanwhile.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Literal, Protocol, TypeGuard

from msgspec import Struct, json
from xxhash import xxh3_128_digest

from ..job import Again, Dropped, Failed, Job, Lease, Pace
from ..report import Failure

if TYPE_CHECKING:
    from .admin import Admin

Order = Literal["pause", "resume", "stop"]
Role = Literal["master", "worker"]


class StateError(Exception):
    """A crawl's state cannot be used: it is in use, missing, of another kind or version, or its disk has failed."""


class CursorLost(Exception):
    """This node was silent for so long that it no longer holds the output's cursor."""


class Seen(Protocol):
    """The keys of accepted requests. A `set` is one, and so is a Bloom filter."""

    def add(self, key: bytes, /) -> object: ...

    def __contains__(self, key: bytes, /) -> bool: ...

    def clear(self) -> object: ...


class Settings(Struct, frozen=True):
    name: str | None = None
    outputs: tuple[str, ...] = ()  # each has a cursor in the journal
    max_pages: int | None = None
    by_level: bool = False  # lease nothing while a shallower request is unfinished
    fresh: bool = False  # forget everything first
    wake: Callable[[], None] = lambda: None  # the store may call it, on the loop, when a `lease` would bring news
    # The rest is for a store that nodes share.
    role: Role | None = None
    keep_alive: bool = False
    rules: tuple[str, ...] = ()  # which of the arguments that act where pages are processed this node was given
    is_patient: Callable[[], bool] = lambda: True  # whether to wait out an outage, however long
    before_fresh: Callable[[], Awaitable[None]] | None = None  # may refuse, if `fresh` does come to forget everything


class Opened(Struct):
    crawl: str  # tells this crawl's journal from any other
    known: bool  # the state has accepted requests before
    marks: dict[str, bytes | None]  # for each output that has been advanced before, what it last left
    given_up: list[Failure] = []  # requests that failed just now, because the process kept dying of them
    elsewhere: set[str] = set()  # the outputs whose cursors other nodes hold
    alone: bool = True  # no other node that has outputs is running


class Held(Struct):
    """An output's cursor, which this node has taken."""

    was_advanced: bool
    mark: bytes | None


class Entry(Struct, gc=False):
    """A new request. It is a duplicate if its key was seen, unless it is marked `revisit` or starts to recur.

    A `revisit` seed is a duplicate while it is pending, apart from its copies `in_flight`. One that is `in_program` is
    also a duplicate once it has been fetched, until a run ends by itself. A request that recurs already is a duplicate,
    though a seed's period and fields then replace the old ones. Under `by_level`, a duplicate that `depths.is_nearer`
    is accepted as `links_only`.
    """

    key: bytes
    host: str
    job: Job
    in_program: bool = False  # a `revisit` seed that the same program will offer again, on resuming or on another node
    in_flight: int = 0  # copies that this node is working on, whose answers may be older than the wish to revisit

    def is_admitted(
        self,
        is_seen: bool,
        starts_to_recur: Callable[[bytes, Job], bool],
        is_revisited: Callable[[bytes, bool, int], bool],
    ) -> bool:
        """Sets `Job.key` for a request that comes again, and leaves the verdict on it to the store's own records."""
        job = self.job
        if job.field("every"):
            job.key = self.key
            return starts_to_recur(self.key, job)
        if key := self.revisit_key():
            job.key = key
            return is_revisited(key, self.in_program, self.in_flight)
        return not is_seen or bool(job.field("revisit"))

    def revisit_key(self) -> bytes | None:
        """For a `revisit` seed, a sitemap's included. Seeds of one URL differ if they tell the processor so."""
        job = self.job
        if job.depth or not job.field("revisit") or job.field("every"):
            return None
        return xxh3_128_digest(self.key + json.encode((job.field("label"), job.field("_extra"))))


class Done(Struct, gc=False):
    """A processed page: the requests that it found, and its items as lines of JSON."""

    entries: list[Entry]
    items: list[bytes]  # empty if the crawl has no output
    emitted: int
    keys: list[bytes | None] | None = None  # under `unique`, one for each emitted item; a repeat is left out


class Outcome(Struct, gc=False):
    lease: Lease
    verdict: Done | Again | Failed | Dropped


class Changes(Struct):
    """One atomic step. Paces apply first. An outcome whose lease was lost is left out whole."""

    entries: list[Entry] = []
    paces: list[Pace] = []
    outcomes: list[Outcome] = []
    facts: dict[str, bytes | None] = {}  # small things to keep, such as origins and cookies; None forgets one


class Committed(Struct):
    accepted: int
    duplicates: int
    repeats: int = 0  # items that were left out for their keys
    lost: set[int] = set()  # the leases whose outcomes were left out


class Demand(Struct):
    slots: int  # turns and leases together may take this many
    count: int  # leases
    turns: list[Lease]  # these want only a slot of their host, ahead of the backlog; the store fills in `id`, `gated`
    seeding: bool  # this node has open seed sources, so the crawl is not idle
    more_roots: bool  # seeds are about to arrive, so under `by_level` nothing deeper may start
    last: bool = False  # the run ends with this call, so its counts must be complete
    paused: bool = False
    stopping: bool = False
    sowing: bool = False  # this node is reading seeds that must be stored before any node starts a request


class Grant(Struct):
    leases: list[Lease]
    turns: list[Lease]
    wake_in: float | None  # when asking again may give more, if nothing else happens
    pending: int  # accepted and unfinished, leased or not
    shelved: int  # those of them whose host is given up for now
    idle: bool  # pending - shelved + unwritten items + open seed sources is zero
    spent: bool  # `max_pages` pages have been processed
    facts: dict[str, bytes | None] = {}  # those that this node has not had yet: all of them in a run's first grant
    committed: Committed | None = None  # what a store that writes behind has decided since it last said
    order: Order | None = None  # from `CrawlState`; it is given once
    draining: bool = False  # nodes that were stopped with this one still have pages to commit
    doomed: list[tuple[Lease, Failed]] = []  # leases that are not to be run, because nodes keep dying of them
    by_workers: tuple[int, int, int] | None = None  # for a master: pages, items and failures since its last grant


class Store(Protocol):
    async def open(self, settings: Settings) -> Opened:
        """Begin a run. Shelved hosts get a new chance."""

    async def commit(self, changes: Changes) -> Committed:
        """`changes.entries` are stored when this returns. Outcomes may be written behind, in order and each whole."""

    async def lease(self, demand: Demand) -> Grant:
        """Hand out the best requests of ready hosts, and renew the leases that this node holds.

        The order is level, priority, the least busy host, then arrival. A host that has sent no `Pace` yet gets one
        gated lease. Nothing is leased while the journal is full, or beyond `max_pages`, of which a lease reserves one.
        """

    async def claim(self, key: bytes, owner: bytes) -> bool:
        """Mark a redirect's final URL as seen in the name of `owner`. False if another request has it."""

    async def known_items(self, keys: list[bytes]) -> set[bytes]:
        """Those of these items' keys that were committed."""

    def unwritten(self) -> tuple[int, bool]:
        """How many items the journal holds as far as this node knows, and whether that is all that it may hold."""

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        """The position of the output's first unwritten item, and the items from there on."""

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        """The output holds every item before `position`. `mark` is its own, and is kept with the cursor."""

    async def close(self, ended: bool) -> None:
        """End a run, and return this node's leases. If it `ended` by itself, `max_pages` and `revisit` start over."""

    def admin(self, name: str | None, create: bool) -> AbstractAsyncContextManager["Admin"]:
        """The other side of the same state. It needs no `open`. Unless `create`, a missing state is a `StateError`."""


class SharedStore(Store, Protocol):
    """A store that several nodes use at once. `read_items` and `advance` may raise `CursorLost`.

    From taking a cursor until its first `advance`, `read_items` gives only items that were read for that output before.
    Workers refill a journal that has lost commits, and their items must not pass for those of an interrupted write.
    """

    def check_name(self, name: str | None) -> None: ...

    async def step(self, changes: Changes, demand: Demand) -> tuple[Committed, Grant]:
        """`commit` and `lease` in one round trip."""

    async def take_output(self, output: str) -> Held | None:
        """None if another node holds its cursor, or there is nothing to write or to close."""

    async def release_output(self, output: str) -> None: ...


def is_shared(store: Store) -> TypeGuard[SharedStore]:
    return hasattr(store, "take_output")


def day_of(timestamp: float) -> int:
    """The day under which a store counts what happens at `timestamp`."""
    return int(timestamp // 86400)
