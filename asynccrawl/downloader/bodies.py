"""Reading a response's body, whole and within its limit."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from aiohttp import ClientError, StreamReader
from multidict import CIMultiDictProxy

from ..disk import DiskThreads
from ..hop import Fault, Hop
from ..response import Response
from .codings import Decoder, gunzip_small

Headers = CIMultiDictProxy[str]

_SMALL = 2**18
_WAIT_FOR_UNWANTED = 1.0
_RANGE_FROM_START = re.compile(r"bytes 0-([0-9]{1,18})/([0-9]{1,18})")


async def read(hop: Hop, status: int, headers: Headers, content: StreamReader, disk: DiskThreads) -> Response:
    if status != 200 or hop.save_to is not None:
        return await _read_unusual(hop, status, headers, content, disk)
    limit = hop.site.max_bytes
    raw = content.read_nowait()
    if not (whole := content.at_eof()) and _stated_size(headers) <= _SMALL <= limit:
        while len(raw) <= _SMALL and not (whole := content.at_eof()):
            raw += await content.readany()
    if whole:
        coding = headers.getall("Content-Encoding", None)
        body = raw if coding is None else gunzip_small(raw) if coding == ["gzip"] else None
        if body is not None and len(body) <= limit:
            return Response(status, headers, body)
    return Response(status, headers, await _gather(hop, headers, content, raw))


async def _read_unusual(hop: Hop, status: int, headers: Headers, content: StreamReader, disk: DiskThreads) -> Response:
    if status == 206 and "Range" not in hop.headers and not _is_whole_range(headers):
        raise Fault("HTTP 206 with only a part of the body")
    if status in (204, 304) or hop.method == "HEAD":
        return Response(status, headers)
    if status in hop.site.accept_status and hop.save_to is not None:
        from .files import save

        async with aclosing(_pieces(hop, headers, content, b"", "max_file_bytes")) as pieces:
            return Response(status, headers, file=await save(hop, hop.save_to, pieces, disk))
    if status < 300 or status in hop.site.accept_status:
        return Response(status, headers, await _gather(hop, headers, content))
    # The head of a redirect or an error says all that the crawl needs, however broken or endless its body is.
    with suppress(Fault, ClientError, TimeoutError):
        async with asyncio.timeout(min(_WAIT_FOR_UNWANTED, hop.site.timeout / 4)):
            return Response(status, headers, await _gather(hop, headers, content))
    return Response(status, headers)


async def _gather(hop: Hop, headers: Headers, content: StreamReader, begun: bytes = b"") -> bytes:
    gathered, size = [], 0
    async with aclosing(_pieces(hop, headers, content, begun, None if hop.enough else "max_bytes")) as pieces:
        async for piece in pieces:
            gathered.append(piece)
            size += len(piece)
            if hop.enough and size >= hop.enough:
                break
    return b"".join(gathered)


async def _pieces(
    hop: Hop, headers: Headers, content: StreamReader, begun: bytes, setting: str | None
) -> AsyncGenerator[bytes]:
    """The decoded body. `begun` has been taken from `content` already, and `setting` names the site's limit."""
    if hop.method == "HEAD":
        return
    limit = getattr(hop.site, setting) if setting else 2**40
    too_large = f"the body is larger than the site's {setting} of {limit:,} bytes"
    if _stated_size(headers) > limit:
        raise Fault(too_large, passing=False)
    decoder = Decoder(",".join(headers.getall("Content-Encoding", ())))
    size = received = 0
    while chunk := begun or await content.readany():
        begun, received = b"", received + len(chunk)
        for piece in decoder.feed(chunk):
            size += len(piece)
            if max(size, received) > limit:
                raise Fault(too_large, passing=False)
            yield piece
            if piece is not chunk:
                # One chunk can take long to inflate, and other pages and the deadline must not wait for it.
                await asyncio.sleep(0)
    decoder.finish()


def _stated_size(headers: Headers) -> int:
    stated = headers.get("Content-Length", "")
    return int(stated) if stated.isdecimal() else 0


def _is_whole_range(headers: Headers) -> bool:
    part = _RANGE_FROM_START.fullmatch(headers.get("Content-Range", ""))
    return part is not None and int(part[1]) + 1 == int(part[2])
