"""`asynccrawl crawl` on the manuals with each executor, from one page to many thousands.

python -m benchmarks.command [--jobs ...] [--rounds N]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from .manuals import served
from .measure import compile_bytecode, measure

# The manual, how many copies of it are crawled, and further options.
JOBS = {
    "one-page": ("postgresql", 1, ["--no-follow"]),
    "postgresql": ("postgresql", 1, []),
    "postgresql-x20": ("postgresql", 20, []),
    "python-x10": ("python", 10, []),
    "markdown-x5": ("postgresql", 5, ["--markdown"]),
}
EXECUTORS = ("thread", "process", "auto")
# What no crawl can start faster than, on this machine at this moment.
FLOOR = [sys.executable, "-c", "from asynccrawl import Spider"]


def run(seeds: list[str], options: list[str]) -> tuple[float, list[bytes]]:
    program = Path(sys.executable).with_name("asynccrawl")
    # The manuals link to a few files that Debian leaves out.
    common = ["--follow", r"\.html$"] * ("--no-follow" not in options) + ["--accept-status", "404"]
    with tempfile.TemporaryDirectory() as name:
        command = [program, "crawl", *seeds, *options, *common, "--host-concurrency", "64", "-o", "out.jsonl"]
        seconds = measure(command, Path(name)).seconds
        return seconds, sorted(Path(name, "out.jsonl").read_bytes().splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    compile_bytecode(sys.executable)
    print(f"| job | pages | {' | '.join(EXECUTORS)} |\n|---|--:|--:|--:|--:|")
    floor = []
    with served() as server:
        for job in arguments.jobs:
            manual, copies, options = JOBS[job]
            times: dict[str, list[float]] = {executor: [] for executor in EXECUTORS}
            expected: list[bytes] = []
            for executor in EXECUTORS * arguments.rounds:
                seconds, items = run(server.seeds(manual, copies), [*options, "--executor", executor])
                if items != (expected := expected or items):
                    sys.exit(f"{executor} wrote other items in {job}")
                times[executor].append(seconds)
                floor.append(measure([*FLOOR], Path()).seconds)
            medians = " | ".join(f"{median(seconds):.2f} s" for seconds in times.values())
            print(f"| {job} | {len(expected):,} | {medians} |", flush=True)
    print(f"\nImporting Spider alone: {median(floor):.2f} s")


if __name__ == "__main__":
    main()
