"""Where a redirect leads, by the Fetch Standard."""

from urllib.parse import quote

from msgspec.structs import replace

from ..job import Again, Failed, Job
from ..response import Response
from ..urls import absolute

MAX_REDIRECTS = 20
STATUSES = frozenset({301, 302, 303, 307, 308})

_ASCII = bytes(range(128))


def follow(job: Job, method: str, response: Response) -> Again | Failed:
    status = response.status
    # Bytes outside ASCII go back as they came, whatever their encoding.
    location = quote(response.headers["Location"].encode(errors="surrogateescape"), safe=_ASCII)
    url = absolute(location, job.target)
    if url is None:
        return Failed(f"HTTP {status} to {location[:200]!r}, which is not an http(s) URL", status)
    hops = [*(job.hops or ()), url]
    if len(hops) > MAX_REDIRECTS:
        chain = [job.url, *hops]
        repeat = next((index for index, hop in enumerate(chain) if hop in chain[:index]), len(chain))
        return Failed(f"more than {MAX_REDIRECTS} redirects: {' -> '.join(chain[: repeat + 1])} -> ...", status)
    as_get = job.as_get or (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST")
    return Again(replace(job, hops=hops, as_get=as_get))
