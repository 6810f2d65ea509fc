"""Making a source's entries into Requests. A bad entry raises ValueError with its cause."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..checks import checked_url
from ..request import Found, Request
from ..scope import is_same_origin_or_upgrade
from ..site import public_headers
from ..urls import absolute, origin_of

# What editors, chat programs and joined files leave around a URL.
BLANKS = " \t\r\n\f\v\x1a\xa0\u200b\u200e\u200f\u2060\u3000\ufeff"

_QUOTES = frozenset({"''", "<>", "“”", "‘’"})
_SECOND_URL = re.compile(r"\shttps?://", re.IGNORECASE)
_COMMENT = re.compile(r"\s+#.*")
_SPACE = re.compile(r"\s")
# Python writes a missing number as NaN, which JSON does not have.
_decode = json.JSONDecoder(parse_constant=lambda _: None).decode


class Template:
    """The request fields that a source gives to each of its seeds."""

    def __init__(self, request_fields: Mapping[str, Any]) -> None:
        self._given = dict(request_fields)
        model = Request("https://example.org/", **request_fields)
        self._fields = model.fields()
        self.headers = model.headers

    def request(self, url: object, extra: Mapping[str, Any] | None = None) -> Request:
        if not isinstance(url, str):
            raise ValueError("it has no URL" if url is None else f"its URL must be text, not {type(url).__name__}")
        url = url.strip(BLANKS)
        if not url:
            raise ValueError("it has no URL")
        if _SECOND_URL.search(url):
            raise ValueError("it holds several URLs; give each its own line")
        if not (extra or self._fields):
            return Request.restore(checked_url(url), 0, None)
        if extra and not self._given and _is_plain_text(extra):
            return Request.restore(checked_url(url), 0, {"_extra": dict(extra)})
        fields: dict[str, Any] = self._given | {"extra": {**self._fields.get("_extra", {}), **(extra or {})}}
        return Request(checked_url(url), **fields)

    def link(self, url: str, source: str, extra: Mapping[str, Any] | None = None) -> Found:
        """An entry of the sitemap or feed at `source`. Headers that may be credentials stay on that origin."""
        request = self.request(url, extra)
        return found(request.url, source, request.fields())

    def of_text(self, line: str) -> Request:
        url = line.strip(BLANKS)
        if " " in url or not url.isprintable():
            url = _COMMENT.sub("", url)
            if _SPACE.search(url) and absolute(url) and not _SECOND_URL.search(url):
                raise ValueError(
                    "more follows its URL. Write a space in a URL as %20, and give columns a header such as url,title"
                )
        if url[:1] + url[-1:] == '""':
            # It is a JSON string, or a cell of a CSV file that has one column.
            return self.of_json(url) if "\\" in url else self.request(url[1:-1].replace('""', '"'))
        if url[:1] + url[-1:] in _QUOTES:
            url = url[1:-1]
        return self.request(url)

    def of_json(self, line: str, column: str | None = None) -> Request:
        try:
            value = _decode(line.strip(BLANKS))
            if not isinstance(value, dict):
                return self.request(value)
            if (name := url_column(value, column)) is None:
                raise ValueError(f"it has no field {column or 'url'!r}")
            return self.request(value.pop(name), value)
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not one JSON value on one line ({error.msg}, at column {error.colno})") from None
        except RecursionError:
            raise ValueError("it is nested too deeply") from None


def _is_plain_text(extra: Mapping[str, Any]) -> bool:
    """Then any store can hold it, and `Request`'s checks, which cost more than the rest of a seed, have no work."""
    return all(type(name) is str and type(text) is str and text.isprintable() for name, text in extra.items())


def found(url: str, source: str, fields: dict[str, Any]) -> Found:
    if "_headers" in fields and not is_same_origin_or_upgrade(origin_of(url), origin_of(source)):
        fields = fields | {"_headers": public_headers(fields["_headers"])}
    return Found.restore(url, 0, fields)


def url_column(names: Iterable[str], column: str | None) -> str | None:
    """The one of `names` that is `column`, or "url", in any case."""
    wanted = column or "url"
    alike = [name for name in names if name.strip(BLANKS).casefold() == wanted.casefold()]
    return wanted if wanted in alike else next(iter(alike), None)
