"""Private addresses and credentials belong to the user's own origins."""

import logging

import aiohttp
import pytest

from asynccrawl import FetchError, Request, Site, Spider
from tests.downloader.servers import keep
from tests.support import crawl, free_port, links, redirect

SECRETS = ("Authorization", "Cookie", "X-Api-Key")


def follow_all(page):
    page.follow(page.links(scope="all"))


@pytest.mark.parametrize("name", ["127.0.0.1", "2130706433", "0x7f.1", "localhost", "a.localhost.", "inner.test"])
@pytest.mark.parametrize("lent", [False, True])
async def test_a_private_address_is_never_connected_to(serve, raw, name, lent):
    inside = await raw({})
    url = f"http://{name}:{inside.port}/"
    server = await serve({"/": links(url + "link", "/moved"), "/moved": redirect(url)})
    async with aiohttp.ClientSession() as session:
        report, _ = await crawl(server.url(), follow_all, downloader=session if lent else None)
    assert (report.dropped, report.failed, inside.connections) == ({"private": 2}, 0, 0)


async def test_another_loopback_address_on_the_seeds_port_is_not_the_users(serve):
    server = await serve({})
    inside = await serve({"*": ""}, "127.0.0.2", server.port)
    server.routes.update({"/": links(inside.url()), "/robots.txt": redirect(inside.url())})
    report, _ = await crawl(server.url(), follow_all)
    assert (report.pages, report.dropped, inside.hits) == (1, {"private": 1}, [])


async def test_robots_txt_cannot_lead_to_a_private_name(serve, raw):
    inside = await raw({})
    server = await serve({"/": "", "/robots.txt": redirect(f"http://inner.test:{inside.port}/")})
    assert ((await crawl(server.url()))[0].pages, inside.connections) == (1, 0)


async def test_page_fetch_is_guarded(serve, raw):
    async def parse(page):
        with pytest.raises(FetchError, match="allow_private"):
            await page.fetch(f"http://inner.test:{inside.port}/")

    inside = await raw({})
    assert ((await crawl((await serve({"/": ""})).url(), parse))[0].pages, inside.connections) == (1, 0)


@pytest.mark.parametrize("options", [{"allow_private": True}, {"sites": {"inner.test": Site()}}])
async def test_the_user_can_allow_a_private_host(serve, options):
    inside = await serve({"/": ""})
    server = await serve({"/": links(f"http://inner.test:{inside.port}/")})
    assert (await crawl(server.url(), follow_all, **options))[0].pages == 2


@pytest.mark.parametrize("given_to", ["site", "site's headers", "sites", "request"])
async def test_credentials_stay_on_their_origin(serve, given_to):
    other = await serve({"*": ""})
    server = await serve({"/": links(other.url("/link")), "/moved": redirect("/on"), "/on": redirect(other.url())})
    headers = dict.fromkeys(SECRETS, "a=secret") | {"Accept-Language": "de"}
    site = Site(auth=("u", "p"), cookies={"a": "secret"}, headers={"X-Api-Key": "k", "Accept-Language": "de"})
    choices = {"site": {"site": site}, "site's headers": {"site": Site(headers=headers)}}
    options = (choices | {"sites": {"sites": {server.host: site}}, "request": {}})[given_to]
    seeds = [Request(server.url(path), headers=None if options else headers) for path in ("/", "/moved")]
    await crawl(seeds, follow_all, allow_private=True, **options)
    assert sorted(other.paths) == ["/", "/link"]
    assert all(name in hit.headers for hit in server.hits[1:] for name in SECRETS)
    assert not any(name in hit.headers for hit in other.hits for name in SECRETS)
    assert given_to == "sites" or "de" in [hit.headers.get("Accept-Language") for hit in other.hits]


async def test_a_password_in_a_seed_is_sent_to_its_origin_and_kept_out_of_urls(serve):
    server = await serve({"/": links("/a"), "/a": ""})
    _, items = await crawl(f"http://u:p%40ss@{server.host}/")
    assert [item["url"] for item in items] == [server.url("/"), server.url("/a")]
    assert {hit.headers["Authorization"] for hit in server.hits} == {"Basic dTpwQHNz"}


@pytest.mark.parametrize("way", ["seed", "link", "redirect"])
async def test_a_colon_in_a_urls_user_is_sent_as_it_stands(serve, way):
    server = await serve({"/in": "", "/link": lambda _: links(inner), "/redirect": lambda r: redirect(inner)(r)})
    inner = f"http://a%3Ab:c@{server.host}/in"
    report, _ = await crawl(inner if way == "seed" else server.url(f"/{way}"))
    assert report.ok
    assert (server.hits[-1].path, server.hits[-1].headers["Authorization"]) == ("/in", "Basic YTpiOmM=")


@pytest.mark.parametrize("site", [Site(auth=("u", "p")), Site(cookies={"a": "1"})])
def test_credentials_with_seeds_on_several_hosts_are_an_error(site):
    with pytest.raises(ValueError, match="sites="):
        Spider(keep, ["http://a.test/", "http://b.test/"], site=site)


async def test_secrets_reach_no_log_report_or_repr(serve, proxy, caplog):
    caplog.set_level(logging.DEBUG, "asynccrawl")
    server = await serve({"/loop": redirect("/loop?token=hunter2"), "/": 500})
    guarded, shown = await proxy("u:right"), []
    for proxies in (
        False,
        *(f"{s}://u:hunter2@{h}" for s in ("http", "socks5") for h in (guarded.host, f"127.0.0.1:{free_port()}")),
    ):
        site = Site(proxies=proxies, backoff=0, headers={"X-Key": "hunter2"}, before_request=shown.append)
        seeds = [f"http://u:hunter2@{server.host}/?api_key=hunter2", server.url("/loop"), f"https://{server.host}/"]
        report, _ = await crawl(seeds, site=site)
        assert report.failed
        shown += [site, report, str(report), report.failures, [failure.request for failure in report.failures]]
    assert "hunter2" not in repr(shown) + caplog.text
