import json
import re
import socket

import aiohttp
import pytest

from tests.servers import PASSWORD, QUOTED_PASSWORD
from tests.support import free_port, links, until


@pytest.fixture(params=["file", "redis"])
def state(request):
    """As the other commands name it, and as `crawl` does."""
    named = ["crawl.db"] if request.param == "file" else [request.getfixturevalue("redis_url"), "--name", "teas"]
    return named, ["--state", *named]


async def test_failures_are_listed_and_retried(command, serve, state):
    server = await serve({"/": links("/a", "/b", "/c?token=hunter2"), "/a": 403, "*": 404})
    named, options = state
    ran = await command("crawl", server.url(), *options)
    assert "To list the failures: asynccrawl failures " in ran.err
    assert QUOTED_PASSWORD not in ran.err
    status = (await command("status", *named)).out
    assert re.search(r"Finished: 0 pending.*All time +1 +1 +3 +0\n.*2  HTTP 404.*1  HTTP 403", status, re.DOTALL)
    listed = [line.split("\t") for line in (await command("failures", *named)).out.splitlines()]
    assert sorted(url for _, _, url, _ in listed) == [server.url(path) for path in ("/a", "/b", "/c?token=***")]
    [forbidden] = (await command("failures", *named, "--cause", "403", "--json")).items
    server.routes["*"] = server.routes["/a"] = links()
    assert "Queued 0 failures" in (await command("retry", *named, "--cause", "500")).err
    assert (
        "Queued 1 failure again. The crawl is not running" in (await command("retry", *named, str(forbidden["id"]))).err
    )
    assert "Queued 2 failures" in (await command("retry", *named, "--cause", "http 404")).err
    assert (await command("crawl", *options)).paths == ["/a", "/b", "/c?token=hunter2"]
    assert (await command("failures", *named)).err == "There are no failures.\n"


async def test_a_running_crawl_is_watched_and_steered(command, serve, state):
    server = await serve({"/": links("/flaky"), "/flaky": 404, "*": links()})
    named, options = state
    crawl = await command.start("crawl", server.url(), *options, "--keep-alive")
    await crawl.stderr.readuntil(b"HTTP 404")
    while not (status := json.loads((await command("status", *named, "--json")).out))["failures"]:
        pass
    assert status["running"]
    added = await command("add", *named, server.url(), server.url("/new"))
    assert added.err == "Added 1 seed. The crawl has seen the rest; --revisit fetches them again.\n"
    await command("add", *named, "--seeds", "-", "--every", "10m", typed=server.url("/list"))
    server.routes["/flaky"] = links()
    assert (await command("retry", *named)).err == "Queued 1 failure again.\n"
    await until(lambda: len(server.paths) == 5, 60)
    assert f"every 10 min  {server.url('/list')}" in (await command("status", *named)).out
    crawl.terminate()
    assert (await command.finish(crawl)).paths == ["/", "/flaky", "/list", "/new"]


async def test_one_job_serves_a_master_and_a_worker_that_lacks_its_secrets(command, shop, redis_url, tmp_path):
    state = redis_url.replace(QUOTED_PASSWORD, "${REDIS_PASSWORD}")
    job = f"url = '{shop.url()}'\nstate = '{state}'\nname = 'teas'\noutput = '${{PLACE}}'\nfields = ['name=h1']"
    (tmp_path / "job.toml").write_text(job)
    secret = {"REDIS_PASSWORD": PASSWORD}
    worker = await command.start("run", "job.toml", "--role", "worker", env=secret)
    master = await command("run", "job.toml", "--role", "master", env=secret | {"PLACE": "-"})
    worked = await command.finish(worker)
    assert (master.code, master.paths, "Never matched" in master.err) == (0, ["/about", "/tea/1", "/tea/2"], False)
    assert (worked.code, worked.out, "4 pages" in worked.err) == (0, "", True)


async def test_a_redis_that_is_misnamed_or_away_is_one_line_without_its_password(command, shop, redis_url):
    away = f"redis://:{QUOTED_PASSWORD}@127.0.0.1:{free_port()}"
    for arguments, told in (
        (["status", redis_url], "--name 'news'"),
        (["crawl", shop.url(), "--state", redis_url], "--name 'news'"),
        (["status", redis_url, "--name", "none"], "none"),
        (["status", away, "--name", "teas"], "127.0.0.1"),
    ):
        ran = await command(*arguments)
        assert (ran.code, told in ran.err, QUOTED_PASSWORD in ran.err, ran.err.count("\n")) == (2, True, False, 1)


async def test_add_makes_a_state_only_when_asked(command, shop, tmp_path):
    ran = await command("add", "new.db", shop.url("/about"))
    assert (ran.code, list(tmp_path.iterdir())) == (2, [])
    assert (await command("add", "new.db", shop.url("/about"), "--create")).code == 0
    assert (await command("crawl", "--state", "new.db")).paths == ["/about"]


async def test_a_bad_line_among_added_seeds_is_reported_and_the_others_are_added(command, shop):
    typed = f"{shop.url('/a')}\nnot a url\n{shop.url('/b')}\n"
    ran = await command("add", "new.db", "--create", "--seeds", "-", typed=typed)
    assert (ran.code, "line 2" in ran.err, "Added 2 seeds." in ran.err) == (1, True, True), ran.err


async def page_at(process):
    link = (await process.stderr.readline()).decode().removeprefix("Dashboard: ").strip()
    async with aiohttp.ClientSession() as session, session.get(link) as response:
        return link, response.status, response.content_type


async def test_a_crawl_serves_its_dashboard_while_it_runs(command, shop):
    crawl = await command.start("crawl", shop.url(), "--keep-alive", "--dashboard", "--quiet")
    link, *answer = await page_at(crawl)
    assert (link.startswith("http://127.0.0.1:"), answer) == (True, [200, "text/html"])
    crawl.terminate()
    assert (await command.finish(crawl)).code == 130


async def test_a_state_has_a_dashboard_until_it_is_stopped(command, shop):
    await command("crawl", shop.url(), "--state", "crawl.db")
    serving = await command.start(
        "dashboard", "crawl.db", env={"ASYNCCRAWL_DASHBOARD_TOKEN": "a-token-of-my-own-choice"}
    )
    link, *answer = await page_at(serving)
    assert ("a-token-of-my-own-choice" in link, answer) == (True, [200, "text/html"])
    serving.terminate()
    assert (await command.finish(serving)).code == 0


async def test_a_port_that_is_taken_is_an_error_before_anything_is_fetched(command, shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        ran = await command("crawl", shop.url(), "--dashboard-port", port)
    assert (ran.code, port in ran.err, shop.hits) == (2, True, [])
