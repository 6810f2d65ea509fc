"""A crawl on Redis: one node beside memory and scrapy-redis, four nodes beside one, and what a URL costs Redis.

python -m benchmarks.cluster [--parts rate nodes size] [--runners ...] [--rounds N] [--copies N] [--appendfsync ...]
"""

import argparse
import asyncio
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import redis
from aiohttp import web

from asynccrawl import CrawlState
from asynccrawl.job import Pace
from asynccrawl.scheduler.redis import RedisStore
from asynccrawl.scheduler.store import Changes, Demand, Done, Outcome, Settings

from .crawl import run
from .manuals import free_port, served, wait_for_port
from .measure import PEERS, compile_bytecode, measure

RUNNERS = ("thread", "process", "scrapy")
SLOW_PAGES, ANSWERS_AFTER, CONCURRENCY = 16_000, 0.2, 32
URLS = 1_000_000

NODE = f"""
import sys
from asynccrawl import Site, Spider

def parse(page):
    page.emit({{"url": page.url}})
    page.follow(page.links())

options = dict(site=Site(concurrency=1000), concurrency={CONCURRENCY}, pipelines=["out.jsonl"])
Spider(parse, sys.argv[1], state=sys.argv[2], name="slow", **options).run_sync()
"""


class Server:
    def __init__(self, port: int) -> None:
        self.url = f"redis://127.0.0.1:{port}"
        self.client = redis.Redis("127.0.0.1", port)

    def cpu_seconds(self) -> float:
        info = self.client.info("cpu")
        return info["used_cpu_sys"] + info["used_cpu_user"]

    def used_bytes(self) -> int:
        return self.client.info("memory")["used_memory"]


@contextmanager
def redis_server(appendfsync: str | None) -> Iterator[Server]:
    program, port = shutil.which("redis-server") or sys.exit("This needs Debian's redis-server"), free_port()
    command = [program, "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--logfile", "log"]
    command += ["--appendonly", "yes", "--appendfsync", appendfsync] if appendfsync else []
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_for_port(port)
            yield Server(port)
        finally:
            process.kill()


def verdict(is_met: bool, target: str) -> str:
    return f"(target {target}: {'met' if is_met else 'MISSED'})"


def rate(server: Server, runners: list[str], rounds: int, copies: int) -> None:
    rates: dict[str, list[float]] = {runner: [] for runner in runners}
    shares: dict[str, list[float]] = {runner: [] for runner in runners}
    costs: dict[str, list[float]] = {runner: [] for runner in runners}
    expected: dict[str, str] = {}
    with served() as site:
        seeds = site.seeds("postgresql", copies)
        for _ in range(rounds):
            for runner in runners:
                in_memory = None if runner == "scrapy" else run(runner, seeds, site.authority)[0]
                server.client.flushall()
                before = server.cpu_seconds()
                measured, titles = run(runner, seeds, site.authority, server.url)
                if titles != (expected := expected or titles) or not server.client.dbsize():
                    sys.exit(f"{runner} wrote other items than the first runner, or did not use Redis")
                costs[runner].append((server.cpu_seconds() - before) / len(titles) * 1e6)
                rates[runner].append(len(titles) / measured.seconds)
                # The machine's speed drifts, so each run is set against the one just before it.
                shares[runner] += [in_memory.seconds / measured.seconds] if in_memory else []
    print(f"One node, {len(expected):,} pages of the PostgreSQL manual")
    for runner in runners:
        speed, cost, share = median(rates[runner]), median(costs[runner]), shares[runner]
        print(f"{runner}: {speed:,.0f} pages/s, {cost:.1f} µs of Redis CPU a page", end=" ")
        print(verdict(cost <= 30, "30") if share else "")
        if share:
            spread = f"{min(share):.0%}–{max(share):.0%}"
            print(f"  {median(share):.0%} of the rate in memory, {spread}", verdict(median(share) >= 0.75, "75%"))
        if share and "scrapy" in rates:
            ratio = speed / median(rates["scrapy"])
            print(f"  {ratio:.1f}x scrapy-redis", verdict(ratio >= 8, "8x"), flush=True)


async def answer_slowly(request: web.Request) -> web.Response:
    await asyncio.sleep(ANSWERS_AFTER)
    first = 20 * int(request.match_info["page"]) + 1
    links = "".join(f"<a href=/{child}>link</a>" for child in range(first, min(first + 20, SLOW_PAGES)))
    return web.Response(text=f"<title>page</title>{links}", content_type="text/html")


def serve_slowly(port: int) -> None:
    application = web.Application()
    application.router.add_get(r"/{page:\d+}", answer_slowly)
    web.run_app(application, host="127.0.0.1", port=port, print=None, access_log=None)


def nodes(server: Server) -> None:
    port, seconds = free_port(), {}
    site = multiprocessing.get_context("fork").Process(target=serve_slowly, args=(port,), daemon=True)
    site.start()
    wait_for_port(port)
    command: list[str | Path] = [sys.executable, "-c", NODE, f"http://127.0.0.1:{port}/0", server.url]
    for count in (1, 4):
        server.client.flushall()
        with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(count) as threads:
            began, before = time.perf_counter(), server.cpu_seconds()
            list(threads.map(measure, [command] * count, [Path(name)] * count))
            seconds[count], cost = time.perf_counter() - began, (server.cpu_seconds() - before) / SLOW_PAGES * 1e6
            lines = (Path(name) / "out.jsonl").read_bytes().splitlines()
        if not len(lines) == len(set(lines)) == SLOW_PAGES:
            sys.exit(f"{count} nodes wrote {len(lines)} items, of which {len(set(lines))} differ")
        print(f"{count} on a slow site: {SLOW_PAGES / seconds[count]:,.0f} pages/s, {cost:.0f} µs of Redis CPU a page")
    site.kill()
    print(f"  {seconds[1] / seconds[4]:.2f}x", verdict(seconds[1] / seconds[4] >= 3.6, "3.6x"), flush=True)


async def size(server: Server, hosts: int) -> None:
    """Adds a million URLs, and then leases and finishes them as a node would, with no downloads."""
    server.client.flushall()
    empty, before = server.used_bytes(), server.cpu_seconds()
    urls = (f"https://www.site{n % hosts:06}.example/articles/2026/story-{n:08}.html" for n in range(URLS))
    await CrawlState(server.url, name="size", create=True).add(urls)
    pending = server.used_bytes() - empty
    store, leases, left = RedisStore(server.url), [], URLS
    await store.open(Settings("size"))
    while left:
        paces = [Pace(lease.id, lease.host, 64, False, 0, True) for lease in leases]
        changes = Changes(paces=paces, outcomes=[Outcome(lease, Done([], [], 0)) for lease in leases])
        _, grant = await store.step(changes, Demand(32, 32, [], False, False))
        leases, left = grant.leases, grant.pending
    await store.close(ended=True)
    cost, finished = (server.cpu_seconds() - before) / URLS * 1e6, server.used_bytes() - empty
    print(
        f"{URLS:,} URLs of 64 bytes on {hosts:,} hosts: {pending / URLS:.0f} bytes each while pending, "
        f"{finished / URLS:.0f} once finished, {cost:.0f} µs of Redis CPU each in steps of 32",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["rate", "nodes", "size"], default=["rate", "nodes", "size"])
    parser.add_argument("--runners", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=40, help="of the manual")
    parser.add_argument("--appendfsync", choices=["everysec", "always"], help="without it, Redis writes no file")
    arguments = parser.parse_args()
    compile_bytecode(sys.executable, *[PEERS] * ("rate" in arguments.parts and "scrapy" in arguments.runners))
    with redis_server(arguments.appendfsync) as server:
        if "rate" in arguments.parts:
            rate(server, arguments.runners, arguments.rounds, arguments.copies)
        if "nodes" in arguments.parts:
            nodes(server)
        for hosts in (10, 100_000) if "size" in arguments.parts else ():
            asyncio.run(size(server, hosts))


if __name__ == "__main__":
    main()
