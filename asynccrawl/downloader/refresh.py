"""Pages that only send a browser on at once, with a `Refresh` header or its `<meta>`, by the HTML Standard."""

import re

from ..job import Download
from ..urls import absolute

# A page with no more to it than a refresh is smaller than this. Larger ones are not searched.
STUB_BYTES = 4096

_AT_ONCE = re.compile(r"\s*(?:0+(?:\.[0-9.]*)?|\.[0-9.]*)(?=[;,\s])\s*[;,]?\s*(?:url\s*=\s*)?(.+)", re.I | re.S)
_METAS = 'meta[http-equiv="refresh" i]:not(noscript *)::attr(content)'


def refresh_target(download: Download) -> str | None:
    """Another http(s) URL that a browser would go to without showing this page."""
    page = download.page()
    order, base, encoding = download.headers.get("Refresh"), page.url, "utf-8"
    if order is None:
        order, base, encoding = page.css(_METAS).get() or "", page.base_url, page.encoding
    match = _AT_ONCE.match(order)
    if match is None:
        return None
    reference = match[1]
    if reference[0] in "'\"":
        reference = reference[1:].partition(reference[0])[0]
    url = absolute(reference, base, encoding)
    return None if url == page.url else url
