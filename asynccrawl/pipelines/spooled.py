"""Files that cannot be appended to: items go to a spool, from which the file is built and renamed into place."""

import asyncio
import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from ..calls import describe
from ..checks import check_seconds
from ..disk import DiskThread, in_thread
from .appended import CHUNK_BYTES, AppendedFile
from .building import Builder, Format
from .files import (
    Fingerprint,
    OutputChanged,
    holding,
    naming,
    output_path,
    refuse_existing,
    refuse_if_busy,
    refuse_unwritable,
    size_of,
)
from .output import Batch, Opening

log = logging.getLogger("asynccrawl")

_FOLLOW_BYTES = 2**18
_IN_MEMORY_BYTES = 2**22
# However large the file grows, at most about a tenth of the time goes into building it.
_REST_FOR_BUILDS = 10


class _Built(msgspec.Struct):
    spooled: int  # the file was built from this many bytes of the spool
    fingerprints: list[bytes]  # it has one of these; there are two while it is being replaced


class Spooled:
    """The part that JSON, CSV and Parquet share. Each adds how its file is written and read."""

    bulk = True

    def __init__(self, path: str | os.PathLike[str], *, every: float = 30) -> None:
        check_seconds("every", every, zero=False)
        self.path = output_path(path)
        self.name = str(self.path)
        self._every = every
        self._beside = self.path.with_name(f".{self.path.name}.spool")
        self._draft = self.path.with_name(f".{self.path.name}.part")
        self._record = self._beside / "built"
        self._lock = self.path.with_name(f".{self.path.name}.lock")
        self._temporary: Path | None = None
        self._remove_temporary: Callable[[], object] | None = None
        self._checked: Opening | None = None
        self._built: _Built | None = None

    def _format(self) -> Format:
        raise NotImplementedError

    def _spooled(self, items: Batch) -> bytes:
        """One line for each."""
        return items.joined()

    def _read(self) -> Iterable[bytes]:
        """The items of the existing file, as lines of the spool. Raises ValueError."""
        raise NotImplementedError

    @property
    def mark(self) -> bytes:
        return self._spool.mark

    async def check(self, opening: Opening) -> None:
        await in_thread(self._inspect, opening)
        self._checked = opening

    async def open(self, opening: Opening) -> None:
        if self._checked is not opening:
            await self.check(opening)
        self._checked, self._durable, self._followed = None, opening.durable, 0
        self._appending = asyncio.Lock()
        async with AsyncExitStack() as stack:
            # A build has a thread of its own, so that the crawl goes on meanwhile.
            disk, self._thread = DiskThread(), DiskThread()
            stack.push_async_callback(disk.close)
            stack.push_async_callback(self._thread.close)
            stack.push_async_callback(self._thread.run, (held := ExitStack()).close)
            await self._thread.run(self._prepare, opening, held)
            await self._spool.open(stack, disk, opening.durable)
            self._stack = stack.pop_all()
        self._timer = asyncio.create_task(self._build_now_and_then(), name="asynccrawl-output")

    async def write(self, items: Batch) -> None:
        async with self._appending:
            try:
                await self._spool.append(map(self._spooled, items.parts(CHUNK_BYTES)), self._follow)
            except Exception:
                if self._followed > self._spool.size:
                    # The draft has items that the spool has taken back.
                    self._followed = self._spool.size
                    self._thread.submit(self._builder.abandon)
                raise

    def _follow(self, chunk: bytes, size: int) -> None:
        """The draft grows alongside the spool, even within a batch."""
        if size >= self._followed + _FOLLOW_BYTES:
            self._followed = size
            # Only while the builder keeps up, so that few chunks wait in memory.
            is_near = size - self._builder.read <= _IN_MEMORY_BYTES
            self._thread.submit(self._builder.follow, size, chunk if is_near else b"")

    async def close(self) -> None:
        async with self._stack:
            self._timer.cancel()
            await asyncio.wait([self._timer])
            # Its traceback leads back here, which would keep a temporary spool until the next garbage collection.
            del self._timer
            try:
                await self._thread.run(self._replace, self._spool.size)
            except Exception as error:
                if isinstance(self._remove_temporary, weakref.finalize):
                    self._remove_temporary.detach()
                purpose = "for the next run" if self._durable else "one to a line"
                error.add_note(f"{self.path} was not built. Its items are kept in {self._spool.path}, {purpose}.")
                raise

    async def _build_now_and_then(self) -> None:
        took, built = 0.0, 0
        while True:
            await asyncio.sleep(max(self._every, took * _REST_FOR_BUILDS))
            # Between batches, when the draft is not ahead of what the spool is sure to keep.
            async with self._appending:
                if (size := self._spool.size) == built:
                    continue
                replacing = self._thread.run(self._replace, size)
            try:
                took, built = await replacing, size
            except Exception as error:
                log.warning("%s cannot be brought up to date for now: %s", self.path, describe(error))

    def _inspect(self, opening: Opening) -> None:
        refuse_existing(self.path, opening)
        refuse_unwritable(self._draft)
        refuse_if_busy(self._lock, self.path)
        if not opening.durable and self._temporary is None:
            # This spider may run again, but no other process will want its spool.
            self._temporary = Path(tempfile.mkdtemp(prefix="asynccrawl-"))
            self._remove_temporary = weakref.finalize(self, shutil.rmtree, self._temporary, ignore_errors=True)
        folder = self._beside if opening.durable or self._temporary is None else self._temporary
        self._spool = AppendedFile(folder / "items")
        if opening.durable:
            self._built = self._recorded()
        built = self._built
        if opening.mark is not None:
            if not self._spool.keep_marked(opening.mark):
                raise OutputChanged.of(self._spool.path)
            self._refuse_if_changed()
        elif built and built.spooled < size_of(self._spool.path) and not opening.overwrite:
            raise FileExistsError(
                f"{folder} holds items of an interrupted crawl, which are not in {self.path.name} yet. "
                "Pass overwrite=True to drop them, or that crawl's state= to carry on; append=True cannot keep them"
            )
        elif opening.append and size_of(self.path):
            try:
                for _ in self._read():
                    pass
            except ValueError as error:
                raise ValueError(f"Nothing can be added to {self.path}: {error}") from None

    def _prepare(self, opening: Opening, held: ExitStack) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        held.enter_context(holding(self._lock, self.path))
        self._builder = Builder(self._format(), self._spool.path, self._draft, self.path, opening.durable)
        held.callback(self._builder.abandon)
        if opening.mark is None:
            self._built = None
            self._spool.path.parent.mkdir(0o700, exist_ok=True)
            if opening.durable:
                self._record.unlink(missing_ok=True)
            with naming(self._spool.path), self._spool.path.open("wb") as spool:
                if opening.append and size_of(self.path):
                    spool.writelines(self._read())
            self._spool.keep()
            self._note(_Built(self._spool.size, [bytes(Fingerprint.of(self.path))]))

    def _replace(self, size: int) -> float:
        with naming(self.path):
            return self._builder.finish(size, partial(self._publish, size))

    def _publish(self, size: int, new: bytes) -> None:
        old = self._refuse_if_changed()
        with suppress(FileNotFoundError):
            shutil.copymode(self.path, self._draft)
        self._note(_Built(0, [old, new]))
        self._draft.replace(self.path)
        self._note(_Built(size, [new]))

    def _refuse_if_changed(self) -> bytes:
        """A file that is gone or empty is simply built again."""
        found, built = Fingerprint.of(self.path), self._built
        if found.size and bytes(found) not in (built.fingerprints if built else ()):
            raise OutputChanged(
                f"{self.path} was changed since this crawl wrote it, and is left as it is. "
                "Move it away and run the crawl again, which builds the whole file anew"
            )
        return bytes(found)

    def _recorded(self) -> _Built | None:
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=_Built)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _note(self, built: _Built) -> None:
        """On disk only if another process may carry on."""
        if self._durable:
            draft = self._record.with_suffix(".part")
            with naming(draft):
                draft.write_bytes(msgspec.json.encode(built))
            draft.replace(self._record)
        self._built = built
