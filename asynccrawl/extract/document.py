"""A body and its address, decoded and parsed only as far as it is read."""

from typing import Any

import msgspec
from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_encoding, html_to_unicode

from ..urls import absolute, host_of
from .links import Patterns, Scope, choose, resolve_all
from .selection import Selection


class Document:
    """`url` is normalised. `charset` overrides `content_type`'s. `site` is the host that `links()` stays on."""

    def __init__(
        self, url: str, body: bytes, content_type: str = "", charset: str | None = None, site: str | None = None
    ) -> None:
        self.url = url
        self.body = body
        self._content_type = content_type
        self._charset_header = f"text/html; charset={charset}" if charset else content_type
        self._site = site
        self._encoding: str | None = None
        self._text: str | None = None
        self._tree: LexborHTMLParser | None = None
        self._base: str | None = None

    @property
    def encoding(self) -> str:
        if self._encoding is None:
            self._encoding = html_encoding(self._charset_header, self.body, url=self.url)
        return self._encoding

    @property
    def text(self) -> str:
        """The body, decoded as a browser would."""
        if self._text is None:
            self._text = html_to_unicode(self._charset_header, self.body, url=self.url)[1]
        return self._text

    def json(self) -> Any:
        return msgspec.json.decode(self.text)

    def css(self, query: str) -> Selection:
        return Selection(self._html(), query)

    def links(
        self,
        allow: Patterns | None = None,
        *,
        deny: Patterns | None = None,
        within: str | None = None,
        scope: Scope = "host",
    ) -> list[str]:
        """Absolute, distinct http(s) URLs without fragments, in document order."""
        references = []
        base = None
        for node in self._html().css("[href]"):
            tag = node.tag
            if tag == "a" or tag == "area":
                references.append(node.attrs["href"] or "")
            elif tag == "base" and base is None:
                base = node.attrs["href"] or ""
        self._base = (base and absolute(base, self.url, self.encoding)) or self.url
        urls = resolve_all(references, self._base, self.encoding)
        return choose(urls, allow, deny, scope, self._site or host_of(self.url))

    @property
    def base_url(self) -> str:
        """What relative links resolve against."""
        if self._base is None:
            node = self._html().css_first("base[href]")
            self._base = (node and absolute(node.attrs["href"] or "", self.url, self.encoding)) or self.url
        return self._base

    def _html(self) -> LexborHTMLParser:
        if self._tree is None:
            as_is = self.encoding == "utf-8" and not self.body.startswith(b"\xef\xbb\xbf")
            self._tree = LexborHTMLParser(self.body if as_is else self.text)
        return self._tree
