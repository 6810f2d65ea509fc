"""An element's text as a person reads it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from selectolax.lexbor import LexborNode

from .tree import Match, lexbor

UNSEEN = frozenset(
    "script style template noscript head title iframe noembed noframes datalist desc metadata rp".split()  # noqa: SIM905
)
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details dialog dir div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li listing main menu nav ol "
    "optgroup option p pre search section summary table tbody textarea tfoot thead tr ul xmp".split()
)
_BOXES = frozenset({"button", "select", "input", "text"})
_PREFORMATTED = frozenset({"pre", "textarea", "listing", "xmp", "script", "style"})
_LAID_OUT = _BLOCKS | _BOXES | {"br", "td", "th"}
_SPACE = re.compile(r"[ \t\n\r\f\xa0]+")
_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)

# What is inside an element: text, and each visible element as the tag that lays it out and what is inside that.
_Inside: TypeAlias = "Iterable[str | tuple[str, _Inside]]"


class _Lines:
    def __init__(self, preformatted: int) -> None:
        self.lines: list[str] = []
        self.pieces: list[str] = []  # of the cell that is being written
        self.cells: list[str] = []
        self.preformatted = preformatted

    def end_cell(self) -> None:
        text = "".join(self.pieces)
        self.cells.append(text if self.preformatted else _collapsed(text))
        self.pieces.clear()

    def end_line(self) -> bool:
        """Whether it had any text."""
        if not self.cells and (not self.pieces or (len(self.pieces) == 1 and self.pieces[0].isspace())):
            self.pieces.clear()
            return False
        self.end_cell()
        line = "\t".join(self.cells)
        self.cells.clear()
        if line := line.rstrip().lstrip("\n") if self.preformatted else line.rstrip("\t"):
            self.lines.append(line)
        return bool(line)


def readable(node: Match, *, xml: bool = False) -> str:
    """Blocks on their own lines and cells apart by tabs, without what a browser does not show."""
    if isinstance(node, str):
        return "\n".join(filter(None, map(_collapsed, node.splitlines())))
    if not isinstance(node, LexborNode):
        return _laid_out(_in_turbohtml(node, xml), not xml and getattr(node, "tag", None) in _PREFORMATTED)
    preformatted = node.tag in _PREFORMATTED
    if preformatted or not is_leaf(node):
        hidden, branching = _survey(node)
        if branching or preformatted:
            return _laid_out(_in_lexbor(node, hidden, branching), preformatted)
    return _collapsed(node.text())


def is_leaf(node: LexborNode) -> bool:
    """Whether it holds one text and nothing else."""
    only = node.first_child
    return only is not None and only.is_text_node and only.next is None


def _collapsed(text: str) -> str:
    if text.isprintable() and "  " not in text:
        return text.strip()
    # `split` is many times faster than the pattern, but would also take such spaces as the ideographic one.
    if text.replace("\n", " ").replace("\t", " ").replace("\xa0", " ").isprintable():
        return " ".join(text.split())
    return _SPACE.sub(" ", text).strip()


def _laid_out(inside: _Inside, preformatted: int) -> str:
    out = _Lines(preformatted)
    write = out.pieces.append
    # A stack, since a page may nest deeper than Python recurses.
    stack = [("", iter(inside))]
    first_cell = True
    while stack:
        for child in stack[-1][1]:
            if isinstance(child, str):
                write(child)
                continue
            tag, inside = child
            if tag in _BLOCKS:
                out.end_line()
                out.preformatted += tag in _PREFORMATTED
                first_cell = True
            elif tag == "br":
                if not out.end_line() and out.lines and out.lines[-1]:
                    out.lines.append("")
                continue
            elif tag in ("td", "th"):
                if not first_cell:
                    out.end_cell()
                first_cell = False
            elif tag in _BOXES:
                write(" ")
            stack.append((tag, iter(inside)))
            break
        else:
            tag = stack.pop()[0]
            if tag in _BLOCKS:
                out.end_line()
                out.preformatted -= tag in _PREFORMATTED
                first_cell = True
            elif tag in _BOXES:
                write(" ")
    out.end_line()
    return "\n".join(out.lines).rstrip("\n")


def is_hidden(hidden: bool, style: str | None) -> bool:
    return hidden or (style is not None and _NOT_DISPLAYED.search(style) is not None)


def _survey(root: LexborNode) -> tuple[set[int], set[int]]:
    """Under `root`: the elements that are not shown, and those with something inside that is laid out or not shown.

    Any other element holds running text alone, which Lexbor gives in one call.
    """
    inside = [node for node in root.traverse() if node.is_element_node][1:]
    # A query is quicker than a look at each element's attributes, once there are enough to pay for parsing it.
    styled = inside if len(inside) < 8 else lexbor.engine.find("[hidden],[style]", root)
    marked, unseen = [], []
    for node in inside:
        if (tag := node.tag) in _LAID_OUT:
            marked.append(node)
        elif tag in UNSEEN:
            unseen.append(node)
    for node in styled:
        if is_hidden("hidden" in (attributes := node.attrs), attributes.get("style")) and node.mem_id != root.mem_id:
            unseen.append(node)
    if not (marked or unseen):
        return set(), set()
    branching = {root.mem_id}
    for node in marked + unseen:
        above = node.parent
        while above is not None and above.mem_id not in branching:
            branching.add(above.mem_id)
            above = above.parent
    return {node.mem_id for node in unseen}, branching


def _in_lexbor(node: LexborNode, hidden: set[int], branching: set[int]) -> Iterator[Any]:
    for child in node.iter(include_text=True):
        if child.is_text_node:
            yield child.text_content or ""
        elif child.is_element_node and (identity := child.mem_id) not in hidden:
            if identity in branching:
                yield child.tag, _in_lexbor(child, hidden, branching)
            elif (tag := child.tag) in _LAID_OUT:
                yield tag, (child.text(),)
            else:
                yield child.text()


def _in_turbohtml(node: Any, xml: bool) -> Iterator[Any]:
    from turbohtml import Element, Text

    # XML has no layout: an element is a line of its own unless it stands among text.
    mixed = xml and any(isinstance(inner, Text) and inner.data.strip() for inner in node)
    for inner in node:
        if isinstance(inner, Text):
            yield inner.data
        elif isinstance(inner, Element):
            if xml:
                yield "span" if mixed else "div", _in_turbohtml(inner, xml)
            elif inner.tag not in UNSEEN and not is_hidden("hidden" in inner.attrs, inner.attr("style")):
                yield inner.tag, _in_turbohtml(inner, xml)
