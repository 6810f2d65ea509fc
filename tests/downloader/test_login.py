"""Logins, hooks, and fetching outside the backlog."""

import asyncio

import pytest
from aiohttp import web

from asynccrawl import Fault, FetchError, Request, Response, Site, Spider
from tests.downloader.servers import cause, keep, texts
from tests.support import HASTY, crawl, links, redirect, until


class Club:
    """Its pages need the latest session. The first session ends after five pages."""

    def __init__(self):
        self.logins = self.served = 0
        self.routes = {"/login": self.login, "/form": "log in", "*": self.page}

    def login(self, request):
        self.logins += 1
        return web.Response(status=303, headers={"Location": "/form", "Set-Cookie": f"session={self.logins}"})

    async def page(self, request):
        await asyncio.sleep(0.01)
        self.served += 1
        valid = request.cookies.get("session") == str(self.logins) and (self.logins > 1 or self.served <= 5)
        return "inside" if valid else redirect("/form")(request)


async def log_in(fetch):
    await fetch("/login", form={"password": "hunter2"})


@pytest.mark.parametrize("concurrency", [1, 64])
async def test_a_login_comes_first_and_once_more_when_the_session_is_lost(serve, concurrency):
    def parse(page):
        page.session_lost() if page.text == "log in" else page.emit({"url": page.url})

    club = Club()
    server = await serve(club.routes)
    seeds = [server.url(f"/{number}") for number in range(40)]
    report, items = await crawl(seeds, parse, site=Site(login=log_in, backoff=0.01), concurrency=concurrency)
    assert (sorted(item["url"] for item in items), report.failed) == (sorted(seeds), 0)
    assert (server.paths[:2], club.logins) == (["/login", "/form"], 2)


async def test_headers_from_a_login_stay_on_its_origin(serve):
    async def login(fetch):
        return {"authorization": "Bearer " + (await fetch("/token")).text}

    other = await serve({"*": ""})
    server = await serve({"/token": "abc", "/": redirect(other.url())})
    await crawl(server.url(), site=Site(login=login), allow_private=True)
    assert server.hits[-1].headers["Authorization"] == "Bearer abc"
    assert [hit.headers.get("Authorization") for hit in other.hits] == [None, None]


async def test_a_failed_login_is_not_repeated(serve):
    server = await serve({"/login": 403, "*": ""})
    report, _ = await crawl([server.url(f"/{number}") for number in range(9)], site=Site(login=log_in))
    assert (server.paths, report.pages, report.pending + report.failed) == (["/login"], 0, 9)
    assert "login failed" in str(report)


async def test_a_slow_login_holds_up_no_other_host(serve):
    done = asyncio.Event()
    slow, fast = await serve({"*": ""}), await serve({"*": ""})
    seeds = [server.url(f"/{n}") for server in (slow, fast) for n in range(20)]
    run = asyncio.create_task(crawl(seeds, sites={slow.host: Site(login=lambda fetch: done.wait())}, concurrency=2))
    await until(lambda: len(fast.paths) == 20)
    assert slow.paths == []
    done.set()
    assert (await run)[0].pages == 40


async def test_a_processor_can_fetch_at_a_concurrency_of_one(serve):
    async def parse(page):
        details = await asyncio.gather(page.fetch("moved"), page.fetch("detail"))
        page.emit({"texts": [detail.text for detail in details]})
        with pytest.raises(FetchError, match="robots"):
            await page.fetch("/no")

    routes = {"/robots.txt": "User-agent: *\nDisallow: /no", "/moved": redirect("/detail"), "/detail": "d", "*": ""}
    server = await serve(routes)
    seeds = [server.url(f"/{number}") for number in range(5)]
    _, items = await crawl(seeds, parse, site=Site(concurrency=1), concurrency=1, queue_size=1)
    assert items == [{"texts": ["d", "d"]}] * 5


async def test_a_spider_fetches_one_page_without_a_crawl(serve):
    answers = iter([500])
    server = await serve({"/": lambda request: next(answers, links("/a"))})
    spider = Spider(keep, site=HASTY)
    assert (await spider.fetch(server.url())).links() == [server.url("/a")]
    with pytest.raises(FetchError) as raised:
        await spider.fetch(server.url("/gone"))
    assert (raised.value.status, server.paths) == (404, ["/", "/", "/gone"])


async def test_hooks_see_every_hop(serve):
    async def sign(hop):
        hop.headers["x-signed"] = hop.url[-2:]

    seen = []
    server = await serve({"/a": redirect("/b"), "/b": ""})
    site = Site(before_request=sign, after_response=lambda hop, response: seen.append(response.status))
    await crawl(server.url("/a"), site=site)
    assert (seen, [hit.headers["X-Signed"] for hit in server.hits]) == ([404, 302, 200], ["xt", "/a", "/b"])


async def test_a_hook_that_goes_wrong_fails_its_request(serve):
    server = await serve({"*": ""})
    assert "line breaks" in await cause(server.url(), site=Site(before_request=lambda hop: hop.headers.update(a="\n")))
    assert server.hits == []


async def test_a_downloader_of_ones_own_gets_the_rules_for_free():
    faults = [Fault("flaky"), ConnectionResetError()]

    class Canned:
        async def download(self, hop):
            if hop.url.endswith("/old"):
                return Response(301, {"location": "/new", "set-cookie": "a=1"})
            if hop.url.endswith("/new") and faults:
                raise faults.pop()
            return Response(200, body=hop.headers.get("Cookie", "").encode())

    assert await texts("http://a.test/old", downloader=Canned()) == ["a=1"]


async def test_what_is_done_on_a_fetched_page_counts_for_the_page_that_fetched_it(serve):
    logins = []

    async def log_in(fetch):
        logins.append(1)
        return {"X-Session": str(len(logins))}

    async def parse(page):
        page.emit({"url": page.url})
        if page.request.depth == 0:
            details = await page.fetch("/details/")
            details.emit({"url": details.url})
            details.follow("more")
            if details.text == "1":
                details.session_lost()

    server = await serve({"*": lambda request: request.headers["X-Session"]})
    _, items = await crawl(server.url(), parse, site=Site(login=log_in, backoff=0))
    assert (items.paths, len(logins)) == (["/", "/details/", "/details/more"], 2)


async def test_a_retry_starts_from_the_extra_that_was_given(serve):
    seen = []

    def parse(page):
        page.extra["trail"].append("here")
        seen.append(list(page.extra["trail"]))
        if len(seen) == 1:
            page.retry()

    await crawl(Request((await serve({"/": ""})).url(), extra={"trail": []}), parse)
    assert seen == [["here"], ["here"]]


async def test_a_good_status_that_is_not_accepted_says_why(serve):
    assert "accept_status" in await cause((await serve({"/": ""})).url(), site=Site(accept_status={404}))


@pytest.mark.parametrize("hook", ["login", "before_request", "after_response"])
async def test_a_hook_that_waits_for_its_own_spider_fails_and_does_not_hang(serve, hook):
    server = await serve({"*": ""})
    spider = Spider(keep, server.url(), site=Site(**{hook: lambda *given: spider.fetch(server.url("/token"))}))
    report = await asyncio.wait_for(spider.run(), 10)
    assert "cannot wait for its own spider's fetch()" in report.failures[0].cause


async def test_a_hook_may_use_another_spider_and_a_login_its_pages(serve):
    server = await serve({"/token": "t", "*": lambda request: request.headers["X-Token"]})

    async def sign(hop):
        hop.headers["X-Token"] = (await Spider(keep).fetch(server.url("/token"))).text

    async def log_in(fetch):
        await (await fetch("/login/one")).fetch("two")

    assert await texts(server.url(), site=Site(before_request=sign, login=log_in)) == ["t"]
    assert "/login/two" in server.paths


async def test_a_plain_processor_that_fetches_is_told_to_be_async(serve):
    report, _ = await crawl((await serve({"/": ""})).url(), lambda page: page.emit({"text": page.fetch("/x").text}))
    assert "`async def` processor" in report.failures[0].cause


async def test_the_server_may_replace_a_cookie_that_the_login_returned(serve):
    async def login(fetch):
        return {"Cookie": "sid=old; theme=dark"}

    def renew(request):
        return web.Response(status=302, headers={"Location": "/home", "Set-Cookie": "sid=new"})

    server = await serve({"/": renew, "/home": lambda request: request.headers["Cookie"]})
    assert await texts(server.url(), site=Site(login=login)) == ["sid=new; theme=dark"]
