"""The crawl that the soak abuses. It runs in a process of its own, and leaves its results in the current folder."""

import dataclasses
import json
import os
import signal
import sys
import threading
import zlib
from pathlib import Path

import psutil

from asynccrawl import Failure, Page, Site, Spider


def parse(page: Page) -> None:
    page.emit({"url": page.url, "serial": page.css("title::text").get(), "crc": zlib.crc32(page.body)})
    page.follow(page.links(scope="all"))
    if "/raises/" in page.url:
        raise ValueError("this page raises")
    if "/fatal/" in page.url:
        os.kill(os.getpid(), signal.SIGKILL)


class Witness:
    def on_failure(self, failure: Failure) -> None:
        with open("failures.jsonl", "a") as file:
            print(json.dumps([failure.url, failure.cause]), file=file)


def held() -> dict[str, int]:
    process = psutil.Process()
    kinds = [os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists()]
    return {
        # libuv keeps one pipe for the life of the process.
        "descriptors": sum(not kind.startswith("pipe:") for kind in kinds),
        "threads": threading.active_count(),
        "processes": len(process.children()),
    }


def main() -> None:
    state, timeout, *seeds = sys.argv[1:]
    Path("failures.jsonl").touch()
    before = held()
    spider = Spider(
        parse,
        seeds,
        site=Site(retries=6, backoff=0.02, timeout=float(timeout), proxies=False),
        state=None if state == "memory" else state,
        name="soak",
        executor="process",
        workers=2,
        pipelines=["items.jsonl"],
        listeners=[Witness()],
    )
    report = dataclasses.replace(spider.run_sync(), failures=[])
    stats = spider.stats
    counts = {"requests": stats.requests, "retries": stats.retries, "redirects": stats.redirects}
    left = {name: count - before[name] for name, count in held().items()}
    Path("report.json").write_text(json.dumps(dataclasses.asdict(report) | counts | {"left": left}))


if __name__ == "__main__":
    main()
