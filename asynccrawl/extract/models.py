"""Filling a dataclass from a page."""

import dataclasses
import re
import types
import typing
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from ..redact import redact
from ..urls import resolve
from .dates import parse_datetime
from .errors import FieldError
from .fields import METADATA_KEY, Rule, type_of
from .numbers import parse_number
from .patterns import compile_regex, find_all
from .tree import Tree

if TYPE_CHECKING:
    from .selection import Selection

T = TypeVar("T")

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


def build(model: type[T], scope: "Selection", tree: Tree, path: str = "") -> T:
    """`path` names the field that holds this model, for errors."""
    values: dict[str, Any] = {}
    for field in _fields(model):  # type: ignore[arg-type]
        name = f"{path or model.__name__}.{field.name}"
        found = _values(field, scope, tree, name)
        value = (list(found) or None) if field.many else next(found, None)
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
                f"{name} is missing from {redact(tree.url)}: {field.rule} gave nothing. "
                "If some pages lack it, add `| None` to its type or give it a default."
            )
    return model(**values)


def _values(field: _Field, scope: "Selection", tree: Tree, name: str) -> Iterator[Any]:
    rule = field.rule
    if rule.css is not None:
        scope = scope.css(rule.css)
    if rule.xpath is not None:
        scope = scope.xpath(rule.xpath)
    if isinstance(field.kind, type) and dataclasses.is_dataclass(field.kind) and rule.convert is None:
        for index, match in enumerate(scope if rule.regex is None else scope.regex(rule.regex)):
            yield build(field.kind, match, tree, f"{name}[{index}]" if field.many else name)
    elif field.kind is bool and rule.convert is None and rule.regex is None and scope.starts_with_element():
        yield from (True for _ in scope)
    elif field.kind in (int, float, Decimal) and rule.convert is None and rule.regex is None:
        for match in scope:
            for text in _texts(rule, match):
                _check_not_raised(match, text, tree, name)
                yield _convert(field, text, tree, name)
    else:
        for text in _texts(rule, scope):
            yield _convert(field, text, tree, name)


def _texts(rule: Rule, scope: "Selection") -> Iterator[str]:
    if rule.regex is None:
        texts = (match.content() for match in scope)
    elif rule.css is None and rule.xpath is None:
        return filter(None, map(str.strip, scope.regex(rule.regex).getall()))
    else:
        pattern = compile_regex(rule.regex)
        texts = (text for match in scope for text in find_all(pattern, match.content(), markup=False))
    return filter(None, map(str.strip, texts))


def _check_not_raised(match: "Selection", text: str, tree: Tree, name: str) -> None:
    """`$5<sup>99</sup>` reads as 599, and the raised digits may be cents, a power or a footnote."""
    raised = match.css("sup").content() if match.starts_with_element() else ""
    if raised.isdecimal() and re.search(rf"\d{raised}(?!\d)", text):
        raise FieldError(
            f"{name} on {redact(tree.url)}: cannot read {text[:80]!r} as a number: {raised!r} is in a <sup>, and may "
            "be cents, a power or a footnote. Select the parts apart, or use convert="
        )


def _convert(field: _Field, text: str, tree: Tree, name: str) -> Any:
    rule = field.rule
    if rule.absolute:
        text = resolve(text, tree.base_url(), tree.encoding) or text
    try:
        if rule.convert is not None:
            return rule.convert(text)
        return _CONVERTERS[field.kind](text, rule) if field.kind in _CONVERTERS else field.kind(text)
    except (ValueError, ArithmeticError) as error:
        wanted = getattr(field.kind, "__name__", field.kind)
        raise FieldError(f"{name} on {redact(tree.url)}: cannot read {text[:80]!r} as {wanted}: {error}") from error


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
        is_enum = isinstance(kind, type) and issubclass(kind, Enum)
        if not (rule.convert or kind in _CONVERTERS or is_enum or dataclasses.is_dataclass(kind)):
            raise TypeError(f"{name} has the type {kind!r}, which needs pick(..., convert=function)")
        fields.append(_Field(field.name, rule, kind, many, optional, has_default))
    return fields


def _without_none(hint: Any) -> tuple[Any, bool]:
    options = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    others = [option for option in options if option is not type(None)]
    return others[0] if len(others) == 1 else hint, len(others) < len(options)
