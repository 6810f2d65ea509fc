"""One page in the browser, with every request that it makes answered by the crawl.

It speaks the DevTools protocol, because Playwright's own routing neither sees the request that follows a redirect nor
leaves CORS in force.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

from msgspec.structs import replace

from ..job import Again, Download, Dropped, Failed
from ..request import Request
from ..urls import host_of, hostname_of, split_userinfo
from . import redirects
from .cookies import CookieJar

# Is given a request, and whether it is for a part of the page.
Fetch = Callable[[Request, bool], Awaitable[Download | Failed | Dropped]]

# These add nothing to the document, or never end.
_UNFETCHED = frozenset({"Image", "Media", "Font", "EventSource", "Ping", "CSPViolationReport"})
_SET_BY_THE_CRAWL = frozenset({"cookie", "host", "content-length", "accept-encoding", "user-agent", "connection"})
_SPENT = frozenset({"content-encoding", "content-length", "transfer-encoding", "content-disposition", "set-cookie"})
_QUIET_FOR = 0.25
# Of the timeout: how long a page that never stops asking is given.
_PATIENCE = 0.5


def is_html(download: Download) -> bool:
    return not download.content_type or "html" in download.content_type.lower()


class Tab:
    def __init__(self, context: Any, download: Download, fetch: Fetch, jar: CookieJar) -> None:
        from playwright.async_api import Error

        self._browser_error = Error
        self._context = context
        self._document = download
        self._fetch = fetch
        self._jar = jar
        self._main_frame: str | None = None
        # Set when a script sends the tab to something that cannot be rendered.
        self._cut_short: asyncio.Future[Download | Failed] = asyncio.get_running_loop().create_future()
        self._redirected: dict[str, Download] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._last_request = 0.0
        self._shared_cookies: dict[tuple[str, str], str] = {}

    async def render(self, wait_for: str | None, timeout: float) -> Download | Failed:
        loading = asyncio.create_task(self._load(wait_for, monotonic() + timeout * _PATIENCE))
        try:
            endings: list[asyncio.Future[Any]] = [loading, self._cut_short]
            async with asyncio.timeout(timeout):
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            return self._cut_short.result() if self._cut_short.done() else loading.result()
        finally:
            self._cut_short.cancel()
            for task in (tasks := [loading, *self._serving]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _load(self, wait_for: str | None, patient_until: float) -> Download:
        page = await self._context.new_page()
        page.set_default_timeout(0)
        self._devtools = await self._context.new_cdp_session(page)
        self._devtools.on("Fetch.requestPaused", self._on_request)
        await self._devtools.send("Fetch.enable")
        await page.goto(split_userinfo(self._document.job.target)[0], wait_until="commit")
        if wait_for:
            await page.wait_for_selector(wait_for, state="attached")
        else:
            await self._until_quiet(page, patient_until)
        body = (await page.content()).encode(errors="replace")
        await self._read_cookies()
        return replace(self._document, body=body, content_type="text/html", charset="utf-8")

    async def _until_quiet(self, page: Any, patient_until: float) -> None:
        while True:
            # The load event would not do: it never comes to a page whose script tried in vain to leave.
            await page.wait_for_function("() => document.readyState == 'complete'", polling=50)
            now = monotonic()
            if now >= patient_until or (not self._serving and now - self._last_request >= _QUIET_FOR):
                return
            await asyncio.sleep(_QUIET_FOR / 5)

    def _on_request(self, event: dict[str, Any]) -> None:
        if not self._cut_short.done():
            task = asyncio.create_task(self._serve(event))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)

    async def _serve(self, event: dict[str, Any]) -> None:
        # The tab may be gone by the time that there is an answer.
        with suppress(self._browser_error):
            answer = None
            # A ValueError is for a URL or a header that the crawl would not send.
            with suppress(ValueError):
                answer = await self._answer(event)
            command = "Fetch.fulfillRequest" if answer else "Fetch.failRequest"
            await self._devtools.send(
                command, {"requestId": event["requestId"], **(answer or {"errorReason": "Aborted"})}
            )
        self._last_request = monotonic()

    async def _answer(self, event: dict[str, Any]) -> dict[str, Any] | None:
        if event["resourceType"] in _UNFETCHED or event["request"]["url"].endswith("/favicon.ico"):
            return None
        download: Download | None
        if self._main_frame is None:
            self._main_frame, download = event["frameId"], self._document
        elif (download := self._redirected.pop(event.get("redirectedRequestId", ""), None)) is None:
            request = _as_request(event["request"], self._document.job.depth + 1)
            leaves = event["resourceType"] == "Document" and event["frameId"] == self._main_frame
            await self._read_cookies()
            result = await self._fetch(request, not leaves)
            if not isinstance(result, Download):
                if leaves and isinstance(result, Failed):
                    self._end(replace(result, cause=f"a script went to {request.url}: {result.cause}"))
                return None
            download = self._move_to(result) if leaves else result
            if download is None:
                return None
            if result.job.hops:
                # The browser must learn where the answer came from, since relative URLs start there.
                self._redirected[event["requestId"]] = download
                allowed = [("Access-Control-Allow-Origin", request.headers.get("Origin", "*"))]
                allowed += [("Access-Control-Allow-Credentials", "true")]
                return _response(303, [("Location", split_userinfo(result.job.target)[0]), *allowed], b"")
        await self._share_cookies(download.job.target)
        headers = [pair for pair in download.headers.items() if pair[0].lower() not in _SPENT and pair[1].isascii()]
        if download is not self._document:
            return _response(download.status, headers, download.body)
        headers = [pair for pair in headers if pair[0].lower() != "content-type"]
        return _response(200, [*headers, ("Content-Type", "text/html; charset=utf-8")], download.page().text.encode())

    def _move_to(self, download: Download) -> Download | None:
        """A script has sent the tab elsewhere, which for the crawl is one more redirect."""
        moved = redirects.go_to(self._document.job, download.job.target, download.status, as_get=False)
        if isinstance(moved, Again):
            self._document = replace(download, job=moved.job, session=self._document.session)
            if is_html(download):
                return self._document
        self._end(self._document if isinstance(moved, Again) else moved)
        return None

    def _end(self, result: Download | Failed) -> None:
        if not self._cut_short.done():
            self._cut_short.set_result(result)

    async def _share_cookies(self, url: str) -> None:
        """Let scripts read the cookies that they could read in a browser."""
        hostname = hostname_of(host_of(url))
        for cookie in self._jar.matching(url):
            name, value = cookie.name.decode(errors="replace"), cookie.value.decode(errors="replace")
            if not cookie.http_only and self._shared_cookies.get((hostname, name)) != value:
                self._shared_cookies[hostname, name] = value
                shared = {"name": name, "value": value, "domain": hostname, "path": cookie.path}
                with suppress(self._browser_error):
                    await self._context.add_cookies([{**shared, "secure": cookie.secure}])

    async def _read_cookies(self) -> None:
        """Keep the cookies that scripts have set."""
        for cookie in await self._context.cookies():
            domain = cookie["domain"]
            if self._shared_cookies.get((domain, cookie["name"])) != cookie["value"]:
                self._shared_cookies[domain, cookie["name"]] = cookie["value"]
                line = f"{cookie['name']}={cookie['value']}; Path={cookie['path']}"
                line += f"; Domain={domain}" * domain.startswith(".") + "; Secure" * cookie["secure"]
                self._jar.update(f"https://{domain.lstrip('.')}/", [line])


def _as_request(asked: dict[str, Any], depth: int) -> Request:
    headers = {name: value for name, value in asked["headers"].items() if name.lower() not in _SET_BY_THE_CRAWL}
    body = b"".join(b64decode(part.get("bytes", "")) for part in asked.get("postDataEntries", ()))
    request = Request(asked["url"], method=asked["method"], headers=headers, body=body or None)
    request.depth = depth
    return request


def _response(status: int, headers: Iterable[tuple[str, str]], body: bytes) -> dict[str, Any]:
    return {
        "responseCode": status,
        "responsePhrase": "Crawled",
        "responseHeaders": [{"name": name, "value": value} for name, value in headers],
        "body": b64encode(body).decode(),
    }
