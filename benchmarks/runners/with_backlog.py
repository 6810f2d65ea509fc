"""Resumes the crawl in a state, and notes when its first and last pages were processed. nginx is every host's proxy."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from asynccrawl import Page, Site, Spider

state, proxy, pages, ending = sys.argv[1:]
times = []


def parse(page: Page) -> None:
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links(r"\.html$"))
    times.append(time.time())
    if ending == "kill" and len(times) >= int(pages) // 2:
        os.kill(os.getpid(), signal.SIGKILL)


site = Site(concurrency=64, proxies=[proxy])
report = Spider(parse, site=site, state=state, max_pages=int(pages), pipelines=[f"{state}.jsonl"]).run_sync()
assert report.ok, report
Path("times.json").write_text(json.dumps([times[0], times[-1], report.pages]))
