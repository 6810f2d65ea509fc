"""The outputs' cursors that this node holds."""

from typing import Any

from ..store import CursorLost, Held
from .link import Link
from .scripts import CURSOR, Reply, from_lua


class Cursors:
    def __init__(self, link: Link) -> None:
        self.crawl = ""
        self.start = self.stop = 0  # of the journal, as of the latest step
        self._link = link
        self._positions: dict[str, int] = {}
        self._in_doubt: dict[str, int] = {}  # how many items an output may hold already, until its first `advance`
        self._unacknowledged: dict[str, list[bytes]] = {}
        self._lost: set[str] = set()

    def lose_all(self) -> None:
        """A writer with nothing to read would never find out, and would keep its file locked."""
        self._lost.update(self._positions)

    def hold(self, output: str, held: Reply) -> Held:
        self._lost.discard(output)
        self._positions[output], self._unacknowledged[output] = held[b"position"], []
        self._in_doubt[output] = max(0, held[b"handed"] - held[b"position"])
        self.stop = max(self.stop, held[b"stop"])
        marked = held[b"marked"]
        return Held(bool(marked), marked[0] if marked and marked[0] is not False else None)

    async def take(self, output: str) -> Held | None:
        held = (await self._run("take", output)).get(b"held")
        return self.hold(output, held) if held else None

    async def release(self, output: str) -> None:
        await self._link.run(CURSOR, action="release", output=output, crawl=self.crawl, writes=True)

    async def read(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        if output in self._lost:
            raise CursorLost
        position, limit = self._positions[output], min(limit, self._in_doubt.get(output, limit))
        if position >= self.stop or not limit:
            return position, []
        entries = (await self._run("read", output, limit=limit))[b"entries"]
        self._unacknowledged[output] = [entry_id for entry_id, _ in entries]
        return position, lines_from(position, entries)[:limit]

    async def advance(self, output: str, position: int, mark: bytes | None) -> None:
        self._in_doubt.pop(output, None)
        if position > max(map(_stop_of, self._unacknowledged[output]), default=self._positions[output]):
            await self.read(output, position - self._positions[output])
        written = [entry_id for entry_id in self._unacknowledged[output] if _stop_of(entry_id) <= position]
        size = int(written[-1].partition(b"-")[2]) if written else None
        kept = False if mark is None else mark
        await self._run("advance", output, position=position, written=written, bytes=size, mark=kept)
        self._positions[output] = position
        del self._unacknowledged[output][: len(written)]

    async def _run(self, action: str, output: str, **ask: Any) -> Reply:
        reply = await self._link.run(CURSOR, action=action, output=output, crawl=self.crawl, writes=True, **ask)
        if b"taken" in reply:
            raise CursorLost
        return reply


def lines_from(position: int, entries: list[list[bytes]]) -> list[bytes]:
    """The lines of a run of the stream's entries, from `position` on."""
    lines = [line for _, packed in entries for line in from_lua(packed)]
    return lines[max(0, len(lines) - (_stop_of(entries[-1][0]) - position)) :] if entries else []


def _stop_of(entry_id: bytes) -> int:
    return int(entry_id.partition(b"-")[0])
