"""Waiting requests in memory, packed as bytes, in the order in which they go."""

from collections import Counter, deque
from collections.abc import Iterator
from heapq import merge
from itertools import count

import msgspec

from ..job import Job, Lease
from .hosts import Hosts

# A level and a negated priority: the smallest goes first.
Lane = tuple[int, int]

_PLAIN: Lane = (0, 0)
_LONGEST_LIST = 128  # even an empty deque takes 760 bytes, and most hosts of a broad crawl have few requests
_STAMP = 6
_FRONT = bytes(_STAMP)
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Job).decode


class Backlog:
    """Each packed job starts with its arrival number, so that comparing bytes gives first in, first out."""

    def __init__(self, by_level: bool) -> None:
        self.hosts = Hosts(lane_length=1)
        self.size = 0
        self._by_level = by_level
        self._lanes: dict[str, dict[Lane, list[bytes] | deque[bytes]]] = {}
        self._arrivals = count(1)

    def put(self, host: str, job: Job, *, front: bool = False) -> None:
        lane = _PLAIN
        if job.fields or self._by_level:
            lane = (job.depth if self._by_level else 0, -job.field("priority"))
        lanes = self._lanes.get(host)
        if lanes is None:
            lanes = self._lanes[host] = {}
        queue = lanes.get(lane)
        if queue is None:
            queue = lanes[lane] = []
        elif len(queue) == _LONGEST_LIST and type(queue) is list:
            queue = lanes[lane] = deque(queue)
        if front:
            queue.insert(0, _FRONT + _pack(job))
        else:
            queue.append(next(self._arrivals).to_bytes(_STAMP) + _pack(job))
        self.size += 1
        if front or len(queue) == 1:
            head = self.hosts.head(host)
            if head is None or lane <= head[0]:
                self.hosts.set_head(host, (lane, queue[0]))

    def take(self, lease: int, deepest: int) -> Lease | None:
        """The best request of a ready host, unless its level is beyond `deepest`."""
        host = self.hosts.best()
        if host is None or host.head[0][0] > deepest:
            return None
        lane = host.head[0]
        priority = -lane[1]
        lanes = self._lanes[host.name]
        queue = lanes[lane]
        job = _unpack(queue[0][_STAMP:])
        del queue[0]
        self.size -= 1
        if not queue:
            del lanes[lane]
            if lanes:
                lane = min(lanes)
                queue = lanes[lane]
            else:
                del self._lanes[host.name]
        return Lease(lease, host.name, job, self.hosts.take(host, lease, (lane, queue[0]) if queue else None), priority)

    def jobs(self) -> Iterator[Job]:
        """Every waiting job, in order of arrival."""
        queues = [queue for lanes in self._lanes.values() for queue in lanes.values()]
        return (_unpack(packed[_STAMP:]) for packed in merge(*queues))

    def sizes(self) -> Counter[str]:
        return Counter({host: sum(map(len, lanes.values())) for host, lanes in self._lanes.items()})

    def shelved(self) -> Counter[int]:
        """How many requests of each level wait for a shelved host."""
        levels: Counter[int] = Counter()
        for host in self.hosts.shelved:
            for (level, _), queue in self._lanes.get(host, {}).items():
                levels[level] += len(queue)
        return levels
