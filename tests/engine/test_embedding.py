"""A crawl as a guest in someone else's program."""

import pytest

from tests.support import run_python

GUEST = """
    import asyncio, gc, logging, random, signal, sys, threading
    import psutil, uvloop
    from aiohttp import web
    from asynccrawl import Spider

    EXECUTOR = sys.argv[2]

    def parse(page):
        page.emit({"url": page.url})
        page.follow(page.links())

    async def parse_on_the_loop(page):
        parse(page)
        await page.fetch("/1")

    def spider(url, **options):
        if EXECUTOR == "loop":
            return Spider(parse_on_the_loop, url, **options)
        return Spider(parse, url, executor=EXECUTOR, **options)

    async def tree(request):
        n = int(request.match_info["n"])
        html = "".join(f"<a href=/{c}>x</a>" for c in (2 * n, 2 * n + 1) if c < 64)
        return web.Response(text=html, content_type="text/html")

    async def crawl_twice(request):
        url = f"http://{request.host}/1"
        reports = await asyncio.gather(*(spider(url, pipelines=f"{n}.jsonl", overwrite=True).run() for n in (1, 2)))
        return web.json_response([report.pages for report in reports])

    def footprint():
        me = psutil.Process()
        return {
            "tasks": len(asyncio.all_tasks()),
            "threads": threading.enumerate(),
            "children": me.children(),
            "descriptors": me.num_fds(),
            "globals": (gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval()),
            "signals": id(signal.getsignal(signal.SIGINT)),
            "handlers": logging.getLogger().handlers + logging.getLogger("asynccrawl").handlers,
        }

    async def check(before):
        # The server in this same process needs a moment to see its side of the connections close.
        for _ in range(200):
            if footprint() == before:
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"{before} became {footprint()}")

    async def main():
        asyncio.get_running_loop().slow_callback_duration = 10
        app = web.Application()
        app.add_routes([web.get("/crawl", crawl_twice), web.get(r"/{n:\\d+}", tree)])
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = "http://127.0.0.1:%d" % runner.addresses[0][1]
        await asyncio.sleep(0.01)
        before = footprint()
        print((await spider([]).fetch(url + "/crawl")).json())
        await check(before)
        chance = random.Random(1)
        for turns in [*range(12), *[None] * 8]:
            run = asyncio.create_task(spider(url + "/1", pipelines="3.jsonl", overwrite=True, keep_alive=True).run())
            for _ in range(turns or 0):
                await asyncio.sleep(0)
            await asyncio.sleep(chance.random() ** 2 * 0.3 if turns is None else 0)
            while not run.done():
                run.cancel()
                await asyncio.sleep(0.001)
            assert run.cancelled()
            assert not psutil.Process().children() and threading.enumerate() == before["threads"]
            await check(before)
        await runner.cleanup()
        gc.collect()

    (uvloop.run if sys.argv[1] == "uvloop" else asyncio.run)(main())
"""


@pytest.mark.parametrize("executor", ["thread", "process", "loop"])
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
async def test_two_spiders_in_a_server_and_cancelled_runs_leave_nothing(tmp_path, loop, executor):
    assert await run_python(tmp_path, GUEST, loop, executor, flags=["-X", "dev"]) == (0, "[63, 63]\n", "")


SLOW_CONSUMER = """
    import asyncio, tracemalloc
    from asynccrawl import Response, Site, Spider

    class Endless:
        async def download(self, hop):
            return Response(200, {"Content-Type": "text/plain"}, b"x" * 100_000)

    async def main():
        seeds = (f"https://endless.test/{n}" for n in range(10**9))
        parse = lambda page: page.emit({"text": page.text})
        spider = Spider(parse, seeds, downloader=Endless(), site=Site(robots=False))
        tracemalloc.start()
        async with spider.items() as items:
            for _ in range(2):
                for _ in range(600):
                    await anext(items)
                    await asyncio.sleep(0.001)
                print(tracemalloc.get_traced_memory()[1] // 10**6)

    asyncio.run(main())
"""


async def test_a_slow_consumer_keeps_memory_flat(tmp_path):
    code, out, err = await run_python(tmp_path, SLOW_CONSUMER)
    assert code == 0, err
    half_way, at_the_end = map(int, out.split())
    # Each half takes 120 MB of bodies and items.
    assert at_the_end < half_way + 30 < 130
