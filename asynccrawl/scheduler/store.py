"""What a Scheduler asks of the place where a crawl's state lives.

Every call works on a batch. `commit` and `lease` are called by one task, in turn; the others may be called meanwhile.
"""

from typing import Protocol

from msgspec import Struct

from ..job import Again, Dropped, Failed, Job, Lease, Pace


class Seen(Protocol):
    """The keys of accepted requests. A `set` is one, and so is a Bloom filter."""

    def add(self, key: bytes, /) -> object: ...

    def __contains__(self, key: bytes, /) -> bool: ...


class Settings(Struct, frozen=True):
    name: str | None = None
    outputs: tuple[str, ...] = ()  # each has a cursor in the journal
    max_pages: int | None = None
    by_level: bool = False  # lease nothing while a shallower request is unfinished
    fresh: bool = False


class Opened(Struct):
    crawl: str  # tells this crawl's journal from any other
    known: bool  # the state has accepted requests before
    marks: dict[str, bytes | None]  # for each output that has been advanced before, what it last left


class Entry(Struct, gc=False):
    """A new request. It is a duplicate if its key was seen, unless it is marked `revisit` or starts to recur."""

    key: bytes
    host: str
    job: Job


class Done(Struct, gc=False):
    """A processed page: the requests that it found, and its items as lines of JSON."""

    entries: list[Entry]
    items: list[bytes]  # empty if the crawl has no output
    emitted: int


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
    lost: set[int] = set()  # the leases whose outcomes were left out


class Demand(Struct):
    slots: int  # turns and leases together may take this many
    count: int  # leases
    turns: list[Lease]  # these want only a slot of their host, ahead of the backlog; the store fills in `id`, `gated`
    seeding: bool  # this node has open seed sources, so the crawl is not idle
    more_roots: bool  # seeds are about to arrive, so under `by_level` nothing deeper may start


class Grant(Struct):
    leases: list[Lease]
    turns: list[Lease]
    wake_in: float | None  # when asking again may give more, if nothing else happens
    pending: int  # accepted and unfinished, leased or not
    shelved: int  # those of them whose host is given up for now
    idle: bool  # pending - shelved + unwritten items + open seed sources is zero
    spent: bool  # `max_pages` pages have been processed
    facts: dict[str, bytes | None] = {}  # those that this node has not had yet


class Store(Protocol):
    async def open(self, settings: Settings) -> Opened:
        """Begin a run. Shelved hosts get a new chance."""

    async def commit(self, changes: Changes) -> Committed: ...

    async def lease(self, demand: Demand) -> Grant:
        """Hand out the best requests of ready hosts, and renew the leases that this node holds.

        The order is level, priority, then arrival. A host that has sent no `Pace` yet gets one gated lease. Nothing is
        leased while the journal is full, or beyond `max_pages`, of which each lease reserves one.
        """

    async def claim(self, key: bytes, owner: bytes) -> bool:
        """Mark a redirect's final URL as seen in the name of `owner`. False if another request has it."""

    async def read_items(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        """The position of the output's first unwritten item, and the items from there on."""

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        """The output holds every item before `position`. `mark` is its own, and is kept with the cursor."""

    async def close(self, ended: bool) -> None:
        """End a run, and return this node's leases. If the crawl `ended` by itself, `max_pages` starts over."""
