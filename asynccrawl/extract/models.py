"""Filling a dataclass from a page."""

import dataclasses
import re
import types
import typing
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from enum import EnumType
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from selectolax.lexbor import LexborNode

from ..redact import redact
from ..urls import resolve
from . import css, xpath
from .dates import parse_datetime
from .errors import FieldError
from .fields import METADATA_KEY, Rule, type_of
from .numbers import number_reader
from .patterns import Pattern, compile_regex, find_all
from .text import only_text, readable
from .tree import Match, Node, Tree, serialize

T = TypeVar("T")

_SUP = css.compile_css("sup")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBERS = (int, float, Decimal)
# No value, so the next match is tried. None would not do, since `convert=` may give that.
_NOTHING = object()

_Read: TypeAlias = Callable[[Match, Tree], Any]


@dataclasses.dataclass(frozen=True, slots=True)
class _Field:
    name: str
    rule: Rule
    kind: Any
    many: bool
    optional: bool
    has_default: bool
    query: css.Query | None
    read: _Read | None  # None for another model
    is_presence: bool  # of an element, if that is what matches
    first: css.Query | None  # `query`, if its first match can give the whole value
    read_first: _Read | None  # `read`, if no step stands between that match and it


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
    node = None if isinstance(context, str) else context
    for field in fields:
        try:
            value = _NOTHING
            # The first match nearly always has the value, and the rest are then never looked for.
            if field.first is not None and node is not None:
                if (match := css.select_first(tree, node, field.first)) is None:
                    value = None
                elif field.read_first is not None:
                    value = field.read_first(match, tree)
                else:
                    value = _value(field, [match], tree, path)
            if value is _NOTHING and context is not None:
                value = _value(field, _matches(field, context, tree), tree, path)
        except _Unreadable as error:
            raise FieldError(f"{path}.{field.name} on {redact(tree.url)}: {error}") from error.__cause__
        if value is not None and value is not _NOTHING:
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


def _matches(field: _Field, context: Match, tree: Tree) -> list[Match]:
    matches = [context] if field.query is None else css.select(tree, tree.as_node(context), field.query)
    if field.rule.xpath is None:
        return matches
    return [found for match in matches for found in xpath.select(tree, tree.as_node(match), field.rule.xpath)]


def _value(field: _Field, matches: list[Match], tree: Tree, path: str) -> Any:
    rule, read = field.rule, field.read
    if not matches:
        return _NOTHING
    if read is None:
        values = _models(field, matches, tree, f"{path}.{field.name}")
    elif field.is_presence and not isinstance(matches[0], str):
        values = [True] * len(matches)
    else:
        values = []
        for match in matches if rule.regex is None else _searched(rule.regex, rule, matches, tree):
            if (value := read(match, tree)) is not _NOTHING:
                if not field.many:
                    return value
                values.append(value)
    if not values:
        return _NOTHING
    return values if field.many else values[0]


def _models(field: _Field, matches: list[Match], tree: Tree, name: str) -> list[Any]:
    if field.rule.regex is not None:
        matches = [text for match in matches for text in _in_markup(field.rule.regex, match, tree)]
    if field.many:
        return [build(field.kind, match, tree, f"{name}[{index}]") for index, match in enumerate(matches)]
    return [build(field.kind, match, tree, name) for match in matches[:1]]


def _searched(pattern: Pattern, rule: Rule, matches: list[Match], tree: Tree) -> Iterator[str]:
    for match in matches:
        if rule.css is None and rule.xpath is None:
            yield from _in_markup(pattern, match, tree)
        else:
            text = match if isinstance(match, str) else readable(match, xml=tree.kind == "xml")
            yield from find_all(compile_regex(pattern), text, markup=False)


def _in_markup(pattern: Pattern, match: Match, tree: Tree) -> list[str]:
    return find_all(compile_regex(pattern), serialize(match, xml=tree.kind == "xml"), markup=not isinstance(match, str))


def _check_not_raised(element: Node, text: str, tree: Tree) -> None:
    """`$5<sup>99</sup>` reads as 599, and the raised digits may be cents, a power or a footnote."""
    if isinstance(element, LexborNode) and only_text(element):
        return
    if (sup := css.select_first(tree, element, _SUP)) is not None:
        raised = readable(sup, xml=tree.kind == "xml")
        if raised.isdecimal() and re.search(rf"\d{raised}(?!\d)", text):
            raise _Unreadable(
                f"cannot read {text[:80]!r} as a number: {raised!r} is in a <sup>, and may "
                "be cents, a power or a footnote. Select the parts apart, or use convert="
            )


def _reader(kind: Any, rule: Rule, name: str) -> _Read | None:
    """From a match to its value. What depends only on the field is settled here, once."""
    if rule.convert is None and dataclasses.is_dataclass(kind) and not isinstance(kind, EnumType):
        return None
    convert, absolute = _converter(kind, rule, name), rule.absolute
    is_number = rule.convert is None and kind in _NUMBERS

    def read(match: Match, tree: Tree) -> Any:
        if isinstance(match, str):
            text = match.strip()
        else:
            text = readable(match, xml=tree.kind == "xml").strip()
            if is_number:
                _check_not_raised(match, text, tree)
        if not text:
            return _NOTHING
        if absolute:
            text = resolve(text, tree.base_url(), tree.encoding) or text
        try:
            return convert(text)
        except (ValueError, ArithmeticError) as error:
            raise _Unreadable(f"cannot read {text[:80]!r} as {getattr(kind, '__name__', kind)}: {error}") from error

    return read


def _converter(kind: Any, rule: Rule, name: str) -> Callable[[str], Any]:
    if rule.convert is not None or kind is str or isinstance(kind, EnumType):
        return rule.convert or kind
    if kind in _NUMBERS:
        return number_reader(kind, rule.decimal)
    if kind is bool:
        return _bool
    if kind not in (datetime, date):
        raise TypeError(f"{name} has the type {kind!r}, which needs pick(..., convert=function)")
    layout = rule.format
    moment = (lambda text: datetime.strptime(text, layout)) if layout else parse_datetime
    return moment if kind is datetime else lambda text: moment(text).date()


def _bool(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("it is neither true nor false; select an element to test for its presence, or use convert=")
    return _BOOLEANS[text.lower()]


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
        query, read = None if rule.css is None else css.compile_css(rule.css), _reader(kind, rule, name)
        is_presence = kind is bool and rule.convert is None and rule.regex is None
        first = None if many or rule.xpath is not None else query
        read_first = None if is_presence or rule.regex is not None else read
        reading = (query, read, is_presence, first, read_first)
        fields.append(_Field(field.name, rule, kind, many, optional, has_default, *reading))
    return fields


def _without_none(hint: Any) -> tuple[Any, bool]:
    options = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    others = [option for option in options if option is not type(None)]
    return others[0] if len(others) == 1 else hint, len(others) < len(options)
