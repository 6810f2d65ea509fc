"""Items in a file, one JSON object to a line."""

import os
from contextlib import AsyncExitStack
from pathlib import Path

import aiofiles

from ..disk import DiskThread
from .output import Batch, Opening


class JsonLines:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.name = str(self.path)
        self._size = 0

    @property
    def mark(self) -> bytes:
        return b"%d" % self._size

    async def check(self, opening: Opening) -> None:
        if self.path.is_dir():
            raise IsADirectoryError(f"The output {self.path} is a folder")
        is_new = opening.mark is None and not (opening.overwrite or opening.append)
        if is_new and self.path.is_file() and self.path.stat().st_size:
            raise FileExistsError(
                f"{self.path} already exists. Pass overwrite=True to replace it or append=True to add to it, "
                "or the state= of the crawl that wrote it to carry on"
            )

    async def open(self, opening: Opening) -> None:
        async with AsyncExitStack() as stack:
            self._disk = DiskThread()
            stack.push_async_callback(self._disk.close)
            await self._disk.run(lambda: self.path.parent.mkdir(parents=True, exist_ok=True))
            self._file = await stack.enter_async_context(aiofiles.open(self.path, "a+b", 0, executor=self._disk))
            if opening.mark is None and opening.overwrite:
                await self._file.truncate(0)
            self._size = await self._file.seek(0, os.SEEK_END)
            if self._size:
                await self._file.seek(-1, os.SEEK_END)
                if await self._file.read(1) != b"\n":
                    self._size += await self._file.write(b"\n")
            self._stack = stack.pop_all()

    async def write(self, items: Batch) -> None:
        data = b"\n".join(items.lines) + b"\n"
        written = 0
        try:
            while written < len(data):
                written += await self._file.write(data[written:])
        except OSError:
            # The batch comes again, so half of it must not stay.
            await self._file.truncate(self._size)
            raise
        self._size += written

    async def close(self) -> None:
        await self._stack.aclose()
