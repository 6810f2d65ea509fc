"""Where each microsecond of a page goes, in the headline job on worker processes.

python -m benchmarks.breakdown [--jobs ...] [--copies N]
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from .crawl import JOBS
from .manuals import served
from .measure import ROOT, compile_bytecode, measure
from .sampler import ROWS

_CRAWL = """
from pathlib import Path
from asynccrawl import Site, Spider
from benchmarks import sampler

def parse(page):
    sampler.start("Worker")
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links(r"\\.html$"))

sampler.start("Loop")
seeds = Path("seeds.txt").read_text().split()
Spider(parse, seeds, site=Site(concurrency=64), executor="process", pipelines=["out.jsonl"]).run_sync()
"""
_REST = "Starting, ending and the output's thread"


def spent(seeds: list[str], authority: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "seeds.txt").write_text("\n".join(seeds))
        environment = {"SSL_CERT_FILE": str(authority), "PYTHONPATH": str(ROOT)}
        total = measure([sys.executable, "-c", _CRAWL], folder, environment).cpu_seconds
        pages = (folder / "out.jsonl").read_bytes().count(b"\n")
        seconds = sum((Counter(json.loads(path.read_text())) for path in folder.glob("*.samples")), Counter())
    rows = {row: seconds[row] for row in ROWS} | {_REST: total - seconds.total(), "**All**": total}
    return {row: share / pages * 1e6 for row, share in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--copies", type=int, help="of the manual, in place of each job's own number")
    arguments = parser.parse_args()
    jobs = arguments.jobs
    compile_bytecode(sys.executable)
    with served() as server:
        columns = [
            spent(server.seeds(manual, arguments.copies or copies, tls), server.authority)
            for manual, tls, copies in map(JOBS.get, jobs)
        ]
    print(f"| CPU µs a page | {' | '.join(jobs)} |\n|---|{'--:|' * len(jobs)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(f'{column[row]:,.0f}' for column in columns)} |")


if __name__ == "__main__":
    main()
