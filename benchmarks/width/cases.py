"""The table of cases. Each describes a job in the keys of a job file, from which every program reads what to do.

Three keys are the benchmark's own: `extract` names the extraction, `source` is a seed source that only Python offers,
and `pipeline` asks for a function pipeline.
"""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tests.redis_server import Redis
from tests.seeds.rabbit_server import RabbitServer
from tests.servers import Daemon, MariaDB, OpenSearch, PostgreSQL

from .web import SHOP_PAGES, Web

Job = dict[str, Any]

EVERY_INTERFACE = ("run", "items", "command", "job")
PYTHON = ("run", "items")
# `items()` takes the place of an output.
WRITING = ("run", "command", "job")

# Each extraction as the command line asks for it. `with_spider.py` and `with_libraries.py` have the same in Python.
EXTRACTIONS: dict[str, Job] = {
    "title": {},
    "names": {"each": ".product", "fields": ["name=h2::text", "link=a::attr(href)"]},
    "css": {"fields": ["title=title::text", "headings[]=h2 a::attr(id)", "links[]=p a::attr(href)"]},
    "xpath": {"fields": ["title=//title/text()", "headings[]=//h2//a/@id", "links[]=//p//a/@href"]},
    "mixed": {"each": ".product", "fields": ["name=./h2/text()", "link=./a/@href"]},
    "model": {
        "each": ".product",
        "fields": [
            *("name=h2", "about=.about", "price:float=.price", "stock:int=::attr(data-stock)"),
            *("added:date=time::attr(datetime)", "link:url=a::attr(href)", "tags[]=.tag"),
        ],
    },
    "text": {"fields": ["text=body"]},
    "markdown": {"markdown": True},
    "article": {"article": True},
}


@dataclass
class Case:
    name: str
    size: int  # pages, in the small input
    start: Callable[[Web, int], Job]
    options: Job = field(default_factory=dict)
    interfaces: tuple[str, ...] = EVERY_INTERFACE
    server: type[Daemon] | None = None  # an empty place on it stands wherever the job says SERVER
    warmed: bool = False  # whether the timed run is the second in its folder


SERVER = "SERVER"
# A proxy that speaks CONNECT and SOCKS.
TUNNEL = "TUNNEL"


def shop(web: Web, pages: int, folder: str = "shop", origin: str = "") -> Job:
    return {"urls": [f"{origin or web.http}/copy{n}/{folder}/0.html" for n in range(pages // SHOP_PAGES)]}


def members(web: Web, pages: int) -> Job:
    return shop(web, pages, "members")


def secure_shop(web: Web, pages: int) -> Job:
    return shop(web, pages, origin=web.https)


def proxied_shop(web: Web, pages: int) -> Job:
    return shop(web, pages, origin="http://shop.test") | {"proxies": web.http}


def listed(folder: str, file: str = "seeds.txt") -> Callable[[Web, int], Job]:
    return lambda web, pages: _only(web.copies(folder, pages), file)


def _only(urls: list[str], file: str = "seeds.txt") -> Job:
    """`listed` is written to the file, or sent to the source, before each run."""
    return {"listed": urls, "seeds": file, "no_follow": True}


def moved(web: Web, pages: int) -> Job:
    return _only([url.replace("/copy", "/moved/copy") for url in web.copies("shop", pages)])


def hosts(web: Web, pages: int) -> Job:
    first = ipaddress.ip_address("127.1.0.1")
    return _only([f"http://{first + n}:{web.port}/shop/{n % SHOP_PAGES}.html" for n in range(pages)])


def proxied_hosts(web: Web, pages: int) -> Job:
    return _only([f"http://shop{n}.test/shop/{n % SHOP_PAGES}.html" for n in range(pages)]) | {"proxies": web.http}


def sitemap(web: Web, pages: int, one_in: int = 1) -> Job:
    """An index of sitemaps of 10,000 entries each, of which one in `one_in` is recent."""
    entries = [
        f"<url><loc>{url}</loc><lastmod>{2020 if n % one_in else 2025}-03-{n % 28 + 1:02}T10:00:00Z</lastmod></url>\n"
        for n, url in enumerate(web.copies("notes", pages * one_in))
    ]
    name, space = f"sitemap-{pages}-{one_in}", 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'
    parts = [
        web.publish(f"{name}-{start}.xml", f"<urlset {space}>{''.join(entries[start : start + 10_000])}</urlset>")
        for start in range(0, len(entries), 10_000)
    ]
    index = "".join(f"<sitemap><loc>{part}</loc></sitemap>" for part in parts)
    url = web.publish(f"{name}.xml", f"<sitemapindex {space}>{index}</sitemapindex>")
    return {"urls": [url], "sitemap": True, "since": "2024-01-01", "no_follow": True}


def feed(web: Web, pages: int) -> Job:
    entries = "".join(
        f"<item><title>Note</title><link>{url}</link><pubDate>Mon, 03 Mar 2025 10:{n % 60:02}:00 GMT</pubDate></item>\n"
        for n, url in enumerate(web.copies("notes", pages))
    )
    url = web.publish(f"feed-{pages}.xml", f'<rss version="2.0"><channel><title>Notes</title>{entries}</channel></rss>')
    return {"source": "feed", "seeds": url, "no_follow": True}


def rabbit(web: Web, pages: int) -> Job:
    return _only(web.copies("notes", pages), SERVER) | {"source": "rabbitmq", "max_pages": pages}


def _output(name: str, place: str, server: type[Daemon] | None = None, size: int = 200) -> Case:
    return Case(f"output-{name}", size, shop, {"extract": "names", "output": place}, WRITING, server)


CASES = [
    Case("defaults", 500, shop, {"host_concurrency": 8}),
    *(Case(f"executor-{name}", 500, shop, {"executor": name}) for name in ("thread", "process", "auto")),
    Case("executor-async", 500, shop, {"executor": "async"}, PYTHON),
    Case("executor-own", 500, shop, {"executor": "own"}, PYTHON),
    Case("store-sqlite", 500, shop, {"state": "crawl.db"}),
    Case("store-redis", 500, shop, {"state": SERVER, "name": "width"}, server=Redis),
    Case("function-pipeline", 200, shop, {"extract": "names", "pipeline": True}, PYTHON),
    Case("output-jsonl", 200, shop, {"extract": "names"}),
    *(_output(kind, f"out.{kind}") for kind in ("jsonl.gz", "json", "csv", "parquet")),
    Case("output-folder", 300, shop, {"output": "out/"}, WRITING),
    _output("sqlite", "sqlite:///out.db"),
    _output("mariadb", SERVER, MariaDB),
    _output("postgresql", SERVER, PostgreSQL),
    Case("output-opensearch", 500, shop, {"output": SERVER}, WRITING, OpenSearch),
    Case("output-rabbitmq", 300, shop, {"output": SERVER}, WRITING, RabbitServer),
    *(Case(f"seeds-{kind}", 500, listed("notes", f"seeds.{kind}")) for kind in ("txt", "csv", "jsonl")),
    Case("seeds-sql", 500, listed("notes", "seeds.db"), {"source": "sql"}, PYTHON),
    Case("seeds-sitemap", 500, sitemap),
    Case("seeds-sitemap-since", 200, lambda web, pages: sitemap(web, pages, one_in=100)),
    Case("seeds-feed", 500, feed, {}, PYTHON),
    Case("seeds-rabbitmq", 300, rabbit, {}, PYTHON, RabbitServer),
    Case("css", 200, listed("manuals"), {"extract": "css"}),
    Case("xpath", 200, listed("manuals"), {"extract": "xpath"}),
    Case("css-then-xpath", 200, shop, {"extract": "mixed"}),
    Case("models", 200, shop, {"extract": "model"}),
    Case("models-process", 200, shop, {"extract": "model", "executor": "process"}, PYTHON),
    Case("text", 100, listed("manuals"), {"extract": "text"}),
    Case("markdown", 100, listed("manuals"), {"extract": "markdown"}),
    Case("articles", 9, listed("news"), {"extract": "article"}),
    Case("redirects", 500, moved),
    Case("redirects-redis", 300, moved, {"state": SERVER, "name": "width"}, server=Redis),
    Case("cookies", 500, members),
    Case("https", 500, secure_shop),
    Case("proxy", 500, proxied_shop),
    Case("proxy-connect", 300, secure_shop, {"proxies": f"http://{TUNNEL}"}),
    Case("proxy-socks", 300, shop, {"proxies": f"socks5://{TUNNEL}"}),
    Case("files-small", 300, listed("images"), {"extract": "file"}, PYTHON),
    Case("files-large", 4, listed("videos"), {"extract": "file"}, PYTHON),
    Case("cache-cold", 300, shop, {"cache": "cache"}),
    Case("cache-warm", 300, shop, {"cache": "cache"}, warmed=True),
    Case("hosts", 1000, hosts),
    Case("hosts-proxy", 1000, proxied_hosts),
]
