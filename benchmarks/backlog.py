"""A long backlog: what it takes in memory, and how a state file with one resumes after a kill and carries on.

python -m benchmarks.backlog [--parts memory file] [--hosts ...] [--pending N] [--keep FOLDER]
"""

import argparse
import asyncio
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import psutil

from asynccrawl import CrawlState, Scheduler

from .manuals import served
from .measure import compile_bytecode, measure

RUNNER = Path(__file__).parent / "runners/with_backlog.py"
SMALL = 20_000
MOST_BYTES_A_URL, MOST_MB, MOST_SECONDS, LEAST_SHARE = 300, 250, 2.0, 0.5


def urls(count: int, hosts: int) -> Iterator[str]:
    """Of 80 characters. Each is in a copy of the manual of its own, so that its links are new."""
    return (f"http://host{n % hosts:05}.test/copy{n:027}/postgresql/sql-delete.html" for n in range(count))


def verdict(is_met: bool) -> str:
    return "" if is_met else " MISSED"


def bytes_a_url(count: int, hosts: int) -> float:
    """The growth of the resident set, in a process of its own."""

    async def fill() -> float:
        state, process = CrawlState(Scheduler()), psutil.Process()
        before = process.memory_info().rss
        source = urls(count, hosts)
        # As links arrive in a crawl. One call would leave the room of its own large batches in the figure.
        while some := list(islice(source, 2000)):
            await state.add(some)
        assert (await state.summary()).pending == count
        return (process.memory_info().rss - before) / count

    return asyncio.run(fill())


def filled(folder: Path, count: int, hosts: int) -> Path:
    path = folder / f"{count}-on-{hosts}.db"
    if not path.exists():
        asyncio.run(CrawlState(path.with_suffix(".new"), create=True).add(urls(count, hosts)))
        path.with_suffix(".new").rename(path)
    return path


def resumed(state: Path, proxy: str, pages: int) -> tuple[float, float, float]:
    """On a copy that a crawl was killed on: seconds from the start to the first page, pages/s, and peak MB."""
    with tempfile.TemporaryDirectory(dir=state.parent) as name:
        folder = Path(name)
        shutil.copy(state, folder / "crawl.db")
        command = [sys.executable, RUNNER, "crawl.db", proxy]
        if subprocess.run([*command, "4000", "kill"], cwd=folder).returncode != -signal.SIGKILL:
            sys.exit("The first crawl was not killed")
        began = time.time()
        measured = measure([*command, str(pages), "finish"], folder)
        first, last, done = json.loads((folder / "times.json").read_text())
    return first - began, done / (last - first), measured.peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["memory", "fill", "file"], default=["memory", "file"])
    parser.add_argument("--hosts", nargs="+", type=int, default=[10_000, 1])
    parser.add_argument("--pending", type=int, default=5_000_000)
    parser.add_argument("--pages", type=int, default=40_000, help="to crawl after resuming")
    parser.add_argument("--keep", type=Path, help="a folder in which filled states are kept for the next time")
    arguments = parser.parse_args()
    assert len(next(urls(1, 1))) == 80
    for hosts in arguments.hosts if "memory" in arguments.parts else ():
        for count in (arguments.pending // 50, arguments.pending // 20, arguments.pending // 5):
            with ProcessPoolExecutor(1) as pool:
                size = pool.submit(bytes_a_url, count, hosts).result()
            print(f"memory, {count:,} URLs on {hosts:,} hosts: {size:.0f} B each{verdict(size <= MOST_BYTES_A_URL)}")
    if arguments.parts == ["memory"]:
        return
    compile_bytecode(sys.executable)
    with tempfile.TemporaryDirectory() as name, served() as server:
        for hosts in arguments.hosts:
            small, large = (filled(arguments.keep or Path(name), count, hosts) for count in (SMALL, arguments.pending))
            if "file" in arguments.parts:
                _, small_rate, _ = resumed(small, server.http, arguments.pages)
                seconds, rate, peak = resumed(large, server.http, arguments.pages)
                print(
                    f"file, {arguments.pending:,} URLs on {hosts:,} hosts ({large.stat().st_size / 1e6:,.0f} MB): "
                    f"first page after {seconds:.2f} s{verdict(seconds <= MOST_SECONDS)}, "
                    f"peak {peak:.0f} MB{verdict(peak <= MOST_MB)}, {rate:,.0f} pages/s against {small_rate:,.0f} "
                    f"from {SMALL:,} URLs: {rate / small_rate:.0%}{verdict(rate / small_rate >= LEAST_SHARE)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
