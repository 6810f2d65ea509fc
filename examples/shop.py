"""A shop behind a login, read into a typed model. If the session ends on the way, the crawl logs in again.

SHOP_USER=... SHOP_PASSWORD=... python examples/shop.py https://shop.example.org/products products.jsonl
"""

import os
import sys
from dataclasses import dataclass
from decimal import Decimal

from asynccrawl import Page, Site, Spider, pick


@dataclass
class Product:
    name: str = pick("h2")
    price: Decimal = pick(".price")
    in_stock: bool = pick(".in-stock")


async def log_in(fetch) -> None:
    page = await fetch("/login")
    answer = await fetch(
        page.form("#login", {"user": os.environ["SHOP_USER"], "password": os.environ["SHOP_PASSWORD"]})
    )
    if answer.css("#login"):
        raise PermissionError("the shop refused the password")


def parse(page: Page) -> None:
    if page.css("#login"):
        page.session_lost()
        return
    for product in page.extract(Product, ".product"):
        page.emit(product)
    page.follow(page.css("a[rel=next]"))


if __name__ == "__main__":
    start, output = sys.argv[1:]
    print(Spider(parse, start, site=Site(login=log_in), pipelines=[output]).run_sync())
