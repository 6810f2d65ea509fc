"""The news monitor from end to end: a master and two workers, on real Redis, MariaDB and OpenSearch."""

import asyncio
import os
import sys
from datetime import datetime

import pytest

from tests.support import ROOT, links, until

TEXT = "The council met on Tuesday, and agreed after a long debate to repair the old bridge before the winter."


def article(server, name):
    return f"""<title>{name} reopens - Daily Tea</title><link rel="canonical" href="{server.url("/" + name)}">
        <meta property="og:site_name" content="Daily Tea"><meta name="author" content="Local Desk">
        <meta property="article:published_time" content="2026-03-01T16:00:00+08:00">
        <article><h1>{name} reopens</h1><p>{TEXT}<p>Work on the {name} starts in May and takes a month.</article>"""


def list_page(*paths):
    return f"<nav>{links('/about')}</nav><main>{links(*paths)}</main>"


@pytest.fixture
async def start(tmp_path):
    nodes = []

    async def start(*arguments, **environment):
        with (tmp_path / "log").open("ab") as log:
            command = sys.executable, ROOT / "examples/news_monitor.py", *arguments
            options = {"cwd": tmp_path, "env": os.environ | environment, "stdout": log, "stderr": log}
            nodes.append(await asyncio.create_subprocess_exec(*command, **options))
        return nodes[-1]

    yield start
    for node in nodes:
        if node.returncode is None:
            node.kill()
        await node.wait()
    print((tmp_path / "log").read_text())


@pytest.mark.timeout(400)
async def test_each_article_is_saved_once_in_both_places(serve, start, tmp_path, redis_url, mariadb, opensearch):
    server = await serve({"/city": list_page("/Bridge"), "/sport": list_page("/Pool", "/Bridge?from=sport")})
    server.routes |= {f"/{name}": article(server, name) for name in ("Bridge", "Pool", "Library", "Theatre")}
    (tmp_path / "lists.csv").write_text(f"url,links\n{server.url('/city')},main\n")
    await mariadb.query("CREATE TABLE list_pages (url TEXT, links TEXT)")
    await mariadb.query(f"INSERT INTO list_pages VALUES ('{server.url('/sport')}', 'main')")

    async def saved(*names):
        """The rows and the documents, once both are exactly those of these articles."""
        wanted = sorted(server.url("/" + name) for name in names)
        async with asyncio.timeout(60):
            while True:
                assert all(node.returncode is None for node in nodes)
                if await mariadb.query("SHOW TABLES LIKE 'articles'"):
                    rows = await mariadb.query("SELECT * FROM articles ORDER BY url")
                    documents = sorted((await opensearch.documents()).values(), key=lambda found: found["url"])
                    if [row["url"] for row in rows] == [found["url"] for found in documents] == wanted:
                        return rows, documents
                await asyncio.sleep(0.1)

    nodes = [await start("worker", NEWS_REDIS=redis_url) for _ in range(2)]
    places = {"NEWS_REDIS": redis_url, "NEWS_MYSQL": mariadb.url, "NEWS_INDEX": opensearch.url}
    nodes.append(await start("master", "lists.csv", "0.3", **places))
    rows, documents = await saved("Bridge", "Pool")
    for found in rows[0], documents[0]:
        assert (found["title"], found["author"], found["source"]) == ("Bridge reopens", "Local Desk", "Daily Tea")
        assert TEXT in found["body"]
        assert found["fetched_at"]
    assert rows[0]["published_at"] == datetime(2026, 3, 1, 8)
    assert documents[0]["published_at"] == "2026-03-01T16:00:00+08:00"

    server.routes["/city"] = list_page("/Library", "/Bridge")
    await saved("Bridge", "Pool", "Library")

    server.routes["/arts"] = list_page("/Theatre")
    await mariadb.query(f"INSERT INTO list_pages VALUES ('{server.url('/arts')}', 'main')")
    await until(lambda: server.paths.count("/arts") >= 3, timeout=60)
    later_rows, _ = await saved("Bridge", "Pool", "Library", "Theatre")
    assert later_rows[0] == rows[0]
    fetched = [path for path in server.paths if path not in ("/city", "/sport", "/arts")]
    assert sorted(fetched) == ["/Bridge", "/Bridge?from=sport", "/Library", "/Pool", "/Theatre"]

    for node in nodes:
        node.terminate()
        await node.wait()
    log = (tmp_path / "log").read_text()
    assert (log.count("stopped: "), log.count(" 0 failed"), "Traceback" in log) == (3, 3, False)
