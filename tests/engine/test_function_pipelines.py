from dataclasses import dataclass

import msgspec
import pydantic
import pytest

from asynccrawl import Drop, Spider
from tests.support import Collected, crawl, emit_and_follow, links


@dataclass
class Row:
    n: int


class Packed(msgspec.Struct):
    n: int


class Model(pydantic.BaseModel):
    n: int


async def test_functions_change_replace_and_drop_items_in_order(serve):
    def change(row):
        row.n *= 10

    async def replace(row):
        if row.n == 20:
            raise Drop
        return {"was": row.n}

    def parse(page):
        for n in (1, 2, 3):
            page.emit(Row(n))

    server = await serve({"/": ""})
    report, items = await crawl(server.url(), parse, pipelines=[change, replace])
    assert (items, report.items) == ([{"was": 10}, {"was": 30}], 2)


async def test_every_kind_of_item_is_written(serve):
    def parse(page):
        for item in ({"n": 0}, Row(1), Packed(2), Model(n=3)):
            page.emit(item)

    server = await serve({"/": ""})
    assert (await crawl(server.url(), parse))[1] == [{"n": n} for n in range(4)]


async def test_a_function_that_raises_fails_its_page_whole(serve):
    def parse(page):
        page.emit({"url": page.url, "fine": True})
        page.emit({"url": page.url, "fine": not page.url.endswith("/bad")})
        page.follow(page.links())

    def check(item):
        assert item["fine"], "not fine"

    server = await serve({"/": links("/bad"), "/bad": links("/never")})
    report, items = await crawl(server.url(), parse, pipelines=[check])
    assert items.paths == ["/", "/"]
    assert "not fine" in report.failures[0].cause
    assert "/never" not in server.paths


async def test_an_output_that_keeps_failing_stops_the_crawl_and_keeps_its_items(serve):
    class Broken(Collected):
        mended = False

        async def write(self, items):
            if not self.mended:
                raise ValueError("cannot write")
            self.extend(items)

    server = await serve({"/": links("/a", "/b"), "*": ""})
    spider = Spider(emit_and_follow, server.url(), pipelines=[sound := Collected(), broken := Broken()])
    with pytest.raises(ValueError, match="cannot write"):
        await spider.run()
    broken.mended = True
    await spider.run()
    assert sorted(broken.paths) == sorted(sound.paths) == ["/", "/a", "/b"]
