"""Waiting requests in memory, packed as bytes, in the order in which they go."""

from collections import Counter, deque
from collections.abc import Iterator
from heapq import merge
from itertools import count
from operator import itemgetter

import msgspec

from ..job import Job, Lease
from .hosts import Hosts

# A level and a negated priority: the smallest goes first.
Lane = tuple[int, int]
Queue = list[bytes] | deque[bytes]

_PLAIN: Lane = (0, 0)
_LONGEST_LIST = 128  # even an empty deque takes 760 bytes, and most hosts of a broad crawl have few requests
_STAMP = 6
_FRONT = bytes(_STAMP)
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Job).decode


class Backlog:
    """Each packed job starts with its arrival number, so that comparing bytes gives first in, first out."""

    def __init__(self, by_level: bool) -> None:
        self.hosts = Hosts(itemgetter(0))
        self.size = 0
        self._by_level = by_level
        # Most hosts have one lane, and a dict of lanes would cost each of them more than a request does.
        self._first: dict[str, Queue] = {}  # the lane of the host's head
        self._later: dict[str, dict[Lane, Queue]] = {}
        self._arrivals = count(1)

    def put(self, host: str, job: Job, *, front: bool = False) -> None:
        lane = _PLAIN
        if job.fields or self._by_level:
            lane = (job.depth if self._by_level else 0, -job.field("priority"))
        packed = (_FRONT if front else next(self._arrivals).to_bytes(_STAMP)) + _pack(job)
        self.size += 1
        head = self.hosts.head(host)
        if head is not None and lane == head[0]:
            self._first[host] = _with(self._first[host], packed, front)
            if front:
                self.hosts.set_head(host, (lane, packed))
        elif head is None or lane < head[0]:
            if head is not None:
                self._later.setdefault(host, {})[head[0]] = self._first[host]
            self._first[host] = [packed]
            self.hosts.set_head(host, (lane, packed))
        else:
            lanes = self._later.setdefault(host, {})
            lanes[lane] = _with(lanes.get(lane, []), packed, front)

    def take(self, lease: int, deepest: int) -> Lease | None:
        """The best request of a ready host, unless its level is beyond `deepest`."""
        host = self.hosts.best()
        if host is None or host.head[0][0] > deepest:
            return None
        lane = host.head[0]
        priority = -lane[1]
        queue = self._first[host.name]
        job = _unpack(queue[0][_STAMP:])
        del queue[0]
        self.size -= 1
        if not queue:
            if lanes := self._later.get(host.name):
                lane = min(lanes)
                queue = self._first[host.name] = lanes.pop(lane)
                if not lanes:
                    del self._later[host.name]
            else:
                del self._first[host.name]
        return Lease(lease, host.name, job, self.hosts.take(host, lease, (lane, queue[0]) if queue else None), priority)

    def _lanes(self, host: str) -> dict[Lane, Queue]:
        return {self.hosts.head(host)[0]: self._first[host], **self._later.get(host, {})}

    def jobs(self) -> Iterator[Job]:
        """Every waiting job, in order of arrival."""
        queues = [queue for host in self._first for queue in self._lanes(host).values()]
        return (_unpack(packed[_STAMP:]) for packed in merge(*queues))

    def sizes(self) -> Counter[str]:
        sizes = Counter({host: len(queue) for host, queue in self._first.items()})
        for host, lanes in self._later.items():
            sizes[host] += sum(map(len, lanes.values()))
        return sizes

    def shelved(self) -> Counter[int]:
        """How many requests of each level wait for a shelved host."""
        levels: Counter[int] = Counter()
        for host in self._first.keys() & self.hosts.shelved:
            for (level, _), queue in self._lanes(host).items():
                levels[level] += len(queue)
        return levels


def _with(queue: Queue, packed: bytes, front: bool) -> Queue:
    if len(queue) == _LONGEST_LIST and type(queue) is list:
        queue = deque(queue)
    if front:
        queue.insert(0, packed)
    else:
        queue.append(packed)
    return queue
