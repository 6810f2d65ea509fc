"""A crawl of a small site that is served on loopback while it lasts."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from .. import Page, Router, Site, Spider
from .arguments import Parser
from .running import Run

_SHELVES = {
    "green": [("Longjing 龙井", "14.50"), ("Sencha 煎茶", "9.80"), ("Gunpowder", "5.20")],
    "oolong": [("Tieguanyin 铁观音", "12.00"), ("Da Hong Pao 大红袍", "21.00")],
    "black": [("Assam", "6.40"), ("Darjeeling", "11.90"), ("Keemun 祁门", "10.30")],
}

router = Router()


@router.url(r"/tea/")
def tea(page: Page) -> None:
    page.emit({"name": page.css("h1::text").get(), "price": page.css(".price::text").get(), "url": page.url})


@router.default
def listing(page: Page) -> None:
    page.follow(page.links())


def demo(argv: Sequence[str]) -> int:
    Parser("demo", "", "Crawl a small tea shop, which is served on loopback while the crawl lasts.").read(argv)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        run = Run(Spider(router, url, site=Site(proxies=False)), {}, beside=lambda: _tea_shop(listener))
        run.screen.say(f"Crawling a tea shop at {url}. Its robots.txt forbids /basket.")
        return run.to_the_end()


@asynccontextmanager
async def _tea_shop(listener: socket.socket) -> AsyncIterator[None]:
    pages = {"/": "".join(f'<a href="/{shelf}">{shelf}</a>' for shelf in _SHELVES)}
    for shelf, teas in _SHELVES.items():
        pages[f"/{shelf}"] = "".join(f'<a href="/tea/{shelf}-{n}">{name}</a>' for n, (name, _) in enumerate(teas))
        for n, (name, price) in enumerate(teas):
            pages[f"/tea/{shelf}-{n}"] = f'<h1>{name}</h1><p class="price">{price}</p>'

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /basket\n")
        if request.path not in pages:
            return web.Response(status=404)
        html = f'<!doctype html><title>Tea shop</title><a href="/basket">Basket</a>{pages[request.path]}'
        return web.Response(text=html, content_type="text/html")

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
