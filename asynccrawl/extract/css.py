"""Running CSS selectors, with parsel's `::text` and `::attr()`."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct
from selectolax.lexbor import LexborNode

from . import xpath
from .tree import Match, Node, Tree, lexbor

# Lexbor has no `:scope`, so the context element wears this attribute while a query needs to name it.
SCOPE = "asynccrawl-scope"

_TAG_ALONE = re.compile(r"([a-z][a-z0-9]*)(::text)?")


class Query(Struct, frozen=True):
    """A selector as Lexbor takes it: from the root, and from an element. None where only XPath can express it."""

    source: str
    from_root: str | None = None
    from_element: str | None = None
    own_text: bool = False
    all_text: bool = False
    attribute: str | None = None
    of_any: bool = False  # whether the attribute is that of any element, as in `::attr(href)`
    doubtful: str | None = None  # selects the elements on which Lexbor may test the wrong attribute


@lru_cache(maxsize=1024)
def compile_css(source: str) -> Query:
    # The commonest selector of all does not pay for importing the selector parser.
    if plain := _TAG_ALONE.fullmatch(source):
        return Query(source, plain[1], plain[1], own_text=bool(plain[2]))
    from .translate import for_lexbor

    return Query(source, **for_lexbor(source, SCOPE))


def select(tree: Tree, context: Node, query: Query) -> list[Match]:
    """Matches at or under `context`, in document order."""
    selector = query.from_root if context is tree.fast else query.from_element
    if not (selector and isinstance(context, LexborNode)) or (query.doubtful and tree.has_prefixed(query.doubtful)):
        return _by_xpath(tree, context, query)
    nodes = _find(lexbor.engine.find, selector, context)
    if query.attribute is not None:
        try:
            return [node.attrs[query.attribute] or "" for node in nodes]
        except KeyError:
            # Lexbor's `[href]` also matches an SVG's `xlink:href`.
            return _by_xpath(tree, context, query)
    return _texts(nodes, query.all_text, False) if query.own_text or query.all_text else list(nodes)


def select_first(tree: Tree, context: Node, query: Query) -> "Match | None":
    """The first of `select`'s matches, without a search for the rest."""
    selector = query.from_root if context is tree.fast else query.from_element
    if not (selector and isinstance(context, LexborNode)) or (query.doubtful and tree.has_prefixed(query.doubtful)):
        return next(iter(_by_xpath(tree, context, query)), None)
    if query.of_any and (value := context.attributes.get(query.attribute)):  # type: ignore[arg-type]
        return value
    find = lexbor.engine.find_first  # type: ignore[attr-defined]
    nodes: list[LexborNode] = _find(find, selector, context) if SCOPE in selector else find(selector, context)
    if not nodes:
        return None
    if query.attribute is not None:
        try:
            return nodes[0].attrs[query.attribute] or ""
        except KeyError:
            return next(iter(_by_xpath(tree, context, query)), None)
    if not (query.own_text or query.all_text):
        return nodes[0]
    child = nodes[0].first_child
    if child is not None and (text := child.text_content) is not None:
        return text
    return next(iter(_texts(_find(lexbor.engine.find, selector, context), query.all_text, True)), None)


def _by_xpath(tree: Tree, context: Node, query: Query) -> list[Match]:
    from .translate import to_xpath

    return xpath.select(tree, context, to_xpath(query.source, xml=tree.kind == "xml"))


def _find(find: Callable[[str, LexborNode], list[LexborNode]], selector: str, context: LexborNode) -> list[LexborNode]:
    if SCOPE not in selector:
        return find(selector, context)
    context.attrs[SCOPE] = ""
    try:
        return find(selector, context)
    finally:
        del context.attrs[SCOPE]


def _texts(nodes: list[LexborNode], deep: bool, first: bool) -> list[Match]:
    """The text nodes in `nodes` (or anywhere under them), each once and in document order though matches may nest."""
    texts: list[Match] = []
    waiting = {node.mem_id for node in nodes}
    for node in nodes:
        if first and texts:
            break
        if node.mem_id not in waiting:
            continue
        child = node.first_child
        if child is None:
            continue
        if child.is_text_node and child.next is None:
            texts.append(child.text_content or "")
            continue
        matched = {node.mem_id}
        for inner in node.traverse(include_text=True):
            text = inner.text_content if inner.is_text_node else None
            if text is None:
                if inner.mem_id in waiting:
                    waiting.remove(inner.mem_id)
                    matched.add(inner.mem_id)
            elif deep or inner.parent.mem_id in matched:  # type: ignore[union-attr]
                texts.append(text)
    return texts
