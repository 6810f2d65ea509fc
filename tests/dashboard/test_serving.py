import asyncio
import re
import socket
import threading
from urllib.parse import urlsplit

import pytest

from asynccrawl import CrawlState, Dashboard, Spider, StateError
from tests.support import Collected, crawl, run_python, until


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@pytest.mark.parametrize("ending", ["stop", "cancel", "error"])
async def test_a_listener_serves_for_the_run_and_leaves_nothing(capsys, tmp_path, ending):
    go = asyncio.Event()

    async def seeds():
        await go.wait()
        raise OSError("the source broke")
        yield

    before = asyncio.all_tasks(), set(threading.enumerate())
    dashboard = Dashboard()
    spider = Spider(print, seeds(), listeners=[dashboard], pipelines=[Collected()], state=tmp_path / "crawl.db")
    run = asyncio.create_task(spider.run())
    await until(lambda: "http" in repr(dashboard))
    assert capsys.readouterr() == ("", f"Dashboard: {dashboard.url}\n")

    # A page that is still open, and an upload that never ends, hold nothing up.
    connections = [await asyncio.open_connection("127.0.0.1", urlsplit(dashboard.url).port) for _ in range(2)]
    head = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {dashboard.token}\r\n"
    connections[1][1].write(f"POST /api/seeds {head}Content-Length: 999\r\n\r\nhttp".encode())
    connections[0][1].write(f"GET /metrics {head}\r\n".encode())
    assert await connections[0][0].readline() == b"HTTP/1.1 200 OK\r\n"

    {"stop": spider.stop, "cancel": run.cancel, "error": go.set}[ending]()
    (result,) = await asyncio.gather(run, return_exceptions=True)
    assert type(result).__name__ == {"stop": "Report", "cancel": "CancelledError", "error": "OSError"}[ending]
    assert not is_listening(dashboard.url)
    assert (asyncio.all_tasks(), set(threading.enumerate())) == before
    for _, writer in connections:
        writer.close()


async def test_a_run_that_is_cancelled_while_the_dashboard_starts_leaves_nothing():
    before = asyncio.all_tasks(), set(threading.enumerate())
    for turns in range(1, 40, 2):
        run = asyncio.create_task(Spider(print, listeners=[Dashboard()], keep_alive=True).run())
        for _ in range(turns):
            await asyncio.sleep(0)
        run.cancel()
        await asyncio.wait([run])
        assert (asyncio.all_tasks(), set(threading.enumerate())) == before


async def test_a_script_runs_twice_with_one_dashboard_and_no_warning(serve, tmp_path):
    source = f"""
        from asynccrawl import Dashboard, Spider
        spider = Spider(lambda page: None, {(await serve({"/": "hi"})).url()!r}, listeners=[Dashboard()])
        print(spider.run_sync().pages, spider.run_sync().pages)
    """
    code, out, err = await run_python(tmp_path, source, flags=["-X", "dev"])
    assert (code, out) == (0, "1 0\n")
    assert len(re.findall(r"^Dashboard: http://127\.0\.0\.1:\d+/#token=[\w-]{32}$", err, re.MULTILINE)) == 2
    assert "Warning" not in err


async def test_a_port_in_use_is_named_before_anything_is_crawled(serve):
    server = await serve({"/": "hi"})
    with pytest.raises(OSError, match=rf"cannot listen on '127.0.0.1', port {server.port}: .* port 0"):
        await crawl(server.url(), listeners=[Dashboard(port=server.port)])
    assert not server.hits


async def test_a_missing_state_is_an_error_at_once(tmp_path, watch):
    with pytest.raises(StateError, match=r"nothing\.db"):
        await watch(CrawlState(tmp_path / "nothing.db"))


async def test_a_name_and_a_token_of_the_users_own(watch):
    client = await watch(Spider(print), host="localhost", token="a&b#c%d")
    assert re.fullmatch(r"http://localhost:\d+/#token=a%26b%23c%25d", client.dashboard.url)
    assert (await client.overview())["status"] == "new"


@pytest.mark.parametrize(
    "wrong",
    [{"target": "crawl.db"}, {"port": 70000}, {"port": "80"}, {"host": ""}, {"token": ""}, {"token": "two words"}],
    ids=str,
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(wrong))} "):
        Dashboard(**wrong)


async def test_wrong_uses_say_what_to_do(watch):
    with pytest.raises(TypeError, match="listeners"):
        await watch(None)
    with pytest.raises(TypeError, match="no target"):
        await crawl([], listeners=[Dashboard(Spider(print))])
    with pytest.raises(RuntimeError, match="async with"):
        _ = Dashboard().url
    client = await watch(Spider(print))
    with pytest.raises(RuntimeError, match="already"):
        await client.dashboard.__aenter__()
    await client.overview()
