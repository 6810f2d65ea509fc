"""Crawlee on uvloop, with memory or file storage, fixed concurrency, no sessions, and no Request for a duplicate."""

import json
import logging
import sys
from pathlib import Path
from urllib.parse import urljoin

import uvloop
from crawlee import ConcurrencySettings, Request
from crawlee.crawlers import HttpCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import FileSystemStorageClient, MemoryStorageClient
from parsel import Selector

seeds = Path("seeds.txt").read_text().split()
site = urljoin(seeds[0], "/")
seen = set(seeds)


async def main(out):
    crawler = HttpCrawler(
        storage_client=FileSystemStorageClient() if "durable" in sys.argv else MemoryStorageClient(),
        http_client=ImpitHttpClient(verify=False, http3=False),
        concurrency_settings=ConcurrencySettings(min_concurrency=64, desired_concurrency=64, max_concurrency=64),
        use_session_pool=False,
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        url = context.request.url
        page = Selector(body=await context.http_response.read(), type="html")
        out.write(json.dumps({"url": url, "title": page.xpath("/html/head/title/text()").get()}) + "\n")
        hrefs = {href.partition("#")[0] for href in page.xpath("//a/@href").getall()}
        links = {urljoin(url, href) for href in hrefs}
        if new := [link for link in links - seen if link.endswith(".html") and link.startswith(site)]:
            seen.update(new)
            # Its own key is the URL in lower case, which loses faq.html beside FAQ.html.
            await context.add_requests([Request.from_url(link, unique_key=link) for link in new])

    await crawler.run(seeds)


logging.disable(logging.ERROR)
with open("out.jsonl", "w") as file:
    uvloop.run(main(file))
