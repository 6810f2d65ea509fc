"""Starting, steering, ending and running again."""

import asyncio
import os
import signal

import aiohttp
import pytest
from aiohttp import web

from asynccrawl import Request, Spider
from tests.support import Collected, emit_and_follow, links, run_python, start_python, until


async def endless(request):
    await asyncio.sleep(0.005)
    n = int(request.path[1:] or 0)
    return links(f"/{2 * n + 1}", f"/{2 * n + 2}")


async def test_status_follows_the_run(serve):
    server = await serve({"*": endless})
    spider = Spider(emit_and_follow, server.url(), pipelines=[Collected()])
    assert spider.status == "new"
    run = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.pages > 5)
    assert spider.status == "running"
    with pytest.raises(RuntimeError, match="already running"):
        await spider.run()

    await spider.pause()
    assert spider.status == "paused"
    await asyncio.sleep(0.3)
    fetched = len(server.paths)
    await asyncio.sleep(0.1)
    assert len(server.paths) == fetched == spider.stats.pages

    spider.resume()
    await until(lambda: len(server.paths) > fetched)
    await spider.stop()
    assert spider.status == "stopped"
    assert (await run).reason == "stopped"


async def test_stop_drains_and_the_next_run_carries_on(serve, tmp_path):
    def parse(page):
        emit_and_follow(page)
        if page.url.endswith("/3"):
            spider.stop()

    server = await serve({"/": links(*(f"/{n}" for n in range(300))), "*": ""})
    spider = Spider(parse, server.url(), pipelines=[out := tmp_path / "out.jsonl"], concurrency=2)
    first = await spider.run()
    assert first.pages == len(server.paths) == len(out.read_text().splitlines())
    assert first.pending == 301 - first.pages > 0
    second = await spider.run()
    assert (second.pages, second.reason) == (first.pending, "finished")
    assert len(set(out.read_text().splitlines())) == len(out.read_text().splitlines()) == len(server.paths) == 301


async def test_a_processor_can_await_stop(serve):
    async def parse(page):
        emit_and_follow(page)
        await spider.stop()

    server = await serve({"*": endless})
    spider = Spider(parse, server.url(), pipelines=[Collected()])
    report = await spider.run()
    assert (report.pages, report.pending) == (1, 2)


async def test_a_finished_spider_fetches_only_what_was_added_or_is_revisited(serve, caplog):
    server = await serve({"*": ""})
    spider = Spider(emit_and_follow, server.url("/once"), pipelines=[Collected()])
    await spider.run()
    again = await spider.run()
    assert (again.pages, again.ok) == (0, True)
    assert "already finished" in caplog.text
    await spider.add(server.url("/added"))
    await spider.run()
    polling = Spider(emit_and_follow, Request(server.url("/list"), revisit=True), pipelines=[Collected()])
    await polling.run()
    await polling.run()
    assert server.paths == ["/once", "/added", "/list", "/list"]


async def test_keep_alive_waits_for_more(serve):
    server = await serve({"*": ""})
    spider = Spider(emit_and_follow, pipelines=[items := Collected()], keep_alive=True)
    run = asyncio.create_task(spider.run())
    for n in (1, 2):
        await asyncio.sleep(0.05)
        await spider.add(server.url(f"/{n}"))
        await until(lambda n=n: len(items) == n)
    assert not run.done()
    await spider.stop()
    assert (await run).pages == 2


async def test_a_stop_right_after_the_start_is_not_missed():
    spider = Spider(emit_and_follow, keep_alive=True)
    run = asyncio.create_task(spider.run())
    await spider.stop()
    assert (await run).reason == "stopped"
    run = asyncio.create_task(spider.run())
    await asyncio.create_task(spider.stop())
    assert (await run).reason == "stopped"


async def test_stop_does_not_wait_out_a_fetch_that_its_host_has_put_off(serve, monkeypatch):
    async def parse(page):
        await page.fetch("/later")

    monkeypatch.setattr("asynccrawl.engine.engine.TURNS_AWAITED_AFTER_STOP", 0.1)
    server = await serve({"/": "", "/later": lambda request: web.Response(status=429, headers={"Retry-After": "3000"})})
    spider = Spider(parse, server.url(), pipelines=[Collected()])
    run = asyncio.create_task(spider.run())
    await until(lambda: "/later" in server.paths)
    await asyncio.wait_for(spider.stop(), 10)
    report = await run
    assert (report.reason, report.pages, report.failed, report.pending) == ("stopped", 0, 0, 1)


async def test_a_cancelled_run_loses_and_doubles_nothing(serve):
    server = await serve({"/": links(*(f"/{n}" for n in range(400))), "*": ""})
    spider = Spider(emit_and_follow, server.url(), pipelines=[items := Collected()])
    for delay in (0, 0.001, 0.003, 0.01, 0.02, 0.03):
        run = asyncio.create_task(spider.run())
        await asyncio.sleep(delay)
        run.cancel()
        await asyncio.wait([run])
    await spider.run()
    assert len(items) == len(set(items.paths)) == 401


async def test_a_callers_session_stays_open(serve):
    server = await serve({"/": ""})
    async with aiohttp.ClientSession(headers={"X-Mine": "yes"}) as session:
        await Spider(emit_and_follow, server.url(), downloader=session, pipelines=[Collected()]).run()
        assert not session.closed
    assert server.hits[-1].headers["X-Mine"] == "yes"


async def test_items_are_live_and_come_at_the_consumers_pace(serve):
    server = await serve({"*": endless})
    spider = Spider(lambda page: page.follow(page.links()) or page.emit({"set": {1}}), server.url(), concurrency=2)
    async with spider.items() as items:
        async for item in items:
            assert item == {"set": {1}}
            await asyncio.sleep(0.5)
            ahead = len(server.paths)
            await asyncio.sleep(0.2)
            assert len(server.paths) == ahead < 30
            break
    assert spider.status == "stopped"
    assert items.report.reason == "stopped"


async def test_leaving_the_loop_stops_the_crawl_and_the_rest_comes_later(serve):
    server = await serve({"/": links(*(f"/{n}" for n in range(100))), "*": ""})
    spider = Spider(emit_and_follow, server.url())
    urls = []
    for leave_at in (10, 20):
        async for item in spider.items():
            urls.append(item["url"])
            if len(urls) == leave_at:
                break
    await until(lambda: spider.status == "stopped")
    urls += [item["url"] async for item in spider.items()]
    assert len(urls) == len(set(urls)) == 101


async def test_items_raises_what_ended_the_crawl():
    def seeds():
        raise OSError("no seeds today")
        yield

    with pytest.raises(OSError, match="no seeds"):
        async for _ in Spider(emit_and_follow, seeds()).items():
            pass


async def test_run_sync_inside_a_loop_says_what_to_do():
    with pytest.raises(RuntimeError, match=r"await spider\.run"):
        Spider(emit_and_follow).run_sync()


SCRIPT = """
    import sys
    from asynccrawl import Site, Spider

    def parse(page):
        page.emit({"url": page.url})
        page.follow(page.links())

    report = Spider(parse, sys.argv[1], pipelines="out.jsonl", executor=sys.argv[2]).run_sync()
    print(report.reason, report.pages, report.failed)
"""


@pytest.mark.parametrize("executor", ["thread", "process"])
async def test_ctrl_c_drains(serve, tmp_path, executor):
    server = await serve({"*": endless})
    process = await start_python(tmp_path, SCRIPT, server.url(), executor, start_new_session=True)
    await until(lambda: len(server.paths) > 20, 30)
    os.killpg(process.pid, signal.SIGINT)
    out, err = await process.communicate()
    assert out.decode().split() == ["stopped", str(len(server.paths)), "0"], err
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == len(server.paths)


async def test_a_second_ctrl_c_ends_at_once_with_what_was_done_written(serve, tmp_path):
    server = await serve({"/": links("/stuck"), "/stuck": lambda request: asyncio.sleep(60)})
    process = await start_python(tmp_path, SCRIPT, server.url(), "thread")
    await until(lambda: "/stuck" in server.paths, 30)
    process.send_signal(signal.SIGINT)
    assert b"Stopping" in await process.stderr.readline()
    process.send_signal(signal.SIGINT)
    _, err = await asyncio.wait_for(process.communicate(), 10)
    assert b"KeyboardInterrupt" in err
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 1


async def test_items_print_when_nothing_else_takes_them(serve, tmp_path):
    server = await serve({"/": ""})
    source = (
        "import sys, asynccrawl; asynccrawl.Spider(lambda p: p.emit({'t': '茶\\x9b\\x1b'}), sys.argv[1]).run_sync()"
    )
    assert await run_python(tmp_path, source, server.url()) == (0, '{"t":"茶\\u009b\\u001b"}\n', "")
