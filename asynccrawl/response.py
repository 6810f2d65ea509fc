"""What a server answered."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from multidict import CIMultiDict, CIMultiDictProxy


@dataclass(frozen=True)
class SavedFile:
    """A body that was streamed to disk. `sha256` is in hexadecimal."""

    path: Path
    size: int
    sha256: str


class Response:
    """One answer, with its content coding undone. A redirect is an answer like any other."""

    __slots__ = ("body", "file", "headers", "status")

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        body: bytes = b"",
        file: SavedFile | None = None,
    ) -> None:
        self.status = status
        self.headers = headers if isinstance(headers, CIMultiDictProxy) else CIMultiDictProxy(CIMultiDict(headers))
        self.body = body
        self.file = file

    def __repr__(self) -> str:
        return f"<Response {self.status}, {len(self.body)} bytes>"
