"""The front of each host's backlog, in memory, so that leasing need not wait for the disk."""

from bisect import insort
from collections import Counter
from itertools import islice
from operator import itemgetter

from ..hosts import Host, Hosts
from .rows import LANE, level_of, split_place

ROWS = 20_000
_LEAST_SHARE, _MOST_SHARE = 4, 512
_HOSTS_AT_ONCE = 400

Row = tuple[str, bytes]  # rank, job


class Line:
    """Every waiting row of the host that ranks before `edge` is in `rows`, and no other. No edge: all of them are."""

    __slots__ = ("edge", "levels", "rows")

    def __init__(self, edge: str | None) -> None:
        self.edge = edge
        self.rows: list[Row] = []
        self.levels: dict[int, int] = {}  # how many rows the file has, leased or not


class Window:
    def __init__(self) -> None:
        self.hosts = Hosts(itemgetter(slice(LANE)))
        self.levels: Counter[int] = Counter()
        self.size = 0
        self.out: set[str] = set()  # the places that were leased, and are still in the file
        self._lines: dict[str, Line] = {}
        self._low: dict[str, None] = {}  # the hosts that want more rows, in the order in which they came to

    @property
    def share(self) -> int:
        return min(_MOST_SHARE, max(_LEAST_SHARE, ROWS // (len(self._lines) or 1)))

    def reset(self, host: str, first: str, levels: dict[int, int]) -> None:
        """Know nothing of a host's rows but the rank of the first, and their numbers."""
        if old := self._lines.get(host):
            for level, rows in list(old.levels.items()):
                self.grow(host, level, -rows)
        self._lines[host] = Line(first)
        for level, rows in levels.items():
            self.grow(host, level, rows)
        self._low[host] = None
        self.hosts.set_head(host, first)

    def grow(self, host: str, level: int, rows: int) -> None:
        line = self._lines.get(host)
        if line is None:
            line = self._lines[host] = Line(None)
        self.size += rows
        for levels in (self.levels, line.levels):
            levels[level] = levels.get(level, 0) + rows
            if not levels[level]:
                del levels[level]
        if not line.levels:
            del self._lines[host]
            self._low.pop(host, None)
            if self.hosts.head(host) is not None:
                self.hosts.set_head(host, None)

    def put(self, rows: list[tuple[str, str, bytes]]) -> None:
        """Rows that the file has gained, once `grow` has counted them."""
        share = self.share
        for host, rank, job in rows:
            line = self._lines[host]
            if line.edge is None or rank < line.edge:
                insort(line.rows, (rank, job))
                if line.rows[0][0] is rank:
                    self.hosts.set_head(host, rank)
                if len(line.rows) > share:
                    line.edge = line.rows.pop()[0]

    def wanted(self) -> list[tuple[str, str]]:
        """The hosts to read on, each with its edge."""
        hosts = dict.fromkeys(islice(self._low, _HOSTS_AT_ONCE))
        if (best := self.hosts.best()) and best.name in self._low:
            hosts[best.name] = None
        return [(host, edge) for host in hosts if (edge := self._lines[host].edge)]

    def fill(self, host: str, rows: list[Row], edge: str | None) -> None:
        line = self._lines[host]
        line.rows += [row for row in rows if f"{host} {row[0]}" not in self.out]
        line.edge = edge
        self._low.pop(host, None)
        if not line.rows and edge:
            self._low[host] = None
        self.hosts.set_head(host, line.rows[0][0] if line.rows else edge)

    def first(self, host: Host) -> Row | None:
        """None if it has yet to be read."""
        rows = self._lines[host.name].rows
        return rows[0] if rows else None

    def take(self, host: Host, lease: int) -> tuple[str, bool]:
        """Returns the place of the host's first row, and whether the lease gates the host."""
        line = self._lines[host.name]
        place = f"{host.name} {line.rows.pop(0)[0]}"
        self.out.add(place)
        if line.edge and len(line.rows) * 2 <= self.share:
            self._low[host.name] = None
        return place, self.hosts.take(host, lease, line.rows[0][0] if line.rows else line.edge)

    def shelved(self) -> Counter[int]:
        """How many requests of each level wait for a shelved host."""
        levels: Counter[int] = Counter()
        if self.hosts.shelved:
            for host in self.hosts.shelved & self._lines.keys():
                levels.update(self._lines[host].levels)
            for host, rank in map(split_place, self.out):
                levels[level_of(rank)] -= host in self.hosts.shelved
        return levels
