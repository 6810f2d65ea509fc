"""The dashboard's life: listening, and leaving nothing behind."""

import asyncio
import logging
import re
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import Self
from urllib.parse import quote

from aiohttp import web

from .. import CrawlState, Spider
from .api import Api
from .errors import explain_errors
from .guard import Guard, add_headers
from .monitor import Monitor

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}

# aiohttp logs a malformed request with its bytes, and those may hold the token. Handlers' errors are logged in `api`.
_SILENT = logging.Logger("asynccrawl.dashboard.http", logging.CRITICAL + 1)


class Dashboard:
    """Serves while inside `async with`. With no `target`, it is a listener, and serves while its spider runs."""

    def __init__(
        self,
        target: Spider | CrawlState | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
    ) -> None:
        for name, value, kind, described in (
            ("target", target, Spider | CrawlState | None, "a Spider or a CrawlState"),
            ("host", host, str, "an address such as '127.0.0.1'"),
            ("port", port, int, "a whole number"),
            ("token", token, str | None, "a string"),
        ):
            if not isinstance(value, kind) or isinstance(value, bool):
                raise TypeError(f"{name} must be {described}, not {type(value).__name__}")
        if not 0 <= port < 2**16:
            raise ValueError(f"port must be from 0 to 65535, not {port}")
        if not host.strip():
            raise ValueError("host is empty; to listen on every address, pass '0.0.0.0'")
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise ValueError("token must be ASCII letters, digits or punctuation, with no spaces; None makes a new one")
        self.token = token or secrets.token_urlsafe(24)
        self._target = target
        self._host = host.strip().strip("[]")
        self._port = port
        self._origin: str | None = None
        self._serving = False
        self._stack = AsyncExitStack()

    @property
    def url(self) -> str:
        """The link to open. Its token is in the fragment, which browsers send to nobody."""
        if self._origin is None:
            raise RuntimeError("The dashboard has no link until it serves; read url inside `async with`")
        return f"{self._origin}/#token={quote(self.token, safe='')}"

    async def __aenter__(self) -> Self:
        if self._target is None:
            raise TypeError("Give Dashboard a Spider or a CrawlState, or pass Dashboard() in a spider's listeners")
        await self._stack.enter_async_context(self._serve(self._target))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @asynccontextmanager
    async def around_run(self, spider: Spider) -> AsyncIterator[None]:
        if self._target is not None:
            raise TypeError("A Dashboard in listeners shows that spider, so make it with no target: Dashboard()")
        async with self._serve(spider):
            print(f"Dashboard: {self.url}", file=sys.stderr, flush=True)
            yield

    @asynccontextmanager
    async def _serve(self, target: Spider | CrawlState) -> AsyncIterator[None]:
        if self._serving:
            raise RuntimeError("This dashboard is serving already; give each crawl its own")
        async with AsyncExitStack() as stack:
            self._serving = True
            stack.callback(setattr, self, "_serving", False)
            # The loop's own executor would leave its threads behind.
            loop, disk = asyncio.get_running_loop(), stack.enter_context(ThreadPoolExecutor(1, "asynccrawl-dashboard"))
            # Once this has run the thread is idle, and joining it takes no time.
            stack.push_async_callback(lambda: loop.run_in_executor(disk, int))
            assets = await loop.run_in_executor(disk, _read_assets)
            listener = stack.enter_context(await self._bind(disk))
            monitor = await stack.enter_async_context(Monitor(target).running())

            app = web.Application(middlewares=[Guard(self._host, self.token, assets).admit, explain_errors])
            app.on_response_prepare.append(add_headers)
            app.add_routes([web.get(path, handler) for path, handler in assets.items()])
            app.add_routes(Api(monitor, disk).routes())
            runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listener).start()

            shown = _EVERYWHERE.get(self._host, self._host)
            self._origin = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
            yield

    async def _bind(self, disk: Executor) -> socket.socket:
        try:
            look_up = disk.submit(socket.getaddrinfo, self._host, self._port, type=socket.SOCK_STREAM)
            found = await asyncio.wrap_future(look_up)
            family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
            return socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise OSError(
                f"The dashboard cannot listen on {self._host!r}, port {self._port}: {reason}. "
                "Give it an address of this machine and a free port, or port 0 for any"
            ) from None

    def __repr__(self) -> str:
        return f"<Dashboard {self._origin if self._serving else 'not serving'}>"


def _read_assets() -> dict[str, Callable[[web.Request], Awaitable[web.Response]]]:
    async def send(body: bytes, content_type: str, _: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return {
        "/" if file.name == "index.html" else f"/static/{file.name}": partial(send, file.read_bytes(), content_type)
        for file in (files(__package__) / "static").iterdir()
        if (content_type := _TYPES.get(file.name.rpartition(".")[2]))
    }
