"""Remembered responses: on disk for development, and in memory for pages that are revisited."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from multidict import CIMultiDict
from xxhash import xxh3_128_hexdigest

from ..disk import DiskThread, create
from ..hop import Hop
from ..response import Response, SavedFile

T = TypeVar("T")

MEMORY_BYTES = 64 * 2**20
# These may pass, so they are replayed only when the server cannot be reached.
DENIALS = (401, 403)

_PIECE = 2**17
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_NOT_IN_KEY = frozenset({"Cookie", "Referer", "User-Agent"})


class _Record(msgspec.Struct, array_like=True):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    file: tuple[str, int, str] | None


def cache_key(hop: Hop, visit: int, own_cookie: str | None) -> str:
    """`visit` tells apart the times that one chain of redirects passes through a URL, as it does to get a cookie.

    The jar's cookies change from run to run, and are left out. Requests that bring their own may be different users.
    """
    headers = sorted(item for item in hop.headers.items() if item[0] not in _NOT_IN_KEY)
    request = (hop.method, hop.url, hop.body, headers, own_cookie, hop.save_to, visit)
    return xxh3_128_hexdigest(msgspec.msgpack.encode(request))


def ask_if_changed(hop: Hop, known: Response) -> bool:
    """Make the hop conditional, if the known response allows that and the user has not done so."""
    if hop.method != "GET" or known.status != 200 or any(name in hop.headers for name in _VALIDATORS.values()):
        return False
    conditions = {ask: known.headers[given] for given, ask in _VALIDATORS.items() if given in known.headers}
    hop.headers.update(conditions)
    return bool(conditions)


def refreshed(known: Response, not_modified: Response) -> Response:
    headers = CIMultiDict(known.headers)
    headers.popall("Set-Cookie", None)
    headers.update([item for item in not_modified.headers.items() if not item[0].lower().startswith("content-")])
    return Response(known.status, headers, known.body, known.file)


class MemoryCache:
    """Keeps only what can be revalidated."""

    def __init__(self) -> None:
        self._responses: dict[str, Response] = {}
        self._size = 0

    async def get(self, key: str) -> Response | None:
        return self._responses.get(key)

    async def put(self, key: str, response: Response) -> None:
        self._forget(key)
        if response.status == 200 and response.file is None and any(name in response.headers for name in _VALIDATORS):
            self._responses[key] = response
            self._size += _weight(response)
            while self._size > MEMORY_BYTES:
                self._forget(next(iter(self._responses)))

    def _forget(self, key: str) -> None:
        if response := self._responses.pop(key, None):
            self._size -= _weight(response)


def _weight(response: Response) -> int:
    return len(response.body) + 2048


class DiskCache:
    """One file for each response. Only its owner can read the folder, since responses hold cookies."""

    def __init__(self, folder: Path, disk: DiskThread) -> None:
        self._folder = os.fspath(folder)
        self._trips = _SharedTrips(disk)
        self._has_folder = False

    async def get(self, key: str) -> Response | None:
        return await self._trips.run(partial(self._read, key))

    async def put(self, key: str, response: Response) -> None:
        # An answer that says "not now" would be replayed for ever.
        if response.status < 500 and response.status not in (304, 407, 408, 429):
            await self._trips.run(partial(self._write, key, response))

    def _path(self, key: str) -> str:
        return f"{self._folder}/{key[:2]}/{key}"

    def _read(self, key: str) -> Response | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            record = msgspec.msgpack.decode(_contents(self._path(key)), type=_Record)
            file = record.file and SavedFile(Path(record.file[0]), *record.file[1:])
            if not file or file.path.stat().st_size == file.size:
                headers = [
                    (name.decode("latin-1"), value.decode(errors="surrogateescape")) for name, value in record.headers
                ]
                return Response(record.status, headers, record.body, file or None)
        return None

    def _write(self, key: str, response: Response) -> None:
        headers = [
            (name.encode("latin-1", "replace"), value.encode(errors="surrogateescape"))
            for name, value in response.headers.items()
        ]
        file = response.file and (str(response.file.path), response.file.size, response.file.sha256)
        if not self._has_folder:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            self._has_folder = True
        path = self._path(key)
        with create(part := f"{path}.{os.getpid()}", 0o700) as opened:
            opened.write(msgspec.msgpack.encode(_Record(response.status, headers, response.body, file or None)))
        os.replace(part, path)


def _contents(path: str) -> bytes:
    """In three system calls where `read_bytes` makes eight, after each of which the thread waits for the GIL."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        pieces = [os.read(descriptor, _PIECE)]
        while len(pieces[-1]) == _PIECE:
            pieces.append(os.read(descriptor, _PIECE))
        return b"".join(pieces)
    finally:
        os.close(descriptor)


class _SharedTrips:
    """Calls on a thread, in order. Those of one turn of the loop go together, since a trip costs more than a read."""

    def __init__(self, disk: DiskThread) -> None:
        self._disk = disk
        self._calls: list[Callable[[], Any]] = []
        self._answers: list[asyncio.Future[Any]] = []

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        loop = asyncio.get_running_loop()
        if not self._calls:
            loop.call_soon(self._set_off)
        self._calls.append(call)
        self._answers.append(answer := loop.create_future())
        return answer

    def _set_off(self) -> None:
        calls, answers, self._calls, self._answers = self._calls, self._answers, [], []
        # If all have given up, the run may be over and its thread gone.
        if not all(answer.done() for answer in answers):
            self._disk.run(list, map(_outcome, calls)).add_done_callback(partial(_hand_out, answers))


def _outcome(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        return error


def _hand_out(answers: list[asyncio.Future[Any]], trip: asyncio.Future[list[Any]]) -> None:
    for answer, outcome in zip(answers, trip.result(), strict=True):
        if not answer.done():
            (answer.set_exception if isinstance(outcome, Exception) else answer.set_result)(outcome)
