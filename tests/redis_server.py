"""A real Redis on a free loopback port, as fixtures. Set REDIS_SERVER to test another program, such as valkey-server.

`redis_url` is an empty database on a server that stays for the session. `own_redis(*options)` starts a server that a
test may reconfigure, `.stop()` as in a crash, and `.start()` again.
"""

import os
import shutil
import socket
from contextlib import ExitStack

import pytest

from tests.servers import PASSWORD, QUOTED_PASSWORD, Daemon
from tests.support import need


class Redis(Daemon):
    program = shutil.which(os.environ.get("REDIS_SERVER", "redis-server"))
    options = ()

    def install(self):
        pass

    def command(self):
        network = ["--port", str(self.port), "--bind", "127.0.0.1", "--requirepass", PASSWORD]
        return [self.program, *network, "--save", "", *map(str, self.options)]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def url(self):
        return url_of(self.port)

    def ask(self, *command):
        import redis

        with redis.Redis("127.0.0.1", self.port, password=PASSWORD, protocol=2) as client:
            return client.execute_command(*command)


def url_of(port, scheme="redis"):
    return f"{scheme}://:{QUOTED_PASSWORD}@127.0.0.1:{port}/0"


@pytest.fixture(scope="session")
def redis_server():
    need(Redis.program, "Redis")
    with Redis.running() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    redis_server.ask("FLUSHALL")
    return redis_server.url


@pytest.fixture
def own_redis():
    need(Redis.program, "Redis")
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(type("Redis", (Redis,), {"options": options}).running())
