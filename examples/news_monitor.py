"""A news monitor on several machines. It polls list pages, and saves each article once to MySQL and Elasticsearch.

export NEWS_REDIS=redis://redis.example.org
python examples/news_monitor.py worker                  # on any number of machines

export NEWS_MYSQL=mysql://user:password@localhost/news NEWS_INDEX=http://localhost:9200/articles
python examples/news_monitor.py master lists.csv 300    # on one; a round every 300 seconds

List pages come from the file and from the table `list_pages`. Both have the columns `url` and `links`, which is a CSS
selector for the part of the page that links to articles. A new row of the table is polled from the next round on.
"""

import os
import sys
from urllib.parse import urljoin

from asynccrawl import Elasticsearch, Page, Router, SeedFile, Spider, Sql, SqlSeeds

router = Router()


@router.label("list")
def read_list(page: Page) -> None:
    page.follow(page.links(within=page.extra.get("links") or "body", scope="domain"), label="article")


@router.label("article")
def read_article(page: Page) -> None:
    article = page.article()  # title, published_at, url, author, source, body and fetched_at
    # One article may be listed under several URLs. With `unique`, this makes them one item.
    article.url = urljoin(page.url, page.css("link[rel=canonical]::attr(href)").get(""))
    if article.title and article.body:
        page.emit(article)


def node(**options) -> Spider:
    return Spider(router, state=os.environ["NEWS_REDIS"], name="news", unique="url", keep_alive=True, **options)


def master(lists: str, period: float) -> Spider:
    mysql = os.environ["NEWS_MYSQL"]
    seeds = [
        SeedFile(lists, label="list", every=period),
        SqlSeeds(mysql, "SELECT url, links FROM list_pages", poll=period, label="list", every=period),
    ]
    outputs = [Sql(mysql, table="articles", key="url"), Elasticsearch(os.environ["NEWS_INDEX"], key="url")]
    return node(role="master", seeds=seeds, pipelines=outputs)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["worker"]:
            print(node(role="worker").run_sync())
        case ["master", lists, period]:
            print(master(lists, float(period)).run_sync())
        case _:
            sys.exit(__doc__)
