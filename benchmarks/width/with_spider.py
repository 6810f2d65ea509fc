"""The job in `job.json`, through `run()` or `items()`."""

import json
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import asynccrawl
from asynccrawl import Request, Site, Spider

job = json.loads(Path("job.json").read_text())


def title(page):
    page.emit({"url": page.url, "status": page.status, "title": page.css("title::text").get()})


def names(page):
    for card in page.css(".product"):
        page.emit({"url": page.url, "name": card.css("h2::text").get(), "link": card.css("a::attr(href)").get()})


def mixed(page):
    for card in page.css(".product"):
        page.emit({"url": page.url, "name": card.xpath("./h2/text()").get(), "link": card.xpath("./a/@href").get()})


def css(page):
    lists = {"headings": page.css("h2 a::attr(id)").getall(), "links": page.css("p a::attr(href)").getall()}
    page.emit({"url": page.url, "title": page.css("title::text").get(), **lists})


def xpath(page):
    lists = {"headings": page.xpath("//h2//a/@id").getall(), "links": page.xpath("//p//a/@href").getall()}
    page.emit({"url": page.url, "title": page.xpath("//title/text()").get(), **lists})


if job["extract"] == "model":
    from asynccrawl import pick

    @dataclass
    class Product:
        name: str = pick("h2")
        about: str = pick(".about")
        price: float = pick(".price")
        stock: int = pick("::attr(data-stock)")
        added: date = pick("time::attr(datetime)")
        link: str = pick("a::attr(href)", absolute=True)
        tags: list[str] = pick(".tag")
        url: str = ""

    def model(page):
        for product in page.extract(Product, ".product"):
            product.url = page.url
            page.emit(product)


def text(page):
    page.emit({"url": page.url, "text": page.css("body").text()})


def markdown(page):
    page.emit({"url": page.url, "title": page.css("title::text").get(), "markdown": page.markdown()})


def article(page):
    page.emit(page.article())


def file(page):
    page.emit({"url": page.url, "size": page.file.size, "sha256": page.file.sha256})


extract, follows = globals()[job["extract"]], not job.get("no_follow")


def parse(page):
    extract(page)
    if follows:
        page.follow(page.links(r"\.html$"))


async def parse_on_the_loop(page):
    parse(page)


def shout(item):
    item["name"] = item["name"].upper()


def seeds():
    match job.get("source"):
        case "sql":
            return asynccrawl.SqlSeeds(f"sqlite:///{job['seeds']}", "SELECT url, section FROM seeds")
        case "feed":
            return asynccrawl.Feed(job["seeds"])
        case "rabbitmq":
            return asynccrawl.RabbitSeeds(job["seeds"])
    if job.get("sitemap"):
        return asynccrawl.Sitemap(job["urls"][0], job["since"])
    if extract is file:
        return (Request(url, save_to="files") for url in Path(job["seeds"]).read_text().split())
    return job.get("urls") or asynccrawl.SeedFile(job["seeds"])


def spider(*outputs):
    options = {key: job[key] for key in ("executor", "state", "name", "cache", "max_pages") if key in job}
    processor = parse
    if job.get("executor") == "async":
        processor, options["executor"] = parse_on_the_loop, "thread"
    elif job.get("executor") == "own":
        from concurrent.futures import ProcessPoolExecutor

        options["executor"] = ProcessPoolExecutor()
    site = Site(concurrency=job["host_concurrency"], proxies=job.get("proxies"))
    return Spider(processor, seeds(), site=site, pipelines=[shout] * ("pipeline" in job) + [*outputs], **options)


async def consume():
    from msgspec.json import encode

    with open(job["output"], "wb") as out:
        async for item in spider().items():
            out.write(encode(item) + b"\n")


if sys.argv[1] == "run":
    spider(job["output"]).run_sync()
else:
    import uvloop

    uvloop.run(consume())
