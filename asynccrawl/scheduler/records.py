"""Jobs and failures as the durable stores write them."""

import msgspec

from ..job import Failed, Job
from ..redact import printable
from .admin import general_cause

pack = msgspec.msgpack.Encoder().encode
unpack_job = msgspec.msgpack.Decoder(Job).decode
unpack_failed = msgspec.msgpack.Decoder(Failed).decode


def pack_failed(failed: Failed) -> tuple[str, bytes]:
    """Its general cause, and all of it. Its text may have half a surrogate pair, which could not be written."""
    cause = printable(failed.cause)
    return general_cause(cause), pack(Failed(cause, failed.status, failed.traceback and printable(failed.traceback)))
