"""Real servers on loopback, and small helpers that many tests share."""

import asyncio
import inspect
import os
import socket
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from aiohttp import web

from asynccrawl import Site, Spider

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

# Retries without the waits.
HASTY = Site(backoff=0.01)


def need(available, what):
    """Skip a test whose server or browser is missing. CI installs them all, so there it fails."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def links(*hrefs, title="page"):
    return f"<title>{title}</title>" + "".join(f'<a href="{href}">link</a>' for href in hrefs)


def redirect(location, status=302):
    return lambda request: web.Response(status=status, headers={"Location": location})


def free_port(host="127.0.0.1"):
    with socket.socket() as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


@dataclass
class Hit:
    method: str
    path: str  # as it was sent, with its query
    headers: dict
    body: bytes
    at: float


class Server:
    """Answers from `routes`, which maps a path, or "*" for any other, to HTML, a status, or a function of the request.

    A function may be async, and returns HTML, a status or a response.
    """

    def __init__(self, routes):
        self.routes = routes
        self.hits = []
        self.active = self.most_active = 0

    async def start(self, host, port, ssl):
        self._runner = web.ServerRunner(web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port, ssl_context=ssl, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.host = f"{host}:{self.port}"
        self.origin = f"{'https' if ssl else 'http'}://{self.host}"

    async def close(self):
        await self._runner.cleanup()

    def url(self, path="/"):
        return self.origin + path

    @property
    def paths(self):
        """What was asked for, in order, apart from robots.txt."""
        return [hit.path for hit in self.hits if hit.path != "/robots.txt"]

    async def _answer(self, request):
        at = time.monotonic()
        self.hits.append(Hit(request.method, request.raw_path, request.headers, await request.read(), at))
        fallback = 404 if request.path == "/robots.txt" else self.routes.get("*", 404)
        answer = self.routes.get(request.raw_path, self.routes.get(request.path, fallback))
        self.active += 1
        self.most_active = max(self.most_active, self.active)
        try:
            answer = answer(request) if callable(answer) else answer
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.active -= 1
        if isinstance(answer, int):
            return web.Response(status=answer)
        return web.Response(text=answer, content_type="text/html") if isinstance(answer, str) else answer


def emit_and_follow(page):
    page.emit({"url": page.url})
    page.follow(page.links())


async def crawl(seeds, processor=emit_and_follow, **options):
    """Run a spider, and return its report and items."""
    items = Collected()
    options.setdefault("site", HASTY)
    options["pipelines"] = [*options.get("pipelines", ()), items]
    return await Spider(processor, seeds, **options).run(), items


class Collected(list):
    """An output that keeps its items."""

    async def write(self, items):
        self.extend(items)

    @property
    def paths(self):
        return [f"/{item['url'].split('/', 3)[3]}" for item in self]


async def until(condition, timeout=10):
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.005)


async def start_python(tmp_path, source, *arguments, flags=(), **options):
    """Start a script as a user would: in its own folder and process."""
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source))
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    return await asyncio.create_subprocess_exec(
        sys.executable, *flags, script, *arguments, cwd=tmp_path, **pipes | options
    )


async def run_python(tmp_path, source, *arguments, **options):
    process = await start_python(tmp_path, source, *arguments, **options)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()
