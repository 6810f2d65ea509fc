"""Rendering a downloaded page in Chromium.

The browser has no network of its own: it is handed the page, and whatever it asks for is fetched by the crawl. So the
crawl's rules, cookies and proxies hold for scripts and their requests too.
"""

import asyncio
import os
import shutil
import socket
from contextlib import AsyncExitStack
from typing import Any

from ..extras import require
from ..hop import Fault
from ..job import Download, Failed
from ..site import Site
from .cookies import CookieJar
from .tab import Fetch, Tab, is_html

OPEN_TABS = 4

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "chrome")


class Browser:
    def __init__(self, fetch: Fetch, jar: CookieJar) -> None:
        self._fetch = fetch
        self._jar = jar
        self._stack = AsyncExitStack()
        self._starting: asyncio.Task[Any] | None = None
        self._tabs = asyncio.Semaphore(OPEN_TABS)

    async def close(self) -> None:
        if self._starting is not None:
            await asyncio.wait([self._starting])
        await self._stack.aclose()

    async def _start(self) -> Any:
        try:
            api = require("playwright.async_api", "browser")
        except ImportError as error:
            raise Fault(str(error), passing=False) from None
        playwright = await self._stack.enter_async_context(api.async_playwright())
        # What cannot be intercepted, such as WebSockets, goes to a proxy that is bound and never listens.
        dead_end = self._stack.enter_context(socket.socket())
        dead_end.bind(("127.0.0.1", 0))
        program = os.environ.get("ASYNCCRAWL_CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
        try:
            chromium = await playwright.chromium.launch(
                executable_path=program,
                chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
                handle_sigint=False,
                args=[
                    f"--proxy-server=127.0.0.1:{dead_end.getsockname()[1]}",
                    "--proxy-bypass-list=<-loopback>",
                    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
                    "--disable-quic",
                    # A frame in a process of its own would be out of the tab's sight.
                    "--disable-site-isolation-trials",
                ],
            )
        except api.Error as error:
            hint = "install it, run `playwright install chromium`, or set ASYNCCRAWL_CHROMIUM to its path"
            raise Fault(f"Chromium did not start ({_first_line(error)}); {hint}", passing=False) from None
        self._stack.push_async_callback(chromium.close)
        return chromium

    async def _chromium(self) -> Any:
        started = self._starting
        if started is None or (started.done() and not started.exception() and not started.result().is_connected()):
            self._starting = started = asyncio.create_task(self._start())
        return await asyncio.shield(started)

    async def render(self, download: Download, site: Site, wait_for: str | None) -> Download | Failed:
        """The download, with the document as it stands once `wait_for` matches or the page's requests have ended."""
        if not is_html(download):
            return download
        chromium = await self._chromium()
        from playwright.async_api import Error

        async with self._tabs:
            try:
                context = await chromium.new_context(
                    user_agent=site.user_agent, service_workers="block", accept_downloads=False
                )
                try:
                    rendered = await Tab(context, download, self._fetch, self._jar).render(wait_for, site.timeout)
                finally:
                    await context.close()
            except TimeoutError:
                if not wait_for:
                    raise Fault(f"the page did not load in the browser within {site.timeout:g} s") from None
                raise Fault(f"nothing matched wait_for={wait_for!r} within {site.timeout:g} s") from None
            except Error as error:
                raise Fault(f"the browser failed: {_first_line(error)}", passing="selector" not in str(error)) from None
        if isinstance(rendered, Download) and len(rendered.body) > site.max_bytes:
            raise Fault(f"the rendered page is larger than the site's max_bytes of {site.max_bytes:,}", passing=False)
        return rendered


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
