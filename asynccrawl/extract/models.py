"""Filling a dataclass from a page."""

import dataclasses
import re
import types
import typing
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

from selectolax.lexbor import LexborNode

from ..redact import redact
from ..urls import resolve
from . import css, xpath
from .dates import parse_datetime
from .errors import FieldError
from .fields import METADATA_KEY, Rule, type_of
from .numbers import parse_number
from .patterns import Pattern, compile_regex, find_all
from .text import is_leaf, readable
from .tree import Match, Node, Tree, serialize

T = TypeVar("T")

_SUP = css.compile_css("sup")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _datetime(text: str, rule: Rule) -> datetime:
    return datetime.strptime(text, rule.format) if rule.format else parse_datetime(text)


def _bool(text: str, rule: Rule) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("it is neither true nor false; select an element to test for its presence, or use convert=")
    return _BOOLEANS[text.lower()]


_CONVERTERS: dict[Any, Callable[[str, Rule], Any]] = {
    str: lambda text, rule: text,
    int: lambda text, rule: int(parse_number(text, rule.decimal, whole=True)),
    float: lambda text, rule: float(parse_number(text, rule.decimal)),
    Decimal: lambda text, rule: parse_number(text, rule.decimal),
    datetime: _datetime,
    date: lambda text, rule: _datetime(text, rule).date(),
    bool: _bool,
}


@dataclasses.dataclass(frozen=True, slots=True)
class _Field:
    name: str
    rule: Rule
    kind: Any
    many: bool
    optional: bool
    has_default: bool
    query: css.Query | None
    convert: Callable[[str, Rule], Any] | None  # None for another model
    is_number: bool  # and read from an element's whole text
    is_presence: bool  # of an element, if that is what matches


class _Unreadable(Exception):
    """A value's fault, on its way to where the field's name is known."""


def fill(model: type[T], tree: Tree) -> T:
    """From the whole page. A model with no CSS needs only the tree that XPath reads."""
    fields = _fields(model)  # type: ignore[arg-type]
    has_css = any(field.query is not None for field in fields) or not any(field.rule.xpath for field in fields)
    return build(model, tree.root() if has_css else tree.full_root(), tree)


def build(model: type[T], context: "Match | None", tree: Tree, path: str = "") -> T:
    """`path` names the field that holds this model, for errors."""
    values: dict[str, Any] = {}
    fields = _fields(model)  # type: ignore[arg-type]
    path = path or model.__name__
    for field in fields:
        try:
            value = None if context is None else _value(field, context, tree, path)
        except _Unreadable as error:
            raise FieldError(f"{path}.{field.name} on {redact(tree.url)}: {error}") from error.__cause__
        if value is not None:
            values[field.name] = value
        elif field.has_default:
            continue
        elif field.optional:
            values[field.name] = None
        elif field.many or field.kind is bool:
            values[field.name] = [] if field.many else False
        else:
            raise FieldError(
                f"{path}.{field.name} is missing from {redact(tree.url)}: {field.rule} gave nothing. "
                "If some pages lack it, add `| None` to its type or give it a default."
            )
    return model(**values)


def _value(field: _Field, context: Match, tree: Tree, path: str) -> Any:
    rule, many, query = field.rule, field.many, field.query
    # The first match nearly always has the value, and the rest are then never looked for.
    for first in (False,) if many or rule.xpath is not None else (True, False):
        matches = [context] if query is None else css.select(tree, tree.as_node(context), query, first=first)
        if rule.xpath is not None:
            matches = [found for match in matches for found in xpath.select(tree, tree.as_node(match), rule.xpath)]
        if not matches:
            break
        if field.convert is None:
            values = _models(field, matches, tree, f"{path}.{field.name}")
        elif field.is_presence and not isinstance(matches[0], str):
            values = [True] * len(matches)
        else:
            values = _converted(field, matches, tree)
        if values:
            return values if many else values[0]
    return None


def _models(field: _Field, matches: list[Match], tree: Tree, name: str) -> list[Any]:
    if field.rule.regex is not None:
        matches = [text for match in matches for text in _in_markup(field.rule.regex, match, tree)]
    if field.many:
        return [build(field.kind, match, tree, f"{name}[{index}]") for index, match in enumerate(matches)]
    return [build(field.kind, match, tree, name) for match in matches[:1]]


def _converted(field: _Field, matches: list[Match], tree: Tree) -> list[Any]:
    """The values of the texts that are not empty: only the first, unless the field is a list."""
    rule, values = field.rule, []
    assert field.convert is not None
    for match in matches:
        if rule.regex is not None and rule.css is None and rule.xpath is None:
            texts = _in_markup(rule.regex, match, tree)
        else:
            whole = match if isinstance(match, str) else readable(match, xml=tree.kind == "xml")
            texts = [whole] if rule.regex is None else find_all(compile_regex(rule.regex), whole, markup=False)
        for text in texts:
            if not (text := text.strip()):
                continue
            if field.is_number and not isinstance(match, str):
                _check_not_raised(match, text, tree)
            if rule.absolute:
                text = resolve(text, tree.base_url(), tree.encoding) or text
            try:
                values.append(field.convert(text, rule))
            except (ValueError, ArithmeticError) as error:
                wanted = getattr(field.kind, "__name__", field.kind)
                raise _Unreadable(f"cannot read {text[:80]!r} as {wanted}: {error}") from error
            if not field.many:
                return values
    return values


def _in_markup(pattern: Pattern, match: Match, tree: Tree) -> list[str]:
    return find_all(compile_regex(pattern), serialize(match, xml=tree.kind == "xml"), markup=not isinstance(match, str))


def _check_not_raised(element: Node, text: str, tree: Tree) -> None:
    """`$5<sup>99</sup>` reads as 599, and the raised digits may be cents, a power or a footnote."""
    if isinstance(element, LexborNode) and is_leaf(element):
        return
    for sup in css.select(tree, element, _SUP, first=True)[:1]:
        raised = readable(sup, xml=tree.kind == "xml")
        if raised.isdecimal() and re.search(rf"\d{raised}(?!\d)", text):
            raise _Unreadable(
                f"cannot read {text[:80]!r} as a number: {raised!r} is in a <sup>, and may "
                "be cents, a power or a footnote. Select the parts apart, or use convert="
            )


def _converter(kind: Any, rule: Rule, name: str) -> Callable[[str, Rule], Any] | None:
    is_enum = isinstance(kind, type) and issubclass(kind, Enum)
    if rule.convert is not None or is_enum:
        own = rule.convert or kind
        return lambda text, rule: own(text)
    if kind not in _CONVERTERS and not dataclasses.is_dataclass(kind):
        raise TypeError(f"{name} has the type {kind!r}, which needs pick(..., convert=function)")
    return _CONVERTERS.get(kind)


@lru_cache(maxsize=256)
def _fields(model: type) -> list[_Field]:
    if not (isinstance(model, type) and dataclasses.is_dataclass(model)):
        raise TypeError(f"extract() takes a dataclass whose fields are made with pick(), not {model!r}")
    fields = []
    for field in dataclasses.fields(model):
        name = f"{model.__name__}.{field.name}"
        # By type, since a model that was sent to a worker process has its own copy of MISSING.
        has_default = {type(field.default), type(field.default_factory)} != {type(dataclasses.MISSING)}
        rule = field.metadata.get(METADATA_KEY)
        if rule is None:
            if field.init and not has_default:
                raise TypeError(f"{name} needs pick(...) or a default")
            continue
        try:
            kind, optional = _without_none(type_of(field, model))
        except NameError as error:
            raise TypeError(f"The type of {name} cannot be found ({error}); define it at module level") from None
        many = kind is list or typing.get_origin(kind) is list
        if many:
            kind = _without_none((typing.get_args(kind) or (str,))[0])[0]
        query, convert = None if rule.css is None else css.compile_css(rule.css), _converter(kind, rule, name)
        as_it_is = rule.convert is None and rule.regex is None
        reading = (query, convert, as_it_is and kind in (int, float, Decimal), as_it_is and kind is bool)
        fields.append(_Field(field.name, rule, kind, many, optional, has_default, *reading))
    return fields


def _without_none(hint: Any) -> tuple[Any, bool]:
    options = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    others = [option for option in options if option is not type(None)]
    return others[0] if len(others) == 1 else hint, len(others) < len(options)
