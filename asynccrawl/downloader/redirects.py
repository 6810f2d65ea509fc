"""Where a redirect leads, by the Fetch Standard."""

from collections.abc import Iterable
from urllib.parse import quote

from msgspec.structs import replace

from ..job import Again, Failed, Job
from ..response import Response
from ..urls import absolute
from .cookies import aimed_at

MAX_REDIRECTS = 20

_STATUSES = frozenset({301, 302, 303, 307, 308})
_ASCII = bytes(range(128))


def is_redirect(response: Response) -> bool:
    return response.status in _STATUSES and bool(response.headers.get("Location"))


def follow(job: Job, method: str, response: Response) -> Again | Failed:
    status = response.status
    if len(set(response.headers.getall("Location"))) > 1:
        return Failed(f"HTTP {status} with Location headers that disagree", status)
    # Bytes outside ASCII go back as they came, whatever their encoding.
    location = quote(response.headers["Location"].encode(errors="surrogateescape"), safe=_ASCII)
    url = absolute(location, job.target)
    if url is None:
        return Failed(f"HTTP {status} to {location[:200]!r}, which is not an http(s) URL", status)
    as_get = (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST")
    return go_to(job, url, status, as_get, response.headers.getall("Set-Cookie", ()))


def go_to(job: Job, url: str, status: int, as_get: bool, cookie_lines: Iterable[str] = ()) -> Again | Failed:
    hops = [*(job.hops or ()), url]
    if len(hops) > MAX_REDIRECTS:
        chain = [job.url, *hops]
        repeat = next((index for index, hop in enumerate(chain) if hop in chain[:index]), len(chain))
        return Failed(f"more than {MAX_REDIRECTS} redirects: {' -> '.join(chain[: repeat + 1])} -> ...", status)
    set_cookies = job.set_cookies
    if given := job.own_cookie:
        set_cookies = [*(set_cookies or ()), *aimed_at(given, job.target, cookie_lines)]
    return Again(replace(job, hops=hops, as_get=job.as_get or as_get, set_cookies=set_cookies))
