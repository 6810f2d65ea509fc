"""Running XPath 1.0, with parsel's `has-class()` and WebMagic's closing steps."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from .errors import SelectorError
from .text import readable
from .tree import Match, Node, Tree, serialize

_CLOSING_STEP = re.compile(
    r""""[^"]*"|'[^']*'|(//|/|^|(?<=\|))\s*(tidyText|allText|html|outerHtml)\(\s*\)\s*(?=\||$)"""
)
_IN_PLACE_OF_STEP = {"//": "/descendant-or-self::*", "/": "", "": "."}
_CLOSERS: dict[str, Callable[[Match, bool], str]] = {
    "tidyText": lambda node, xml: readable(node, xml=xml),
    "allText": lambda node, xml: " ".join(readable(node, xml=xml).split()),
    "html": lambda node, xml: serialize(node, xml=xml, inner=True),
    "outerHtml": lambda node, xml: serialize(node, xml=xml),
}
_PREFIX = re.compile(r"\w:[\w*]")
_DECLARATION = re.compile(rb"""\sxmlns:([\w.-]+)\s*=\s*["']([^"'<]*)""")


def is_xpath(selector: str) -> bool:
    """Whether a selector starts as CSS never does."""
    return selector == "." or selector.startswith(("/", "./", "..", "(", "@"))


@lru_cache(maxsize=1024)
def compile_xpath(source: str) -> tuple[str, str | None]:
    """The standard expression in `source`, and the closing step that follows it."""
    import turbohtml

    steps = set()

    def cut(found: re.Match[str]) -> str:
        if found[2] is None:
            return found[0]
        steps.add(found[2])
        return _IN_PLACE_OF_STEP[found[1]]

    expression = _CLOSING_STEP.sub(cut, source)
    if len(steps) > 1:
        raise _invalid(source, "the parts of a union must end in the same closing step")
    try:
        turbohtml.XPath(expression)
    except ValueError as error:
        raise _invalid(source, error) from None
    return expression, next(iter(steps), None)


def select(
    tree: Tree,
    context: Node,
    source: str,
    namespaces: Mapping[str, str] | None = None,
    variables: Mapping[str, Any] | None = None,
) -> list[Match]:
    expression, step = compile_xpath(source)
    xml = tree.kind == "xml"
    options = dict(variables) if variables else {}
    if xml and _PREFIX.search(expression):
        options["namespaces"] = _declared(tree) | dict(namespaces or ())
    elif namespaces:
        options["namespaces"] = dict(namespaces)
    if "has-class" in expression:
        options["extensions"] = {(None, "has-class"): _has_class}
    node = tree.twin(context)
    try:
        result: Any = node.xpath(expression, **options) if options else node.xpath(expression)
    except (ValueError, TypeError) as error:
        raise _invalid(source, error) from None
    if not isinstance(result, list):
        return [str(int(result) if isinstance(result, bool) else result)]
    return result if step is None else [_CLOSERS[step](match, xml) for match in result]


def _declared(tree: Tree) -> dict[str, str]:
    """The document's own prefixes; where one is declared twice, the first."""
    if tree.prefixes is None:
        found = reversed(_DECLARATION.findall(tree.markup))
        tree.prefixes = {prefix.decode(): name.decode(errors="replace") for prefix, name in found}
    return tree.prefixes


def _has_class(context: Any, *names: str) -> bool:
    node = context.context_node
    return hasattr(node, "has_class") and all(map(node.has_class, names))


def _invalid(source: str, cause: object) -> SelectorError:
    return SelectorError(f"The XPath {source!r} is not valid: {cause}")
