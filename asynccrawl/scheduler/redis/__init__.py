"""A crawl's state in Redis or Valkey, shared by any number of nodes."""

from ...extras import require

require("redis", "redis")
require("msgpack", "redis")

from .store import RedisStore  # noqa: E402

__all__ = ["RedisStore"]
