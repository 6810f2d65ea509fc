"""The job in `job.json` by hand, on the libraries that asynccrawl uses: one loop, and robots.txt its only care."""

import asyncio
import hashlib
import json
import os
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import can_ada
import msgspec
import uvloop
from protego import Protego
from selectolax.lexbor import LexborHTMLParser
from yarl import URL

from . import bare_extraction, bare_outputs, bare_seeds

job = json.loads(Path("job.json").read_text())


class Crawl:
    def __init__(self, session, output, store):
        self.session, self.output, self.store = session, output, store
        self.proxy = job["proxies"] if job.get("proxies", "").startswith("http") else None
        self.extract = getattr(bare_extraction, job["extract"], None)
        self.queue, self.seen, self.robots = asyncio.Queue(), set(), {}

    def add(self, urls):
        new = [url for url in urls if url not in self.seen]
        self.seen.update(new)
        for url in new:
            self.queue.put_nowait(url)
        return new

    def get(self, url):
        return self.session.get(URL(url, encoded=True), proxy=self.proxy, raise_for_status=True)

    async def fetch(self, url):
        """The final URL and the body."""
        if "cache" in job:
            path = Path(job["cache"], hashlib.md5(url.encode()).hexdigest())
            if path.exists():
                return msgspec.msgpack.decode(path.read_bytes())[:2]
        async with self.get(url) as response:
            answer = str(response.url), await response.read()
        if "cache" in job:
            path.write_bytes(msgspec.msgpack.encode([*answer, response.raw_headers]))
        return answer

    async def rules(self, origin):
        return Protego.parse((await self.fetch(origin + "/robots.txt"))[1].decode())

    async def save(self, url):
        path, digest = f"files/{hashlib.md5(url.encode()).hexdigest()}", hashlib.sha256()
        async with self.get(url) as response:
            with open(path + ".part", "wb") as file:
                async for chunk in response.content.iter_any():
                    file.write(chunk)
                    digest.update(chunk)
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
                size = file.tell()
        os.replace(path + ".part", path)
        return [{"url": url, "size": size, "sha256": digest.hexdigest()}]

    async def visit(self, url):
        origin = "/".join(url.split("/", 3)[:3])
        if origin not in self.robots:
            self.robots[origin] = asyncio.create_task(self.rules(origin))
        if not (await self.robots[origin]).can_fetch(url, "bare"):
            return
        if self.extract is None:
            await self.output.add(await self.save(url))
            return
        url, body = await self.fetch(url)
        tree = LexborHTMLParser(body) if job["extract"] not in bare_extraction.WITHOUT_LEXBOR else body
        items, new = self.extract(url, tree), []
        if "pipeline" in job:
            for item in items:
                item["name"] = item["name"].upper()
        if not job.get("no_follow"):
            base, hrefs = can_ada.parse(url), {node.attrs["href"] for node in tree.css("a[href]")}
            links = {(base + href).href for href in hrefs}
            new = self.add(link for link in links if link.endswith(".html") and link.startswith(origin))
        if self.store:
            await self.store(url, new, msgspec.json.encode(items))
        await self.output.add(items)

    async def work(self):
        while True:
            await self.visit(await self.queue.get())
            self.queue.task_done()


async def open_store(stack, state):
    """A function that records a page's new links, its items and that it is done, in one step."""
    if state.startswith("redis"):
        from redis.asyncio import Redis

        redis = await stack.enter_async_context(Redis.from_url(state))

        async def in_redis(url, new, items):
            step = redis.pipeline()
            if new:
                step.sadd("seen", *new).sadd("pending", *new)
            await step.srem("pending", url).rpush("items", items).execute()

        return in_redis
    import sqlite3

    database = sqlite3.connect(state)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; CREATE TABLE urls (url TEXT PRIMARY KEY, items BLOB)"
    )

    async def in_sqlite(url, new, items):
        with database:
            database.executemany("INSERT INTO urls VALUES (?, NULL)", zip(new))
            database.execute("REPLACE INTO urls VALUES (?, ?)", (url, items))

    return in_sqlite


def connector():
    limits = {"limit": 64, "limit_per_host": job["host_concurrency"]}
    if job.get("proxies", "").startswith("socks"):
        from aiohttp_socks import ProxyConnector

        return ProxyConnector.from_url(job["proxies"], **limits)
    # Each host's idle socket would otherwise stay open, and there may be more hosts than descriptors.
    return aiohttp.TCPConnector(keepalive_timeout=0.25, **limits)


async def main():
    for folder in ["files"] * (job["extract"] == "file") + ["cache"] * ("cache" in job):
        os.makedirs(folder, exist_ok=True)
    async with AsyncExitStack() as stack:
        session = aiohttp.ClientSession(connector=connector(), cookie_jar=aiohttp.CookieJar(unsafe=True))
        await stack.enter_async_context(session)
        output = await stack.enter_async_context(bare_outputs.opened(job["output"], session))
        crawl = Crawl(session, output, "state" in job and await open_store(stack, job["state"]))
        crawl.add(await bare_seeds.read(job, crawl.fetch))
        workers = [asyncio.create_task(crawl.work()) for _ in range(64)]
        done, _ = await asyncio.wait([asyncio.create_task(crawl.queue.join()), *workers], return_when="FIRST_COMPLETED")
        for worker in workers:
            worker.cancel()
        done.pop().result()


# The same nudge to glibc that asynccrawl gives.
bytes(16 * 2**20)
uvloop.run(main())
