import socket
import ssl

import pytest
import trustme

from tests.downloader.servers import Proxy, Raw


@pytest.fixture
async def listen():
    started = []

    async def start(listener, host="127.0.0.1", ssl=None):
        started.append(await listener.start(host, ssl))
        return listener

    yield start
    for listener in started:
        await listener.close()


@pytest.fixture
def raw(listen):
    return lambda routes, host="127.0.0.1": listen(Raw(routes), host)


@pytest.fixture
def proxy(listen):
    return lambda login=None, ssl=None: listen(Proxy(login), ssl=ssl)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Names under `.test` and `localhost` are 127.0.0.1, and no other name resolves. Holds what was looked up."""
    real, asked = socket.getaddrinfo, []

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        asked.append(host)
        known = host.encode("idna").rstrip(b".").endswith((b".test", b"localhost")) and "nowhere" not in host
        return real("127.0.0.1" if known else host, port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


class Authority:
    def __init__(self, folder):
        self.ca = trustme.CA()
        self.path = folder / "ca.pem"
        self.ca.cert_pem.write_to_path(self.path)

    def server(self, *names, **options):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.ca.issue_cert(*names or ["127.0.0.1"], **options).configure_cert(context)
        return context


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)
