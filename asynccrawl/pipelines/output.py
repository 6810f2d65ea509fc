"""What an output is."""

from dataclasses import dataclass, field
from typing import Protocol

from ..remote.outage import Outage as Outage
from .batch import Batch as Batch


@dataclass(frozen=True)
class Opening:
    """What an output is told as a run starts."""

    crawl: str  # with a batch's `start`, this names an item among those of all crawls
    mark: bytes | None = None  # the output's own `mark` as of its cursor; None if this crawl has never opened it
    overwrite: bool = False
    append: bool = False
    durable: bool = False  # the state outlives this process
    unwritten: Batch = field(default_factory=lambda: Batch(0, []))  # what a crash may have left half written
    shared: bool = False  # other machines may have written this output, and may take it over


class Output(Protocol):
    """Writes batches. If `write` raises, it is given the same batch again.

    All else is optional. `async check(opening)` may refuse before any output has changed anything.
    `async open(opening)` and `async close()` are called as each run starts and ends. `name` ties it to its cursor.
    `mark`, as bytes, is saved with the cursor after `open` and each `write`, and comes back in the next `Opening`.
    `remote = True` lets a stopping crawl cancel a `write` that hangs. `rejects` is the file for rejected items.
    `reads_ahead = True` asks for `Batch.following`, and `bulk = True` for larger batches of small items.
    """

    async def write(self, items: Batch) -> None: ...
