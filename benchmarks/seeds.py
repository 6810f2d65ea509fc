"""A crawl of a very long file of seeds, and what it takes in memory as it goes.

python -m benchmarks.seeds [--seeds N] [--hosts N] [--only-store]

Every seed is read, stored in SQLite, fetched and processed. The downloader answers from memory, so that the run takes
minutes and no traffic leaves the process. With --only-store, the seeds are added to the state and not crawled.
"""

import argparse
import asyncio
import resource
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from asynccrawl import CrawlState, Hop, Request, Response, SeedFile, Spider

# The last tenth of the run may need this much more than the first two, by when the store's caches are full.
MOST_GROWTH = 1.1


class Instant:
    async def download(self, hop: Hop) -> Response:
        hop.mark_sent()
        return Response(404 if hop.url.endswith("/robots.txt") else 200, {"Content-Type": "text/html"}, b"<p>page")


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


async def crawl(folder: Path, count: int) -> list[float]:
    """The peak of the resident set after each tenth of the pages."""
    spider = Spider(lambda page: None, SeedFile(folder / "seeds.txt"), state=folder / "crawl.db", downloader=Instant())
    run = asyncio.create_task(spider.run())
    peaks = []
    for tenth in range(1, 11):
        while spider.stats.pages < count * tenth // 10 and not run.done():
            await asyncio.sleep(0.05)
        peaks.append(peak_mb())
        print(f"{spider.stats.pages:>12,} {spider.stats.pending:>10,} {peaks[-1]:>8.0f} {time.process_time():>7.0f}")
    report = await run
    if (report.reason, report.pages, report.failed) != ("finished", count, 0):
        sys.exit(f"The crawl did not process each seed once: {report}")
    return peaks


async def store(folder: Path, count: int) -> list[float]:
    """The peak of the resident set after each tenth of the seeds."""
    peaks = []

    async def watched() -> AsyncIterator[Request]:
        read = 0
        async for request in SeedFile(folder / "seeds.txt"):
            yield request
            read += 1
            if read == count * (len(peaks) + 1) // 10:
                peaks.append(peak_mb())
                print(f"{0:>12,} {read:>10,} {peaks[-1]:>8.0f} {time.process_time():>7.0f}")

    if (added := await CrawlState(folder / "crawl.db", create=True).add(watched())) != count:
        sys.exit(f"The state took {added:,} of {count:,} seeds")
    return [*peaks[:-1], peak_mb()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000_000)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--only-store", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "seeds.txt").open("w") as file:
            file.writelines(f"https://host{n % options.hosts}.test/news/{n:040}.html\n" for n in range(options.seeds))
        print(f"{'pages':>12} {'pending':>10} {'peak MB':>8} {'CPU s':>7}")
        peaks = asyncio.run((store if options.only_store else crawl)(folder, options.seeds))
        sizes = {path.name: path.stat().st_size / 2**20 for path in folder.iterdir()}
    growth = peaks[-1] / peaks[1]
    print(f"The seeds take {sizes['seeds.txt']:,.0f} MB on disk, and the state {sizes['crawl.db']:,.0f} MB.")
    print(f"Memory at the end is {growth:.2f}x that after a fifth{'' if growth <= MOST_GROWTH else ' MISSED'}")


if __name__ == "__main__":
    main()
