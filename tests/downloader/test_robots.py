import asyncio
import gc
import gzip
import itertools
from itertools import pairwise

import pytest
from aiohttp import web

from asynccrawl import FetchError, Site, Spider
from asynccrawl.downloader import origins, robots
from tests.downloader.servers import CLOSE, cause, http, keep
from tests.support import crawl, links, redirect, until

RULES = b"User-agent: *\nDisallow: /no\n"


async def fetched(server, *paths, **options):
    report, _ = await crawl(list(map(server.url, paths or ["/no", "/yes"])), **options)
    assert not report.failures
    return sorted(server.paths)


@pytest.mark.parametrize(
    "answer",
    [
        http(RULES),
        http(b"\xef\xbb\xbf" + RULES),
        http(RULES.replace(b"\n", b"\r")),
        http(b"# caf\xe9 \x85Disallow: /\n" + RULES, b"Content-Type: text/html; charset=utf-16"),
        http(gzip.compress(RULES), b"Content-Encoding: gzip"),
        http(b"# filler\n" * 55_000 + RULES),
        lambda *_: itertools.chain([b"HTTP/1.0 200 OK\r\n\r\n" + RULES], itertools.cycle([b"# more\n" * 9999, 0])),
        http(b"User-agent: *\nDisallow: /\n\nUser-agent: AsyncCrawl/1.0\nDisallow: /no"),
        http(b"User-agent: async\nDisallow: /\n\nUser-agent: asynccrawler\nDisallow: /\n\n" + RULES),
        http(b"User-agent: *\nDisallow: /other\n\nUser-agent: x\nDisallow: /\n\n" + RULES),
        http(b"User-agent: *\nSitemap: /s\nUser-agent: x\n\nDisallow: /no"),
        http(b"User-agent: *\nDisallow: /\nAllow: /y*s$\nDisallow: /%79es"),
    ],
    ids=itertools.count(),
)
async def test_files_as_they_are_served(raw, answer):
    server = await raw({"/robots.txt": answer, "*": http()})
    assert await fetched(server, site=Site(max_bytes=10, retries=0)) == ["/yes"]
    assert len(server.heads) == 2


async def test_paths_in_other_encodings_are_told_apart(raw):
    server = await raw({"/robots.txt": http(b"User-agent: *\nDisallow: /%d6%d0\nDisallow: /caf\xe9"), "*": http()})
    assert await fetched(server, "/%D6%D0", "/%B9%FA", "/caf%E9", "/caf%E8") == ["/%B9%FA", "/caf%E8"]


@pytest.mark.parametrize(
    "answer",
    [400, 401, 403, 404, 410, 204, "<html><p>Disallow: /</p>", redirect("/robots.txt"), redirect("ftp://a.test/")],
)
async def test_without_a_file_everything_is_allowed(serve, answer):
    assert await fetched(await serve({"/robots.txt": answer, "*": ""})) == ["/no", "/yes"]


async def test_rules_that_are_redirected_to_hold_for_the_origin_that_was_asked(serve):
    other = await serve({"/1": redirect("/2"), "/2": RULES.decode()})
    server = await serve({"/robots.txt": redirect(other.url("/1")), "*": ""})
    assert await fetched(server, allow_private=True, allowed_domains=[server.host]) == ["/yes"]


async def test_it_is_fetched_once_first_and_by_our_name(serve):
    server = await serve({"/robots.txt": lambda request: asyncio.sleep(0.05, ""), "*": ""})
    await fetched(server, *(f"/{n}" for n in range(50)))
    assert [index for index, hit in enumerate(server.hits) if hit.path == "/robots.txt"] == [0]
    assert all(hit.headers["User-Agent"].startswith("asynccrawl/") for hit in server.hits)


@pytest.mark.parametrize("agent", ["MyBot/2.0 (+https://a.test)", "Mozilla/5.0 (compatible; MyBot/2.0)"])
async def test_the_users_own_agent_picks_the_group(serve, agent):
    server = await serve({"/robots.txt": "User-agent: mybot\nDisallow: /no\nUser-agent: *\nDisallow: /", "*": ""})
    assert await fetched(server, site=Site(user_agent=agent)) == ["/yes"]


async def test_it_can_be_ignored(serve):
    server = await serve({"/robots.txt": RULES.decode(), "*": ""})
    assert await fetched(server, site=Site(robots=False)) == ["/no", "/yes"]
    assert len(server.hits) == 2


async def test_a_forbidden_seed_is_warned_of(serve, caplog):
    server = await serve({"/robots.txt": RULES.decode()})
    report, _ = await crawl(server.url("/no"))
    assert (report.ok, report.dropped) == (False, {"robots": 1})
    assert f"{server.url('/no')} is skipped: robots.txt forbids it" in caplog.text


@pytest.mark.parametrize("trouble", [http(status=b"503 Busy"), http(status=b"429 Slow"), [http(RULES)[:-9], CLOSE]])
async def test_a_file_that_is_unavailable_is_waited_for(raw, trouble):
    answers = iter([trouble, trouble, http(RULES)])
    assert await fetched(await raw({"/robots.txt": lambda *_: next(answers), "*": http()})) == ["/yes"]


async def test_a_file_that_stays_unavailable_fails_its_site(serve):
    server = await serve({"/robots.txt": 503, "*": ""})
    assert "robots.txt answers HTTP 503" in await cause(server.url())
    assert (await crawl([server.url(f"/{n}") for n in range(30)]))[0].failed == 30
    assert (server.paths, len(server.hits)) == ([], 8)


async def test_it_is_refreshed_and_the_old_one_stands_if_that_fails(serve, monkeypatch):
    monkeypatch.setattr(robots, "REFRESH_AFTER", 0.3)
    server = await serve({"*": ""})
    spider = Spider(keep)
    await spider.fetch(server.url("/no"))
    for answer in (RULES.decode(), 500):
        server.routes["/robots.txt"] = answer
        await asyncio.sleep(0.31)
        with pytest.raises(FetchError, match="forbids"):
            await spider.fetch(server.url("/no"))
    assert (await spider.fetch(server.url("/yes"))).status == 200
    assert len(server.hits) == 5


async def test_a_crawl_delay_is_kept(serve):
    server = await serve({"/robots.txt": "User-agent: *\nCrawl-delay: 1.5", "*": ""})
    await fetched(server)
    assert [later.at - earlier.at > 1.3 for earlier, later in pairwise(server.hits[1:])] == [True]


@pytest.mark.parametrize("delay", ["soon", "-1", "inf", "nan", ""])
async def test_a_crawl_delay_that_is_no_time_is_ignored(serve, delay):
    server = await serve({"/robots.txt": f"User-agent: *\nCrawl-delay: {delay}\nDisallow: /no", "*": ""})
    assert await fetched(server) == ["/yes"]


async def test_a_crawl_delay_of_a_day_is_obeyed_and_explained(serve, caplog):
    server = await serve({"/robots.txt": "User-agent: *\nCrawl-delay: 86400", "*": links("/a")})
    spider = Spider(lambda page: page.follow(page.links()), server.url())
    run = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.pages)
    await asyncio.sleep(0.2)
    await spider.stop()
    assert ((await run).pending, server.paths) == (1, ["/"])
    assert "Crawl-delay of 86400 s" in caplog.text


async def test_a_slow_file_holds_up_no_other_host(serve):
    done = asyncio.Event()

    async def held(request):
        await done.wait()
        return web.Response()

    slow, fast = await serve({"/robots.txt": held, "*": ""}), await serve({"*": ""})
    seeds = [server.url(f"/{n}") for server in (slow, fast) for n in range(20)]
    run = asyncio.create_task(crawl(seeds, concurrency=2))
    await until(lambda: len(fast.paths) == 20)
    done.set()
    assert (await run)[0].pages == 40


async def test_parsed_rules_are_bounded_in_bytes_and_do_not_outlive_the_run(serve, monkeypatch):
    def parsed():
        gc.collect()
        return sum(isinstance(thing, robots.Rules) and thing.size > 1000 for thing in gc.get_objects())

    # On the loop, since one thread's list of all objects would keep rules alive while another thread counts.
    async def count(page):
        counts.append(parsed())

    monkeypatch.setattr(origins, "_MAX_RULES_BYTES", 3000)
    before, counts = parsed(), []
    servers = [await serve({"/robots.txt": f"User-agent: *\nDisallow: /{n}{'x' * 2000}", "*": ""}) for n in range(8)]
    await Spider(count, [server.url() for server in servers], concurrency=1).run()
    assert len(counts) == 8
    assert max(counts) - before <= 3
    assert parsed() <= before
