"""A file that only grows, and that knows whether anyone else has changed it."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path

import aiofiles

from ..disk import DiskThread, seen_through
from .files import Fingerprint, OutputChanged, lock, naming

# Joining more than this at once would leave the processor's cache, and ask the system for fresh memory each time.
CHUNK_BYTES = 2**20


class AppendedFile:
    """Each `append` is whole or undone. What a crash leaves after the `mark` is cut off when the file is opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._kept = Fingerprint()

    @property
    def mark(self) -> bytes:
        return bytes(self._kept)

    @property
    def size(self) -> int:
        return self._kept.size

    def keep(self, size: int = sys.maxsize) -> None:
        """Blocks. Choose how much of the file `open` keeps."""
        self._kept = Fingerprint.of(self.path, size)

    def keep_marked(self, mark: bytes) -> bool:
        """Blocks. False if the file does not begin with what `mark` stands for."""
        self.keep(int(mark.split()[0]))
        return self.mark == mark

    async def open(self, stack: AsyncExitStack, disk: DiskThread, durable: bool) -> None:
        self._disk, self._durable = disk, durable
        await disk.run(lambda: self.path.parent.mkdir(parents=True, exist_ok=True))
        await seen_through(self._open(stack))
        await disk.run(lock, self._file, self.path)
        # ext4 flushes a file on closing it if it was ever cut to nothing, even from nothing.
        if os.fstat(self._file.fileno()).st_size != self.size:
            await self._file.truncate(self.size)

    async def _open(self, stack: AsyncExitStack) -> None:
        # Not as a context manager, which would close the file on the loop's own executor and leave its thread behind.
        self._file = await aiofiles.open(self.path, "ab", 0, executor=self._disk)
        stack.push_async_callback(self._file.close)

    async def append(self, chunks: Iterable[bytes], on_written: Callable[[bytes, int], None] | None = None) -> None:
        """On the file's thread, the chunks are asked for, and `on_written` gets each with the file's new size."""
        # A look at the inode takes less time than handing it to a thread would.
        self._refuse_if_changed()
        grown = self._kept.copy()

        def counted() -> Iterator[bytes]:
            for chunk in chunks:
                grown.add(chunk)
                yield chunk
                if os.fstat(self._file.fileno()).st_size < grown.size:
                    # A write that is cut short raises nothing.
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                if on_written:
                    on_written(chunk, grown.size)

        with naming(self.path):
            try:
                await self._file.writelines(counted())
                if self._durable:
                    # Or a power cut could leave the cursor ahead of the file.
                    await self._disk.run(os.fsync, self._file.fileno())
            except OSError:
                # The batch comes again, so half of it must not stay.
                await self._file.truncate(self.size)
                raise
        self._kept = grown

    def _refuse_if_changed(self) -> None:
        held = os.fstat(self._file.fileno())
        if held.st_size != self.size or not held.st_nlink:
            raise OutputChanged.of(self.path)
