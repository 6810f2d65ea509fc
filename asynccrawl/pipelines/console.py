"""Items on standard output, as JSON Lines."""

import sys

from ..disk import DiskThread
from ..redact import printable
from .output import Batch, Opening


class Console:
    name = "console"

    async def open(self, opening: Opening) -> None:
        # A full pipe must not stop the loop.
        self._thread = DiskThread()

    async def write(self, items: Batch) -> None:
        await self._thread.run(_print, printable(b"\n".join(items.lines).decode()) + "\n")

    async def close(self) -> None:
        await self._thread.close()


def _print(text: str) -> None:
    stream = sys.stdout
    if hasattr(stream, "buffer"):
        # JSON is UTF-8, whatever the locale says.
        stream.flush()
        stream.buffer.write(text.encode())
    else:
        stream.write(text)
    stream.flush()
