"""Sessions that a site's `login` hook opens."""

import asyncio
from collections.abc import Mapping
from time import monotonic

from ..calls import call, describe
from ..checks import checked_headers
from ..job import Download
from ..site import Fetch, Site
from .cookies import aimed_at, renewed
from .health import SHELVED_FOR

_MAX_REDIRECTED = 10_000


class Session:
    """One host's. Logins are numbered, so that many pages that saw the same session end cause one new login."""

    def __init__(self) -> None:
        self.number = 0
        self.is_open = False
        self.headers: dict[str, str] = {}
        self.origin = ""  # where the headers belong
        self.error: str | None = None
        self._failed_at = 0.0
        self._redirected: dict[str, int] = {}
        self._lock = asyncio.Lock()

    def begin_run(self) -> None:
        self._lock, self.error = asyncio.Lock(), None

    def redirected(self, url: str, number: int) -> None:
        """Note the login under which `url` was asked for: by the end of its redirects there may be a newer one."""
        self._redirected.pop(url, None)
        self._redirected[url] = number
        if len(self._redirected) > _MAX_REDIRECTED:
            del self._redirected[next(iter(self._redirected))]

    def renew(self, url: str, cookie_lines: list[str]) -> None:
        """The server may replace the cookies that a login has returned."""
        if given := self.headers.pop("Cookie", None):
            self.headers |= {"Cookie": now} if (now := renewed(given, url, aimed_at(given, url, cookie_lines))) else {}

    def lost(self, download: Download) -> None:
        number = self._redirected.get(download.job.url, download.session) if download.job.hops else download.session
        if number in (self.number, None):
            self.is_open = False

    async def open(self, site: Site, origin: str, fetch: Fetch) -> None:
        """Log in, unless another request has just done so. A failed login is not soon repeated: that locks accounts."""
        async with self._lock:
            if self.is_open or site.login is None or (self.error and monotonic() < self._failed_at + SHELVED_FOR):
                return
            try:
                headers = await call(site.login, fetch)
                self.headers = checked_headers("What login returns", headers) if isinstance(headers, Mapping) else {}
            except Exception as error:
                self.error, self._failed_at = f"the site's login failed: {describe(error)}", monotonic()
            else:
                self.number, self.is_open, self.origin, self.error = self.number + 1, True, origin, None
