"""One bad page costs that page only, wherever the processor runs."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

from asynccrawl import Spider
from tests.support import crawl, emit_and_follow, links, run_python, start_python, until


@pytest.fixture(params=["thread", "process", "lent threads", "lent processes", "loop"])
def running_on(request):
    """Gives the options that run a plain processor on each executor."""

    def on_the_loop(processor):
        async def run(page):
            return processor(page)

        return {"processor": run}

    if request.param.startswith("lent"):
        spawn = multiprocessing.get_context("spawn")
        with ThreadPoolExecutor(2) if request.param == "lent threads" else ProcessPoolExecutor(2, spawn) as pool:
            yield lambda processor: {"processor": processor, "executor": pool}
            assert pool.submit(int, "7").result() == 7
    elif request.param == "loop":
        yield on_the_loop
    else:
        yield lambda processor: {"processor": processor, "executor": request.param}


@pytest.fixture
async def hub(serve):
    return await serve({"/": links(*(f"/{n}" for n in range(60))), "*": links()})


def misbehaving(misdeed):
    def parse(page):
        page.emit({"url": page.url})
        page.follow(page.links())
        if page.url.endswith("/40"):
            return misdeed()
        return None

    return parse


def assert_only_page_40_failed(report, items, cause):
    assert sorted(items.paths) == sorted(["/", *(f"/{n}" for n in range(60) if n != 40)])
    [failure] = report.failures
    assert failure.url.endswith("/40")
    assert cause in failure.cause


async def test_a_page_that_raises_fails_alone_with_the_users_traceback(hub, running_on):
    class Unpicklable(Exception):
        def __init__(self, a, b):
            self.lock = threading.Lock()

    def users_own_function():
        raise Unpicklable(1, 2)

    report, items = await crawl(hub.url(), **running_on(misbehaving(users_own_function)))
    assert_only_page_40_failed(report, items, "Unpicklable")
    assert "in users_own_function" in report.failures[0].traceback


async def test_sys_exit_fails_one_page(hub, running_on):
    def leave():
        raise SystemExit(3)

    assert_only_page_40_failed(*await crawl(hub.url(), **running_on(misbehaving(leave))), "SystemExit")


@pytest.mark.parametrize("value", [{"an": "item"}, [], (n for n in ())])
async def test_returning_a_value_points_to_emit(hub, value):
    assert_only_page_40_failed(*await crawl(hub.url(), misbehaving(lambda: value)), "page.emit")


async def test_the_page_is_the_same_everywhere(serve, running_on):
    def parse(page):
        page.emit({"type": page.headers["content-type"], "status": page.status, "text": page.text})

    server = await serve({"/": "茶"})
    _, items = await crawl(server.url(), **running_on(parse))
    assert items == [{"type": "text/html; charset=utf-8", "status": 200, "text": "茶"}]


async def test_a_hung_thread_is_left_behind_and_replaced(hub, caplog):
    release = threading.Event()
    report, items = await crawl(hub.url(), misbehaving(lambda: release.wait() and None), process_timeout=1, workers=1)
    release.set()
    assert_only_page_40_failed(report, items, "process_timeout=1 s")
    assert "thread is stuck" in caplog.text


async def test_a_hung_coroutine_is_cancelled(hub):
    async def parse(page):
        await (misbehaving(lambda: asyncio.sleep(60))(page) or asyncio.sleep(0))

    assert_only_page_40_failed(*await crawl(hub.url(), parse, process_timeout=1), "process_timeout=1 s")


@pytest.mark.parametrize(
    ("misdeed", "cause"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"),
        (lambda: os._exit(7), "code 7"),
        (lambda: time.sleep(60), "process_timeout"),
    ],
)
async def test_a_worker_that_dies_or_hangs_costs_one_page(hub, misdeed, cause):
    report, items = await crawl(hub.url(), misbehaving(misdeed), executor="process", workers=1, process_timeout=1.5)
    assert_only_page_40_failed(report, items, cause)


def die_once(mark):
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)


async def test_a_worker_that_is_killed_once_costs_no_page(hub, tmp_path, caplog):
    report, items = await crawl(hub.url(), misbehaving(lambda: die_once(tmp_path / "died")), executor="process")
    assert (report.pages, report.failed, len(items)) == (61, 0, 61)
    assert "was killed by signal 9" in caplog.text


class OnLoading:
    """A processor that calls `function` in each worker that loads it."""

    def __init__(self, function):
        self.function = function

    def __reduce__(self):
        return (lambda function: function() or (lambda page: page.follow(page.links()))), (self.function,)

    def __call__(self, page):
        raise AssertionError("only its copy runs")


async def test_a_worker_that_is_killed_as_it_starts_is_replaced(hub, tmp_path):
    report, _ = await crawl(hub.url(), OnLoading(lambda: die_once(tmp_path / "died")), executor="process", workers=1)
    assert (tmp_path / "died").exists()
    assert (report.pages, report.failed) == (61, 0)


async def test_a_worker_that_can_never_start_ends_the_run(hub):
    with pytest.raises(RuntimeError, match="could not load the processor: it exited with code 7"):
        await crawl(hub.url(), OnLoading(lambda: os._exit(7)), executor="process", workers=1)


async def test_the_deadline_is_for_each_page_and_not_its_batch(hub):
    def parse(page):
        page.follow(page.links())
        time.sleep(0.4 if page.url[-2:] in ("50", "51", "52", "53", "54") else 0)

    for executor in ("thread", "process"):
        report, _ = await crawl(hub.url(), parse, executor=executor, workers=1, process_timeout=1.2)
        assert (report.pages, report.failed) == (61, 0)


async def test_waiting_for_a_fetch_does_not_count_against_the_deadline(serve):
    async def slow(request):
        await asyncio.sleep(0.8)
        return "late"

    async def parse(page):
        page.emit({"text": (await page.fetch("/slow")).text})

    server = await serve({"/": "", "/slow": slow})
    assert (await crawl(server.url(), parse, process_timeout=0.4, concurrency=1))[1] == [{"text": "late"}]


async def test_a_workers_log_records_reach_the_parent(serve, caplog):
    server = await serve({"/": ""})
    with caplog.at_level(logging.INFO, "shop"):
        await crawl(server.url(), lambda page: logging.getLogger("shop").info("%d%% done", 100), executor="process")
    [record] = [record for record in caplog.records if record.name == "shop"]
    assert (record.getMessage(), record.process == os.getpid()) == ("100% done", False)


async def test_a_processor_that_cannot_be_shipped_says_why():
    lock = threading.Lock()
    with pytest.raises(TypeError, match='executor="thread"'):
        await Spider(lambda page: lock.locked() and None, "http://127.0.0.1:1/", executor="process").run()


async def test_a_script_needs_no_main_guard_and_gets_its_own_classes_back(serve, tmp_path):
    source = """
        import sys
        from dataclasses import dataclass
        from asynccrawl import Spider

        @dataclass
        class Row:
            text: str

        print("started")
        check = lambda row: print(type(row) is Row, row)
        Spider(lambda page: page.emit(Row(page.text)), sys.argv[1], executor="process", pipelines=[check]).run_sync()
    """
    server = await serve({"/": "tea"})
    assert await run_python(tmp_path, source, server.url()) == (0, "started\nTrue Row(text='tea')\n", "")


async def test_no_worker_outlives_a_killed_parent(serve, tmp_path):
    source = """
        import re, sys
        from asynccrawl import Spider

        def parse(page):
            print("stuck", flush=True)
            re.match("(a+)+b", "a" * 100)

        Spider(parse, sys.argv[1], executor="process", workers=2).run_sync()
    """
    server = await serve({"/": ""})
    parent = await start_python(tmp_path, source, server.url())
    await parent.stdout.readline()
    workers = psutil.Process(parent.pid).children()
    assert len(workers) == 2
    parent.kill()
    await until(lambda: not any(map(is_alive, workers)))
    await parent.communicate()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Odd(float):
    """As NumPy's floats are."""


@pytest.mark.parametrize("executor", ["thread", "process"])
@pytest.mark.parametrize(
    ("misdeed", "cause"),
    [
        (lambda page: page.fail("half \ud83d"), r"half \ud83d"),
        (lambda page: page.retry("half \ud83d"), r"half \ud83d"),
        (lambda page: page.follow("/next", label="half \ud83d"), "label cannot be stored"),
        (lambda page: page.follow("/next", delay=Odd(1)), "delay cannot be stored"),
    ],
)
async def test_a_value_that_cannot_be_sent_or_stored_costs_its_own_page_only(hub, executor, misdeed, cause):
    def parse(page):
        emit_and_follow(page)
        if page.url.endswith("/40"):
            misdeed(page)

    assert_only_page_40_failed(*await crawl(hub.url(), parse, executor=executor, workers=1), cause)


async def test_a_log_record_with_odd_values_costs_no_page(serve, caplog):
    def parse(page):
        logging.getLogger("shop").warning("odd", extra={"title": "half \ud83d", "serial": 2**70, 404: 1})

    report, _ = await crawl((await serve({"/": ""})).url(), parse, executor="process", workers=1)
    [record] = caplog.records
    assert (report.pages, record.title, record.serial) == (1, r"half \ud83d", str(2**70))
