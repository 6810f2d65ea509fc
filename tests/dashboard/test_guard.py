import asyncio
import logging
import re
from urllib.parse import urlsplit

import pytest

from asynccrawl import Dashboard
from tests.support import ROOT

ROUTES = [
    *(("GET", path) for path in ("/metrics", "/api/overview", "/api/failures", "/api/recurring", "/unknown")),
    *(("POST", f"/api/{order}") for order in ("seeds", "retry", "pause", "resume", "stop")),
    ("DELETE", "/api/recurring/00"),
]


@pytest.fixture
async def client(start, watch):
    spider = await start()
    yield await watch(spider)
    await asyncio.sleep(0)
    assert spider.status == "running"


async def test_everything_but_the_pages_own_files_needs_the_token(client):
    token = client.dashboard.token
    wrong = [f"Bearer {token[:-1]}", f"Bearer {token}x", "Bearer", "Bearer é", f"Basic {token}"]
    for method, path in ROUTES:
        for headers in [{}, {"Cookie": f"token={token}"}, *({"Authorization": value} for value in wrong)]:
            await client.ask(method, path, 401, headers=headers, params={"token": token})
    assert token not in await client.ask("GET", "/", headers={})
    assert token != Dashboard().token


@pytest.mark.parametrize(
    "header",
    [
        {"Origin": "https://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.test"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Host": "127.0.0.1.other.test"},
        {"Host": "other.test@localhost"},
    ],
    ids=str,
)
async def test_other_origins_and_names_are_refused_even_with_the_token(client, header):
    for method, path in [*ROUTES, ("GET", "/"), ("OPTIONS", "/api/stop")]:
        await client.ask(method, path, 403, headers=client.bearer | header)
        assert "Access-Control-Allow-Origin" not in client.headers


async def test_a_tunnel_and_a_link_from_another_site_are_let_in(client):
    for host in ("localhost:9000", "[::1]:9000"):
        await client.ask("GET", "/api/overview", headers=client.bearer | {"Host": host, "Origin": f"http://{host}"})
    await client.ask("GET", "/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})


async def test_every_answer_has_the_strict_policy(client):
    for path, status in [("/", 200), ("/static/main.js", 200), ("/api/overview", 200), ("/static/..%2Fapi.py", 404)]:
        await client.ask("GET", path, status)
        policy = client.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert (client.headers["Referrer-Policy"], client.headers["Cache-Control"]) == ("no-referrer", "no-store")


async def test_the_token_reaches_no_log(client, caplog):
    caplog.set_level(logging.DEBUG)
    token = client.dashboard.token
    await client.ask("GET", f"/?token={token}")
    # As a script sends it that read its token from a file with a Windows line ending.
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(client.origin).port)
    writer.write(f"GET /metrics HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert token not in caplog.text + repr(client.dashboard)


def test_the_page_names_no_other_host():
    files = (ROOT / "asynccrawl/dashboard/static").iterdir()
    urls = {url for file in files for url in re.findall(r"https?://[\w./]+", file.read_text())}
    assert urls == {"http://www.w3.org/2000/svg", "https://example.org/"}  # a namespace, and a placeholder
