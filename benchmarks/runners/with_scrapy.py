"""Scrapy on uvloop, without the middleware that the job does not need, and with no Request made for a duplicate."""

import sys
from pathlib import Path
from urllib.parse import urljoin

import scrapy
from scrapy.crawler import AsyncCrawlerProcess

seeds = Path("seeds.txt").read_text().split()
site = urljoin(seeds[0], "/")
seen = set(seeds)
durable = "durable" in sys.argv
on_redis = {}
if sys.argv[-1].startswith("redis://"):
    on_redis = {
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "REDIS_URL": sys.argv[-1],
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "SCHEDULER_PERSIST": True,
    }


class Manual(scrapy.Spider):
    name = "manual"
    start_urls = seeds

    def parse(self, response):
        page = scrapy.Selector(text=response.text, type="html")
        yield {"url": response.url, "title": page.xpath("/html/head/title/text()").get()}
        for href in {href.partition("#")[0] for href in page.xpath("//a/@href").getall()}:
            link = urljoin(response.url, href)
            if link not in seen and link.endswith(".html") and link.startswith(site):
                seen.add(link)
                # Only a request that passes Scrapy's own filter is remembered in JOBDIR or Redis.
                yield scrapy.Request(link, dont_filter=not (durable or on_redis))


process = AsyncCrawlerProcess(
    {
        "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
        "CONCURRENT_REQUESTS": 64,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 64,
        "COOKIES_ENABLED": False,
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {"out.jsonl": {"format": "jsonlines"}},
        "JOBDIR": "job" if durable else None,
        "LOG_LEVEL": "ERROR",
        "METAREFRESH_ENABLED": False,
        "REFERER_ENABLED": False,
        "ROBOTSTXT_OBEY": False,
        "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
        "TELNETCONSOLE_ENABLED": False,
        **on_redis,
    }
)
process.crawl(Manual)
process.start()
