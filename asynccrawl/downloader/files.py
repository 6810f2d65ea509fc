"""Streaming a body into a folder."""

import hashlib
import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from time import monotonic
from urllib.parse import unquote

import aiofiles

from ..disk import DiskThread
from ..hop import Fault, Hop
from ..response import SavedFile

_WRITE_SIZE = 2**18
_UNSAFE = re.compile(r"[^\w.-]+")
_EXTENSION = re.compile(r"(\.tar)?\.[A-Za-z0-9]{1,8}$")

_parts_in_use: set[Path] = set()


def file_name(url: str, body: bytes | None = None) -> str:
    """Short, safe on any file system, and distinct for distinct requests, even where case is ignored."""
    last = _UNSAFE.sub("_", unquote(url.partition("?")[0].rpartition("/")[2]))
    extension = match[0] if (match := _EXTENSION.search(last)) else ""
    stem = last.removesuffix(extension).replace(".", "_").strip("_-")[:40] or "index"
    return f"{stem}-{hashlib.sha256(url.encode() + b' ' + (body or b'')).hexdigest()[:20]}{extension}"


async def save(hop: Hop, folder: str, pieces: AsyncIterator[bytes], disk: DiskThread) -> SavedFile:
    """The file appears under its name only when it is complete."""
    path = Path(folder, file_name(hop.url, hop.body))
    # The same name each time, so that what a killed run left is overwritten and does not pile up.
    part = next(part for n in count() if (part := path.with_name(f".{path.name}.{n}.part")) not in _parts_in_use)
    _parts_in_use.add(part)
    digest, size = hashlib.sha256(), 0
    try:
        await disk.run(lambda: os.makedirs(folder, exist_ok=True))
        async with aiofiles.open(part, "wb", executor=disk) as file:
            buffer = bytearray()
            async for piece in pieces:
                digest.update(piece)
                size += len(piece)
                buffer += piece
                if len(buffer) >= _WRITE_SIZE:
                    await file.write(buffer)
                    buffer = bytearray()
                    hop.deadline = monotonic() + hop.site.timeout
            await file.write(buffer)
            await file.flush()
            await disk.run(os.fsync, file.fileno())
        await disk.run(os.replace, part, path)
    except BaseException as error:
        disk.submit(_remove, part)
        if isinstance(error, OSError) and type(error).__module__ == "builtins":
            raise Fault(f"the file cannot be saved in {folder}: {error}", passing=False) from None
        raise
    finally:
        _parts_in_use.discard(part)
    return SavedFile(path, size, digest.hexdigest())


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
