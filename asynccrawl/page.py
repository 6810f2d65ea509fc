"""What a processor is given, and where it leaves its results."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, NoReturn, Self

from multidict import CIMultiDict, CIMultiDictProxy

from .checks import check_type, checked_headers, checked_url
from .extract.document import Document
from .extract.links import resolve_all
from .extract.media import chosen_type
from .extract.refresh import read_refresh
from .extract.selection import Selection
from .items import check_item, snapshot
from .redact import redact
from .request import Request
from .response import SavedFile
from .urls import absolute

Target = str | Request | Selection | None


class PageFailed(Exception):
    """How `Page.fail` leaves the processor."""

    def __init__(self, cause: str, followed: list[str | Request]) -> None:
        super().__init__(cause)
        self.followed = followed


class Page(Document):
    """A downloaded page. Its items and links count only if the processor returns."""

    file: SavedFile | None = None
    retry_reason: str | None = None
    lost_session = False
    bad_links = 0
    fetcher: "Callable[[Request], Awaitable[Page]] | None" = None
    _asker: "Page | None" = None  # the page whose processor fetched this one

    def __init__(
        self,
        request: Request,
        url: str,
        status: int,
        headers: CIMultiDictProxy[str] | bytes,
        body: bytes,
        content_type: str = "",
        charset: str | None = None,
        site: str | None = None,
    ) -> None:
        Document.__init__(self, url, body, content_type, charset, site)
        self.request = request
        if request._extra:
            # What a processor does to `extra` must not reach the stored request, which a retry starts from.
            request._extra = snapshot(request._extra)
        self.status = status
        self._headers = headers
        self.items: list[Any] = []
        # A plain link stays a string: most are duplicates, and never need to become a Request.
        self.followed: list[str | Request] = []

    @classmethod
    def from_html(
        cls,
        html: str | bytes,
        url: str = "https://example.org/",
        *,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        **request_fields: Any,
    ) -> Self:
        """A page with no network behind it. Bytes are decoded as a downloaded body is."""
        request = Request(checked_url(url), **request_fields)
        fields = CIMultiDictProxy(CIMultiDict(headers or {}))
        body, charset = (html.encode(errors="replace"), "utf-8") if isinstance(html, str) else (html, None)
        content_type = chosen_type(", ".join(fields.getall("Content-Type", ())))
        return cls(request, request.url, status, fields, body, content_type, charset)

    @property
    def headers(self) -> CIMultiDictProxy[str]:
        """The response's headers; names are case-insensitive."""
        if isinstance(self._headers, bytes):
            lines = self._headers.decode(errors="surrogateescape").split("\n")
            self._headers = CIMultiDictProxy(CIMultiDict(line.partition(":")[::2] for line in lines if line))
        return self._headers

    @property
    def extra(self) -> dict[str, Any]:
        return self.request.extra

    @property
    def requests(self) -> list[Request]:
        """What the processor has followed so far."""
        depth = self.request.depth + 1
        return [Request.restore(link, depth, None) if isinstance(link, str) else link for link in self.followed]

    def emit(self, item: Any) -> None:
        """Hand an item, as it is now, to the pipelines."""
        if type(item) is not dict:
            check_item(item)
        self.items.append(snapshot(item))

    def follow(self, targets: Target | Iterable[Target], **request_fields: Any) -> None:
        """Crawl a URL, a Request, a Selection of links, or many of them. `None` is no link at all."""
        if targets is None:
            return
        if not request_fields and type(targets) is list and targets == self._last_links:
            # `follow(links())` is most of what crawlers do, and these need no second resolving.
            self.followed += targets
            return
        many = [targets] if isinstance(targets, str | Request | Selection) else list(targets)
        if all(type(target) is str for target in many):
            self._follow_urls(many, None, request_fields)  # type: ignore[arg-type]
            return
        for target in many:
            if isinstance(target, Request):
                self._follow_urls([target.url], target, request_fields)
            elif isinstance(target, Selection):
                self._follow_urls(target.hrefs(), None, request_fields)
            elif isinstance(target, str):
                self._follow_urls([target], None, request_fields)
            elif target is not None:
                raise TypeError(f"follow() takes URLs, Requests or Selections, not {type(target).__name__}")

    def _follow_urls(self, references: list[str], model: Request | None, given: dict[str, Any]) -> None:
        fields = as_request(model or "", given).fields() if model or given else None
        for url in resolve_all(references, self._base_for(references), self.encoding):
            if url is None:
                (self._asker or self).bad_links += 1
                continue
            if "form" in given:
                # A GET form changes the URL itself.
                url = Request(url, **given).url
            self.followed.append(Request.restore(url, self.request.depth + 1, fields) if fields else url)

    def _references(self) -> list[str]:
        found = Document._references(self)
        # Headers that have crossed to a worker process are not unpacked to learn that.
        if isinstance(self._headers, bytes) and b"refresh:" not in self._headers.lower():
            return found
        refresh = read_refresh(self.headers.get("Refresh"))
        url = refresh and absolute(refresh.reference, self.url)
        return [url, *found] if url else found

    def _base_for(self, references: list[str]) -> str:
        """Looking for `<base>` costs a parse, which absolute URLs do not need."""
        if self._base is None and all(reference.startswith(("http://", "https://")) for reference in references):
            return self.url
        return self.base_url

    def form(
        self,
        selector: str | Selection = "form",
        data: Mapping[str, Any] | None = None,
        *,
        click: str | bool = True,
        **request_fields: Any,
    ) -> Request:
        """The Request that a browser would send for a form, with `data` filled in. Pass it to `follow` or `fetch`.

        `click` selects the button to press: by default the one that `data` names or else the first, and False for none.
        """
        check_type("selector", selector, (str, Selection), "a selector (pass the fields as data=)")
        check_type("data", data, (Mapping, type(None)), "a mapping of names to values")
        method, url, body, headers = self._submit(selector, data or {}, click)
        merged = CIMultiDict(headers)
        merged.update(request_fields.pop("headers", None) or {})
        return Request(url, **{"method": method, "body": body, "headers": merged, **request_fields})

    def retry(self, reason: str = "the processor asked for a retry") -> None:
        """Discard this page's items and links, and fetch it again, within the site's `retries`."""
        (self._asker or self).retry_reason = str(reason)

    def fail(self, cause: str) -> NoReturn:
        """Raise, so that this page is a failure with no items, but keep the links that were followed so far."""
        raise PageFailed(cause, self.followed)

    def session_lost(self) -> None:
        """Like `retry`, and run the site's `login` again first."""
        self.retry("the session was lost")
        (self._asker or self).lost_session = True

    def fetch(self, target: str | Request, **request_fields: Any) -> Coroutine[Any, Any, "Page"]:
        """Fetch another page now, under the crawl's rules. Raises `FetchError` if that fails.

        What is emitted, followed or retried on that page counts for this one.
        """
        # Not an `async def`, so that a plain processor is told this and does not just get a coroutine.
        if self.fetcher is None:
            raise RuntimeError("page.fetch() works only in an `async def` processor of a running spider")
        request = as_request(target, request_fields)
        request.url = absolute(request.url, self._base_for([request.url]), self.encoding) or request.url
        request.depth = self.request.depth + 1
        return self._adopt(self.fetcher, request)

    async def _adopt(self, fetcher: Callable[[Request], Awaitable["Page"]], request: Request) -> "Page":
        page = await fetcher(request)
        page._asker, page.items, page.followed = self._asker or self, self.items, self.followed
        return page

    def __repr__(self) -> str:
        return f"<Page {self.status} {redact(self.url)}>"


def as_request(target: str | Request, fields: dict[str, Any]) -> Request:
    """A new Request, from a URL or a Request and the fields that override its own."""
    if not isinstance(target, Request):
        return Request(target, **fields)
    kept = {name.lstrip("_"): value for name, value in target.fields().items()}
    headers = dict(kept.get("headers", ()))
    if "form" in fields or "json" in fields:
        kept.pop("body", None)
        headers.pop("Content-Type", None)
    # Further headers are added to the request's own: a form's body means nothing without its Content-Type.
    if fields.get("headers") is not None:
        headers |= checked_headers("headers", fields["headers"])
    kept.update(fields, headers=headers)
    return Request(target.url, **kept)
