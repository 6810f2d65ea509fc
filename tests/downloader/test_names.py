import asyncio
import socket
import threading

import pytest

from asynccrawl import Request, Site, Spider
from tests.downloader.servers import cause, keep, texts
from tests.support import Collected, until


async def test_slow_names_do_not_delay_a_healthy_one(serve, monkeypatch):
    server, answer, resolve = await serve({"/": "page"}), threading.Event(), socket.getaddrinfo

    def slowly(host, *arguments, **options):
        if host.startswith("slow"):
            answer.wait(30)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    seeds = [f"http://slow{number}.test:{server.port}/" for number in range(40)]
    seeds.append(Request(f"http://quick.test:{server.port}/", delay=0.05))
    items, before = Collected(), set(threading.enumerate())
    run = asyncio.create_task(Spider(keep, seeds, pipelines=[items]).run())
    try:
        await until(lambda: items)
        assert [item["url"] for item in items] == [seeds[-1].url]
    finally:
        answer.set()
    assert (await run).pages == 41
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
async def test_a_lookup_leaves_no_thread(serve, proxy, scheme):
    server, through, before = await serve({"/": "page"}), await proxy(), set(threading.enumerate())
    site = Site(proxies=scheme and f"{scheme}://proxy.test:{through.port}")
    assert await texts(f"http://far.test:{server.port}/", site=site) == ["page"]
    assert set(threading.enumerate()) <= before


async def test_each_address_of_a_socks_proxy_is_tried(serve, proxy, monkeypatch):
    server, through, resolve = await serve({"/": "page"}), await proxy(), socket.getaddrinfo
    both = [resolve(address, 0, 0, socket.SOCK_STREAM)[0] for address in ("127.0.0.2", "127.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments: both)
    site = Site(proxies=f"socks5://proxy.test:{through.port}", retries=0)
    assert await texts(server.url(), site=site) == ["page"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_proxy_with_no_address_is_named_as_the_cause(serve, scheme):
    site = Site(proxies=f"{scheme}://nowhere.test:1080", retries=0)
    assert "cannot connect to the proxy" in await cause((await serve({})).url(), site=site)
