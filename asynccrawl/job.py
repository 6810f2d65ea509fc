"""A request on its way through a crawl: the values that the stages hand to each other."""

from collections.abc import Sequence
from operator import countOf
from typing import Any, TypeGuard

from msgspec import Struct

from .page import Page
from .request import Request
from .response import SavedFile
from .urls import host_of


class Job(Struct, array_like=True, omit_defaults=True, gc=False):
    """A request as a store keeps it."""

    url: str
    depth: int = 0
    fields: dict[str, Any] | None = None  # `Request.fields()`
    seed: bool = False
    attempts: int = 0  # that went wrong
    hops: list[str] | None = None  # where redirects have led so far
    as_get: bool = False  # a redirect has replaced the method and dropped the body
    key: bytes | None = None  # a store's own note of which recurring request, or which `revisit` seed, this is
    set_cookies: list[tuple[str, bytes]] | None = None  # URL and line, where a redirect has set one of its own cookies
    links_only: bool = False  # its items were taken when it was found by a longer path

    @classmethod
    def of(cls, request: Request, seed: bool = False) -> "Job":
        return cls(request.url, request.depth, request.fields() or None, seed)

    @property
    def target(self) -> str:
        """The URL to ask for next."""
        return self.hops[-1] if self.hops else self.url

    @property
    def own_cookie(self) -> str | None:
        """The Cookie header that the request was given."""
        headers: dict[str, str] = self.field("_headers") or {}
        return headers.get("Cookie")

    def field(self, name: str) -> Any:
        return self.fields[name] if self.fields and name in self.fields else getattr(Request, name)

    def request(self) -> Request:
        return Request.restore(self.url, self.depth, self.fields)

    def restarted(self, attempts: int = 0) -> "Job":
        return Job(self.url, self.depth, self.fields, self.seed, attempts, key=self.key, links_only=self.links_only)


class Lease(Struct, gc=False):
    """The right to run a job, and one of its host's slots until a `Pace` frees that."""

    id: int
    host: str
    job: Job
    gated: bool = False  # the host hands out nothing more until this lease sends a `Pace`
    priority: int = 0


class Pace(Struct, gc=False):
    """The downloader's word on how fast a host may go. Stores know no other policy."""

    lease: int
    host: str
    concurrency: int
    spaced: bool  # each lease gates the host, because requests must keep a distance
    wait: float  # seconds before the host's next lease
    free: bool  # the lease is done with its slot
    shelve: bool = False  # while it waits, the host's backlog does not keep the crawl alive


class Download(Struct, array_like=True, gc=False):
    """A final response, ready to become a Page in whichever thread or process takes it."""

    job: Job
    status: int
    headers: Any  # a multidict, or lines of bytes once it has crossed to a worker process
    body: bytes
    content_type: str
    charset: str | None
    fetched: float
    file: SavedFile | None = None
    session: int | None = None  # which of the site's logins it was fetched under

    def page(self) -> Page:
        job = self.job
        url = job.target
        # Only a seed's own redirect moves the site that `links()` stays on.
        site = host_of(url if job.seed else job.url)
        page = Page(job.request(), url, self.status, self.headers, self.body, self.content_type, self.charset, site)
        page.file = self.file
        page._fetched = self.fetched
        return page


class Again(Struct, gc=False):
    """The job goes back to the backlog: to the front if it need not wait."""

    job: Job
    wait: float = 0.0


class Failed(Struct, gc=False):
    cause: str
    status: int | None = None
    traceback: str | None = None


class Dropped(Struct, gc=False):
    reason: str


class Processed(Struct, array_like=True, gc=False):
    """What a processor made of a page. A link is a URL, or a URL and its `Request.fields()`."""

    items: list[Any] = []
    links: list[str | tuple[str, dict[str, Any]]] = []
    bad_links: int = 0
    retry: str | None = None
    lost_session: bool = False
    error: str | None = None
    traceback: str | None = None


def are_plain(links: Sequence[object]) -> TypeGuard[list[str]]:
    """Whether all are bare URLs, as most pages' links are."""
    return countOf(map(type, links), str) == len(links)
