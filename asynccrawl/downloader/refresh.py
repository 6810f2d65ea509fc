"""Pages that only send a browser on at once. Any other refresh is one of its page's links."""

from ..extract.errors import MarkupError
from ..extract.refresh import META, read_refresh
from ..job import Download
from ..urls import absolute

# A page with no more to it than a refresh is smaller than this. Larger ones are not parsed on the loop.
STUB_BYTES = 4096


def refresh_target(download: Download) -> str | None:
    """Another http(s) URL that a browser would go to without showing this page."""
    page = download.page()
    order, base, encoding = download.headers.get("Refresh"), page.url, "utf-8"
    if order is None:
        try:
            order, base, encoding = page.css(META).attrib.get("content"), page.base_url, page.encoding
        except MarkupError:
            return None
    refresh = read_refresh(order)
    url = absolute(refresh.reference, base, encoding) if refresh and refresh.at_once else None
    return None if url == page.url else url
