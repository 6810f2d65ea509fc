"""Rendering a downloaded page in Chromium.

The browser has no network of its own: it is handed the page, and whatever it asks for is fetched by the crawl. So the
crawl's rules, cookies and proxies hold for scripts and their requests too.
"""

import asyncio
import os
import shutil
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

from msgspec.structs import replace

from ..extras import require
from ..hop import Fault
from ..job import Download
from ..report import FetchError
from ..request import Request
from ..site import Site
from ..urls import host_of, hostname_of, split_userinfo
from .cookies import CookieJar

OPEN_TABS = 4

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "chrome")
_UNSEEN_KINDS = frozenset({"image", "media", "font"})
_SET_BY_THE_CRAWL = frozenset({"cookie", "host", "content-length", "accept-encoding", "user-agent", "connection"})
_SPENT_HEADERS = frozenset({"content-encoding", "content-length", "transfer-encoding", "content-disposition"})
_QUIET_FOR = 0.25


class Browser:
    def __init__(self, fetch: Callable[[Request], Awaitable[Download]], jar: CookieJar) -> None:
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

    async def render(self, download: Download, site: Site, wait_for: str | None) -> Download:
        """The download, with the document as it stands once `wait_for` matches or the page's requests have ended."""
        if download.content_type and "html" not in download.content_type.lower():
            return download
        chromium = await self._chromium()
        from playwright.async_api import Error

        async with self._tabs:
            tab = _Tab(download, self._fetch, self._jar)
            try:
                context = await chromium.new_context(
                    user_agent=site.user_agent, service_workers="block", accept_downloads=False
                )
                try:
                    async with asyncio.timeout(site.timeout):
                        html = await tab.load(context, wait_for)
                finally:
                    await tab.close()
                    await context.close()
            except TimeoutError:
                if not wait_for:
                    raise Fault(f"the page did not load in the browser within {site.timeout:g} s") from None
                raise Fault(f"nothing matched wait_for={wait_for!r} within {site.timeout:g} s") from None
            except Error as error:
                raise Fault(f"the browser failed: {_first_line(error)}", passing="selector" not in str(error)) from None
        body = html.encode(errors="replace")
        if len(body) > site.max_bytes:
            raise Fault(f"the rendered page is larger than the site's max_bytes of {site.max_bytes:,}", passing=False)
        return replace(tab.document, body=body, content_type="text/html", charset="utf-8")


class _Tab:
    def __init__(self, download: Download, fetch: Callable[[Request], Awaitable[Download]], jar: CookieJar) -> None:
        self.document = download
        self._fetch = fetch
        self._jar = jar
        self._page: Any = None
        self._context: Any = None
        self._handed_over = False
        self._serving: set[asyncio.Task[None]] = set()
        self._last_request = 0.0
        self._shared_cookies: dict[tuple[str, str], str] = {}

    async def load(self, context: Any, wait_for: str | None) -> str:
        self._context = context
        await context.route("**/*", self._on_request)
        self._page = page = await context.new_page()
        page.set_default_timeout(0)
        await page.goto(split_userinfo(self.document.job.target)[0], wait_until="commit")
        if wait_for:
            await page.wait_for_selector(wait_for, state="attached")
        else:
            await self._until_quiet()
        html: str = await page.content()
        await self._read_cookies()
        return html

    async def close(self) -> None:
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    async def _until_quiet(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._page.wait_for_load_state()
            if not self._serving and loop.time() - self._last_request >= _QUIET_FOR:
                return
            await asyncio.sleep(_QUIET_FOR / 5)

    def _on_request(self, route: Any) -> None:
        task = asyncio.create_task(self._serve(route))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, route: Any) -> None:
        from playwright.async_api import Error

        # The tab may be gone by the time that there is an answer.
        with suppress(Error):
            try:
                await self._answer(route, route.request)
            except (FetchError, ValueError):
                await route.abort("aborted")
        self._last_request = asyncio.get_running_loop().time()

    async def _answer(self, route: Any, asked: Any) -> None:
        if asked.resource_type in _UNSEEN_KINDS:
            await route.abort("aborted")
            return
        download = self.document
        if self._handed_over:
            await self._read_cookies()
            headers = {name: value for name, value in asked.headers.items() if name not in _SET_BY_THE_CRAWL}
            request = Request(asked.url, method=asked.method, headers=headers, body=asked.post_data_buffer)
            request.depth = download.job.depth + 1
            download = await self._fetch(request)
            if asked.is_navigation_request() and asked.frame == self._page.main_frame:
                # A script has sent the tab elsewhere, which for the crawl is one more redirect.
                job = self.document.job
                hops = [*(job.hops or ()), download.job.target]
                self.document = replace(download, job=replace(job, hops=hops), session=self.document.session)
        self._handed_over = True
        await self._share_cookies(download.job.target)
        headers = {
            name: value
            for name, value in download.headers.items()
            if name.lower() not in _SPENT_HEADERS and name.lower() != "set-cookie" and value.isascii()
        }
        if download is self.document:
            headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
            headers["Content-Type"] = "text/html; charset=utf-8"
            await route.fulfill(status=200, headers=headers, body=download.page().text)
        else:
            await route.fulfill(status=download.status, headers=headers, body=download.body)

    async def _share_cookies(self, url: str) -> None:
        """Let scripts read the cookies that they could read in a browser."""
        from playwright.async_api import Error

        hostname = hostname_of(host_of(url))
        for cookie in self._jar.matching(url):
            name, value = cookie.name.decode(errors="replace"), cookie.value.decode(errors="replace")
            if not cookie.http_only and self._shared_cookies.get((hostname, name)) != value:
                self._shared_cookies[hostname, name] = value
                shared = {
                    "name": name,
                    "value": value,
                    "domain": hostname,
                    "path": cookie.path,
                    "secure": cookie.secure,
                }
                with suppress(Error):
                    await self._context.add_cookies([shared])

    async def _read_cookies(self) -> None:
        """Keep the cookies that scripts have set."""
        for cookie in await self._context.cookies():
            domain = cookie["domain"]
            if self._shared_cookies.get((domain, cookie["name"])) != cookie["value"]:
                self._shared_cookies[domain, cookie["name"]] = cookie["value"]
                line = f"{cookie['name']}={cookie['value']}; Path={cookie['path']}"
                line += f"; Domain={domain}" * domain.startswith(".") + "; Secure" * cookie["secure"]
                self._jar.update(f"https://{domain.lstrip('.')}/", [line])


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
