"""Crawls whose process dies, or whose disk fills."""

import asyncio
import json
import random
import signal
from collections import Counter

import pytest

from asynccrawl import CrawlState
from asynccrawl.scheduler.sqlite.clerk import GIVEN_UP_AFTER
from tests.support import links, redirect, run_python, start_python, until

CONCURRENCY = 8
SCRIPT = f"""
    import json, os, resource, sys
    from asynccrawl import BloomFilter, Request, Scheduler, Spider

    def parse(page):
        if page.url.endswith("/poison"):
            os.kill(os.getpid(), 9)
        page.emit({{"url": page.url, "part": 1}})
        page.emit({{"url": page.url, "part": 2}})
        page.follow(page.links())

    options = json.loads(sys.argv[2])
    if limit := options.pop("file_limit", None):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    scheduler = Scheduler("crawl.db", seen=BloomFilter(100) if options.pop("bloom", False) else None)
    options |= {{"scheduler": scheduler, "pipelines": ["out.jsonl"], "concurrency": {CONCURRENCY}}}
    spider = Spider(parse, Request(sys.argv[1], revisit=options.pop("revisit", False)), **options)
    print(spider.run_sync())
"""


def tree(pages):
    def answer(request):
        number = int(request.path[1:])
        return links("/0", *(f"/{child}" for child in range(3 * number + 1, 3 * number + 4) if child < pages))

    return {"*": answer}


def written(folder):
    items = map(json.loads, (folder / "out.jsonl").read_bytes().splitlines())
    return Counter((f"/{item['url'].rpartition('/')[2]}", item["part"]) for item in items)


def once(paths):
    return {(path, part): 1 for path in paths for part in (1, 2)}


async def killed(folder, seed, when, **options):
    process = await start_python(folder, SCRIPT, seed, json.dumps(options))
    try:
        await until(when, 60)
    finally:
        process.kill()
        await process.communicate()
    assert process.returncode == -signal.SIGKILL


async def finished(folder, seed, **options):
    code, out, err = await run_python(folder, SCRIPT, seed, json.dumps(options))
    assert code == 0, err
    return out


@pytest.mark.parametrize(("seed", "options"), [(1, {"revisit": True}), (2, {"bloom": True}), (3, {"max_depth": 20})])
async def test_kills_at_random_moments_lose_nothing_and_double_nothing(serve, tmp_path, seed, options):
    pages, kills = 2000, 4
    server = await serve(tree(pages))
    for moment in sorted(random.Random(seed).sample(range(1, pages - 400), kills)):
        hits = max(moment, len(server.hits) + 2)
        await killed(tmp_path, server.url("/0"), lambda hits=hits: len(server.hits) >= hits, **options)
    await finished(tmp_path, server.url("/0"), **options)
    assert written(tmp_path) == once(f"/{number}" for number in range(pages))
    # In flight: being downloaded, in the page queue, in the processor's batches, or in the two groups being saved.
    assert len(server.paths) - pages <= kills * 12 * CONCURRENCY
    summary = await CrawlState(tmp_path / "crawl.db").summary()
    assert (summary.pending, summary.failures, summary.total.pages, summary.total.items) == (0, 0, pages, 2 * pages)


async def test_only_what_was_in_flight_is_fetched_again_and_max_pages_holds(serve, tmp_path):
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return "slow"

    server = await serve({"/": links("/slow", *(f"/{number}" for number in range(20))), "/slow": slow, "*": "fast"})
    out = tmp_path / "out.jsonl"
    await killed(tmp_path, server.url(), lambda: out.exists() and out.read_text().count("\n") == 18, max_pages=10)
    release.set()
    server.hits.clear()
    assert (await finished(tmp_path, server.url(), max_pages=10)).startswith("max_pages: 1 pages")
    assert (server.paths, len(written(tmp_path))) == (["/slow"], 20)


async def test_a_redirects_target_is_processed_once_though_the_crawl_dies_holding_its_claim(serve, tmp_path):
    routes = {"/": links("/a", "/b"), "/a": redirect("/poison"), "/b": redirect("/poison"), "/poison": links("/poison")}
    server = await serve(routes)
    assert (await run_python(tmp_path, SCRIPT, server.url(), "{}"))[0] == -signal.SIGKILL
    code, _, err = await run_python(tmp_path, SCRIPT.replace("os.kill(os.getpid(), 9)", "pass"), server.url(), "{}")
    assert code == 0, err
    assert written(tmp_path) == once(["/", "/poison"])


async def test_a_request_that_keeps_killing_the_process_fails_and_its_mates_do_not(serve, tmp_path):
    mates = [f"/{number}" for number in range(12)]

    async def mate(request):
        await asyncio.sleep(0.05)
        return "mate"

    server = await serve({"/": links(*mates[:4], "/poison", *mates[4:]), "/poison": "poison", "*": mate})
    for _ in range(GIVEN_UP_AFTER + 3):
        code, out, _ = await run_python(tmp_path, SCRIPT, server.url(), "{}")
        if code == 0:
            break
    assert "1 failed, 0 pending" in out
    assert "/poison: the process died 5 times" in out
    assert written(tmp_path) == once(["/", *mates])
    assert [failure.url for failure in await CrawlState(tmp_path / "crawl.db").failures()] == [server.url("/poison")]


async def test_a_full_disk_stops_the_crawl_cleanly_and_it_resumes(serve, tmp_path):
    server = await serve(tree(600))
    for limit in (20_000, 400_000, *[700_000] * GIVEN_UP_AFTER):
        code, _, err = await run_python(tmp_path, SCRIPT, server.url("/0"), json.dumps({"file_limit": limit}))
        if code == 0:
            break
        assert "crawl.db cannot be used" in err
        assert "make room" in err.splitlines()[-1]
        assert "never retrieved" not in err
        assert not (tmp_path / "crawl.db-lock").exists()
    assert limit == 700_000
    await finished(tmp_path, server.url("/0"))
    assert written(tmp_path) == once(f"/{number}" for number in range(600))
