"""A seen set that trades a stated share of new requests for memory."""

import msgspec
from xxhash import xxh3_128_intdigest

from ..checks import check_count
from ..extras import require


def _hash(key: bytes) -> int:
    # Python's own hash differs from one process to the next, and a saved filter outlives them.
    return xxh3_128_intdigest(key) - 2**127


class BloomFilter:
    """For `Scheduler(seen=...)`. At most `error_rate` of new requests are taken for duplicates, and never fetched.

    Past `capacity` it adds a layer of twice the size and half the error, so the rate holds at any size.
    """

    def __init__(self, capacity: int = 1_000_000, error_rate: float = 1e-6) -> None:
        check_count("capacity", capacity, 1)
        if not isinstance(error_rate, float) or not 1e-15 <= error_rate < 1:
            raise ValueError(f"error_rate must be a share between 1e-15 and 1, such as 1e-6, not {error_rate!r}")
        self.capacity = capacity
        self.error_rate = error_rate
        self._kind = require("rbloom", "bloom").Bloom
        self.clear()

    def clear(self) -> None:
        self._layers = [self._kind(self.capacity, self.error_rate / 2, _hash)]
        self._room = self.capacity

    def add(self, key: bytes) -> None:
        if not self._room:
            scale = 2 ** len(self._layers)
            self._room = self.capacity * scale
            self._layers.append(self._kind(self._room, self.error_rate / 2 / scale, _hash))
        self._layers[-1].add(key)
        self._room -= 1

    def __contains__(self, key: bytes) -> bool:
        return any(key in layer for layer in self._layers)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(int(layer.size_in_bits) for layer in self._layers) // 8

    def dump(self) -> list[bytes]:
        return [msgspec.msgpack.encode(self._room), *(layer.save_bytes() for layer in self._layers)]

    def load(self, parts: list[bytes]) -> None:
        self._room = msgspec.msgpack.decode(parts[0], type=int)
        self._layers = [self._kind.load_bytes(part, _hash) for part in parts[1:]]

    def __repr__(self) -> str:
        return f"BloomFilter(capacity={self.capacity}, error_rate={self.error_rate})"
