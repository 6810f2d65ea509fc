"""Values on their way between this process and its own workers. Nothing from a store or the network comes this way."""

from pathlib import Path
from typing import Any

import msgspec
from multidict import CIMultiDictProxy

from ..job import Download


def ship(value: Any) -> bytes:
    """From a worker. Unlike pickle, this takes lambdas, closures, and whatever a script defines."""
    from .classes import homeward

    return homeward(value)


def unship(shipped: bytes) -> Any:
    import pickle

    return pickle.loads(shipped)


def ship_processor(processor: Any) -> bytes:
    from .classes import outward

    try:
        return outward(processor)
    except Exception as error:
        raise TypeError(
            f"The processor cannot be sent to another process ({error}). Create locks, connections and open files "
            'inside it, or use executor="thread"'
        ) from None


def _flatten(value: Any) -> Any:
    if isinstance(value, CIMultiDictProxy):
        return "\n".join(map(":".join, value.items())).encode(errors="surrogateescape")
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be sent to a worker")


pack = msgspec.msgpack.Encoder(enc_hook=_flatten).encode
unpack_download = msgspec.msgpack.Decoder(Download, dec_hook=lambda kind, value: kind(value)).decode
