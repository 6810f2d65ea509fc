"""The seen set of a crawl in memory."""

_BUCKETS = 2**14


class ExactKeys:
    """A set of 128-bit hashes, packed end to end. A key takes about 20 bytes, where a `set` takes over 100.

    A key could match across two others, but no more likely than it could equal another.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._buckets = [b""] * _BUCKETS

    def add(self, key: bytes) -> None:
        """A key that is added twice takes room twice."""
        self._buckets[key[0] << 6 | key[1] >> 2] += key

    def __contains__(self, key: bytes) -> bool:
        # `in` on bytes first tries the key as a number, which is slower than the search.
        return self._buckets[key[0] << 6 | key[1] >> 2].find(key) >= 0
