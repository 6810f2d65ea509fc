"""A body and its address, decoded and parsed only as far as it is read."""

import codecs
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar, overload

from w3lib.encoding import html_encoding, html_to_unicode

from ..urls import host_of
from . import data
from .css import compile_css
from .links import Patterns, Scope, choice, references, resolve_all
from .media import Kind, declared_kind, sniffed_kind
from .patterns import Pattern, compile_regex, find_all
from .selection import Selection
from .tree import Tree
from .xpath import compile_xpath, is_xpath, select

if TYPE_CHECKING:
    from .article import Article
    from .forms import Submission

T = TypeVar("T")


def _whole_tags(body: bytes) -> bytes:
    """w3lib's search for a charset panics, past any `except Exception`, on a body that stops right after `<meta`."""
    return body[:-5] if body[-5:].lower() == b"<meta" else body


class Document:
    """`url` is normalised. `charset` overrides `content_type`'s. `site` is the host that `links()` stays on."""

    _encoding: str | None = None
    _text: str | None = None
    _parsed: Tree | None = None
    _base: str | None = None
    _fetched: float | None = None
    _last_links: list[str] | None = None

    def __init__(
        self, url: str, body: bytes, content_type: str = "", charset: str | None = None, site: str | None = None
    ) -> None:
        self.url = url
        self.body = body
        self._content_type = content_type
        if not charset and "json" in content_type and "charset" not in content_type.lower():
            # JSON is UTF-8, whatever a `<meta>` in one of its strings says.
            charset = "utf-8"
        self._charset_header = f"text/html; charset={charset}" if charset else content_type
        self._site = site

    @property
    def encoding(self) -> str:
        if self._encoding is None:
            self._encoding = html_encoding(self._charset_header, _whole_tags(self.body), url=self.url)
        return self._encoding

    @property
    def text(self) -> str:
        """The body, decoded as a browser would."""
        if self._text is None:
            self._text = html_to_unicode(self._charset_header, _whole_tags(self.body), url=self.url)[1]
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
        if root is None:
            compile_xpath(query)
        return Selection(tree, [] if root is None else select(tree, root, query, namespaces, variables))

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
        found = self._references() if within is None else self._select(within).css("a, area").hrefs()
        wanted = choice(allow, deny, scope, self._site or host_of(self.url))
        self._last_links = [*filter(None, dict.fromkeys(resolve_all(found, self.base_url, tree.encoding, wanted)))]
        return self._last_links.copy()

    def json(self, query: str | None = None) -> Any:
        """The body read as JSON, or what a JMESPath finds in it."""
        return data.read_json(self.text, query, self.url)

    def json_ld(self) -> list[dict[str, Any]]:
        """The page's JSON-LD objects, with lists and `@graph`s unpacked. A script that is not JSON is skipped."""
        return data.json_ld(self._whole())

    def opengraph(self) -> dict[str, str]:
        """The first value of each OpenGraph property: `title` for `og:title`, and `article:author` as it is."""
        return data.opengraph(self._whole())

    def markdown(self) -> str:
        """The page as Markdown with absolute links."""
        return self._whole(full=True).markdown()

    @overload
    def extract(self, model: type[T]) -> T: ...
    @overload
    def extract(self, model: type[T], each: str | Selection) -> list[T]: ...
    def extract(self, model: type[T], each: str | Selection | None = None) -> T | list[T]:
        """A dataclass filled by its fields' `pick()` rules; with `each`, one for every match of that selector."""
        from .models import fill

        return fill(model, self._tree()) if each is None else self._select(each).extract(model)

    def article(self) -> "Article":
        """The page read as a news article. Needs the `articles` extra."""
        from .news import read_article

        return read_article(self._whole(), self._tree(), self.fetched_at)

    @property
    def fetched_at(self) -> datetime:
        """When the page was downloaded, in UTC. For a page that never was, when this is first read."""
        if self._fetched is None:
            self._fetched = time.time()
        return datetime.fromtimestamp(self._fetched, UTC)

    def _references(self) -> list[str]:
        return references(self._tree())

    def _submit(self, selector: str | Selection, values: Mapping[str, Any], click: str | bool) -> "Submission":
        from .forms import submit

        button = click if isinstance(click, bool) else self._select(click)
        return submit(self._tree(), self._select(selector), values, button)

    def _whole(self, *, full: bool = False) -> Selection:
        tree = self._tree()
        root = tree.full_root() if full else tree.root()
        return Selection(tree, [] if root is None else [root])

    def _select(self, selector: str | Selection) -> Selection:
        """A string is CSS, unless it starts as only an XPath can."""
        if isinstance(selector, Selection):
            return selector
        return self.xpath(selector) if is_xpath(selector) else self.css(selector)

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
        start = html_to_unicode(self._charset_header, _whole_tags(self.body[:4096]))[1]
        return sniffed_kind(start, known_text=self._charset_header != self._content_type)
