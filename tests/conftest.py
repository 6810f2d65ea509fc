import os

import pytest

from tests.support import Server

pytest_plugins = ["tests.servers", "tests.redis_server"]


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
async def serve():
    """Starts servers on free loopback ports: `server = await serve({"/": "<html>"})`."""
    servers = []

    async def start(routes, host="127.0.0.1", port=0, ssl=None):
        server = Server(routes)
        await server.start(host, port, ssl)
        servers.append(server)
        return server

    yield start
    for server in servers:
        await server.close()


@pytest.fixture
def mocked(monkeypatch):
    """aioresponses, mended for aiohttp 3.14."""
    from unittest.mock import Mock

    import aiohttp
    from aioresponses import aioresponses, core

    class Response(aiohttp.ClientResponse):
        def __init__(self, *args, **kwargs):
            kwargs.setdefault("stream_writer", Mock(output_size=0))
            super().__init__(*args, **kwargs)

    monkeypatch.setattr(core, "ClientResponse", Response)
    monkeypatch.setattr(core, "stream_reader_factory", lambda loop=None: aiohttp.StreamReader(Mock(), 2**30, loop=loop))
    with aioresponses() as mock:
        yield mock
