"""A body and its address, decoded and parsed only as far as it is read."""

import codecs
from collections.abc import Mapping
from typing import Any

from w3lib.encoding import html_encoding, html_to_unicode

from ..urls import host_of
from .css import compile_css
from .links import Patterns, Scope, choose, references, resolve_all
from .media import Kind, declared_kind, sniffed_kind
from .patterns import Pattern, compile_regex, find_all
from .selection import Selection
from .tree import Tree


class Document:
    """`url` is normalised. `charset` overrides `content_type`'s. `site` is the host that `links()` stays on."""

    _encoding: str | None = None
    _text: str | None = None
    _parsed: Tree | None = None
    _base: str | None = None
    _fetched: float | None = None

    def __init__(
        self, url: str, body: bytes, content_type: str = "", charset: str | None = None, site: str | None = None
    ) -> None:
        self.url = url
        self.body = body
        self._content_type = content_type
        self._charset_header = f"text/html; charset={charset}" if charset else content_type
        self._site = site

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

    @property
    def base_url(self) -> str:
        """What relative links resolve against."""
        if self._base is None:
            self._base = self._tree().base_url()
        return self._base

    def css(self, query: str) -> Selection:
        """What a CSS selector matches. `::text` and `::attr(name)` give strings."""
        compiled = compile_css(query)
        tree = self._tree()
        root = tree.root()
        return Selection(tree, [] if root is None else [root], compiled)

    def xpath(self, query: str, namespaces: Mapping[str, str] | None = None, **variables: Any) -> Selection:
        """What an XPath gives. Keywords bind `$variables`; an XML page's own prefixes are already bound."""
        tree = self._tree()
        root = tree.full_root()
        return Selection(tree, [] if root is None else [root]).xpath(query, namespaces, **variables)

    def regex(self, pattern: Pattern) -> Selection:
        """The groups of each match in the page's source (or all of the match, if there are none)."""
        tree = self._tree()
        return Selection(tree, [*find_all(compile_regex(pattern), self.text, markup=tree.kind != "other")])

    def links(
        self,
        allow: Patterns | None = None,
        *,
        deny: Patterns | None = None,
        within: str | Selection | None = None,
        scope: Scope = "host",
    ) -> list[str]:
        """Absolute, distinct http(s) URLs without fragments, in document order.

        `allow` and `deny` are regular expressions, searched for in the URL. `within` is a selector or a Selection.
        """
        tree = self._tree()
        found = references(tree) if within is None else self._select(within).css("a, area").hrefs()
        urls = resolve_all(found, self.base_url, tree.encoding)
        return choose(urls, allow, deny, scope, self._site or host_of(self.url))

    def _select(self, selector: str | Selection) -> Selection:
        """A string is CSS, unless it starts as only an XPath can."""
        if isinstance(selector, Selection):
            return selector
        return self.xpath(selector) if selector.startswith(("/", "./", "(")) else self.css(selector)

    def _tree(self) -> Tree:
        if self._parsed is None:
            kind = declared_kind(self._content_type) or self._sniff()
            if kind == "other":
                self._parsed = Tree(b"", kind, self.url, "utf-8")
            else:
                encoding = self.encoding
                # The parsers take UTF-8 as it is, which saves decoding it.
                markup = self.body.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8" else self.text.encode()
                self._parsed = Tree(markup, kind, self.url, encoding)
        return self._parsed

    def _sniff(self) -> Kind:
        start = html_to_unicode(self._charset_header, self.body[:4096])[1]
        return sniffed_kind(start, known_text=self._charset_header != self._content_type)
