"""The items that some output has yet to write, and how far each output has come."""

JOURNAL_ITEMS = 10_000
JOURNAL_BYTES = 16 * 2**20


class Journal:
    def __init__(self, start: int = 0) -> None:
        self.start = start
        self.lines: list[bytes] = []
        self.cursors: dict[str, int] = {}
        self.marks: dict[str, bytes | None] = {}
        self.outputs: tuple[str, ...] = ()
        self._bytes = 0

    def follow(self, outputs: tuple[str, ...]) -> None:
        """An output that sits a run out keeps its cursor, but items are no longer kept for it."""
        self.outputs = outputs
        for name in outputs:
            self.cursors[name] = max(self.cursors.get(name, 0), self.start)

    @property
    def is_full(self) -> bool:
        return (len(self.lines) >= JOURNAL_ITEMS or self._bytes >= JOURNAL_BYTES) and bool(self.outputs)

    @property
    def is_written(self) -> bool:
        return not (self.lines and self.outputs)

    def extend(self, lines: list[bytes]) -> None:
        self.lines += lines
        self._bytes += sum(map(len, lines))

    def read(self, output: str, limit: int) -> tuple[int, list[bytes]]:
        position = self.cursors[output]
        offset = position - self.start
        return position, self.lines[offset : offset + limit]

    def advance(self, output: str, position: int, mark: bytes | None) -> None:
        self.cursors[output] = position
        self.marks[output] = mark
        written = min(self.cursors[name] for name in self.outputs) - self.start
        self._bytes -= sum(map(len, self.lines[:written]))
        del self.lines[:written]
        self.start += written
