"""Retries, delays and hosts in trouble."""

import asyncio
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from aiohttp import web

from asynccrawl import Request, Site, Spider
from asynccrawl.downloader.health import backoff
from tests.downloader.servers import CLOSE, cause, http, keep, texts
from tests.support import crawl, free_port, until


def urls(server, count):
    return [server.url(f"/{number}") for number in range(count)]


@pytest.mark.parametrize(("status", "attempts"), [(408, 4), (429, 4), (500, 4), (503, 4), (404, 1), (304, 1), (501, 1)])
async def test_only_passing_statuses_are_retried(serve, status, attempts):
    server = await serve({"/": status})
    report, _ = await crawl(server.url())
    assert (report.failures[0].status, len(server.paths)) == (status, attempts)


async def test_retries_wait_longer_each_time_and_use_a_fresh_connection(raw):
    answers, times = iter([http(status=b"500 Oops")] * 3 + [http(b"at last")]), []
    server = await raw({"/": lambda *_: times.append(time.monotonic()) or next(answers)})
    assert await texts(server.url(), site=Site(backoff=0.05)) == ["at last"]
    assert all(b - a >= 0.045 * 2**index for index, (a, b) in enumerate(pairwise(times)))
    assert server.connections == 4


def test_backoff_has_jitter_and_a_ceiling():
    waits = {backoff(Site(), 99) for _ in range(20)}
    assert len(waits) > 1
    assert 20 <= min(waits) <= max(waits) <= 25


@pytest.mark.parametrize("answer", [[CLOSE], http(status=b"503 Busy"), [9]])
@pytest.mark.parametrize(("idempotent", "attempts"), [(None, 1), (True, 2)])
async def test_a_post_that_was_sent_is_repeated_only_if_asked(raw, answer, idempotent, attempts):
    server = await raw({"/": answer})
    site = Site(retries=1, backoff=0, timeout=0.5, robots=False)
    await cause(Request(server.url(), body="x", idempotent=idempotent), site=site)
    assert len(server.paths) == attempts


async def test_a_post_that_was_never_sent_is_retried():
    request = Request(f"http://127.0.0.1:{free_port()}/", body="x")
    assert "(4 attempts)" in await cause(request, site=Site(backoff=0, robots=False))


async def test_an_accepted_status_is_a_page(serve):
    _, items = await crawl((await serve({})).url(), keep, site=Site(accept_status=[200, 404]))
    assert items[0]["status"] == 404


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, {"Retry-After": "1"}),
        (502, {"Retry-After": "1"}),
        (503, {"Date": formatdate(10**9, usegmt=True), "Retry-After": formatdate(10**9 + 1, usegmt=True)}),
        (503, {"Date": "Sunday, 06-Nov-94 08:49:37 GMT", "Retry-After": "Sun Nov  6 08:49:38 1994"}),
    ],
)
async def test_retry_after_rests_that_host_alone(serve, status, headers):
    answers = iter([web.Response(status=status, headers=headers)])
    busy, other = await serve({"*": lambda request: next(answers, "")}), await serve({"*": ""})
    report, _ = await crawl(urls(busy, 3) + urls(other, 5), site=Site(concurrency=1, backoff=0), concurrency=1)
    assert report.pages == 8
    assert busy.hits[2].at - busy.hits[1].at >= 0.99
    assert other.hits[-1].at < busy.hits[2].at


@pytest.mark.parametrize("value", ["soon", "-5", "", "Thu, 01 Jan 1970 00:00:00 GMT"])
async def test_a_useless_retry_after_is_an_ordinary_retry(serve, value):
    answers = iter([web.Response(status=429, headers={"Retry-After": value})])
    assert await texts((await serve({"/": lambda request: next(answers, "in")})).url()) == ["in"]


async def test_a_retry_after_of_a_day_leaves_the_hosts_urls_pending(serve):
    server = await serve({"*": lambda request: web.Response(status=429, headers={"Retry-After": "86400"})})
    report, _ = await crawl(urls(server, 3), site=Site(concurrency=1))
    assert (report.reason, report.pending, len(server.paths)) == ("hosts_down", 3, 1)
    assert "Retry-After of 86,400 s" in str(report)


async def test_a_throttled_host_gets_less_concurrency_and_wins_it_back(serve):
    active = []

    async def answer(request):
        active.append(server.active)
        throttled = len(active) <= 14
        await asyncio.sleep(0.03)
        return 503 if throttled else ""

    server = await serve({"*": answer})
    report, _ = await crawl(urls(server, 120), site=Site(backoff=0, retries=20))
    assert (report.pages, max(active[14:17]) <= 3, max(active[-60:]), max(active)) == (120, True, 8, 8)


async def test_the_delay_is_kept_between_sendings(serve):
    server, sent = await serve({"*": lambda request: asyncio.sleep(0.12, "")}), []
    await crawl(urls(server, 6), site=Site(delay=0.05, before_request=lambda hop: sent.append(time.monotonic())))
    assert min(later - earlier for earlier, later in pairwise(sent)) >= 0.048
    assert server.most_active > 1


async def test_a_slow_hosts_backlog_does_not_hold_up_a_fast_one(serve):
    slow, fast = await serve({"*": ""}), await serve({"*": ""})
    spider = Spider(lambda page: None, urls(slow, 5000) + urls(fast, 200), sites={slow.host: Site(delay=1)})
    run = asyncio.create_task(spider.run())
    await until(lambda: len(fast.paths) == 200)
    await spider.stop()
    assert len(slow.paths) <= (await run).elapsed


@pytest.mark.parametrize("robots", [True, False])
async def test_a_host_that_stays_down_keeps_its_urls_pending(serve, robots):
    dead, live = f"127.0.0.1:{free_port()}", await serve({"*": ""})
    seeds = [f"http://{dead}/{n}" for n in range(5000)] + urls(live, 20)
    report, _ = await crawl(seeds, site=Site(backoff=0.001, robots=robots))
    assert (report.reason, report.ok, report.pages) == ("hosts_down", False, 20)
    assert report.pending + report.failed == 5000
    assert report.failed < 30
    assert f"{dead} is down, and its URLs stay pending: cannot connect" in str(report)


async def test_a_few_urls_that_never_get_an_answer_do_not_make_their_host_down(raw):
    server = await raw({"*": http(), **{f"/{n}": [CLOSE] for n in range(0, 100, 10)}})
    # Their retries come last, and so all in a row.
    report, _ = await crawl(urls(server, 100), site=Site(backoff=0.001))
    assert (report.reason, report.pages, report.failed) == ("finished", 90, 10)


async def test_a_host_that_accepts_connections_and_answers_none_is_down(raw):
    report, _ = await crawl(urls(await raw({"*": [CLOSE]}), 100), site=Site(backoff=0.001))
    assert (report.reason, report.pending) == ("hosts_down", 100)


async def test_a_host_that_comes_back_is_crawled_to_the_end(serve, caplog):
    port = free_port()
    run = asyncio.create_task(crawl([f"http://127.0.0.1:{port}/{n}" for n in range(300)], site=Site(backoff=0.05)))
    await until(lambda: "is rested" in caplog.text)
    await asyncio.sleep(0.5)
    await serve({"*": ""}, port=port)
    report, _ = await run
    assert (report.pages, report.failed) == (300, 0)
