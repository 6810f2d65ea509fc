"""Reading the head of a response that aiohttp's parser has refused, as forgivingly as a browser does."""

import re
from typing import NamedTuple

from multidict import CIMultiDict, CIMultiDictProxy

from ..hop import Fault

MAX_HEAD_BYTES = 256 * 2**10

_END = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"(?:\s*|.{0,4})HTTP\S*[ \t]*([0-9]{3}(?![0-9]))?", re.IGNORECASE | re.DOTALL)
_FOLD = re.compile(r"\r?\n[ \t]+")
_FIELD = re.compile(r"^([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([^\r\n]*)", re.ASCII | re.MULTILINE)
_LENGTH = re.compile(r"[0-9]{1,18}")


class Unanswered(Fault):
    """Not even the start of an answer came, which a connection that was used before may be to blame for."""


class Head(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    framing: bytes  # a flawless head that frames the body as this one does
    rest: bytes


def too_long() -> Fault:
    return Fault(f"the response's headers are longer than the limit of {MAX_HEAD_BYTES // 1024} kB", passing=False)


def read_head(received: bytes) -> Head | None:
    """The final head at the start of `received`, or None if it has not all come. Raises `Fault`."""
    start = 0
    while True:
        opening = _STATUS_LINE.match(received, start)
        if opening is None and len(received[start:].lstrip()) >= 8:
            raise Unanswered("the server's answer is not HTTP")
        end = opening and _END.search(received, opening.end(), MAX_HEAD_BYTES)
        if not (opening and end):
            if len(received) > MAX_HEAD_BYTES:
                raise too_long()
            return None
        status, start = int(opening[1] or 200), end.end()
        if not is_interim(status):
            break
    lines = received[opening.end() : start].partition(b"\n")[2].replace(b"\0", b" ").decode(errors="surrogateescape")
    headers = CIMultiDict((name, value.rstrip(" \t")) for name, value in _FIELD.findall(_FOLD.sub(" ", lines)))
    return Head(status, CIMultiDictProxy(headers), _framing(status, headers), received[start:])


def is_interim(status: int) -> bool:
    return 100 <= status < 200 and status != 101


def _framing(status: int, headers: CIMultiDict[str]) -> bytes:
    """By RFC 9112, section 6.3. `headers` is left with no length that does not hold."""
    lengths = {length.strip() for length in ",".join(headers.popall("Content-Length", [])).split(",")}
    if status in (101, 204, 304):
        field = "Content-Length: 0"
    elif "chunked" in ",".join(headers.getall("Transfer-Encoding", ())).lower():
        field = "Transfer-Encoding: chunked"
    elif len(lengths) > 1:
        raise Fault("the response has Content-Length headers that disagree")
    elif _LENGTH.fullmatch(length := lengths.pop()):
        headers["Content-Length"] = length
        field = f"Content-Length: {length}"
    else:
        field = "Connection: close"
    return f"HTTP/1.1 200 OK\r\n{field}\r\n\r\n".encode()
