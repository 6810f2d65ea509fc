"""A JSON API that pages by cursor. When it answers 429, the crawl waits as long as it is told to, and goes on.

API_TOKEN=... python examples/json_api.py https://api.example.org/orders
"""

import asyncio
import os
import sys
from urllib.parse import urlencode

from asynccrawl import Page, Site, Spider


def parse(page: Page) -> None:
    for order in page.json("orders[].{id: id, total: payment.total}"):
        page.emit(order)
    if cursor := page.json("next_cursor"):
        page.follow("?" + urlencode({"cursor": cursor}))


async def main(url: str) -> None:
    site = Site(headers={"Authorization": f"Bearer {os.environ['API_TOKEN']}"}, retries=10)
    async with Spider(parse, url, site=site).items() as orders:
        async for order in orders:
            print(order["id"], order["total"])
    if not orders.report.ok:
        sys.exit(str(orders.report))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
