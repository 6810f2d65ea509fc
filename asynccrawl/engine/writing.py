"""The output stage: each output follows the journal at its own pace."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from time import monotonic

from ..calls import call, call_optional, describe
from ..disk import in_thread
from ..pipelines.output import Batch, Opening, Outage, Output
from ..pipelines.rejects import Rejects, rejects_path
from ..redact import redact
from ..report import Failure
from ..scheduler.dispatcher import Dispatcher
from ..scheduler.journal import JOURNAL_ITEMS
from ..scheduler.memory import MemoryStore
from ..scheduler.store import Opened
from .plan import Plan

log = logging.getLogger("asynccrawl")

BATCH_ITEMS = 2000
_BULK_BYTES = 2**21
WAITS_BEFORE_RETRIES = (0.1, 0.4, 1.0)
WAITS_IN_OUTAGE = (0.1, 0.2, 0.5, 1.0, 2.0)  # the last one repeats
# Once the crawl is told to stop, this is how long a server gets for each batch.
PATIENCE_AFTER_STOP = 10.0

# A crawl at full speed commits hundreds of times a second, and each write is a trip to a thread or a server.
_GATHER_FOR = 0.02
_REMIND_EVERY = 60.0

Fail = Callable[[list[Failure]], Awaitable[None]]
Watch = Callable[[asyncio.Task[None]], asyncio.Task[None]]


class Outputs:
    def __init__(self, plan: Plan, outputs: dict[str, Output], dispatcher: Dispatcher, fail: Fail) -> None:
        self.tasks: list[asyncio.Task[None]] = []
        self._store = store = plan.scheduler.store
        self._new = Opening("", None, plan.overwrite, plan.append, durable=type(store) is not MemoryStore)
        self._writers = [Writer(name, output, plan, dispatcher, fail) for name, output in outputs.items()]

    async def check_for_new_crawl(self) -> None:
        for writer in self._writers:
            await call_optional(writer.output, "check", self._new)

    async def start(self, stack: AsyncExitStack, opened: Opened, watch: Watch) -> None:
        """No output is opened until all have been checked. `stack` is left with what ends them."""
        openings = [
            replace(
                self._new,
                crawl=opened.crawl,
                mark=opened.marks.get(writer.name),
                unwritten=Batch(*await self._store.read_items(writer.name, largest_batch(writer.output))),
            )
            for writer in self._writers
        ]
        with self._telling_of_absent(opened):
            for writer, opening in zip(self._writers, openings, strict=True):
                await call_optional(writer.output, "check", opening)
        for writer, opening in zip(self._writers, openings, strict=True):
            writer.warn_if_new(opened, opening)
        for writer, opening in zip(self._writers, openings, strict=True):
            await call_optional(writer.output, "open", opening)
            stack.push_async_callback(call_optional, writer.output, "close")
            await writer.begin(opening)
            self.tasks.append(task := watch(asyncio.create_task(writer.run(), name="asynccrawl-output")))
            stack.push_async_callback(writer.account_for_unwritten)
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(writer.finish)

    @contextmanager
    def _telling_of_absent(self, opened: Opened) -> Iterator[None]:
        """Around the checks. An output of an earlier run that this one lacks may be why a file is in the way."""
        absent = [redact(name) for name in opened.marks if name not in {writer.name for writer in self._writers}]
        try:
            yield
        except FileExistsError as error:
            if absent:
                error.add_note(f"This state wrote {', '.join(absent)}. If that was moved here, move it back.")
            raise
        for name in absent:
            log.warning("The output %s of an earlier run is not in this one, and will lack its items for good", name)

    @property
    def has_written(self) -> bool:
        return any(writer.has_written for writer in self._writers)

    def stop_waiting(self) -> None:
        """From now on, an output whose server is away is given up."""
        for writer in self._writers:
            writer.stop_waiting()


class Writer:
    def __init__(self, name: str, output: Output, plan: Plan, dispatcher: Dispatcher, fail: Fail) -> None:
        self.name = name
        self.output = output
        self.gather_for = _GATHER_FOR
        self.shown = redact(name)
        self.has_written = False
        self._store = plan.scheduler.store
        self._dispatcher = dispatcher
        self._fail = fail
        self._news = asyncio.Event()
        self._hurry = asyncio.Event()
        self._stopping = asyncio.Event()
        self._finishing = False
        self._deadline: asyncio.Timeout | None = None  # of a write to a server that is under way
        self._outage: str | None = None

    def warn_if_new(self, opened: Opened, opening: Opening) -> None:
        if self.name not in opened.marks and (missed := opening.unwritten.start):
            log.warning("The output %s is new to this crawl, and lacks its first %d items", self.shown, missed)

    async def begin(self, opening: Opening) -> None:
        self._rejects, self._durable = Rejects(rejects_path(self.output), self.shown, opening.crawl), opening.durable
        await self._advance(opening.unwritten.start)
        self._dispatcher.on_step.append(self.notify)

    def notify(self, others_done: bool) -> None:
        self._news.set()
        if others_done or self._finishing:
            self._hurry.set()

    def finish(self) -> None:
        """Make `run` return once the journal is empty."""
        self._finishing = True
        self.notify(True)

    def stop_waiting(self) -> None:
        self._stopping.set()
        self._limit_write()

    def _limit_write(self) -> None:
        if self._stopping.is_set() and self._deadline is not None and self._deadline.when() is None:
            self._deadline.reschedule(asyncio.get_running_loop().time() + PATIENCE_AFTER_STOP)

    async def run(self) -> None:
        wanted = items_to_read(self.output)
        while True:
            last = self._finishing
            self._news.clear()
            if not last:
                self._hurry.clear()
            start, entries = await self._store.read_items(self.name, wanted)
            if entries:
                batch = first_batch(self.output, start, entries)
                wanted = items_to_read(self.output, entries[-1])
                if not await self._write(batch):
                    return
                if batch.rejected:
                    await in_thread(self._rejects.keep, batch)
                await self._advance(start + len(batch))
                self.has_written = True
                self._dispatcher.wake()
                if batch.rejected:
                    await self._fail([self._failure(batch, index) for index in sorted(batch.rejected)])
                if len(entries) < BATCH_ITEMS:
                    await wait_at_most(self._hurry, self.gather_for)
            elif last:
                return
            else:
                await self._news.wait()

    async def _advance(self, position: int) -> None:
        await self._store.advance(self.name, position, getattr(self.output, "mark", None))

    async def _write(self, batch: Batch) -> bool:
        """False if the crawl was stopped in an outage. Meanwhile the journal fills, and that holds up downloads."""
        retries, waits, told_at = list(WAITS_BEFORE_RETRIES), list(WAITS_IN_OUTAGE), None
        while True:
            last = self._stopping.is_set()
            try:
                await self._attempt(batch)
            except Outage as outage:
                self._outage = redact(str(outage))
                if last or isinstance(outage, _NoAnswer):
                    return False
                if told_at is None or monotonic() - told_at > _REMIND_EVERY:
                    told_at = monotonic()
                    log.warning("Waiting for the output %s, and keeping its items: %s", self.shown, self._outage)
                await wait_at_most(self._stopping, waits.pop(0) if len(waits) > 1 else waits[0])
            except Exception as error:
                if not retries or isinstance(error, BrokenPipeError):
                    kept = "for the next run" if self._durable else "only until this process ends, for want of state="
                    error.add_note(f"The output {self.shown} keeps failing. Its items are kept {kept}.")
                    raise
                log.warning("The output %s failed, and is tried again: %s", self.shown, describe(error))
                await asyncio.sleep(retries.pop(0))
            else:
                if told_at is not None:
                    log.warning("The output %s is back", self.shown)
                self._outage = None
                return True

    async def _attempt(self, batch: Batch) -> None:
        batch.rejected.clear()
        if not getattr(self.output, "remote", False):
            await call(self.output.write, batch)
            return
        self._outage = "it has not answered"
        try:
            async with asyncio.timeout(None) as deadline:
                self._deadline = deadline
                self._limit_write()
                await call(self.output.write, batch)
        except Exception:
            self._outage = None
            if deadline.expired():
                raise _NoAnswer(f"it has not answered for {PATIENCE_AFTER_STOP:g} s") from None
            raise
        finally:
            self._deadline = None

    def _failure(self, batch: Batch, index: int) -> Failure:
        item = batch[index]
        key = getattr(self.output, "key", ())
        names = [item.get(field) for field in ("url", *(key if isinstance(key, tuple) else ()))]
        name = next((str(name) for name in names if name), f"item {batch.start + index}")
        cause = f"{self.shown} rejected the item, which is kept in {self._rejects.path}: {batch.rejected[index]}"
        return Failure(redact(name[:2000]), redact(cause))

    async def account_for_unwritten(self) -> None:
        """After a run that ended in an outage."""
        if self._outage is None:
            return
        kept = "The items that it lacks are kept in the state, and the next run writes them"
        if not self._durable:
            # This journal dies with the process.
            batch = Batch(*await self._store.read_items(self.name, sys.maxsize))
            batch.rejected = dict.fromkeys(range(len(batch)), f"the crawl was stopped in an outage: {self._outage}")
            await in_thread(self._rejects.keep, batch)
            kept = f"The {len(batch)} items that it lacks are kept in {self._rejects.path}"
        await self._fail([Failure(self.shown, f"the crawl was stopped in an outage ({self._outage}). {kept}")])


def largest_batch(output: Output) -> int:
    return JOURNAL_ITEMS if getattr(output, "bulk", False) else BATCH_ITEMS


def items_to_read(output: Output, like: bytes | None = None) -> int:
    """A file takes more at once of small items, which cost it less than the hand-over to its thread does."""
    if getattr(output, "reads_ahead", False):
        return 2 * BATCH_ITEMS
    return max(BATCH_ITEMS, min(largest_batch(output), _BULK_BYTES // len(like))) if like else BATCH_ITEMS


def first_batch(output: Output, start: int, entries: list[bytes]) -> Batch:
    size = largest_batch(output)
    batch = Batch(start, entries[:size] if len(entries) > size else entries)
    if len(entries) == 2 * size:
        batch.following = Batch(start + size, entries[size:])
    return batch


class _NoAnswer(Outage):
    pass


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
