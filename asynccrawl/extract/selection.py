"""What `css`, `xpath` and `regex` return."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import css, xpath
from .patterns import Pattern, compile_regex, find_all
from .text import readable
from .tree import Match, Tree, attributes, serialize

if TYPE_CHECKING:
    import turbohtml

T = TypeVar("T")


class Selection:
    """Elements or strings from one page, in order. Iterating gives a Selection of each."""

    __slots__ = ("_found", "_query", "_tree")

    def __init__(self, tree: Tree, found: list[Match], query: css.Query | None = None) -> None:
        self._tree = tree
        # While there is a query, `_found` holds its contexts: `get()` can then stop at the first match.
        self._found = found
        self._query = query

    def css(self, query: str) -> "Selection":
        """What a CSS selector matches at or under each element. A string is read as HTML."""
        return Selection(self._tree, self._matches(), css.compile_css(query))

    def xpath(self, query: str, namespaces: Mapping[str, str] | None = None, **variables: Any) -> "Selection":
        """What an XPath gives from each element. Keywords bind `$variables`."""
        tree, matches = self._tree, self._matches()
        if not matches:
            # A mistake must show on a page that has no match, too.
            xpath.compile_xpath(query)
        found: list[Match] = []
        for match in matches:
            found += xpath.select(tree, tree.as_node(match), query, namespaces, variables)
        return Selection(tree, found)

    def regex(self, pattern: Pattern) -> "Selection":
        """The groups of each match (or all of it, if there are none) in each string or element's markup."""
        compiled = compile_regex(pattern)
        found: list[Match] = []
        for match in self._matches():
            found += find_all(compiled, self._string(match), markup=not isinstance(match, str))
        return Selection(self._tree, found)

    @overload
    def get(self, default: None = None) -> str | None: ...
    @overload
    def get(self, default: T) -> str | T: ...
    def get(self, default: Any = None) -> Any:
        """The first string, or the first element's markup."""
        match = self._first()
        if match is None:
            return default
        return match if isinstance(match, str) else self._string(match)

    def getall(self) -> list[str]:
        return [match if isinstance(match, str) else self._string(match) for match in self._matches()]

    @property
    def attrib(self) -> dict[str, str]:
        """The first element's attributes."""
        match = self._first()
        return {} if match is None else attributes(match)

    def text(self) -> str:
        """Everything selected, as a person reads it: blocks on their own lines, and no scripts or styles."""
        xml = self._tree.kind == "xml"
        return "\n".join(filter(None, [readable(match, xml=xml) for match in self._matches()]))

    def content(self) -> str:
        """The first string as it is, or the first element's readable text."""
        match = self._first() or ""
        return match if isinstance(match, str) else readable(match, xml=self._tree.kind == "xml")

    def markdown(self) -> str:
        """Everything selected, as Markdown with absolute links."""
        from .markdown import to_markdown

        return "\n\n".join(filter(None, [to_markdown(self._tree, node) for node in self._twins()]))

    def rows(self) -> list[list[str]]:
        """The first table at or under the selection, as rows of text. A cell is repeated across its spans."""
        from .tables import to_rows

        tables = self.css("table")[:1]._twins()
        return to_rows(tables[0], self._tree.url) if tables else []

    def hrefs(self) -> list[str]:
        """The `href` of each element that has one, and each string as it is."""
        found = (match if isinstance(match, str) else attributes(match).get("href") for match in self._matches())
        return [href for href in found if href is not None]

    def json(self, query: str | None = None) -> Any:
        """The first string, or the first element's text, read as JSON and searched by a JMESPath. None if empty."""
        from .data import read_json

        return read_json(self.content(), query, self._tree.url) if self else None

    def extract(self, model: type[T]) -> list[T]:
        """One `model` for each match, its fields' selectors applied within that match."""
        from .models import build

        return [build(model, one, self._tree) for one in self._matches()]

    def __iter__(self) -> Iterator["Selection"]:
        return (Selection(self._tree, [match]) for match in self._matches())

    def __getitem__(self, index: int | slice) -> "Selection":
        matches = self._matches()
        return Selection(self._tree, matches[index] if isinstance(index, slice) else [matches[index]])

    def __len__(self) -> int:
        return len(self._matches())

    def __bool__(self) -> bool:
        return self._first() is not None

    def __repr__(self) -> str:
        shown = [repr(value if len(value) <= 40 else value[:39] + "…") for value in self[:3].getall()]
        return f"<Selection of {len(self)}: [{', '.join(shown + ['…'] * (len(self) > 3))}]>"

    def _matches(self) -> list[Match]:
        if self._query is not None:
            found: list[Match] = []
            for context in self._found:
                found += css.select(self._tree, self._tree.as_node(context), self._query)
            self._found, self._query = found, None
        return self._found

    def _first(self) -> "Match | None":
        if self._query is None:
            return self._found[0] if self._found else None
        for context in self._found:
            if (found := css.select_first(self._tree, self._tree.as_node(context), self._query)) is not None:
                return found
        return None

    def _string(self, match: Match) -> str:
        return serialize(match, xml=self._tree.kind == "xml")

    def _twins(self) -> "list[turbohtml.Node]":
        return [self._tree.twin(self._tree.as_node(match)) for match in self._matches()]
