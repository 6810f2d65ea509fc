"""A file that only grows, and that knows whether anyone else has changed it."""

import os
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import aiofiles
import xxhash

from ..disk import DiskThread
from .output import Opening
from .threads import seen_through

_BLOCK = 2**20


class OutputChanged(OSError):
    """A file is not as the crawl left it."""

    @classmethod
    def of(cls, path: Path) -> "OutputChanged":
        return cls(
            f"{path} was changed or removed since this crawl wrote it, and is left as it is. Put it back to carry on, "
            "or name another file for the rest of the items, or start again with fresh=True and overwrite=True"
        )


def output_path(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def refuse_existing(path: Path, opening: Opening) -> None:
    """No file is replaced or added to unless the user said so, or this crawl wrote it."""
    if path.is_dir():
        raise IsADirectoryError(f"The output {path} is a folder")
    if path.exists() and not path.is_file():
        raise OSError(f"The output {path} is not a regular file; use '-' for standard output")
    if opening.mark is None and not (opening.overwrite or opening.append) and size_of(path):
        raise already_exists(path)
    refuse_unwritable(path)


def refuse_unwritable(path: Path) -> None:
    """Found out before any output is opened, which may empty its file."""
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if nearest != path and not nearest.is_dir():
        raise NotADirectoryError(f"The output {path} cannot be made, since {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"The output {path} cannot be written, since {nearest} is read-only for this user")


def already_exists(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} already exists. Pass overwrite=True to replace it or append=True to add to it, "
        "or the state= of the crawl that wrote it to carry on"
    )


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """An error from `write`, such as a full disk, names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def refuse_if_busy(locked: Path, output: Path) -> None:
    with suppress(FileNotFoundError), locked.open("rb") as file:
        _lock(file, output)


@contextmanager
def holding(locked: Path, output: Path) -> Iterator[None]:
    """Blocks. A file that is only there to be locked, for an output that is itself replaced again and again."""
    while True:
        with locked.open("ab") as file:
            _lock(file, output)
            # Otherwise the last holder removed it just after we had opened it.
            if os.fstat(file.fileno()).st_nlink:
                try:
                    yield
                finally:
                    if sys.platform == "win32":
                        file.close()
                    locked.unlink(missing_ok=True)
                return


def _lock(file: BinaryIO, output: Path) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"Another crawl is writing {output}; give each crawl a file of its own") from None


class Fingerprint:
    """The length and hash of a file's bytes."""

    def __init__(self) -> None:
        self.size = 0
        self._hash = xxhash.xxh3_64()

    @classmethod
    def of(cls, path: Path, limit: int = sys.maxsize) -> "Fingerprint":
        fingerprint = cls()
        if path.exists():
            with path.open("rb", 0) as file:
                while block := file.read(min(_BLOCK, limit - fingerprint.size)):
                    fingerprint.add(block)
        return fingerprint

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._hash.update(data)

    def __bytes__(self) -> bytes:
        return b"%d %x" % (self.size, self._hash.intdigest())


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
        await disk.run(_lock, self._file, self.path)
        await self._file.truncate(self.size)

    async def _open(self, stack: AsyncExitStack) -> None:
        # Not as a context manager, which would close the file on the loop's own executor and leave its thread behind.
        self._file = await aiofiles.open(self.path, "ab", 0, executor=self._disk)
        stack.push_async_callback(self._file.close)

    async def append(self, data: bytes) -> None:
        # A look at the inode takes less time than handing it to a thread would.
        self._refuse_if_changed()
        left = memoryview(data)
        with naming(self.path):
            try:
                while left:
                    left = left[await self._file.write(left) :]
                if self._durable:
                    # Or a power cut could leave the cursor ahead of the file.
                    await self._disk.run(os.fsync, self._file.fileno())
            except OSError:
                # The batch comes again, so half of it must not stay.
                await self._file.truncate(self.size)
                raise
        self._kept.add(data)

    def _refuse_if_changed(self) -> None:
        held = os.fstat(self._file.fileno())
        if held.st_size != self.size or not held.st_nlink:
            raise OutputChanged.of(self.path)
