"""CSS selectors, rewritten for Lexbor or as XPath, so that they mean what they mean in parsel."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import cssselect
from cssselect import parser as css
from cssselect.xpath import XPathExpr

from .errors import SelectorError
from .tree import PREFIXES

_TOKEN = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)
_PSEUDO_ELEMENT = re.compile(
    r"""::(?:text|attr\(\s*(?:"([^"]*)"|'([^']*)'|((?:\\.|[^\s"'()\\])+))\s*\))$""", re.IGNORECASE
)
_ENDS_IN_ANY_DESCENDANT = re.compile(r"(?:^|(?<=[^\s>+~\\])\s+)\*?$")
_STRUCTURAL = frozenset({"first-child", "last-child", "only-child", "first-of-type", "last-of-type", "only-of-type"})
_COUNTED = frozenset({"nth-child", "nth-last-child", "nth-of-type", "nth-last-of-type"})
# The attributes that the HTML standard lets have one of the `PREFIXES`.
_PREFIXABLE = frozenset({"actuate", "arcrole", "href", "lang", "role", "show", "space", "title", "type", "xlink"})


class _NeedsXPath(Exception):
    """Lexbor lacks this part of a selector, or reads it differently from parsel."""


def for_lexbor(source: str, scope: str) -> dict[str, Any]:
    """The fields of a `Query`. `scope` is the attribute that marks the context element."""
    arms = _arms(source)
    try:
        if len({(ending, deep and ending == "text()") for _, ending, deep in arms}) > 1:
            raise _NeedsXPath
        _, ending, deep = arms[0]
        attribute = ending[1:] if ending.startswith("@") else None
        if attribute is not None and attribute != attribute.lower():
            raise _NeedsXPath
        selectors = [elements or "*" for elements, _, _ in arms]
        if attribute is not None:
            selectors += [f"{elements} *" for elements, _, deep in arms if deep and elements]
        trees = [_parse(selector) for selector in selectors]
        suffix = "" if attribute is None else f"[{_attribute(attribute)}]"
        fields = {
            "from_root": _union([_complex(tree, scope, within=False) + suffix for tree in trees]),
            "own_text": ending == "text()" and not deep,
            "all_text": ending == "text()" and deep,
            "attribute": attribute,
            "of_any": attribute is not None and selectors == ["*"],
        }
        if tests := [test for tree in trees for test in _prefixable_tests(tree)]:
            fields["doubtful"] = _union(tests) + ":is(svg,math,svg *,math *)"
    except (_NeedsXPath, cssselect.SelectorError):
        to_xpath(source, xml=False)
        return {}
    try:
        return fields | {"from_element": _union([_complex(tree, scope, within=True) + suffix for tree in trees])}
    except _NeedsXPath:
        return fields


@lru_cache(maxsize=1024)
def to_xpath(source: str, *, xml: bool) -> str:
    paths = []
    for elements, ending, deep in _arms(source):
        path = _elements_to_xpath(elements, source, xml) if elements else "."
        if ending.startswith("@") and not re.fullmatch(r"@[a-zA-Z_][\w-]*", ending):
            ending = f"@*[name() = {_HTML.xpath_literal(ending[1:])}]"
        if deep:
            path += "/descendant-or-self::" + ("text()" if ending == "text()" else f"*/{ending}")
        elif ending:
            path += f"/{ending}"
        paths.append(path)
    return " | ".join(paths)


def _elements_to_xpath(elements: str, source: str, xml: bool) -> str:
    try:
        return (_XML if xml else _HTML).css_to_xpath(elements)
    except cssselect.SelectorError as error:
        from turbohtml import convert

        # cssselect stops short of Selectors Level 4.
        try:
            return convert.css_to_xpath(elements)
        except (convert.SelectorError, ValueError):
            raise SelectorError(f"The CSS selector {source!r} is not valid: {error}") from None


def _arms(source: str) -> list[tuple[str, str, bool]]:
    """For each selector of a comma list: its elements, its XPath ending, and whether descendants take that too."""
    if not isinstance(source, str):
        raise TypeError(f"A CSS selector must be a string, not {type(source).__name__}")
    texts = [""]
    depth = 0
    for token in _TOKEN.findall(source):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and not depth:
            texts.append("")
        else:
            texts[-1] += token
    arms = []
    for text in map(str.strip, texts):
        if not text:
            raise SelectorError(f"The CSS selector {source!r} is not valid: it is empty, or has a stray comma")
        if text[0] in ">+~":
            text = f":scope {text}"
        pseudo = _PSEUDO_ELEMENT.search(text)
        if pseudo is None:
            arms.append((text, "", False))
            continue
        name = pseudo[1] or pseudo[2] or pseudo[3]
        ending = "@" + css.unescape_ident(name) if name else "text()"
        elements, deep = _ENDS_IN_ANY_DESCENDANT.subn("", text[: pseudo.start()], count=1)
        arms.append((elements + "*" if elements.rstrip().endswith((">", "+", "~")) else elements, ending, bool(deep)))
    return arms


def _parse(selector: str) -> css.Tree:
    [parsed] = cssselect.parse(selector)
    if parsed.pseudo_element is not None:
        raise _NeedsXPath
    return parsed.parsed_tree


def _union(selectors: list[str]) -> str:
    # A bare comma list would give an element once for each selector that it matches.
    return selectors[0] if len(selectors) == 1 else f":is({','.join(selectors)})"


def _complex(tree: css.Tree, scope: str, *, within: bool) -> str:
    """With `within`, the leftmost element too must be in the context; Lexbor alone would look above it."""
    if not isinstance(tree, css.CombinedSelector):
        return f"[{scope}]" if _is_scope(tree) else _compound(tree)
    left = _complex(tree.selector, scope, within=within)
    if within and not isinstance(tree.selector, css.CombinedSelector):
        if tree.combinator in "+~":
            raise _NeedsXPath  # The context's own siblings lie outside what Lexbor searches.
        if not _is_scope(tree.selector):
            left += f":is([{scope}],[{scope}] *)"
    return f"{left} {tree.combinator.strip()} {_compound(tree.subselector)}"


def _is_scope(tree: css.Tree) -> bool:
    return isinstance(tree, css.Pseudo) and tree.ident == "scope" and _compound(tree.selector) == "*"


def _compound(tree: css.Tree) -> str:
    # Lexbor ignores the case of classes and ids on a page with no doctype, and of some attributes' values on any page.
    match tree:
        case css.Element(namespace=None):
            return _identifier(tree.element) if tree.element else "*"
        case css.Class():
            own = f"[class~={_string(tree.class_name)} s]"
        case css.Hash():
            own = f"[id={_string(tree.id)} s]"
        case css.Attrib(namespace=None, value=None):
            own = f"[{_attribute(tree.attrib)}]"
        case css.Attrib(namespace=None, value=css.Token() as value) if tree.operator != "!=":
            own = f"[{_attribute(tree.attrib)}{tree.operator}{_string(value.value or '')} {tree.flag or 's'}]"
        case css.Pseudo() if tree.ident in _STRUCTURAL:
            own = f":{tree.ident}"
        case css.Function() if tree.name in _COUNTED:
            try:
                step, offset = css.parse_series(tree.arguments)
            except ValueError:
                raise _NeedsXPath from None
            own = f":{tree.name}({step}n{offset:+})"
        case css.Negation():
            own = f":not({_compound(tree.subselector)})"
        case css.Matching() | css.SpecificityAdjustment():
            own = f":is({','.join(map(_compound, tree.selector_list))})"
        case _:
            raise _NeedsXPath
    return _compound(tree.selector).removeprefix("*") + own


def _prefixable_tests(tree: css.Tree) -> Iterator[str]:
    """A selector for the elements on which each test of such an attribute is made."""
    if isinstance(tree, css.Attrib) and tree.attrib.lower() in _PREFIXABLE:
        element: Any = tree
        while not isinstance(element, css.Element):
            element = element.selector
        yield f"{_compound(element)}[{tree.attrib}]"
    parts = [getattr(tree, "selector", None), getattr(tree, "subselector", None), *getattr(tree, "selector_list", ())]
    for part in filter(None, parts):
        yield from _prefixable_tests(part)


def _attribute(name: str) -> str:
    if name.lower().startswith(PREFIXES):
        raise _NeedsXPath
    return _identifier(name)


def _identifier(name: str) -> str:
    return re.sub(r"^[\d-]|[^\w-]", lambda found: f"\\{ord(found[0]):x} ", name)


def _string(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):x} ", text) + '"'


class _XmlTranslator(cssselect.GenericTranslator):
    """As in CSS itself, `loc` matches in any namespace. `media|title` goes by the prefix that the document uses."""

    def xpath_element(self, selector: css.Element) -> XPathExpr:
        expression = self.xpathexpr_cls(element="*")
        if selector.element:
            prefixed = selector.namespace not in (None, "*")
            name = f"{selector.namespace}:{selector.element}" if prefixed else selector.element
            expression.add_condition(f"{'name' if ':' in name else 'local-name'}() = {self.xpath_literal(name)}")
        return expression


class _HtmlTranslator(cssselect.HTMLTranslator):
    """HTML has no namespace prefixes: in `<o:p>` the colon is part of the name."""

    def xpath_element(self, selector: css.Element) -> XPathExpr:
        if selector.namespace is not None or ":" in (selector.element or ""):
            return _XML.xpath_element(selector)
        return super().xpath_element(selector)


_XML = _XmlTranslator()
_HTML = _HtmlTranslator()
