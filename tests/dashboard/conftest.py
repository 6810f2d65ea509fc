import asyncio
from contextlib import AsyncExitStack

import aiohttp
import pytest

from asynccrawl import Dashboard, Spider
from tests.support import HASTY, Collected, until


class Client:
    """Asks a dashboard as a script would."""

    def __init__(self, dashboard, session):
        self.dashboard, self.session = dashboard, session
        self.origin = dashboard.url.partition("/#")[0]
        self.bearer = {"Authorization": f"Bearer {dashboard.token}"}

    async def ask(self, method, path, status=200, **options):
        options.setdefault("headers", self.bearer)
        async with self.session.request(method, self.origin + path, **options) as response:
            assert response.status == status, await response.text()
            self.headers = response.headers
            return await (response.json() if response.content_type == "application/json" else response.text())

    async def overview(self, condition=lambda overview: overview["state"]):
        async with asyncio.timeout(30):
            while not condition(overview := await self.ask("GET", "/api/overview")):
                await asyncio.sleep(0.05)
        return overview


def titles(page):
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links())


@pytest.fixture
async def stack(serve):
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack):
    """Starts a spider that waits for more until the test ends."""

    async def start(seeds=(), processor=titles, **options):
        spider = Spider(processor, seeds, **{"site": HASTY, "pipelines": [Collected()], "keep_alive": True} | options)
        run = asyncio.create_task(spider.run())
        stack.push_async_callback(asyncio.wait, [run])
        stack.callback(run.cancel)
        await until(lambda: spider.status != "new")
        return spider

    return start


@pytest.fixture
def watch(stack):
    """Serves a dashboard until the test ends, and gives its Client."""

    async def watch(target, **options):
        dashboard = await stack.enter_async_context(Dashboard(target, **options))
        return Client(dashboard, await stack.enter_async_context(aiohttp.ClientSession()))

    return watch
