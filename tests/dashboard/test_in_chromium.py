import shutil

import pytest
from playwright.async_api import async_playwright, expect

from asynccrawl import CrawlState, Site
from tests.support import links, need, until

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"  # noqa: E501
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b> &amp;"

expect.set_options(timeout=30_000)


@pytest.fixture
async def page(stack):
    """A tab that must end with no error, no breach of the policy, no dialog and no request off loopback."""
    need(shutil.which("chromium"), "Chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split())
        page, faults = await browser.new_page(viewport={"width": 1280, "height": 900}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        await browser.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def add(page, url):
    await page.get_by_label("URLs, one on each line").fill(url)
    await button(page, "Add").click()
    await expect(page.locator("#seed-message")).to_have_text("Added 1 seed.")


async def test_a_crawl_is_watched_and_steered(serve, start, watch, page):
    title = MARKUP.replace("&", "&amp;").replace("<", "&lt;")
    server = await serve({"/": links("/a", "/b", "/gone"), "/a": links(title=title), "/b": links(), "/later": links()})
    spider = await start()
    await page.goto((await watch(spider)).dashboard.url)
    pages = page.locator("#total-pages")
    await expect(pages).to_have_text("0")

    await add(page, server.url())
    await expect(pages).to_have_text("3")
    await expect(page.locator("#pages-rate")).not_to_have_text("0")
    await expect(page.locator("#chart .line")).to_have_count(2)
    await expect(page.locator("#hosts")).to_contain_text(server.host)
    await expect(page.locator("#items").get_by_text(MARKUP, exact=True)).to_be_visible()
    assert await page.locator("#items :is(img, script, b)").count() == 0

    await button(page, "Pause").click()
    await expect(page.locator("#status")).to_have_text("Paused")
    await add(page, server.url("/later"))
    await expect(page.locator("#pending")).to_have_text("1")
    assert "/later" not in server.paths
    await button(page, "Resume").click()
    await expect(pages).to_have_text("4")

    server.routes["/gone"] = links()
    await button(page, "HTTP 404 1").click()
    await button(page, f"Retry {server.url('/gone')}").click()
    await expect(pages).to_have_text("5")
    await expect(page.get_by_text("There are no failures to retry.")).to_be_visible()

    await button(page, "Stop").click()
    await button(page, "Stop the crawl").click()
    await expect(page.locator("#status")).to_have_text("Stopped")
    assert spider.status == "stopped"


async def test_it_works_by_keyboard_on_a_narrow_dark_screen(serve, start, watch, page):
    def parse(crawled):
        if "broken" in crawled.url:
            raise ValueError(MARKUP + "x" * 300)
        crawled.emit({MARKUP: "y" * 300})

    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(30):
            await page.keyboard.press("Tab")
            if await target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    server = await serve({"*": "hi"})
    spider = await start(server.url("/broken/" + "z" * 300), parse)
    await page.set_viewport_size({"width": 320, "height": 640})
    await page.goto((await watch(spider)).dashboard.url)
    background = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    assert min(await page.evaluate(background)) > 200
    await page.emulate_media(color_scheme="dark")
    assert max(await page.evaluate(background)) < 50

    cause = page.locator("#causes .toggle")
    await tab_to(cause)
    await page.keyboard.press("Enter")
    await expect(cause).to_contain_text(MARKUP)
    await expect(page.locator("#causes pre")).to_contain_text(MARKUP)
    await spider.add(server.url("/broken/too"))
    await expect(cause.locator("b")).to_have_text("2")
    await expect(cause).to_be_focused()

    seeds = f"\ufeffurl,name\r\n{server.url('/news/' + 'n' * 300)},News\r\n".encode()
    await page.locator("#seed-file").set_input_files({"name": "seeds.csv", "mimeType": "text/csv", "buffer": seeds})
    await tab_to(page.get_by_label("Priority"))
    for key in ("3", "Tab", *"1.5", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("#recurring")).to_contain_text("Every 1.5 min")
    (recurring,) = await spider.state.recurring()
    assert (recurring.every, recurring.request.priority, recurring.request.extra) == (90, 3, {"name": "News"})
    await expect(page.locator("#items dt")).to_have_text(MARKUP)
    assert await page.evaluate("document.documentElement.scrollWidth") == 320
    assert await page.locator("main :is(img, script)").count() == 0

    await tab_to(button(page, f"Remove {recurring.url}"))
    await page.keyboard.press("Space")
    await expect(page.locator("#recurring-title")).to_be_focused()
    assert await spider.state.recurring() == []


async def test_the_token_is_asked_for_kept_and_sent_only_in_its_header(start, watch, page):
    client, requests = await watch(await start(), token="a&b#c%d-secret"), []
    page.on("request", lambda request: requests.append(request))
    await page.goto(client.origin)
    await page.get_by_label("Token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("That is not this dashboard’s token.")).to_be_visible()
    await expect(page.locator("main")).to_be_hidden()

    await page.goto(client.dashboard.url)
    await expect(page.locator("#status")).to_have_text("Running")
    assert await page.evaluate("location.href") == client.origin + "/"
    await page.reload()
    await expect(page.locator("#status")).to_have_text("Running")
    assert await page.context.cookies() == []
    for request in requests:
        assert "secret" not in request.url + str({**request.headers, "authorization": None})

    await client.dashboard.__aexit__()
    await expect(page.locator("#status")).to_have_text("Offline")
    await expect(page.locator("#banner")).to_contain_text("may have ended")
    await expect(page.locator("#total-pages")).to_have_text("0")


@pytest.mark.parametrize("seen_from", ["state", "master"])
async def test_a_cluster_is_shown_and_steered_as_one(serve, start, watch, page, redis_url, seen_from):
    server = await serve({"*": "hi"})
    shared = {"state": redis_url, "name": "shop", "site": Site(delay=0.02)}
    master = await start([server.url(f"/{number}") for number in range(5000)], role="master", **shared)
    nodes = [master, *[await start(role="worker", pipelines=[], **shared) for _ in range(2)]]
    await until(lambda: any(node.stats.pages for node in nodes))
    client = await watch(master if seen_from == "master" else CrawlState(redis_url, name="shop"))
    await page.goto(client.dashboard.url)
    await expect(page.locator("#nodes td:nth-child(2)")).to_have_text(["master", "worker", "worker"])
    await expect(page.locator("#pages-rate")).not_to_have_text("0")
    await expect(page.locator("#hosts")).to_contain_text(server.host)
    if seen_from == "state":
        await expect(page.get_by_text("known only inside a crawl’s process")).to_be_visible()
        await expect(page.get_by_role("columnheader", name="Delay")).to_be_hidden()

    for presses, status in [(["Pause"], "paused"), (["Resume"], "running"), (["Stop", "Stop the crawl"], "stopped")]:
        for name in presses:
            await button(page, name).click()
        await until(lambda status=status: {node.status for node in nodes} == {status}, 30)
        await expect(page.locator("#status")).to_have_text(status.title())
    await expect(page.locator("#total-pages")).to_have_text(f"{sum(node.stats.pages for node in nodes[1:]):,}")
