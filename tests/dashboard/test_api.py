import asyncio
import tempfile
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from asynccrawl import CrawlState, Request, Site, Spider, StateError
from asynccrawl.dashboard import monitor, seeds
from tests.servers import PASSWORD, QUOTED_PASSWORD
from tests.support import Collected, crawl, links, until


@pytest.fixture(params=["memory", "sqlite", "redis"])
def where(request, tmp_path):
    if request.param == "redis":
        return {"state": request.getfixturevalue("redis_url"), "name": "shop"}
    return {"state": tmp_path / "crawl.db"} if request.param == "sqlite" else {}


async def test_a_crawl_is_seen_and_steered(serve, start, watch, where):
    server = await serve({"/": links("/a", "/gone?token=hunter2", "/locked"), "/a": links(title="Tea"), "/locked": 403})
    spider = await start(**where)
    client = await watch(spider)
    assert await client.ask("POST", "/api/seeds", data=server.url()) == {"read": 1, "added": 1, "problem": None}

    seen = await client.overview(
        lambda seen: seen["state"] and seen["state"]["total"]["pages"] == 2 == seen["state"]["failures"]
    )
    counts = {"pages": 2, "items": 2, "failed": 2, "dropped": 0}
    assert seen["state"]["total"] == seen["state"]["today"] == counts
    assert seen["state"]["days"][-1] == {"date": str(datetime.now(UTC).date()), **counts}
    assert {one["cause"]: one["count"] for one in seen["state"]["causes"]} == {"HTTP 404": 1, "HTTP 403": 1}
    assert [(one["host"], one["pages"], one["errors"]) for one in seen["activity"]["hosts"]] == [(server.host, 2, 2)]
    assert seen["activity"]["items"][0]["fields"] == [["url", server.url("/a")], ["title", "Tea"]]
    assert (seen["status"], seen["alone"]) == ("running", True)

    (gone,) = (await client.ask("GET", "/api/failures?cause=HTTP 404"))["failures"]
    assert (gone["url"], gone["status"]) == (server.url("/gone?token=***"), 404)
    await client.ask("POST", "/api/pause")
    assert (await client.overview())["status"] == spider.status == "paused"
    server.routes["*"] = server.routes["/locked"] = "mended"
    assert await client.ask("POST", "/api/retry", json={"ids": [gone["id"]]}) == {"retried": 1}
    assert await client.ask("POST", "/api/retry", json={"cause": "HTTP 404"}) == {"retried": 0}
    assert await client.ask("POST", "/api/retry") == {"retried": 1}
    await client.overview(lambda seen: seen["state"]["pending"] == 2)
    assert len(server.paths) == 4
    await client.ask("POST", "/api/resume")
    await until(lambda: spider.stats.pages == 4)

    await client.ask("POST", "/api/stop")
    await client.overview(lambda seen: seen["status"] == "stopped")
    assert "not running" in (await client.ask("POST", "/api/pause", 409))["error"]


async def test_recurring_seeds_are_added_listed_and_removed(serve, start, watch, where):
    server = await serve({"*": "hi"})
    client = await watch(await start(**where))
    await client.ask("POST", "/api/seeds?every=3600&priority=7", data=f"{server.url('/news')}\n{server.url('/prices')}")
    assert (await client.ask("GET", "/api/recurring?limit=1"))["count"] == 2
    (news,) = (await client.ask("GET", "/api/recurring?containing=NEWS"))["recurring"]
    assert (news["url"], news["every"], news["priority"]) == (server.url("/news"), 3600, 7)
    assert await client.ask("DELETE", f"/api/recurring/{news['id']}") == {"removed": 1}
    assert [one["url"] for one in (await client.ask("GET", "/api/recurring"))["recurring"]] == [server.url("/prices")]


async def test_a_spreadsheets_file_is_read_and_its_bad_line_named(serve, start, watch, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    server, items = await serve({"*": "hi"}), Collected()
    spider = await start(processor=lambda page: page.emit(page.extra), pipelines=[items])
    client = await watch(spider)
    table = f"Name;URL\r\n龙井;{server.url('/a')}\r\nBad;nonsense\r\n\r\nAgain;{server.url('/a')}\r\n"
    answer = await client.ask("POST", "/api/seeds?name=../teas.csv", data=table.encode("utf-8-sig"))
    assert (answer["read"], answer["added"]) == (2, 1)
    assert answer["problem"].startswith("../teas.csv, line 3: 'nonsense' is not an absolute")
    await until(lambda: items == [{"Name": "龙井"}] and not list(tmp_path.iterdir()))


async def test_seeds_added_before_a_fresh_run_are_not_lost(serve, watch, tmp_path):
    server = await serve({"*": "hi"})
    await crawl([server.url("/old"), server.url("/older")], state=tmp_path / "crawl.db")
    spider = Spider(lambda page: None, state=tmp_path / "crawl.db", fresh=True)
    client = await watch(spider)
    assert (await client.overview())["state"]["total"]["pages"] == 2
    await client.ask("POST", "/api/seeds", data=server.url("/new"))
    assert (await spider.run()).pages == 1
    await client.overview(lambda seen: seen["state"]["total"]["pages"] == 1)


async def test_bad_input_is_named_and_changes_nothing(serve, start, watch, monkeypatch, caplog):
    monkeypatch.setattr(seeds, "MOST_BYTES", 1000)
    server = await serve({})
    spider = await start(server.url("/gone"))
    client = await watch(spider)
    await until(lambda: spider.stats.failed)
    for method, path, body, words in [
        ("POST", "/api/seeds", " \n", "holds no URL"),
        ("POST", "/api/seeds", "nonsense", "line 1"),
        ("POST", "/api/seeds", b"\x89PNG\r\n\x1a\n\0\0\xff", "The list"),
        ("POST", "/api/seeds", f"{server.url()}\n" * 100, "Split it"),
        ("POST", "/api/seeds?priority=high", server.url(), "priority"),
        ("POST", "/api/seeds?priority=99999999999", server.url(), "priority"),
        ("POST", "/api/seeds?every=0", server.url(), "every"),
        ("POST", "/api/seeds?every=nan", server.url(), "every"),
        ("POST", "/api/seeds?evry=5", server.url(), "evry"),
        ("POST", "/api/retry", '{"id": 1}', "`id`"),
        ("POST", "/api/retry", "{", "truncated"),
        ("POST", "/api/retry?cause=x", None, "as JSON"),
        ("GET", "/api/failures?limit=5000", None, "limit"),
        ("GET", "/api/failures?after=-1", None, "after"),
    ]:
        assert words in (await client.ask(method, path, 400, data=body))["error"]
    await client.ask("GET", "/api/stop", 405)
    summary = await spider.state.summary()
    assert (summary.pending, summary.failures, server.paths) == (0, 1, ["/gone"])
    assert "Traceback" not in caplog.text


async def test_a_large_item_is_cut_short_and_its_secrets_masked(serve, start, watch):
    item = {"text": "x" * 10**6, "link": "https://me:hunter2@a.test/", "mail": "mailto:me@a.test", "tags": ["a", None]}
    client = await watch(await start(processor=lambda page: page.emit(item | {f"n{n}": n for n in range(10)})))
    await client.ask("POST", "/api/seeds", data=(await serve({"/": "hi"})).url())
    (shown,) = (await client.overview(lambda seen: seen["activity"]["items"]))["activity"]["items"]
    values = [value for _, value in shown["fields"][:4]]
    assert values == ["x" * 240 + "…", "https://***@a.test/", "mailto:me@a.test", '["a",null]']
    assert shown["more"] == 6


async def test_a_state_alone_shows_what_it_knows_and_steers_its_crawl(serve, start, watch, tmp_path):
    server = await serve({"*": "hi"})
    spider = await start([server.url(f"/{n}") for n in range(900)], site=Site(delay=0.05), state=tmp_path / "crawl.db")
    await until(lambda: spider.stats.pages)
    client = await watch(CrawlState(tmp_path / "crawl.db"))
    seen = await client.overview(lambda seen: any(point[1] for point in seen["history"]))
    assert (seen["status"], seen["run"], seen["activity"]) == ("running", None, None)
    assert [one["host"] for one in seen["state"]["backlogs"]] == [server.host]
    secret = await client.ask("POST", "/api/seeds", 400, data=f"http://me:hunter2@{server.host}/")
    assert "password" in secret["error"] and "hunter2" not in secret["error"]
    for order, status in [("pause", "paused"), ("resume", "running"), ("stop", "stopped")]:
        await client.ask("POST", f"/api/{order}")
        await client.overview(lambda seen, status=status: seen["status"] == spider.status == status)
    await client.ask("POST", "/api/stop", 409)


async def test_a_slow_state_is_asked_once_and_keeps_nobody_waiting(start, watch, monkeypatch):
    asked, free, summary = [], asyncio.Event(), CrawlState.summary

    async def slow(self, **options):
        asked.append(self)
        await free.wait()
        return await summary(self, **options)

    monkeypatch.setattr(CrawlState, "summary", slow)
    client = await watch(await start())
    for _ in range(2):
        answers = await asyncio.gather(*(client.ask("GET", "/api/overview") for _ in range(20)))
        assert {(answer["status"], answer["state"]) for answer in answers} == {("running", None)}
    free.set()
    await client.overview()
    await asyncio.sleep(1)
    assert (await client.overview())["state"]["age"] > 1
    assert len(asked) == 1


async def test_a_state_that_is_away_is_said_to_be_and_its_last_figures_stay(start, watch, monkeypatch):
    async def away(self, **options):
        raise StateError("redis://:hunter2@127.0.0.1/0 does not answer")

    client = await watch(await start())
    await client.overview()
    with monkeypatch.context() as patch:
        patch.setattr(CrawlState, "summary", away)
        seen = await client.overview(lambda seen: seen["state_error"])
        assert seen["state"] and seen["state_error"] == "redis://***@127.0.0.1/0 does not answer"
        text = await client.ask("GET", "/metrics")
        assert "asynccrawl_state_up 0\n" in text and "asynccrawl_pending" not in text
    await client.overview(lambda seen: not seen["state_error"])


async def test_it_outlasts_a_restart_of_redis(serve, watch, own_redis):
    redis, server = own_redis("--appendonly", "yes", "--appendfsync", "always"), await serve({"*": "hi"})
    await crawl(server.url(), state=redis.url, name="shop")
    client = await watch(CrawlState(redis.url, name="shop"))
    await client.ask("POST", "/api/seeds", data=server.url("/before"))
    await client.overview()
    redis.stop()
    seen = await client.overview(lambda seen: seen["state_error"])
    assert seen["status"] == "unknown" and PASSWORD not in str(seen) and QUOTED_PASSWORD not in str(seen)
    redis.start()
    await client.overview(lambda seen: seen["status"] == "stopped")
    assert (await client.ask("POST", "/api/seeds", data=server.url("/after")))["added"] == 1
    await client.overview(lambda seen: seen["state"]["pending"] == 2)


def test_history_is_rates_and_does_not_jump_between_runs(monkeypatch):
    history, first, second = monitor.History(2), object(), object()
    for now, source, pages in [(0, first, 0), (1, first, 5), (3, first, 25), (4, second, 9000), (5, second, 9007)]:
        monkeypatch.setattr(monitor, "monotonic", lambda now=now: now)
        history.note(source, pages, 3 * pages)
    assert [point[1:] for point in history.points] == [(10, 30), (7, 21)]


async def test_prometheus_reads_the_metrics(serve, start, watch):
    server = await serve({"/": links("/gone", "/" + "x" * 9000), "/later": "hi"})
    spider = await start([server.url(), Request(server.url("/later"), delay=600)])
    await until(lambda: spider.stats.failed)
    client = await watch(spider)
    families = list(text_string_to_metric_families(await client.ask("GET", "/metrics")))
    assert client.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert {family.type for family in families} == {"counter", "gauge"}
    found = {
        " ".join([sample.name.removeprefix("asynccrawl_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }
    expected = {
        "pages_total": 1,
        "failures": 1,
        "pending": 1,
        "nodes": 1,
        "status running": 1,
        "status paused": 0,
        "run_responses_total 404": 1,
        "run_dropped_total url_length": 1,
        "queue_limit downloads": 64,
        "bottleneck hosts": 1,
    }
    assert {name: found[name] for name in expected} == expected
