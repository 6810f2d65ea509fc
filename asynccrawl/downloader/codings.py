"""Undoing content codings in bounded pieces.

aiohttp can do this itself, but takes a stream that was cut short for a whole one.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

# Twice as fast as the standard library's, with the same interface.
from zlib_ng import zlib_ng as zlib

from ..hop import Fault

ACCEPT_ENCODING = "gzip, deflate, br, zstd"

_PIECE = 2**20
_MAX_CODINGS = 4
_GZIP = zlib.MAX_WBITS | 16
# How a frame starts. zstd also has sixteen kinds of frame that are skipped, which pzstd puts between the others.
_MAGICS = {"gzip": [b"\x1f\x8b"], "zstd": [b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % n for n in range(0x50, 0x60))]}


def gunzip_small(raw: bytes) -> bytes | None:
    """In one call, what `Decoder` would make of a small and flawless gzip body. None for any other."""
    stream = zlib.decompressobj(_GZIP)
    try:
        body = stream.decompress(raw, _PIECE)
    except zlib.error:  # type: ignore[misc]
        return None
    return body if stream.eof and not stream.unused_data else None


class _Frames:
    """A zlib or zstd stream. More frames may follow the first; browsers ignore anything else after it."""

    def __init__(self, coding: str) -> None:
        self._coding = coding
        self._frame: Any = None
        self._held = b""
        self._begun = self._trailing = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data and not self._trailing:
            if self._frame is None:
                data, self._held = self._held + data, b""
                if len(data) < 2:
                    self._held = data
                    return
                if self._begun and not self._may_start_frame(data):
                    self._trailing = True
                    return
                self._frame, self._begun = self._start(data), True
            frame = self._frame
            while True:
                piece = frame.decompress(data, _PIECE)
                yield piece
                data = getattr(frame, "unconsumed_tail", b"")
                if frame.eof or (len(piece) < _PIECE and not data):
                    break
            if frame.eof:
                data, self._frame = frame.unused_data, None

    def _may_start_frame(self, data: bytes) -> bool:
        return any(magic.startswith(data[: len(magic)]) for magic in _MAGICS.get(self._coding, ()))

    def _start(self, head: bytes) -> Any:
        if self._coding == "zstd":
            if sys.version_info >= (3, 14):
                from compression import zstd
            else:
                from backports import zstd
            return zstd.ZstdDecompressor()
        if self._coding == "gzip":
            return zlib.decompressobj(_GZIP)
        wrapped = head[0] & 0x0F == 8 and int.from_bytes(head[:2]) % 31 == 0
        return zlib.decompressobj(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)

    def is_whole(self) -> bool:
        if self._held:
            return self._begun and not self._may_start_frame(self._held)
        return self._frame is None


class _Brotli:
    def __init__(self) -> None:
        import brotli

        self._stream = brotli.Decompressor()
        self._begun = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._begun = self._begun or bool(data)
        while not self._stream.is_finished():
            piece = self._stream.process(data, output_buffer_limit=_PIECE)
            yield piece
            data = b""
            if not piece and self._stream.can_accept_more_data():
                break

    def is_whole(self) -> bool:
        return not self._begun or self._stream.is_finished()


class Decoder:
    """Undoes a `Content-Encoding`. Names that are no coding, such as `utf-8` or `none`, are ignored, as in browsers."""

    def __init__(self, header: str) -> None:
        self._header = header
        names = [name.strip().removeprefix("x-") for name in reversed(header.lower().split(","))]
        known = [name for name in names if name in ("gzip", "deflate", "br", "zstd")]
        if len(known) > _MAX_CODINGS or "compress" in names:
            raise Fault(f"the body has a Content-Encoding that cannot be undone: {header[:80]}", passing=False)
        self._layers = [_Brotli() if name == "br" else _Frames(name) for name in known]

    def feed(self, data: bytes) -> Iterator[bytes]:
        pieces: Iterable[bytes] = (data,)
        for layer in self._layers:
            pieces = _through(layer, pieces)
        try:
            yield from pieces
        except Exception as error:
            raise Fault(f"the body is not valid {self._header}: {error}") from None

    def finish(self) -> None:
        if not all(layer.is_whole() for layer in self._layers):
            raise Fault(f"the {self._header} body was cut short")


def _through(layer: _Frames | _Brotli, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        # A layer that makes nothing of a piece must still give the reader a chance to stop.
        outputs = layer.feed(piece)
        yield next(outputs, b"")
        yield from outputs
