"""An element's text as a person reads it.

A walk of the tree gives one string, with marks where elements shape it. String methods then lay that out, many lines at
a call.
"""

import re
from collections.abc import Container, Iterator
from typing import Any, TypeAlias

from selectolax.lexbor import LexborNode

from .tree import Match, lexbor

UNSEEN = frozenset(
    "script style template noscript head title iframe noembed noframes datalist desc metadata rp".split()  # noqa: SIM905
)
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details dialog dir div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li main menu nav ol "
    "optgroup option p search section summary table tbody tfoot thead tr ul".split()
)
_PREFORMATTED = frozenset({"pre", "textarea", "listing", "xmp", "script", "style"})

# No parser leaves half of a surrogate pair in a text, and one character is found far sooner than two.
_LINE, _CELL, _BREAK, _PRE, _END_PRE = "\udc11", "\udc12", "\udc13", "\udc14", "\udc15"

# What stands before an element's content, and after it. None if it is not shown.
_Marks: TypeAlias = tuple[str, str] | None
_INLINE = ("", "")
_MARKS: dict[str | None, _Marks] = {
    **dict.fromkeys(_BLOCKS, (_LINE, _LINE)),
    **dict.fromkeys(_PREFORMATTED, (_PRE, _END_PRE + _LINE)),
    **dict.fromkeys(("button", "select", "input", "text"), (" ", " ")),
    **dict.fromkeys(("td", "th"), (_CELL, "")),
    "br": (_BREAK, ""),
    **dict.fromkeys(UNSEEN),
}
# Lexbor gives a tag's number several times faster than its name. It has fixed numbers for the standard's tags, and
# for any other an address, which means nothing on the next page.
_marks_by_number: dict[int, _Marks] = {}
_FIXED_NUMBERS = 1024
# After a look at the attributes of so many elements, it pays to find the other hidden ones with a query.
_LOOKS = 8

_FIRST_CELL = re.compile(rf"{_LINE}\s*{_CELL}")
_SPACES = re.compile("  +")
_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)


def readable(node: Match, *, xml: bool = False) -> str:
    """Blocks on their own lines and cells apart by tabs, without what a browser does not show."""
    if isinstance(node, LexborNode):
        text = only_text(node)
        if not text:
            text = _in_lexbor(node)
        elif text.isprintable() and "  " not in text and text[0] != " ":
            # Most fields are this, which no layout changes.
            return text.rstrip()
        preformatted = node.tag in _PREFORMATTED
    elif isinstance(node, str):
        return "\n".join(filter(None, map(_collapsed, node.splitlines())))
    else:
        text = _in_turbohtml(node, xml)
        preformatted = not xml and getattr(node, "tag", None) in _PREFORMATTED
    if preformatted or _LINE in text or _CELL in text or _BREAK in text:
        return _laid_out(text, preformatted)
    return _collapsed(text)


def only_text(node: LexborNode) -> str | None:
    """The one text that it holds, if it holds nothing else."""
    child = node.first_child
    return None if child is None or child.next is not None else child.text_content


def is_hidden(hidden: bool, style: str | None) -> bool:
    return hidden or (style is not None and _NOT_DISPLAYED.search(style) is not None)


def _collapsed(text: str) -> str:
    text = _spaced(text).strip()
    return _SPACES.sub(" ", text) if "  " in text else text


def _spaced(text: str) -> str:
    """Other spaces, such as the ideographic one, are kept."""
    return text.replace("\n", " ").replace("\t", " ").replace("\xa0", " ").replace("\r", " ").replace("\f", " ")


def _laid_out(marked: str, depth: int) -> str:
    out: list[str] = []
    for section, preformatted in _sections(_LINE + marked, depth):
        lines_of = _preformatted_lines if preformatted else _flowing_lines
        broke_empty_line = False
        for text in (section if preformatted else _spaced(section)).split(_BREAK):
            if broke_empty_line and out and out[-1]:
                out.append("")
            lines = lines_of(text)
            if block := "\n".join(filter(None, lines)):
                out.append(block if preformatted else _SPACES.sub(" ", block))
            broke_empty_line = not lines[-1]
    return "\n".join(out).rstrip("\n")


def _sections(marked: str, depth: int) -> Iterator[tuple[str, bool]]:
    """The stretches between the edges of preformatted elements, and whether each is inside one."""
    for opened in marked.split(_PRE):
        for section in opened.split(_END_PRE):
            yield section, depth > 0
            depth -= 1
        depth += 2


def _flowing_lines(text: str) -> list[str]:
    lines = list(map(str.strip, text.split(_LINE)))
    if _CELL not in text:
        return lines
    return [_row(lines[0]), *[_row(line.removeprefix(_CELL)) if _CELL in line else line for line in lines[1:]]]


def _row(line: str) -> str:
    return "\t".join(map(str.strip, line.split(_CELL))).rstrip("\t")


def _preformatted_lines(text: str) -> list[str]:
    return [line.rstrip().lstrip("\n") for line in _FIRST_CELL.sub(_LINE, text).replace(_CELL, "\t").split(_LINE)]


def _in_lexbor(root: LexborNode) -> str:
    pieces = []
    looks = _LOOKS
    hidden: Container[int] = ()
    # A stack, since a page may nest deeper than Python recurses.
    above: list[tuple[LexborNode, str]] = []
    node = root.first_child
    while True:
        while node is not None:
            if (text := node.text_content) is not None:
                pieces.append(text)
            else:
                try:
                    marks = _marks_by_number[node.tag_id]
                except KeyError:
                    marks = _marks_of(node)
                if looks:
                    if _hides(node):
                        marks = None
                    if not (looks := looks - 1):
                        hidden = {one.mem_id for one in lexbor.engine.find("[hidden],[style]", root) if _hides(one)}
                elif hidden and node.mem_id in hidden:
                    marks = None
                if marks is not None:
                    pieces.append(marks[0])
                    above.append((node, marks[1]))
                    node = node.first_child
                    continue
            node = node.next
        if not above:
            return "".join(pieces)
        node, after = above.pop()
        pieces.append(after)
        node = node.next


def _marks_of(node: LexborNode) -> _Marks:
    marks = _MARKS.get(node.tag, _INLINE)
    if node.tag_id < _FIXED_NUMBERS:
        _marks_by_number[node.tag_id] = marks
    return marks


def _hides(node: LexborNode) -> bool:
    attributes = node.attributes
    return bool(attributes) and is_hidden("hidden" in attributes, attributes.get("style"))


def _in_turbohtml(root: Any, xml: bool) -> str:
    from turbohtml import Element, Text

    def is_mixed(node: Any) -> bool:
        return xml and any(isinstance(inner, Text) and inner.data.strip() for inner in node)

    pieces = []
    above = [(iter(root), "", is_mixed(root))]
    while above:
        children, after, mixed = above[-1]
        for node in children:
            if isinstance(node, Text):
                pieces.append(node.data)
            elif isinstance(node, Element):
                # XML has no layout: an element is a line of its own unless it stands among text.
                marks = _MARKS.get(("span" if mixed else "div") if xml else node.tag, _INLINE)
                if marks is not None and (xml or not is_hidden("hidden" in node.attrs, node.attr("style"))):
                    pieces.append(marks[0])
                    above.append((iter(node), marks[1], is_mixed(node)))
                    break
        else:
            pieces.append(after)
            above.pop()
    return "".join(pieces)
