"""Defaults, with robots.txt, retries and statistics on. Only the host's concurrency is raised."""

import sys
from pathlib import Path

from asynccrawl import Page, Site, Spider


def parse(page: Page) -> None:
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links(r"\.html$"))


seeds = Path("seeds.txt").read_text().split()
state = "crawl.db" if "durable" in sys.argv else None
where = {"state": sys.argv[-1], "name": "manual"} if sys.argv[-1].startswith("redis://") else {"state": state}
Spider(parse, seeds, site=Site(concurrency=64), executor=sys.argv[1], pipelines=["out.jsonl"], **where).run_sync()
