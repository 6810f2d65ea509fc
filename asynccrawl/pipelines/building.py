"""Building a file from its spool. All of this blocks."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import chain
from math import ceil
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, Protocol

from .batch import Batch
from .files import Fingerprint, OutputChanged


class Block(Batch):
    """Whole lines of a spool, which are split only on demand."""

    start = 0

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.has_hints = b"\t" in data

    @cached_property
    def entries(self) -> list[bytes]:  # type: ignore[override]
        """They keep their line ends, since `split` is several times as slow."""
        return io.BytesIO(self.data).readlines()

    @cached_property
    def hinted(self) -> set[str]:
        return super().hinted if self.has_hints else set()

    def joined(self, end: bytes = b"\n") -> bytes:
        """For a parser, which skips blank lines."""
        return super().joined(end) if self.has_hints else self.data


class Format(Protocol):
    """Writes one kind of file again and again. What it has learnt of the items holds for the next time too."""

    block_bytes: int  # about how much it takes at once

    def begin(self, file: BinaryIO, stack: ExitStack) -> None:
        """`stack` is closed after `end`, or in its place."""

    def add(self, block: Block) -> bool:
        """False if what has been written does not suit these items, as when they have a new column."""

    def survey(self, block: Block) -> None:
        """Learn as much from the items as `add` would."""

    def end(self) -> None: ...


class _Draft(io.BufferedWriter):
    def __init__(self, path: Path, target: Path) -> None:
        # It lies there for most of the crawl, so it is no more readable than the file that it replaces.
        mode = (target.stat().st_mode & 0o666) | 0o600 if target.exists() else 0o666
        path.unlink(missing_ok=True)
        super().__init__(io.FileIO(path, "wb", opener=partial(os.open, mode=mode)))
        self.fingerprint = Fingerprint()

    def write(self, data: Any) -> int:
        self.fingerprint.add(data)
        return super().write(data)


class Builder:
    """Follows the spool as it grows, so that little is left to do when the file is wanted."""

    def __init__(self, form: Format, spool: Path, draft: Path, target: Path, durable: bool) -> None:
        self._format, self._spool, self._path, self._target, self._durable = form, spool, draft, target, durable
        self._stack = ExitStack()
        self._draft: _Draft | None = None
        self.read = 0  # bytes of the spool
        self._seconds, self._has_failed = 0.0, False

    def follow(self, size: int, last: bytes = b"") -> None:
        """`last` is the lines that end at `size`, if they are at hand, and saves reading them back."""
        began = monotonic()
        try:
            if not self._has_failed:
                self._follow(size, last if len(last) <= 2 * self._format.block_bytes else b"")
        except Exception:
            # `finish` starts again, and reports it if it lasts.
            self._has_failed = True
            self.abandon()
        self._seconds += monotonic() - began

    def finish(self, size: int, publish: Callable[[bytes], None]) -> float:
        """`publish` gets the fingerprint of the whole draft. Returns the seconds of work that went into it."""
        began = monotonic()
        try:
            if self.read > size:
                # It has followed a write that was then cancelled.
                self.abandon()
            self._follow(size)
            if self._draft is None or not self._path.exists():
                self.abandon()
                self._follow(size)
            assert self._draft is not None
            self._format.end()
            self._stack.close()
            with self._draft as draft:
                draft.flush()
                if self._durable:
                    os.fsync(draft.fileno())
            publish(bytes(draft.fingerprint))
            return self._seconds + monotonic() - began
        finally:
            self.abandon()
            self._seconds, self._has_failed = 0.0, False

    def abandon(self) -> None:
        draft, self._draft, self.read = self._draft, None, 0
        # What could not be written before cannot be flushed now.
        with suppress(OSError):
            self._stack.close()
        with suppress(OSError):
            if draft is not None:
                draft.close()
        self._path.unlink(missing_ok=True)

    def _follow(self, size: int, last: bytes = b"") -> None:
        """Once a draft is outgrown, the rest is only surveyed. So no build reads the spool more than twice."""
        if self._draft is None and not self.read:
            self._draft = _Draft(self._path, self._target)
            self._format.begin(self._draft, self._stack)
        for block in chain(self._blocks(self.read, size - len(last)), [Block(last)] if last else []):
            if self._draft is None:
                self._format.survey(block)
            elif not self._format.add(block):
                self.abandon()
        self.read = size

    def _blocks(self, start: int, end: int) -> Iterator[Block]:
        if start == end:
            return
        # All alike, since a small one at the end would cost nearly as much as the others.
        step = ceil((end - start) / max(1, (end - start) // self._format.block_bytes))
        with self._spool.open("rb") as spool:
            while start < end:
                # The end of the line is found first, since adding it to the block would copy all of that.
                spool.seek(min(start + step, end) - 1)
                spool.readline()
                size = spool.tell() - start
                spool.seek(start)
                data = spool.read(size)
                if not data.endswith(b"\n") or start + size > end or len(data) < size:
                    raise OutputChanged.of(self._spool)
                start += size
                yield Block(data)
