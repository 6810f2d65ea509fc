"""Crawls a hostile local site while killing workers, and checks that every page is accounted for. Linux only.

python -m benchmarks.soak [--pages N] [--minutes M] [--seed S]
"""

import argparse
import asyncio
import json
import os
import random
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec
import psutil
import uvloop

from .measure import ROOT
from .soak_audit import WARM_AFTER, Evidence, Item, Sample, audit, growth
from .soak_site import FAULTS, HOSTS, Connection, Layout, Served

CRAWL = [sys.executable, "-m", "benchmarks.soak_crawl"]


class Unfinished(Exception):
    """The crawl crashed or ran out of time."""


class Tormentor:
    """Samples the crawl's process, and kills its youngest worker at random points of the site."""

    def __init__(self, pid: int, served: Served, arguments: argparse.Namespace) -> None:
        self.samples: list[Sample] = []
        self.kills = 0
        self._crawl, self._served = psutil.Process(pid), served
        self._random = random.Random(arguments.seed)
        self._due = sorted((self._random.randrange(arguments.pages) for _ in range(arguments.kills)), reverse=True)
        self._pause = min(0.25, max(0.02, arguments.pages / 1e6))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            with suppress(psutil.NoSuchProcess):
                workers = self._workers()
                megabytes = [process.memory_info().rss / 1e6 for process in (self._crawl, *workers[:1])]
                self.samples.append(Sample(self._served.pages, *(*megabytes, 0)[:2], self._crawl.num_fds()))
                if len(workers) > 1 and self._due and self._served.pages >= self._due[-1]:
                    self._due.pop()
                    workers[-1].kill()
                    self.kills += 1

    def _workers(self) -> list[psutil.Process]:
        return sorted(self._crawl.children(), key=lambda worker: (worker.create_time(), worker.pid))


async def soak(arguments: argparse.Namespace, folder: Path) -> Evidence:
    layout, served = Layout(arguments.pages, arguments.seed, arguments.harshness), Served(arguments.pages)
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        for _ in range(HOSTS):
            server = await loop.create_server(lambda: Connection(layout, served), "127.0.0.1", 0, backlog=1024)
            stack.callback(server.close)
            layout.origins.append(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        seeds = [layout.url("page", number) for number in range(HOSTS)]
        log = stack.enter_context((folder / "crawl.log").open("wb"))
        command = [*CRAWL, arguments.state, str(arguments.timeout), *seeds]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        crawl = await asyncio.create_subprocess_exec(*command, cwd=folder, env=environment, stdout=log, stderr=log)
        tormentor = Tormentor(crawl.pid, served, arguments)
        stack.callback(asyncio.create_task(tormentor.run()).cancel)
        try:
            code = await asyncio.wait_for(crawl.wait(), arguments.minutes * 60)
        except TimeoutError:
            raise Unfinished(f"the time limit passed with {served.pages:,} pages served") from None
        finally:
            if crawl.returncode is None:
                crawl.kill()
                await crawl.wait()
    if code:
        raise Unfinished(f"the crawl exited with code {code}:\n{(folder / 'crawl.log').read_text()[-3000:]}")
    items = msgspec.json.Decoder(Item).decode_lines((folder / "items.jsonl").read_bytes())
    failures = msgspec.json.Decoder(tuple[str, str]).decode_lines((folder / "failures.jsonl").read_bytes())
    report = json.loads((folder / "report.json").read_text())
    return Evidence(layout, served, items, failures, report, tormentor.samples, tormentor.kills)


def describe(evidence: Evidence) -> None:
    report, samples, pages = evidence.report, evidence.samples, evidence.layout.pages
    faults = {kind: evidence.served.kinds[kind] for kind in FAULTS}
    print(f"{sum(faults.values()):,} faults:", ", ".join(f"{count:,} {kind}" for kind, count in faults.items()))
    print(f"{evidence.kills} workers killed, {report['retries']:,} retries, {report['redirects']:,} redirects")
    print(
        f"{report['requests']:,} requests: {report['pages']:,} pages, {report['failed']:,} failed, "
        f"{report['pending']:,} pending, dropped {report['dropped']}, in {report['elapsed']:.0f} s"
    )
    for name, label in (("crawl_mb", "crawl, MB"), ("worker_mb", "oldest worker, MB"), ("descriptors", "descriptors")):
        peaks = [0.0] * 10
        for sample in samples:
            tenth = 10 * sample.pages // (pages + 1)
            peaks[tenth] = max(peaks[tenth], getattr(sample, name))
        grown = growth(samples, pages, name)
        trend = f"growth is judged from {4 * WARM_AFTER:,} pages" if grown is None else f"growth {grown:+.1f}"
        print(f"{label}, peak in each tenth:", *(f"{peak:.0f}" if peak else "-" for peak in peaks), f"({trend})")


def parse_arguments(given: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--pages", type=int, default=1_000_000, help="on the site")
    parser.add_argument("--minutes", type=float, default=30, help="after which the crawl is killed and the soak fails")
    parser.add_argument("--seed", type=int, default=1, help="of the site, its faults and the kills")
    parser.add_argument("--kills", type=int, default=100, help="of worker processes, at most")
    parser.add_argument("--harshness", type=int, default=1, choices=range(1, 7), help="multiplies each fault's rate")
    parser.add_argument("--timeout", type=float, default=5, help="seconds that the crawl waits for a stalled answer")
    parser.add_argument("--state", default="crawl.db", help="or 'memory', or the URL of an empty Redis")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the state, the items and the log")
    arguments = parser.parse_args(given)
    if arguments.pages < HOSTS:
        parser.error(f"--pages must be at least {HOSTS}, one for each host")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"--keep names {arguments.keep}, which exists")
    return arguments


def main(given: list[str] | None = None) -> int:
    arguments = parse_arguments(given)
    with tempfile.TemporaryDirectory() as name:
        folder = arguments.keep or Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            evidence = uvloop.run(soak(arguments, folder))
        except Unfinished as error:
            problems = [str(error)]
        else:
            describe(evidence)
            problems = audit(evidence)
    print("\n".join(f"FAILED: {problem}" for problem in problems) or "passed")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
