"""Crawls that are bound by waiting: many slow hosts, a chain of single links, and one page as a whole process.

python -m benchmarks.latency
"""

import asyncio
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import uvloop

from asynccrawl import Page, Spider

from .manuals import free_port, wait_for_port
from .measure import compile_bytecode, measure

HOSTS, PAGES_A_HOST, CONCURRENCY, ANSWERS_AFTER = 1000, 30, 500, 0.1
CHAIN = 3000


def address(host: int) -> str:
    return f"127.0.{1 + host // 250}.{1 + host % 250}"


class Answering(asyncio.Protocol):
    """As little server as will do, since it shares the cores with the crawl."""

    def connection_made(self, transport):
        self.transport = transport
        self.slow = transport.get_extra_info("sockname")[0] != "127.0.0.1"

    def data_received(self, data):
        path = data.split(b" ", 2)[1]
        if path == b"/robots.txt":
            body = b"User-agent: *\nDisallow: /admin/\n"
        else:
            n = int(path[1:])
            children = range(1, PAGES_A_HOST if n == 0 else 0) if self.slow else range(n + 1, min(n + 2, CHAIN))
            body = b"<title>page</title>" + b"".join(b"<a href=/%d>link</a>" % child for child in children)
        answer = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        if self.slow:
            asyncio.get_running_loop().call_later(ANSWERS_AFTER, self.transport.write, answer)
        else:
            self.transport.write(answer)


async def serve(port: int) -> None:
    for host in [*map(address, range(HOSTS)), "127.0.0.1"]:
        await asyncio.get_running_loop().create_server(Answering, host, port)
    await asyncio.Future()


def parse(page: Page) -> None:
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links())


def timed(seeds: list[str], pages: int, folder: Path, **options) -> float:
    spider = Spider(parse, seeds, pipelines=[folder / "out.jsonl"], overwrite=True, **options)
    began = time.perf_counter()
    report = spider.run_sync()
    seconds = time.perf_counter() - began
    if (report.pages, report.failed) != (pages, 0):
        sys.exit(f"Expected {pages} pages: {report}")
    return seconds


def main() -> None:
    compile_bytecode(sys.executable)
    port = free_port()
    server = multiprocessing.get_context("fork").Process(target=lambda: uvloop.run(serve(port)), daemon=True)
    server.start()
    wait_for_port(port)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seeds = [f"http://{address(host)}:{port}/0" for host in range(HOSTS)]
        ideal = HOSTS * (PAGES_A_HOST + 1) * ANSWERS_AFTER / CONCURRENCY
        for executor in ("thread", "process"):
            seconds = timed(seeds, HOSTS * PAGES_A_HOST, folder, concurrency=CONCURRENCY, executor=executor)
            print(f"{HOSTS} slow hosts, {executor}: {ideal / seconds:.1%} of the ideal rate (target 90%)")
            seconds = timed([f"http://127.0.0.1:{port}/0"], CHAIN, folder, executor=executor)
            print(f"a chain of {CHAIN} links, {executor}: {seconds / CHAIN * 1000:.2f} ms a hop (target 1 ms)")
        page = f"http://127.0.0.1:{port}/{CHAIN - 1}"
        script = (
            "from asynccrawl import Spider; Spider(lambda page: page.emit({'title': page.css('title::text').get()}), "
            f"{page!r}, pipelines=['out.jsonl'], overwrite=True).run_sync()"
        )
        commands = {
            "one page, from a script (target 0.3 s)": ["-c", script],
            "one page, from the command": ["-m", "asynccrawl", "crawl", page, "-o", "out.jsonl", "--overwrite"],
            "importing aiohttp alone": ["-c", "import aiohttp"],
        }
        rounds = [[measure([sys.executable, *run], folder).seconds for run in commands.values()] for _ in range(9)]
        for label, times in zip(commands, zip(*rounds, strict=True), strict=True):
            print(f"{label}: {median(times):.3f} s ({min(times):.3f}–{max(times):.3f})")


if __name__ == "__main__":
    main()
