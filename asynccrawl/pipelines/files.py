"""Guards for output files: whether one may be written, by whom, and whether it is as it was left."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import xxhash

from .output import Opening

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
        lock(file, output)


@contextmanager
def holding(locked: Path, output: Path) -> Iterator[None]:
    """Blocks. A file that is only there to be locked, for an output that is itself replaced again and again."""
    while True:
        with locked.open("ab") as file:
            lock(file, output)
            # Otherwise the last holder removed it just after we had opened it.
            if os.fstat(file.fileno()).st_nlink:
                try:
                    yield
                finally:
                    if sys.platform == "win32":
                        file.close()
                    locked.unlink(missing_ok=True)
                return


def lock(file: BinaryIO, output: Path) -> None:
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

    def copy(self) -> "Fingerprint":
        twin = Fingerprint()
        twin.size, twin._hash = self.size, self._hash.copy()
        return twin

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._hash.update(data)

    def __bytes__(self) -> bytes:
        return b"%d %x" % (self.size, self._hash.intdigest())
