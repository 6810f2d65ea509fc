"""One open connection, which carries a request at a time. aiohttp's parser reads the answers."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any

from aiohttp import ClientPayloadError, StreamReader
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, HttpResponseParser
from aiohttp.streams import EMPTY_PAYLOAD
from multidict import CIMultiDictProxy

from ..hop import Fault
from .heads import MAX_HEAD_BYTES, Unanswered, is_interim, read_head, too_long

# An origin, a proxy and TLS settings.
Route = tuple[str, str | None, ssl.SSLContext | bool]
Answer = tuple[int, CIMultiDictProxy[str], StreamReader]

PARSING: dict[str, Any] = {
    "auto_decompress": False,
    "read_until_eof": True,
    "max_line_size": MAX_HEAD_BYTES,
    "max_field_size": MAX_HEAD_BYTES,
    "max_headers": MAX_HEAD_BYTES,
}
CLOSED_EARLY = "the server closed the connection without a full answer"

_BUFFER = 2**18


class Line(asyncio.Protocol):
    """Takes a connection over from aiohttp's own protocol, which gives up on many answers that browsers accept."""

    def __init__(self, route: Route, connection: Connection) -> None:
        self.route = route
        self.connected = self.reusable = True
        self._connection = connection
        assert connection.protocol is not None and connection.transport is not None
        self._former = connection.protocol
        self._transport = connection.transport
        self._transport.set_protocol(self)
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[Answer] | None = None  # until the head has come
        self._heard = b""  # of a head that comes in parts
        self._mending = self._paused = False
        self._content: StreamReader = EMPTY_PAYLOAD
        self._parser: Any
        self._start_parser(has_body=True)

    def ask(self, request: bytes, has_body: bool) -> asyncio.Future[Answer]:
        if has_body is not self._has_body:
            self._start_parser(has_body)
        self._answer = answer = self._loop.create_future()
        self._transport.write(request)
        return answer

    def is_usable(self) -> bool:
        return self.reusable and self._content.is_eof() and not self._transport.is_closing()

    def close(self) -> None:
        self.reusable, self._answer = False, None
        # A TLS goodbye that the peer never answers would hold the socket for another 30 seconds.
        self._former.abort()
        self._connection.close()

    def data_received(self, data: bytes) -> None:
        if self._answer is None:
            self._read_body(data)
            return
        if not self._mending:
            try:
                messages = self._parser.feed_data(data)[0]
            except HttpProcessingError:
                self._mending = True
            else:
                for message, content in messages:
                    if self._answer is None:
                        self.reusable = False
                    elif message.code >= 200 or not is_interim(message.code):
                        if message.should_close or message.code == 101:
                            self.reusable = False
                        self._deliver(message.code, message.headers, content)
                if self._answer is None:
                    return
        self._heard += data
        if self._mending:
            self._mend()
        elif len(self._heard) > MAX_HEAD_BYTES:
            self._fail(too_long())

    def connection_lost(self, exc: Exception | None) -> None:
        self.connected = self.reusable = False
        self._former.connection_lost(exc)
        if isinstance(exc, ssl.SSLError):
            self._fail(Fault(f"TLS failed: {exc.reason or exc}"))
        elif self._answer is not None:
            self._fail((Fault if self._heard else Unanswered)(CLOSED_EARLY))
        # A body of no stated length ends when the connection is closed, but not when it is reset.
        elif exc is None and not self._content.is_eof():
            with suppress(HttpProcessingError):
                self._parser.feed_eof()
        self._fail(ClientPayloadError())
        # It holds this protocol in turn, and the two would wait for the garbage collector.
        self._parser = None

    def pause_reading(self) -> None:
        """The body's reader calls this and `resume_reading`."""
        if self.connected and not self._paused:
            self._paused = True
            self._transport.pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self._paused and self.connected:
            self._paused = False
            self._transport.resume_reading()

    def _start_parser(self, has_body: bool) -> None:
        self._has_body = has_body
        self._parser = HttpResponseParser(self, self._loop, _BUFFER, response_with_body=has_body, **PARSING)  # type: ignore[arg-type]

    def _deliver(self, status: int, headers: CIMultiDictProxy[str], content: StreamReader) -> None:
        answer, self._answer, self._heard, self._content = self._answer, None, b"", content
        if answer is not None and not answer.done():
            answer.set_result((status, headers, content))

    def _read_body(self, data: bytes) -> None:
        if self._content.is_eof():
            # Bytes that nobody asked for. What came before them is whole.
            self.reusable = False
            self.pause_reading()
            return
        try:
            if self._parser.feed_data(data)[0]:
                self.reusable = False
        except HttpProcessingError:
            self._fail(Fault("the body's chunks are malformed"))

    def _mend(self) -> None:
        self.reusable = False
        try:
            head = read_head(self._heard)
        except Fault as fault:
            self._fail(fault)
            return
        if head is not None:
            self._start_parser(self._has_body)
            self._deliver(head.status, head.headers, self._parser.feed_data(head.framing)[0][0][1])
            self._read_body(head.rest)

    def _fail(self, error: Exception) -> None:
        """Tell whoever is waiting, for the head or for the body."""
        answer, self._answer, self.reusable = self._answer, None, False
        if answer is not None and not answer.done():
            answer.set_exception(error)
        elif not self._content.is_eof():
            self._content.set_exception(error)
            self._content = EMPTY_PAYLOAD
