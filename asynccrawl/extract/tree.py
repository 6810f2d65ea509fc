"""A page's parsed forms: Lexbor's tree for CSS, and turbohtml's for XPath. Each is built when it is first needed."""

import re
import threading
from typing import TYPE_CHECKING, Any, TypeAlias

from selectolax.lexbor import LexborCSSSelector, LexborDocumentOptions, LexborHTMLParser, LexborNode

from ..urls import absolute
from .limits import check_nesting, suits_lexbor
from .media import Kind

if TYPE_CHECKING:
    import turbohtml

Node: TypeAlias = "LexborNode | turbohtml.Node"
Match: TypeAlias = "LexborNode | turbohtml.Node | str"

# In SVG and MathML, Lexbor's selectors know an attribute only without these, and so take `xlink:href` for `href`.
PREFIXES = ("xlink:", "xml:", "xmlns:")

# With its mutation events on, Lexbor takes quadratic time over the options of a `<select>`.
_OPTIONS = int(LexborDocumentOptions.WO_EVENTS)
_SELF_CLOSED = re.compile(
    rb"<(?!(?:area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr)[\s/])"
    rb"""([a-z][\w:-]*+)((?:\s++[^\s=<>/]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'))*+)\s*+/>"""
)
_TABLE_PART = re.compile(r"\s*<(?:t[dhr]|tbody|thead|tfoot|caption|colgroup)[\s>]", re.IGNORECASE)


class _PerThread(threading.local):
    """Setting up Lexbor's selector engine costs as much as a short query, so each thread keeps one."""

    def __init__(self) -> None:
        self.engine = LexborCSSSelector()  # type: ignore[no-untyped-call]


lexbor = _PerThread()


class Tree:
    """`markup` is UTF-8. `encoding` is the page's own, in which the queries of its links are written."""

    __slots__ = ("_full", "_prefixed", "_twins", "base", "encoding", "fast", "kind", "markup", "prefixes", "url")

    def __init__(self, markup: bytes, kind: Kind, url: str, encoding: str) -> None:
        # XML lets any element close itself, where HTML would take the rest of the page into a `<script/>`.
        self.markup = _SELF_CLOSED.sub(rb"<\1\2></\1>", markup) if kind == "xhtml" else markup
        self.kind = kind
        self.url = url
        self.encoding = encoding
        self.base: str | None = None
        self.prefixes: dict[str, str] | None = None
        self.fast: LexborNode | None = None
        self._full: turbohtml.Document | None = None
        self._twins: dict[int, turbohtml.Element] | None = None
        self._prefixed: dict[str, bool] = {}

    def root(self) -> "Node | None":
        """The root element, in the tree that suits CSS. None if the body is not markup."""
        if self.fast is not None:
            return self.fast
        if self._full is None and self.kind in ("html", "xhtml") and suits_lexbor(self.markup):
            self.fast = LexborHTMLParser(self.markup, options=_OPTIONS).root
            return self.fast
        return self.full_root()

    def full_root(self) -> "turbohtml.Element | None":
        return None if self.kind == "other" else self.full().root

    def full(self) -> "turbohtml.Document":
        if self._full is None:
            if self.kind == "xml":
                from .xml import parse_xml

                self._full = parse_xml(self.markup.decode(errors="replace"), self.url)
            else:
                self._full = parse_html(b"" if self.kind == "other" else self.markup, self.url)
        return self._full

    def has_prefixed(self, selector: str) -> bool:
        """Whether an element of Lexbor's tree that it selects has an attribute with one of the `PREFIXES`."""
        if selector not in self._prefixed:
            assert self.fast is not None
            nodes = lexbor.engine.find(selector, self.fast)
            self._prefixed[selector] = any(name.startswith(PREFIXES) for node in nodes for name in node.attributes)
        return self._prefixed[selector]

    def twin(self, node: Node) -> "turbohtml.Node":
        """The same node in turbohtml's tree, with its parents and siblings around it."""
        if not isinstance(node, LexborNode):
            return node
        assert self.fast is not None
        if self._twins is None:
            self._twins = _pair_roots(self.fast, self.full())
        if node.mem_id not in self._twins and not _pair_down_to(node, self._twins):
            self._twins = _pair(self.fast, self.full())
        return self._twins[node.mem_id]

    def as_node(self, match: Match) -> Node:
        """A string is read as HTML."""
        if not isinstance(match, str):
            return match
        # Outside a table, the parser would drop the tags of a lone row or cell.
        markup = "<table>" + match if _TABLE_PART.match(match) else match
        document = parse_html(markup.encode(errors="replace"), self.url)
        return document.root or document

    def base_url(self) -> str:
        if self.base is None:
            root = None if self.kind == "xml" else self.root()
            if isinstance(root, LexborNode):
                node = next((base for base in root.css("[href]:is(base)") if "href" in base.attributes), None)
                return self.set_base(node.attrs["href"] if node else None)
            element = root.select_one("base[href]") if root else None
            return self.set_base(element.attr("href") if element else None)
        return self.base

    def set_base(self, href: str | None) -> str:
        self.base = (href and absolute(href, self.url, self.encoding)) or self.url
        return self.base


def parse_html(markup: bytes, url: str, *, positions: bool = False) -> "turbohtml.Document":
    import turbohtml

    check_nesting(markup, url)
    document = turbohtml.parse(
        markup.decode(errors="replace"), positions=positions, allow_declarative_shadow_roots=False
    )
    # To a browser, and to Lexbor, a template's content is no part of the page.
    for template in list(document.iter_elements("template")):
        if template.namespace is turbohtml.Namespace.HTML:
            template.clear()
    return document


def _pair_roots(root: LexborNode, document: "turbohtml.Document") -> "dict[int, turbohtml.Element]":
    if document.root is None or len(root.css("*")) != document.xpath("count(//*)"):
        return _pair(root, document)
    return {root.mem_id: document.root}


def _pair_down_to(node: LexborNode, twins: "dict[int, turbohtml.Element]") -> bool:
    """Pairs the children of each of its ancestors, which are a small part of a page. False if they differ."""
    unpaired = []
    while node.mem_id not in twins:
        above = node.parent
        assert above is not None
        unpaired.append(node := above)
    for parent in reversed(unpaired):
        ours = [child for child in parent.iter() if child.is_element_node]
        theirs: Any = twins[parent.mem_id].xpath("*")
        if [child.tag for child in ours] != [child.tag for child in theirs]:
            return False
        twins.update(zip([child.mem_id for child in ours], theirs, strict=True))
    return True


def _pair(root: LexborNode, document: "turbohtml.Document") -> "dict[int, turbohtml.Element]":
    """Both parsers follow the HTML standard, so their elements pair off in document order."""
    ours = root.css("*")
    theirs = list(document.iter_elements())
    if [node.tag for node in ours] != [element.tag for element in theirs]:
        return _copy(ours)
    return dict(zip([node.mem_id for node in ours], theirs, strict=True))


def _copy(nodes: list[LexborNode]) -> "dict[int, turbohtml.Element]":
    """For the rare page on which the parsers disagree: Lexbor's tree, rebuilt node by node."""
    import turbohtml

    document = turbohtml.parse("")
    assert document.root is not None
    document.root.clear()
    twins = {nodes[0].mem_id: document.root}
    for node in nodes:
        twin = twins[node.mem_id]
        twin.attrs.update({name: value or "" for name, value in node.attributes.items() if _is_name(name)})
        for child in node.iter(include_text=True):
            if child.is_element_node:
                tag = child.tag or ""
                twins[child.mem_id] = turbohtml.Element(tag if _is_name(tag) else "span")
                twin.append(twins[child.mem_id])
            elif child.is_text_node:
                twin.append(turbohtml.Text(child.text_content or ""))
            elif child.is_comment_node:
                twin.append(turbohtml.Comment(child.comment_content or ""))
    return twins


_is_name = re.compile(r"[\w:.-]+").fullmatch


def attributes(node: Match) -> dict[str, str]:
    if isinstance(node, LexborNode):
        return {name: value or "" for name, value in node.attributes.items()}
    if isinstance(node, str):
        return {}
    import turbohtml

    return {name: node.attr(name) or "" for name in node.attrs} if isinstance(node, turbohtml.Element) else {}


def serialize(node: Match, *, xml: bool, inner: bool = False) -> str:
    if isinstance(node, str):
        return node
    if isinstance(node, LexborNode):
        return (node.inner_html if inner else node.html) or ""
    import turbohtml

    return node.serialize(turbohtml.Html(xml=True) if xml else None, inner=inner)
