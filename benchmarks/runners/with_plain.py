"""What one would write by hand: aiohttp, selectolax, uvloop and urljoin in one process, with no safeguards."""

import asyncio
import json
from pathlib import Path
from urllib.parse import urljoin

import aiohttp
import uvloop
from selectolax.lexbor import LexborHTMLParser

seeds = Path("seeds.txt").read_text().split()
site = urljoin(seeds[0], "/")
seen = set(seeds)


async def work(session, queue, out):
    while True:
        url = await queue.get()
        async with session.get(url) as response:
            body = await response.read()
        if response.status == 200:
            tree = LexborHTMLParser(body)
            out.write(json.dumps({"url": url, "title": tree.css_first("title").text()}) + "\n")
            for href in {(node.attrs["href"] or "").partition("#")[0] for node in tree.css("a[href]")}:
                link = urljoin(url, href)
                if link not in seen and link.endswith(".html") and link.startswith(site):
                    seen.add(link)
                    queue.put_nowait(link)
        queue.task_done()


async def main(out):
    queue = asyncio.Queue()
    for seed in seeds:
        queue.put_nowait(seed)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=64)) as session:
        workers = [asyncio.create_task(work(session, queue, out)) for _ in range(64)]
        await queue.join()
        for worker in workers:
            worker.cancel()


# The same nudge to glibc that asynccrawl gives, without which this loop's speed depends on luck.
bytes(16 * 2**20)
with open("out.jsonl", "w") as file:
    uvloop.run(main(file))
