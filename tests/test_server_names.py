"""Servers that are given by name: the lookup leaves no thread, each address is tried, and TLS checks the name."""

import socket
import ssl
import threading

import pytest
import trustme

from asynccrawl import StateError
from tests.pipelines.test_search import answer, fake_index
from tests.redis_server import url_of
from tests.seeds.rabbit_server import rabbitmq, rabbitmq_server
from tests.support import crawl, free_port

__all__ = ["rabbitmq", "rabbitmq_server"]

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(autouse=True)
def two_addresses(monkeypatch):
    """Names under `.test` have an address where nothing listens, and then the servers' own."""
    real = socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        places = [deaf.getsockname(), ("127.0.0.1", port)] if host.endswith(".test") else [(host, port)]
        return [found for place in places for found in real(*place, family, type, proto, socket.AI_NUMERICHOST)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield


def named(url, name="db.test"):
    return url.replace("127.0.0.1", name)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


@pytest.fixture
async def crawl_cleanly(serve):
    site = await serve({"/": "page"})

    async def run(**options):
        before = set(threading.enumerate())
        report, _ = await crawl(site.url(), **options)
        assert (report.ok, report.items) == (True, 1)
        assert set(threading.enumerate()) <= before

    return run


async def test_mariadb(mariadb, crawl_cleanly):
    await crawl_cleanly(pipelines=[named(mariadb.url)])


async def test_redis(own_redis, authority, crawl_cleanly, tmp_path):
    server, port = own_redis(), free_port()
    authority.issue_cert("db.test").private_key_and_cert_chain_pem.write_to_path(pem := server.folder / "redis.pem")
    settings = ("tls-cert-file", str(pem), "tls-key-file", str(pem), "tls-auth-clients", "no", "tls-port", port)
    server.ask("CONFIG", "SET", *settings)
    await crawl_cleanly(state=named(server.url), name="plain")
    url = f"{url_of(port, 'rediss')}?ssl_ca_certs={tmp_path}/ca.pem"
    await crawl_cleanly(state=named(url), name="tls")
    with pytest.raises(StateError, match="mismatch"):
        await crawl_cleanly(state=named(url, "other.test"), name="tls")


async def test_an_index(serve, authority, crawl_cleanly, tmp_path):
    authority.issue_cert("db.test").configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
    url = (await serve(fake_index(answer), ssl=context)).url(f"/news?verify={tmp_path}/ca.pem")
    await crawl_cleanly(pipelines=[named(url)])
    with pytest.raises(ConnectionError, match="mismatch"):
        await crawl_cleanly(pipelines=[named(url, "other.test")])


async def test_rabbitmq(rabbitmq, crawl_cleanly):
    daemon = rabbitmq.daemon
    await crawl_cleanly(pipelines=[named(rabbitmq.url)])
    url = rabbitmq.url.replace("amqp:", "amqps:").replace(f":{daemon.port}/", f":{daemon.tls_port}/")
    await crawl_cleanly(pipelines=[f"{url}&cafile={daemon.folder}/ca.pem"])
    # Its certificate is for its address alone.
    with pytest.raises(OSError, match="mismatch"):
        await crawl_cleanly(pipelines=[f"{named(url)}&cafile={daemon.folder}/ca.pem"])
    for option in ("cafile", "certfile"):
        with pytest.raises(OSError, match=r"missing\.pem"):
            await crawl_cleanly(pipelines=[f"{url}&{option}=missing.pem"])
