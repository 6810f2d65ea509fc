import asyncio
import datetime
import ssl

import pytest

from asynccrawl import Site
from tests.downloader.servers import CLOSE, cause, http, texts
from tests.support import crawl, free_port, links


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("secure", [False, True])
async def test_a_proxy_with_a_password_carries_everything(serve, proxy, authority, names, scheme, secure):
    server = await serve({"*": "through"}, ssl=authority.server("far.test") if secure else None)
    through = await proxy("me:p@ss/w", authority.server() if scheme == "https" else None)
    site = Site(proxies=f"{scheme}://me:p%40ss%2Fw@{through.host}", verify=authority.path, retries=0, concurrency=1)
    seeds = [server.url(path).replace("127.0.0.1", "far.test") for path in ("/a", "/b")]
    assert await texts(seeds, site=site) == ["through"] * 2
    assert set(through.asked) == {f"far.test:{server.port}"}
    assert "far.test" not in names
    assert not any("Proxy-Authorization" in hit.headers for hit in server.hits)


def test_a_colon_in_a_proxys_user_is_refused_unless_socks_carries_it():
    for url in ("http://a%3Ab:hunter2@proxy.test", "https://a%3ab:hunter2@proxy.test", "a%3Ab@proxy.test"):
        with pytest.raises(ValueError, match=r"proxy\.test.* cannot hold ':'") as raised:
            Site(proxies=url)
        assert "hunter2" not in str(raised.value)
    assert Site(proxies=["socks5://a%3Ab:c@proxy.test", "http://a:b%3Ac@proxy.test", "http://proxy.test/%3A@"]).proxies


async def test_one_connection_to_a_proxy_serves_every_plain_host(raw):
    through = await raw({"*": lambda head, _: http(head.split()[1] + b" " + head.partition(b"Host: ")[2].split()[0])})
    site = Site(proxies=through.url(), robots=False, retries=0)
    hosts = ["a.test", "b.test:8080", "c.test"]
    answers = await texts([f"http://{host}/" for host in hosts], site=site, concurrency=1)
    assert (sorted(answers), through.connections) == ([f"http://{host}/ {host}" for host in hosts], 1)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("target", ["http", "https"])
async def test_nothing_goes_direct_when_the_proxy_fails(raw, proxy, scheme, target):
    server = await raw({})
    for address in ((await proxy("me:right")).host, f"127.0.0.1:{free_port()}"):
        site = Site(proxies=f"{scheme}://me:wrong@{address}", backoff=0)
        assert "proxy" in await cause(f"{target}://{server.host}/", site=site, sites={server.host: Site(backoff=0)})
    assert server.connections == 0


@pytest.mark.parametrize(("scheme", "name"), [("socks4", "127.0.0.1"), ("socks4a", "far.test")])
@pytest.mark.parametrize("secure", [False, True])
async def test_socks4_is_given_an_address_and_socks4a_a_name(serve, proxy, authority, scheme, name, secure):
    server = await serve({"/": "through"}, ssl=authority.server("far.test") if secure else None)
    through = await proxy("me")
    site = Site(proxies=f"{scheme}://me@proxy.test:{through.port}", verify=authority.path, retries=0)
    assert await texts(server.url().replace("127.0.0.1", "far.test"), site=site) == ["through"]
    assert set(through.asked) == {f"{name}:{server.port}"}


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_whose_certificate_is_not_trusted_is_passed_over(serve, proxy, authority, caplog, scheme):
    server = await serve({"/": "page"}, ssl=authority.server("far.test") if scheme == "https" else None)
    false, true = await proxy(ssl=authority.server("other.test")), await proxy(ssl=authority.server())
    site = Site(proxies=[f"https://{false.host}", f"https://{true.host}"], verify=authority.path, retries=0)
    assert await texts(f"{scheme}://far.test:{server.port}/", site=site) == ["page"]
    assert false.asked == []
    assert "the proxy's TLS certificate is not trusted" in caplog.text


async def test_a_proxy_that_does_not_speak_tls_is_passed_over(serve, raw, proxy):
    server, plain, good = await serve({"/": "page"}), await serve({}), await proxy()
    site = Site(proxies=[f"https://{plain.host}", good.host], retries=0)
    assert await texts(server.url(), site=site) == ["page"]


async def test_a_sites_bad_certificate_is_not_the_proxys_fault(serve, proxy, authority, caplog):
    server, through = await serve({}, ssl=authority.server("other.test")), await proxy(ssl=authority.server())
    site = Site(proxies=f"https://{through.host}", verify=authority.path)
    assert (await cause(server.url(), site=site)).startswith("the TLS certificate is not trusted")
    assert "is rested" not in caplog.text


async def test_a_host_that_fails_behind_a_socks_proxy_does_not_rest_it(serve, proxy, caplog):
    plain, through = await serve({}), await proxy()
    site = Site(proxies=f"socks4://{through.host}", retries=0)
    assert "SSL" in await cause(f"https://{plain.host}/", site=site)
    assert "proxy" not in await cause(f"http://nowhere.test:{plain.port}/", site=site)
    assert "is rested" not in caplog.text


async def test_private_literals_are_refused_through_a_proxy(serve, proxy):
    inside, through = await serve({}), await proxy()
    server = await serve({"/": links(inside.url(), f"http://localhost:{inside.port}/")})
    site = Site(proxies=through.host)
    report, _ = await crawl(server.url(), lambda page: page.follow(page.links(scope="all")), site=site)
    assert (report.dropped, inside.hits) == ({"private": 2}, [])


@pytest.mark.parametrize(
    ("environment", "site", "used"),
    [
        ({"http_proxy": "{}"}, Site(), True),
        ({"ALL_PROXY": "socks5://{}"}, Site(), True),
        ({"HTTPS_PROXY": "http://{}"}, Site(), False),
        ({"HTTP_PROXY": "http://{}", "NO_PROXY": "a.test, 127.0.0.1"}, Site(), False),
        ({"HTTP_PROXY": "http://{}"}, Site(proxies=False), False),
    ],
)
async def test_the_standard_variables(serve, proxy, monkeypatch, environment, site, used):
    server, through = await serve({"/": "page"}), await proxy()
    for name, value in environment.items():
        monkeypatch.setenv(name, value.format(through.host))
    assert (await texts(server.url(), site=site), bool(through.asked)) == (["page"], used)


async def test_a_pool_takes_turns_and_a_dead_proxy_costs_no_attempt(serve, proxy, caplog):
    server, first, second = await serve({"*": "page"}), await proxy(), await proxy()
    site = Site(proxies=[f"127.0.0.1:{free_port()}", first.host, second.host], retries=0)
    assert await texts([server.url(f"/{number}") for number in range(19)], site=site) == ["page"] * 19
    assert (len(first.asked), len(second.asked), caplog.text.count("is rested")) == (10, 10, 1)


@pytest.mark.parametrize("answer", [[CLOSE], http(status=b"502 Bad Gateway")])
async def test_a_proxy_that_fails_every_request_is_rested(serve, raw, proxy, answer):
    server, broken, good = await serve({"*": "page"}), await raw({"*": answer}), await proxy()
    site = Site(proxies=[broken.host, good.host], backoff=0, concurrency=1)
    assert await texts([server.url(f"/{number}") for number in range(20)], site=site) == ["page"] * 20
    assert len(broken.heads) == 3


async def test_certificates_are_verified(serve, authority):
    unknown = await serve({"*": "page"}, ssl=authority.server())
    misnamed = await serve({}, ssl=authority.server("other.test"))
    expired = await serve({}, ssl=authority.server(not_after=datetime.datetime(2001, 1, 1)))
    assert "not trusted (unable to get local issuer certificate); see Site(verify=" in await cause(unknown.url())
    assert "mismatch" in await cause(misnamed.url(), site=Site(verify=authority.path))
    assert "expired" in await cause(expired.url(), site=Site(verify=authority.path))
    assert unknown.hits == misnamed.hits == expired.hits == []
    for verify in (False, authority.path, ssl.create_default_context(cafile=authority.path)):
        assert await texts(unknown.url(), site=Site(verify=verify)) == ["page"]


async def test_a_trailing_dot_is_no_part_of_the_certificates_name(serve, authority):
    server = await serve({"*": "page"}, ssl=authority.server("dot.test"))
    assert await texts(f"https://dot.test.:{server.port}/", site=Site(verify=authority.path)) == ["page"]


async def test_a_tls_server_may_hang_up_without_a_goodbye(authority):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\npage")
        await asyncio.sleep(0.05)
        writer.transport.abort()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=authority.server()) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        assert await texts(url, site=Site(verify=authority.path, retries=0)) == ["page"]


async def test_a_client_certificate(serve, authority, tmp_path):
    context = authority.server()
    context.verify_mode = ssl.CERT_REQUIRED
    authority.ca.configure_trust(context)
    server = await serve({"*": "page"}, ssl=context)
    authority.ca.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    assert await texts(server.url(), site=Site(verify=authority.path, cert=tmp_path / "client.pem")) == ["page"]
    await cause(server.url(), site=Site(verify=authority.path, retries=0))


async def test_a_file_that_is_no_certificate_is_named(serve, authority, tmp_path):
    server = await serve({}, ssl=authority.server())
    (tmp_path / "notes.txt").write_text("notes")
    assert "holds no PEM certificate" in await cause(server.url(), site=Site(verify=tmp_path / "notes.txt"))
