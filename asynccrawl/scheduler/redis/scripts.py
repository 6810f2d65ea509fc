"""The Lua scripts, each put together from the parts that it needs, and the form of what goes to and from them."""

from hashlib import sha1
from importlib.resources import files
from typing import Any

import msgpack

FORMAT = 1

Reply = dict[bytes, Any]


class Script:
    def __init__(self, *parts: str) -> None:
        folder = files(__package__) / "lua"
        self.text = b"".join((folder / f"{part}.lua").read_bytes() for part in ("crawl", *parts, "reply"))
        self.sha = sha1(self.text, usedforsecurity=False).hexdigest()


_BACKLOG = ("hosts", "backlog", "journal", "nodes")
_REQUESTS = (*_BACKLOG, "rounds", "intake", "failures")

ADMIN = Script(*_REQUESTS, "admin")
CURSOR = Script("journal", "cursor")
JOIN = Script(*_BACKLOG, "join")
LOOKUP = Script("lookup")
PRESENCE = Script(*_BACKLOG, "presence")
STEP = Script(*_REQUESTS, "settling", "leasing", "step")


def to_lua(value: object) -> bytes:
    """Redis's MessagePack has no type for bytes. Inside a list, Lua cannot tell None from the end, so use False."""
    packed: bytes = msgpack.packb(value, use_bin_type=False)
    return packed


def from_lua(packed: bytes) -> Any:
    """All text comes as bytes, and an empty table as a list."""
    return msgpack.unpackb(packed, raw=True, strict_map_key=False)
