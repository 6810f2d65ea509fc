"""Scrapling on uvloop, without browser impersonation or logging, and with no Request made for a duplicate."""

import logging
from pathlib import Path
from urllib.parse import urljoin

from scrapling.fetchers import FetcherSession
from scrapling.spiders import Request, Spider

seeds = Path("seeds.txt").read_text().split()
site = urljoin(seeds[0], "/")
seen = set(seeds)


class Manual(Spider):
    name = "manual"
    start_urls = seeds
    concurrent_requests = 64
    logging_level = logging.ERROR

    def configure_sessions(self, manager):
        manager.add("default", FetcherSession(impersonate=None, stealthy_headers=False, verify=False))

    async def parse(self, response):
        if response.status != 200:
            return
        yield {"url": response.url, "title": str(response.xpath("/html/head/title/text()").get())}
        for href in {href.partition("#")[0] for href in response.xpath("//a/@href").getall()}:
            link = urljoin(response.url, href)
            if link not in seen and link.endswith(".html") and link.startswith(site):
                seen.add(link)
                yield Request(link, sid="default", dont_filter=True)


logging.disable(logging.WARNING)
Manual().start(use_uvloop=True).items.to_jsonl("out.jsonl")
