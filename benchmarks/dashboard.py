"""What the dashboard costs a crawl at full speed, with a client in another process that polls as the page does.

python -m benchmarks.dashboard [--states memory sqlite] [--parts runs turns paused] [--pairs N]

A shared machine's speed drifts by more than the cost, so it is measured in three ways:
runs    whole crawls, with and without the dashboard in turn
turns   one long crawl, with the dashboard on and off for a second each
paused  the CPU time that it takes while a crawl with a long backlog is paused, when nothing else takes any
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from http.client import HTTPConnection, HTTPException
from math import expm1, log
from statistics import fmean, median, stdev
from urllib.parse import urlsplit

import uvloop

from asynccrawl import Dashboard, Page, Site, Spider

from .manuals import MANUALS, Served, served
from .measure import ROOT, compile_bytecode

TARGET = 0.03
TOKEN = "benchmark"
COPIES = 20
BACKLOG = 200_000
WARM_AFTER = 10_000
PARTS = ["runs", "turns", "paused"]
SECONDS = {"turns": 1, "paused": 8}


def parse(page: Page) -> None:
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links(r"\.html$"))


@asynccontextmanager
async def measured(spider: Spider, watched: bool) -> AsyncIterator[None]:
    """Prints the link, for the parent to poll, and then the figures."""
    async with AsyncExitStack() as stack:
        if watched:
            print(json.dumps((await stack.enter_async_context(Dashboard(spider, token=TOKEN))).url), flush=True)
        began, cpu, pages = time.perf_counter(), time.process_time(), spider.stats.pages
        yield
        seconds, cpu, pages = time.perf_counter() - began, time.process_time() - cpu, spider.stats.pages - pages
    print(json.dumps({"watched": watched, "seconds": seconds, "cpu": cpu, "pages": pages}), flush=True)


async def crawl(part: str, state: str, order: list[bool], seeds: list[str], folder: str) -> None:
    kept = f"{folder}/crawl.db" if state == "sqlite" else None
    spider = Spider(parse, seeds, site=Site(concurrency=64), state=kept, pipelines=[f"{folder}/out.jsonl"])
    run = asyncio.create_task(spider.run())
    while part != "runs" and spider.stats.pages < WARM_AFTER and not run.done():
        await asyncio.sleep(0.01)
    if part == "paused":
        spider.pause()
        await spider.add([f"{seeds[0]}?{n}" for n in range(BACKLOG)])
        await asyncio.sleep(1)
    for watched in order:
        async with measured(spider, watched):
            await (run if part == "runs" else asyncio.sleep(SECONDS[part]))
        # Recording would go on for two minutes after the last question, into the turns that are to be without it.
        spider._engine.watch.end()
    if part != "runs" and run.done():
        sys.exit("The crawl ended before the measurement did")
    await spider.stop()
    await run


def poll(link: str, answers: list[dict], ended: threading.Event) -> None:
    with closing(HTTPConnection(urlsplit(link).netloc)) as connection, suppress(OSError, HTTPException):
        while not ended.is_set():
            connection.request("GET", "/api/overview", headers={"Authorization": f"Bearer {TOKEN}"})
            answers.append(json.load(connection.getresponse()))
            ended.wait(1)


def run(part: str, state: str, order: list[bool], seeds: list[str]) -> list[dict]:
    figures, answers, ended = [], [], threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        job = json.dumps([part, state, order, seeds, folder])
        command = [sys.executable, "-m", "benchmarks.dashboard", "--child", job]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as child:
            for said in map(json.loads, child.stdout):
                ended.set()
                ended = threading.Event()
                if isinstance(said, str):
                    threading.Thread(target=poll, args=(said, answers, ended)).start()
                else:
                    figures.append(said)
            ended.set()
    whole = sum(bool(answer.get("state") and answer.get("activity")) for answer in answers)
    if child.returncode or whole < sum(one["seconds"] for one in figures if one["watched"]) / 2:
        sys.exit(f"The crawl failed, or its dashboard gave too few whole answers ({whole})")
    return figures


def compare(title: str, figures: list[dict]) -> None:
    plain, watched = ([one for one in figures if one["watched"] is on] for on in (False, True))
    rates = [median(one["pages"] / one["seconds"] for one in listed) for listed in (plain, watched)]
    print(f"{title}: {rates[0]:,.0f} pages/s without, {rates[1]:,.0f} with, over {len(plain)} pairs")
    for name, what in (("seconds", "time"), ("cpu", "CPU")):
        pairs = zip(plain, watched, strict=True)
        logs = [log(on[name] / on["pages"]) - log(off[name] / off["pages"]) for off, on in pairs]
        cost, error = expm1(fmean(logs)), stdev(logs) / len(logs) ** 0.5
        verdict = "met" if cost + 2 * error < TARGET else "MISSED" if cost - 2 * error > TARGET else "too noisy to tell"
        print(f"  {what} a page: {cost:+.1%} ± {error:.1%} (target {TARGET:.0%}: {verdict})", flush=True)


def in_turn(pairs: int) -> list[bool]:
    return [watched for pair in range(pairs) for watched in ((False, True) if pair % 2 else (True, False))]


def measure(part: str, state: str, server: Served, pairs: int) -> None:
    seeds = server.seeds("postgresql", COPIES)
    if part == "runs":
        figures = [one for watched in in_turn(pairs) for one in run(part, state, [watched], seeds)]
        if len({one["pages"] for one in figures}) != 1:
            sys.exit("The crawls disagree on the number of pages")
        compare(f"{state}, runs", figures)
    elif part == "turns":
        compare(f"{state}, turns", run(part, state, in_turn(pairs), server.seeds("postgresql", COPIES * pairs)))
    else:
        plain, watched = (one["cpu"] / one["seconds"] for one in run(part, state, [False, True], seeds))
        verdict = "met" if watched - plain < TARGET else "MISSED"
        print(f"{state}, paused: {watched - plain:.2%} of one core (target {TARGET:.0%}: {verdict})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", nargs="+", choices=["memory", "sqlite"], default=["memory", "sqlite"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return uvloop.run(crawl(*arguments.child))
    if arguments.pairs < 2:
        parser.error("--pairs must be 2 or more")
    compile_bytecode(sys.executable)
    with served({"postgresql": MANUALS["postgresql"]}) as server:
        for state in arguments.states:
            for part in arguments.parts:
                measure(part, state, server, arguments.pairs)


if __name__ == "__main__":
    main()
