"""An element's text as a person reads it."""

import re
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborNode

from .tree import Match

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
_SPACE = re.compile(r"[ \t\n\r\f\xa0]+")
_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)


class _Lines:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.cells: list[list[str]] = [[]]
        self.preformatted = 0

    def write(self, text: str) -> None:
        self.cells[-1].append(text)

    def end_line(self, *, even_if_empty: bool = False) -> None:
        cells = ["".join(cell) for cell in self.cells]
        self.cells = [[]]
        if self.preformatted:
            line = "\t".join(cells).rstrip().lstrip("\n")
        else:
            line = "\t".join(_SPACE.sub(" ", cell).strip() for cell in cells).rstrip("\t")
        if line or (even_if_empty and self.lines and self.lines[-1]):
            self.lines.append(line)


def readable(node: Match, *, xml: bool = False) -> str:
    """Blocks on their own lines and cells apart by tabs, without what a browser does not show."""
    if isinstance(node, str):
        return "\n".join(filter(None, (_SPACE.sub(" ", line).strip() for line in node.splitlines())))
    out = _Lines()
    tag = getattr(node, "tag", None) or ""
    out.preformatted = int(tag in _PREFORMATTED and not xml)
    # A stack, since a page may nest deeper than Python recurses.
    stack = [("", _children(node, xml))]
    first_cell = True
    while stack:
        for child in stack[-1][1]:
            if isinstance(child, str):
                out.write(child)
                continue
            tag, element = child
            if tag == "br":
                out.end_line(even_if_empty=True)
                continue
            if tag in _BLOCKS:
                out.end_line()
                out.preformatted += tag in _PREFORMATTED
                first_cell = True
            elif tag in ("td", "th"):
                if not first_cell:
                    out.cells.append([])
                first_cell = False
            elif tag in _BOXES:
                out.write(" ")
            stack.append((tag, _children(element, xml)))
            break
        else:
            tag = stack.pop()[0]
            if tag in _BLOCKS:
                out.end_line()
                out.preformatted -= tag in _PREFORMATTED
                first_cell = True
            elif tag in _BOXES:
                out.write(" ")
    out.end_line()
    return "\n".join(out.lines).rstrip("\n")


def is_hidden(hidden: bool, style: str | None) -> bool:
    return hidden or (style is not None and _NOT_DISPLAYED.search(style) is not None)


def _children(node: Any, xml: bool) -> Iterator[str | tuple[str, Any]]:
    """Text, and the visible elements with the tag that lays them out, from either parser's tree."""
    if isinstance(node, LexborNode):
        for child in node.iter(include_text=True):
            if child.is_text_node:
                yield child.text_content or ""
            elif child.is_element_node and (tag := child.tag or "") not in UNSEEN:
                attrs = child.attrs
                if not is_hidden("hidden" in attrs, attrs.get("style")):
                    yield tag, child
        return
    from turbohtml import Element, Text

    # XML has no layout: an element is a line of its own unless it stands among text.
    mixed = xml and any(isinstance(inner, Text) and inner.data.strip() for inner in node)
    for inner in node:
        if isinstance(inner, Text):
            yield inner.data
        elif isinstance(inner, Element):
            if xml:
                yield "span" if mixed else "div", inner
            elif inner.tag not in UNSEEN and not is_hidden("hidden" in inner.attrs, inner.attr("style")):
                yield inner.tag, inner
