"""Whatever the site, the queues and the executor: the crawl ends, with each reachable page once."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from asynccrawl import Site, Spider
from tests.support import Collected, links


def parse(page):
    page.emit({"url": page.url})
    page.follow(page.links(), **({"priority": len(page.body) % 3} if len(page.body) % 2 else {}))
    if page.css("title::text").get() == "raises":
        raise ValueError("as the page asked")


async def parse_on_the_loop(page):
    await asyncio.sleep(0)
    parse(page)


def expected(graph, fates, max_depth):
    """The slow, obvious way: breadth first, by hand."""
    depths, processed, failed = {0: 0}, set(), set()
    queue = [0]
    for node in queue:
        if fates[node] in ("missing", "broken", "raises"):
            failed.add(node)
            continue
        processed.add(node)
        for child in graph[node] if max_depth is None or depths[node] < max_depth else ():
            if child not in depths:
                depths[child] = depths[node] + 1
                queue.append(child)
    return processed, failed


@pytest.mark.parametrize("executor", ["thread", "process", "lent", "loop"])
@pytest.mark.parametrize("seed", range(8))
async def test_counts_add_up(serve, seed, executor):
    chance = random.Random(f"{seed} {executor}")
    size = chance.randint(2, 120)
    graph = [chance.choices(range(size), k=chance.randint(0 if node else 3, 6)) for node in range(size)]
    fates = [
        "fine",
        *chance.choices(["fine", "slow", "flaky", "missing", "broken", "raises"], [12, 2, 2, 1, 1, 1], k=size),
    ]
    asked = Counter()

    async def answer(request):
        node = int(request.path[1:])
        asked[node] += 1
        await asyncio.sleep(0.02 if fates[node] == "slow" else 0)
        if fates[node] in ("missing", "broken") or (fates[node] == "flaky" and asked[node] == 1):
            return 404 if fates[node] == "missing" else 500
        return links(*(f"/{child}" for child in graph[node]), title=fates[node])

    server = await serve({"*": answer})
    max_depth = chance.choice([None, None, 2, 4])
    with ThreadPoolExecutor(2) as lent:
        spider = Spider(
            parse_on_the_loop if executor == "loop" else parse,
            server.url("/0"),
            site=Site(backoff=0.001, concurrency=chance.choice([1, 8])),
            pipelines=[*[lambda item: item] * chance.randint(0, 1), items := Collected()],
            executor={"lent": lent, "loop": "thread"}.get(executor, executor),
            queue_size=chance.choice([1, 1, 2, 50]),
            concurrency=chance.choice([1, 3, 64]),
            workers=chance.choice([1, 2]),
            max_depth=max_depth,
        )
        report = await spider.run()

    processed, failed = expected(graph, fates, max_depth)
    assert sorted(int(path[1:]) for path in items.paths) == sorted(processed)
    assert (report.pages, report.items, report.failed, report.pending) == (
        len(processed),
        len(processed),
        len(failed),
        0,
    )
    assert asked == {node: {"flaky": 2, "broken": 4}.get(fates[node], 1) for node in processed | failed}
    assert spider.stats.requests == report.pages + report.failed + sum(report.dropped.values())
