"""The two bounded priority queues in front of the store."""

import asyncio
from heapq import heappop, heappush

from ..job import Download, Lease

PAGE_QUEUE_BYTES = 64 * 2**20

# Both start with the negated priority and the lease's id, which keeps equals first in, first out.
QueuedRequest = tuple[int, int, Lease]
QueuedPage = tuple[int, int, Lease, Download]


class PageQueue(asyncio.PriorityQueue[QueuedPage]):
    """Bounded in bytes as well as in pages."""

    _queue: list[QueuedPage]
    bytes = 0

    def full(self) -> bool:
        return len(self._queue) >= self.maxsize or self.bytes >= PAGE_QUEUE_BYTES

    def _put(self, item: QueuedPage) -> None:
        self.bytes += len(item[3].body)
        heappush(self._queue, item)

    def _get(self) -> QueuedPage:
        item = heappop(self._queue)
        self.bytes -= len(item[3].body)
        return item
