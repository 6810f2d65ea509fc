"""What to fetch."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self
from urllib.parse import urlencode

import msgspec

from .checks import check_count, check_flags, check_seconds, check_token, check_type, checked_headers
from .redact import redact
from .urls import absolute

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})

_CENTURY = 100 * 366 * 86400


class Request:
    """A URL to fetch, and how.

    Only the fields that differ from the defaults below live on an instance, which is also how a request is stored.
    """

    url: str
    method: str = "GET"
    body: bytes | None = None
    priority: int = 0
    label: str | None = None
    delay: float = 0
    revisit: bool = False
    every: float | None = None
    save_to: str | None = None
    browser: bool | None = None
    wait_for: str | None = None
    depth: int = 0
    _idempotent: bool | None = None
    _headers: dict[str, str] | None = None
    _extra: dict[str, Any] | None = None

    def __init__(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | str | None = None,
        form: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        json: Any = None,
        priority: int = 0,
        label: str | None = None,
        extra: Mapping[str, Any] | None = None,
        delay: float = 0,
        revisit: bool = False,
        every: float | None = None,
        idempotent: bool | None = None,
        save_to: str | os.PathLike[str] | None = None,
        browser: bool | None = None,
        wait_for: str | None = None,
    ) -> None:
        check_type("url", url, str, "a string")
        # A relative URL stays as it is until a page follows it.
        self.url = absolute(url) or url
        own_headers = checked_headers("headers", headers) if headers is not None else {}
        payload, content_type = _payload(body, form, json)
        if method is None:
            method = "GET" if payload is None else "POST"
        check_token("method", method)
        method = method.upper()
        if form is not None and payload is not None and method == "GET":
            self.url = f"{self.url.partition('#')[0].partition('?')[0]}?{payload.decode()}"
            payload = None
        elif content_type:
            own_headers.setdefault("Content-Type", content_type)
        check_count("priority", priority, -(2**31), 2**31 - 1)
        check_seconds("delay", delay, zero=True)
        if every is not None:
            check_seconds("every", every, zero=False)
        # A time past the year 9999 could be stored, but never read again.
        if delay > _CENTURY or (every or 0) > _CENTURY:
            raise ValueError(f"{'delay' if delay > _CENTURY else 'every'} must be at most 100 years")
        check_flags(revisit=revisit)
        for name, flag in (("idempotent", idempotent), ("browser", browser)):
            check_type(name, flag, (bool, type(None)), "True or False")
        for name, text in (("label", label), ("wait_for", wait_for)):
            check_type(name, text, (str, type(None)), "a string")
        check_type("save_to", save_to, (str, os.PathLike, type(None)), "a folder")
        fields = {
            "method": method,
            "body": payload,
            "priority": priority,
            "label": label,
            "delay": delay,
            "revisit": revisit,
            "every": every,
            "save_to": None if save_to is None else os.path.abspath(save_to),
            "browser": True if wait_for else browser,
            "wait_for": wait_for,
            "_idempotent": idempotent,
            "_headers": own_headers or None,
            "_extra": None if extra is None else _checked_extra(extra) or None,
        }
        for name, value in fields.items():
            if value != getattr(Request, name):
                # Found out only in a store, what it cannot hold would end the crawl.
                setattr(self, name, value if name in ("body", "_extra") else _json_copy(value, name.lstrip("_")))

    @property
    def headers(self) -> dict[str, str]:
        if self._headers is None:
            self._headers = {}
        return self._headers

    @property
    def extra(self) -> dict[str, Any]:
        if self._extra is None:
            self._extra = {}
        return self._extra

    @property
    def idempotent(self) -> bool:
        """Whether it may be sent again after a fault."""
        return self.method in _IDEMPOTENT_METHODS if self._idempotent is None else self._idempotent

    def fields(self) -> dict[str, Any]:
        """What differs from a plain GET, apart from the URL and the depth."""
        return {name: value for name, value in vars(self).items() if name not in ("url", "depth") and value != {}}

    @classmethod
    def restore(cls, url: str, depth: int, fields: Mapping[str, Any] | None) -> Self:
        """The request that `fields()` came from, with no checks."""
        request = cls.__new__(cls)
        request.url = url
        request.depth = depth
        if fields:
            vars(request).update(fields)
        return request

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and (self.url, self.fields()) == (other.url, other.fields())

    def __hash__(self) -> int:
        return hash(self.url)

    def __repr__(self) -> str:
        # Headers, bodies and `extra` may hold secrets.
        shown = [name for name in ("method", "priority", "label") if name in vars(self)]
        return f"Request({redact(self.url)!r}{''.join(f', {name}={getattr(self, name)!r}' for name in shown)})"


class Found(Request):
    """A seed that a source found on the web, as in a sitemap. It counts as a link, and its origin is not the user's."""


def _payload(body: bytes | str | None, form: Any, json: Any) -> tuple[bytes | None, str | None]:
    if sum(part is not None for part in (body, form, json)) > 1:
        raise ValueError("Give only one of body, form and json")
    if form is not None:
        if isinstance(form, str | bytes):
            raise TypeError("form must be a mapping or pairs; pass text that is already encoded as body")
        pairs = form.items() if isinstance(form, Mapping) else form
        encoded = urlencode([(name, value) for name, value in pairs if value is not None], doseq=True)
        return encoded.encode(), "application/x-www-form-urlencoded"
    if json is not None:
        try:
            return msgspec.json.encode(json), "application/json"
        except TypeError as error:
            raise TypeError(f"json cannot be written as JSON: {error}") from None
    check_type("body", body, (bytes, str, type(None)), "bytes or a string")
    return body.encode() if isinstance(body, str) else body, None


def _checked_extra(extra: Mapping[str, Any]) -> dict[str, Any]:
    check_type("extra", extra, Mapping, "a mapping")
    copy: dict[str, Any] = _json_copy(extra, "extra")
    return copy


def _json_copy(value: Any, where: str) -> Any:
    """Refuses what a store would hand back changed, so that a program behaves alike on every store."""
    if isinstance(value, Mapping):
        for key in value:
            check_type(f"A key of {where}", key, str, "a string")
        return {key: _json_copy(inner, f"{where}[{key!r}]") for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_json_copy(inner, f"{where}[{index}]") for index, inner in enumerate(value)]
    check_type(where, value, (str, int, float, type(None)), "a JSON value")
    try:
        return msgspec.msgpack.decode(msgspec.msgpack.encode(value))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{where} cannot be stored: {error}") from None
