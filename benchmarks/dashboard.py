"""What the dashboard costs a crawl at full speed, with a client in another process that polls as the page does.

python -m benchmarks.dashboard [--states memory sqlite] [--pairs N] [--parts speed cpu]

`speed` alternates crawls with and without it. A machine's speed drifts by more than the cost, so `cpu` also measures
the CPU time that it takes while a crawl with a long backlog is paused, when nothing else takes any.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import AsyncExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from statistics import fmean, median, stdev
from urllib.parse import urlsplit

import uvloop

from asynccrawl import Dashboard, Page, Site, Spider

from .manuals import MANUALS, served
from .measure import ROOT, compile_bytecode

TARGET = 0.03
TOKEN = "benchmark"
COPIES = 25
BACKLOG = 200_000
PAUSED_FOR = 8


def parse(page: Page) -> None:
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links(r"\.html$"))


async def crawl(part: str, state: str, watched: bool, seeds: list[str], folder: str) -> None:
    """The child's side. It prints the link, or an empty line, and at the end its figures."""
    kept = f"{folder}/crawl.db" if state == "sqlite" else None
    spider = Spider(parse, seeds, site=Site(concurrency=64), state=kept, pipelines=[f"{folder}/out.jsonl"])
    began, cpu = time.perf_counter(), time.process_time()
    async with AsyncExitStack() as stack:
        link = (await stack.enter_async_context(Dashboard(spider, token=TOKEN))).url if watched else ""
        run = asyncio.create_task(spider.run())
        if part == "cpu":
            while spider.stats.pages < 1000:
                await asyncio.sleep(0.01)
            spider.pause()
            await spider.add([f"{seeds[0]}?{n}" for n in range(BACKLOG)])
            await asyncio.sleep(1)
            began, cpu = time.perf_counter(), time.process_time()
        print(link, flush=True)
        await (asyncio.sleep(PAUSED_FOR) if part == "cpu" else run)
        figures = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
        await spider.stop()
        print(json.dumps(figures | {"pages": (await run).pages}))


def poll(link: str, answers: list[dict], ended: threading.Event) -> None:
    with closing(HTTPConnection(urlsplit(link).netloc)) as connection, suppress(OSError, HTTPException):
        while not ended.is_set():
            connection.request("GET", "/api/overview", headers={"Authorization": f"Bearer {TOKEN}"})
            answers.append(json.load(connection.getresponse()))
            ended.wait(1)


def run(part: str, state: str, watched: bool, seeds: list[str]) -> dict[str, float]:
    answers: list[dict] = []
    ended = threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        job = json.dumps([part, state, watched, seeds, folder])
        command = [sys.executable, "-m", "benchmarks.dashboard", "--child", job]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
            if link := child.stdout.readline().strip():
                threading.Thread(target=poll, args=(link, answers, ended)).start()
            output = child.stdout.read()
            ended.set()
    figures = json.loads(output)
    whole = [answer for answer in answers if answer["state"] and answer["activity"] and answer["activity"]["items"]]
    if watched and len(whole) < max(1, figures["seconds"] / 2 - 1):
        sys.exit(f"The dashboard gave only {len(whole)} whole answers in {figures['seconds']:.1f} s")
    return figures


def speed(state: str, seeds: list[str], pairs: int) -> None:
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for pair in range(pairs):
        for watched in (False, True) if pair % 2 else (True, False):
            runs[watched].append(run("speed", state, watched, seeds))
    if len({one["pages"] for listed in runs.values() for one in listed}) != 1:
        sys.exit("The crawls disagree on the number of pages")
    for watched, listed in runs.items():
        rate, cpu = (median(one["pages"] / one[name] for one in listed) for name in ("seconds", "cpu"))
        print(f"{state}, {'with' if watched else 'without'}: {rate:,.0f} pages/s, {1e6 / cpu:.0f} µs of CPU a page")
    for name in ("seconds", "cpu"):
        costs = [watched[name] / plain[name] - 1 for plain, watched in zip(runs[False], runs[True], strict=True)]
        cost, error = fmean(costs), stdev(costs) / pairs**0.5
        verdict = "met" if cost + 2 * error < TARGET else "MISSED" if cost - 2 * error > TARGET else "too noisy to tell"
        print(f"{state}, {name}: {cost:+.1%} ± {error:.1%} over {pairs} pairs (target {TARGET:.0%}: {verdict})")


def cpu(state: str, seeds: list[str]) -> None:
    plain, watched = (one["cpu"] / one["seconds"] for one in (run("cpu", state, on, seeds) for on in (False, True)))
    verdict = "met" if watched - plain < TARGET else "MISSED"
    print(f"{state}, paused: {watched - plain:.2%} of one core (target {TARGET:.0%}: {verdict})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", nargs="+", choices=["memory", "sqlite"], default=["memory", "sqlite"])
    parser.add_argument("--parts", nargs="+", choices=["speed", "cpu"], default=["speed", "cpu"])
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return uvloop.run(crawl(*arguments.child))
    if arguments.pairs < 2:
        parser.error("--pairs must be 2 or more")
    compile_bytecode(sys.executable)
    with served({"postgresql": MANUALS["postgresql"]}) as server:
        seeds = server.seeds("postgresql", COPIES)
        for state in arguments.states:
            if "speed" in arguments.parts:
                speed(state, seeds, arguments.pairs)
            if "cpu" in arguments.parts:
                cpu(state, seeds)


if __name__ == "__main__":
    main()
