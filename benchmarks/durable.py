"""What durable state costs: the headline crawl in memory and on disk, beside Scrapy's JOBDIR and Crawlee's files.

python -m benchmarks.durable [--jobs ...] [--runners ...] [--rounds N] [--copies N]
"""

import argparse
import sys
from statistics import median

from .crawl import JOBS, run
from .manuals import served
from .measure import PEERS, compile_bytecode

OURS = ("thread", "process")
THEIRS = ("scrapy", "crawlee")
TARGET = 0.85


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["postgresql", "python"])
    parser.add_argument("--runners", nargs="+", choices=OURS + THEIRS, default=OURS + THEIRS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, help="of the manual, in place of each job's own number")
    arguments = parser.parse_args()
    compile_bytecode(sys.executable, *[PEERS] * any(name in THEIRS for name in arguments.runners))
    print("| job | runner | pages | in memory, pages/s | durable, pages/s | share | range |\n|---|---|" + "--:|" * 5)
    with served() as server:
        for job in arguments.jobs:
            manual, tls, copies = JOBS[job]
            seeds = server.seeds(manual, arguments.copies or copies, tls)
            expected: dict[str, str] = {}
            for runner in arguments.runners:
                rates: dict[str, list[float]] = {"memory": [], "durable": []}
                for _ in range(arguments.rounds):
                    for storage in rates:
                        measured, titles = run(runner, seeds, server.authority, storage)
                        if titles != (expected := expected or titles):
                            sys.exit(f"{runner} ({storage}) wrote other items than the first runner")
                        rates[storage].append(len(titles) / measured.seconds)
                # The machine's speed drifts, so each durable run is set against the run just before it.
                shares = [durable / memory for memory, durable in zip(*rates.values(), strict=True)]
                missed = " MISSED" if runner in OURS and median(shares) < TARGET else ""
                print(
                    f"| {job} | {runner} | {len(expected):,} | {median(rates['memory']):,.0f} | "
                    f"{median(rates['durable']):,.0f} | {median(shares):.0%}{missed} | "
                    f"{min(shares):.0%}–{max(shares):.0%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
