"""A crawl's state as its user meets it, in memory and in a file."""

import asyncio
import os
import sqlite3
import stat
import threading
from contextlib import closing

import pytest
from aiohttp import web

from asynccrawl import BloomFilter, CrawlState, Request, Scheduler, Site, Spider, Sql, StateError
from tests.support import HASTY, Collected, crawl, emit_and_follow, links, run_python, until

SITE = {"/": links("/a", "/b"), "/a": links("/"), "/b": links("/a")}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "crawl.db"


@pytest.fixture(params=["memory", "file"])
def state(request, db):
    """The arguments for spiders that share one state."""
    return {"state": db} if request.param == "file" else {"scheduler": Scheduler()}


class Table:
    def __init__(self, *values):
        self._values = values

    async def values(self, field):
        for value in self._values:
            if isinstance(value, Exception):
                raise value
            yield [value]


async def test_a_second_run_on_finished_state_says_so_and_fresh_starts_again(serve, state, caplog):
    server = await serve(SITE)
    await crawl(server.url(), **state)
    report, items = await crawl(server.url(), **state)
    assert (report.ok, report.pages, items, len(server.paths)) == (True, 0, [], 3)
    assert "already finished" in caplog.text
    assert "fresh=True" in caplog.text
    _, items = await crawl(server.url(), fresh=True, **state)
    assert sorted(items.paths) == ["/", "/a", "/b"]


async def test_fresh_keeps_the_old_crawl_if_an_output_refuses(serve, db, tmp_path):
    server = await serve(SITE)
    options = {"state": db, "pipelines": [tmp_path / "out.jsonl"]}
    await Spider(emit_and_follow, server.url(), max_pages=1, **options).run()
    with pytest.raises(FileExistsError, match="overwrite"):
        await Spider(emit_and_follow, server.url(), fresh=True, **options).run()
    assert (await Spider(emit_and_follow, server.url(), **options).run()).pages == 2


async def test_a_page_of_100_000_links_passes_queues_of_one_and_max_pages_is_exact(serve, db):
    server = await serve({"*": "page"})

    def parse(page):
        if page.request.depth == 0:
            page.follow([f"/{number}" for number in range(100_000)])

    report, _ = await crawl(server.url(), parse, state=db, queue_size=1, concurrency=10, max_pages=5)
    assert (report.pages, report.pending, report.reason, len(server.paths)) == (5, 99_996, "max_pages", 5)


async def test_the_counts_add_up_and_a_failed_page_leaves_nothing(serve, state):
    server = await serve({"/": links("/bad", "/404", "/no", "/a"), "/bad": links("/b"), "/a": "a", "/b": "b"})
    server.routes["/robots.txt"] = "User-agent: *\nDisallow: /no"

    def parse(page):
        emit_and_follow(page)
        if page.url.endswith("bad"):
            raise ValueError("half of a pair: \ud800")

    spider = Spider(parse, server.url(), pipelines=[items := Collected()], **state)
    report = await spider.run()
    assert sorted(items.paths) == ["/", "/a"]
    assert (report.pages, report.failed, report.dropped, spider.stats.requests) == (2, 2, {"robots": 1}, 5)
    total = (await spider.state.summary()).total
    assert (total.pages, total.items, total.failed, total.dropped) == (2, 2, 2, 1)
    assert {failure.url for failure in await spider.state.failures()} == {server.url("/bad"), server.url("/404")}


async def test_failures_are_retried_after_the_site_is_mended(serve, state):
    server = await serve({"/": links("/a?token=secret"), "/a": 500})
    spider = Spider(emit_and_follow, server.url(), site=HASTY, pipelines=[Collected()], **state)
    await spider.run()
    [failure] = await spider.state.failures()
    assert "secret" not in repr(failure)
    server.routes["/a"] = "mended"
    assert await spider.state.retry(cause=failure.cause) == 1
    report, items = await crawl((), **state)
    assert (report.ok, items.paths) == (True, ["/a?token=secret"])


async def test_cookies_and_the_users_origins_survive_a_restart(serve, state):
    home = web.Response(text=links("/a"), content_type="text/html", headers={"Set-Cookie": "session=1"})
    server = await serve({"/": lambda _: home, "/a": "a"})
    await crawl(server.url(), max_pages=1, **state)
    _, items = await crawl((), site=Site(headers={"X-Api-Key": "k"}), **state)
    assert items.paths == ["/a"]
    assert (server.hits[-1].headers["Cookie"], server.hits[-1].headers["X-Api-Key"]) == ("session=1", "k")


async def test_a_login_before_the_run_wins_over_the_states_older_cookie(serve, state):
    server = await serve({"*": lambda request: web.Response(headers={"Set-Cookie": f"session={request.path[1:]}"})})
    await crawl(server.url("/old"), lambda page: None, **state)
    spider = Spider(lambda page: None, server.url("/page"), **state)
    await spider.fetch(server.url("/new"))
    await spider.run()
    assert server.hits[-1].headers["Cookie"] == "session=new"


async def test_a_list_is_polled_across_restarts_and_each_article_fetched_once(serve, state):
    server = await serve({"/": links("/1"), "*": "article"})
    for articles in (["/1"], ["/1", "/2"]):
        server.routes["/"] = links(*articles)
        server.hits.clear()
        spider = Spider(emit_and_follow, Request(server.url(), every=0.02), pipelines=[Collected()], **state)
        run = asyncio.create_task(spider.run())
        await until(lambda last=articles[-1]: server.paths.count("/") >= 3 and last in server.paths)
        assert [path for path in server.paths if path != "/"] == articles[-1:]
        if len(articles) == 1:
            await spider.stop()
            assert (await run).pending == 1
    assert await spider.state.remove_recurring(server.url()) == 1
    assert (await run).reason == "finished"


async def test_a_revisit_seed_is_not_fetched_again_until_a_run_has_ended(serve, state):
    server = await serve({"*": ""})
    seed = Request(server.url(), revisit=True)
    spider = Spider(emit_and_follow, seed, keep_alive=True, pipelines=[items := Collected()], **state)
    run = asyncio.create_task(spider.run())
    await until(lambda: items)
    await spider.stop()
    await run
    assert [(await crawl(seed, **state))[0].pages for _ in range(3)] == [0, 1, 1]


async def test_a_revisit_that_is_asked_for_while_the_page_is_in_flight_is_made(serve, state):
    server = await serve({"*": ""})
    spider = Spider(emit_and_follow, Request(server.url(), revisit=True), **state)
    async for item in spider.items():
        if len(server.paths) < 3:
            await spider.add([item["url"]] * 2, revisit=True)
    assert len(server.paths) == 3


async def test_a_waiting_crawl_takes_up_what_is_added_to_its_state(serve, state):
    server = await serve(SITE)
    spider = Spider(emit_and_follow, keep_alive=True, pipelines=[items := Collected()], **state)
    run = asyncio.create_task(spider.run())
    await asyncio.sleep(0.05)
    assert await spider.state.add([server.url(), server.url()], label="x") == 1
    await until(lambda: len(items) == 3)
    await spider.stop()
    assert (await run).ok


async def test_another_process_steers_a_running_crawl_and_cannot_crawl_its_file(serve, db, tmp_path):
    server, other = await serve({"/": 404}), await serve({"/new": "new"})
    spider = Spider(emit_and_follow, server.url(), state=db, keep_alive=True, pipelines=[items := Collected()])
    run = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.failed)
    server.routes["/"] = "mended"
    script = """
        import asyncio, sys
        from asynccrawl import CrawlState, Spider
        async def main():
            async with CrawlState("crawl.db") as state:
                print((await state.summary()).running, await state.retry(), await state.add(sys.argv[1]))
            await Spider(print, state="crawl.db", fresh=True).run()
        asyncio.run(main())
    """
    code, out, err = await run_python(tmp_path, script, other.url("/new"))
    assert (code, out) == (1, "True 1 1\n")
    assert f"Another crawl is running on {db}" in err
    await until(lambda: len(items) == 2)
    await spider.stop()
    await run
    assert sorted(items.paths) == ["/", "/new"]


async def test_a_second_crawl_in_one_process_is_refused_under_any_name_of_the_file(db, tmp_path):
    spider = Spider(print, state=db, keep_alive=True)
    run = asyncio.create_task(spider.run())
    while not (await spider.state.summary()).running:
        await asyncio.sleep(0.01)
    (tmp_path / "link.db").symlink_to(db)
    with pytest.raises(StateError, match="Another crawl"):
        await Spider(print, state=tmp_path / "link.db").run()
    assert (await spider.state.summary()).running
    await spider.stop()
    await run


def emit_articles(page):
    for name in page.text.split():
        page.emit({"id": name} if name != "-" else {"note": "no id"})


async def test_unique_saves_an_item_once_across_pages_and_runs(serve, state, caplog):
    server = await serve({"/1": "a b a -", "/2": "b c -", "/3": "c d"})
    report, items = await crawl([server.url("/1"), server.url("/2")], emit_articles, unique="id", **state)
    assert sorted(item.get("id", "-") for item in items) == ["-", "-", "a", "b", "c"]
    assert report.items == 5
    assert caplog.text.count("has no 'id'") == 1
    assert (await crawl(server.url("/3"), emit_articles, unique="id", **state))[1] == [{"id": "d"}]


async def test_unique_applies_to_items_and_to_what_functions_return(serve, state):
    server = await serve({"/1": "a A", "/2": "a b", "/3": "B c"})
    options = {"unique": "id", "pipelines": [lambda item: {"id": item["id"].lower()}], **state}
    for paths, expected in ((["/1", "/2"], ["a", "b"]), (["/3"], ["c"])):
        spider = Spider(emit_articles, list(map(server.url, paths)), **options)
        assert sorted([item["id"] async for item in spider.items()]) == expected
        assert spider.stats.items == len(expected)


async def test_a_lost_state_is_warmed_from_a_table_and_rebuilt_when_rows_are_deleted(serve, state):
    server = await serve(SITE)
    seed, home, a, b = Request(server.url(), revisit=True), *map(server.url, ("/", "/a", "/b"))
    spider = Spider(emit_and_follow, seed, unique="url", pipelines=[items := Collected()], **state)
    assert await spider.state.warm_urls(Table(home, a + "#top", None)) == 2
    assert await spider.state.warm_items(Table(home, a), "url") == 2
    await spider.run()
    assert (server.paths, items.paths) == (["/", "/b"], ["/b"])
    await spider.state.warm_urls(Table(home, b), rebuild=True)
    await spider.state.warm_items(Table(home, b), "url", rebuild=True)
    await spider.run()
    assert (server.paths[2:], items.paths) == (["/", "/a"], ["/b", "/a"])


async def test_a_new_state_warmed_from_a_sql_output_saves_no_row_twice(serve, db, tmp_path):
    server = await serve({"/1": "a b", "/2": "b c"})
    table = Sql(f"sqlite:///{tmp_path}/items.db")
    await Spider(emit_articles, server.url("/1"), pipelines=[table]).run()
    spider = Spider(emit_articles, server.url("/2"), state=db, unique="id", pipelines=[table])
    assert await spider.state.warm_items(table, "id") == 2
    await spider.run()
    assert sorted([value async for values in table.values("id") for value in values]) == ["a", "b", "c"]


@pytest.mark.parametrize("trouble", [ConnectionError("away"), "A title"])
async def test_a_table_that_is_away_or_a_wrong_field_forgets_nothing(serve, state, trouble):
    server = await serve(SITE)
    spider = Spider(emit_and_follow, server.url(), pipelines=[Collected()], **state)
    await spider.run()
    with pytest.raises((ConnectionError, ValueError), match=r"away|not an absolute URL"):
        await spider.state.warm_urls(Table(trouble), rebuild=True)
    assert (await spider.run()).pages == 0


async def test_a_bloom_filter_is_saved_replaces_its_log_and_must_be_asked_for_again(serve, db, monkeypatch):
    monkeypatch.setattr("asynccrawl.scheduler.sqlite.keys._LEAST_LOGGED", 10)
    server = await serve({"*": lambda request: links("/0", f"/{min(int(request.path[1:]) + 1, 39)}")})
    await crawl(server.url("/0"), state=db, max_pages=3)
    for _ in range(2):
        await crawl(server.url("/0"), scheduler=Scheduler(db, seen=BloomFilter(8)), max_pages=25)
    assert server.paths == [f"/{number}" for number in range(40)]
    with closing(sqlite3.connect(db)) as raw:
        assert raw.execute("SELECT count(*) FROM seen_log").fetchone()[0] <= 10
    assert await CrawlState(db).add([server.url("/1"), server.url("/39"), server.url("/40")]) == 1
    with pytest.raises(StateError, match=r"seen=BloomFilter\(8, 1e-06\)"):
        await crawl(server.url("/0"), state=db)


async def test_only_its_owner_can_read_a_state_and_a_run_leaves_one_file_and_no_thread(serve, db):
    server, modes, threads = await serve(SITE), {}, threading.active_count()

    def parse(page):
        modes.update({path.name: stat.S_IMODE(path.stat().st_mode) for path in db.parent.iterdir()})

    db.touch(0o644)
    await crawl(server.url(), parse, state=db)
    assert modes == dict.fromkeys(["crawl.db", "crawl.db-lock", "crawl.db-shm", "crawl.db-wal"], 0o600)
    assert os.listdir(db.parent) == ["crawl.db"]
    assert threading.active_count() <= threads


async def test_a_state_that_was_copied_with_a_wider_mode_is_made_private_again(db):
    await crawl((), state=db)
    db.chmod(0o666)
    with closing(sqlite3.connect(db)) as raw:
        raw.execute("SELECT * FROM header")  # which makes the side files, with that mode
        db.with_name("crawl.db-lock").touch(0o644)
        await CrawlState(db).summary()
        assert [stat.S_IMODE(path.stat().st_mode) for path in db.parent.iterdir()] == [0o600] * 4


@pytest.mark.parametrize("kind", ["newer", "foreign", "text"])
async def test_a_file_that_is_not_ours_to_read_is_refused_untouched(db, kind):
    if kind == "newer":
        await crawl((), state=db)
    if kind == "text":
        db.write_text('{"url": "https://example.org/"}\n' * 50)
    else:
        with closing(sqlite3.connect(db)) as raw:
            raw.execute("PRAGMA user_version = 2" if kind == "newer" else "CREATE TABLE items (url)")
    before = db.read_bytes(), db.stat().st_mode
    for attempt in (crawl((), state=db, fresh=True), CrawlState(db).summary()):
        with pytest.raises(StateError, match="has format 2" if kind == "newer" else "is not a crawl's state"):
            await attempt
    assert (db.read_bytes(), db.stat().st_mode) == before
    assert os.listdir(db.parent) == ["crawl.db"]


async def test_a_damaged_state_is_named_with_what_to_do(db):
    await crawl((), state=db)
    with closing(sqlite3.connect(db, isolation_level=None)) as raw:
        raw.execute("UPDATE header SET data = x'c1'")
    for attempt in (crawl((), state=db), CrawlState(db).summary()):
        with pytest.raises(StateError, match=r"crawl\.db cannot be used.*Restore it"):
            await attempt


async def test_a_run_that_is_cancelled_as_it_opens_frees_the_file(db):
    for turns in range(1, 6):
        run = asyncio.create_task(Spider(print, state=db, keep_alive=True).run())
        for _ in range(turns):
            await asyncio.sleep(0)
        run.cancel()
        await asyncio.wait([run])
    assert (await crawl((), state=db))[0].reason == "finished"


async def test_mistakes_get_clear_errors(db, tmp_path):
    with pytest.raises(StateError, match="no state at"):
        await CrawlState(db).summary()
    assert not db.exists()
    for wrong in ("", ":memory:", tmp_path, "mysql://me:secret@host/db"):
        with pytest.raises(ValueError, match="state must be") as raised:
            Spider(print, state=wrong)
        assert "secret" not in str(raised.value)
    with pytest.raises(ValueError, match=r"\*\*\*@.*Site\(auth"):
        await CrawlState(db, create=True).add("https://me:secret@example.org/")
    await crawl((), state=db, name="news")
    with pytest.raises(StateError, match="'news'"):
        await crawl((), state=db, name="shop")
