"""Reading a response's body, whole and within its limit."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import StreamReader
from multidict import CIMultiDictProxy

from ..disk import DiskThread
from ..hop import Fault, Hop
from ..response import Response
from .codings import Decoder

Headers = CIMultiDictProxy[str]


async def read(
    hop: Hop, status: int, headers: Headers, content: StreamReader, handler: object, disk: DiskThread
) -> Response:
    site = hop.site
    if hop.save_to is not None and status in site.accept_status:
        from .files import save

        async with aclosing(_pieces(hop, status, headers, content, handler, "max_file_bytes")) as pieces:
            return Response(status, headers, file=await save(hop, hop.save_to, pieces, disk))
    if content.is_eof() and "Content-Encoding" not in headers and "Content-Length" in headers:
        # Nearly every small page has arrived whole by now.
        body = content.read_nowait()
        if len(body) <= site.max_bytes:
            return Response(status, headers, body)
    return Response(
        status, headers, b"".join([piece async for piece in _pieces(hop, status, headers, content, handler)])
    )


async def _pieces(
    hop: Hop, status: int, headers: Headers, content: StreamReader, handler: object, setting: str = "max_bytes"
) -> AsyncGenerator[bytes]:
    if hop.method == "HEAD" or status in (204, 304):
        return
    limit = getattr(hop.site, setting)
    stated = headers.get("Content-Length", "").strip()
    if stated.isdecimal() and int(stated) > limit:
        raise _too_large(setting, limit)
    decoder = Decoder(",".join(headers.getall("Content-Encoding"))) if "Content-Encoding" in headers else None
    size = received = 0
    while not content.at_eof() and (chunk := await content.readany()):
        received += len(chunk)
        for piece in decoder.feed(chunk) if decoder else (chunk,):
            size += len(piece)
            if size > limit:
                raise _too_large(setting, limit)
            yield piece
        if received > limit:
            raise _too_large(setting, limit)
    if decoder:
        decoder.finish()
    if getattr(handler, "was_reset", False) and not stated and "Transfer-Encoding" not in headers:
        raise Fault("the body was cut short by a connection reset")


def _too_large(setting: str, limit: int) -> Fault:
    return Fault(f"the body is larger than the site's {setting} of {limit:,} bytes", passing=False)
