import pytest

from asynccrawl import Page, Router
from tests.support import crawl, links


def routed(router, url="https://shop.test/", **fields):
    page = Page.from_html("", url, **fields)
    router(page)
    return page.items[0]["by"]


def test_a_label_wins_over_a_pattern_and_that_over_the_default():
    router = Router()
    router.default(lambda page: page.emit({"by": "default"}))
    router.url(r"/item/")(lambda page: page.emit({"by": "first"}))
    router.url(r"/item/\d")(lambda page: page.emit({"by": "second"}))
    router.label("x")(lambda page: page.emit({"by": "label"}))
    assert routed(router, "https://shop.test/item/1", label="x") == "label"
    assert routed(router, "https://shop.test/item/1") == "first"
    assert routed(router) == "default"


def test_a_page_that_nothing_matches_is_an_error():
    with pytest.raises(LookupError, match="'typo'"):
        routed(Router(), label="typo")


def test_a_handler_that_yields_is_refused():
    with pytest.raises(TypeError, match="emit"):

        @Router().default
        def handler(page):
            yield {}


async def test_plain_and_async_handlers_mix(serve):
    router = Router()
    router.default(lambda page: page.follow(page.links(), label="leaf"))

    @router.label("leaf")
    async def leaf(page):
        page.emit({"text": (await page.fetch("/more")).text})

    server = await serve({"/": links("/a"), "/a": "", "/more": "more"})
    assert (await crawl(server.url(), router))[1] == [{"text": "more"}]
