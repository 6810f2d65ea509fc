"""Declaring where a model's field is found."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, Literal, get_origin, get_type_hints

from .css import compile_css
from .patterns import Pattern, compile_regex
from .xpath import compile_xpath, is_xpath

METADATA_KEY = "asynccrawl"
_NAMES_KEY = "asynccrawl.names"


@dataclasses.dataclass(frozen=True, slots=True)
class Rule:
    css: str | None
    xpath: str | None
    regex: Pattern | None
    absolute: bool
    decimal: str | None
    format: str | None
    convert: Callable[[str], Any] | None

    def __str__(self) -> str:
        return " then ".join(repr(part) for part in (self.css, self.xpath, self.regex) if part) or "the element"


class _Names:
    """The globals in which a field's annotation is looked up, if it is text.

    A script's model reaches a worker process without the script, so the types that it names travel with it.
    """

    def __init__(self, field: dataclasses.Field[Any] | None, known: dict[str, Any]) -> None:
        self.field, self.known = field, known

    def __getstate__(self) -> dict[str, Any]:
        if self.field is None:
            return vars(self)
        named = {name: self.known.get(name) for name in re.findall(r"\w+", str(self.field.type))}
        return {"field": None, "known": {name: value for name, value in named.items() if _may_be_in_a_type(value)}}


def _may_be_in_a_type(value: Any) -> bool:
    return isinstance(value, type | ModuleType) or get_origin(value) is not None or type(value).__module__ == "typing"


def _globals_of_the_model() -> dict[str, Any]:
    """Those of the nearest class body, since `pick` may be called through a function of another module."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        frame = frame.f_back
    return frame.f_globals


def type_of(field: dataclasses.Field[Any], model: type) -> Any:
    """The type of a field that `pick` made. Raises NameError."""
    module = getattr(sys.modules.get(model.__module__), "__dict__", {})
    annotated = SimpleNamespace(__annotations__={"it": field.type})
    return get_type_hints(annotated, module | field.metadata[_NAMES_KEY].known, {model.__name__: model})["it"]


def pick(
    selector: str | None = None,
    *,
    xpath: str | None = None,
    regex: Pattern | None = None,
    absolute: bool = False,
    decimal: Literal[".", ","] | None = None,
    format: str | None = None,
    convert: Callable[[str], Any] | None = None,
    default: Any = dataclasses.MISSING,
) -> Any:
    """A dataclass field that `page.extract()` fills.

    `selector` (CSS, or an XPath if it starts as one), `xpath` and `regex` apply in that order. An element gives its
    readable text. `absolute` resolves a URL, `decimal` names a number's decimal mark, `format` is a `strptime` layout,
    and `convert` takes the place of the conversion that the field's type asks for.
    """
    if selector is not None and xpath is None and is_xpath(selector):
        selector, xpath = None, selector
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    # A mistake shows where the model is defined, not on every page of a crawl.
    if selector is not None:
        compile_css(selector)
    if xpath is not None:
        compile_xpath(xpath)
    if regex is not None:
        compile_regex(regex)
    rule = Rule(selector, xpath, regex, absolute, decimal, format, convert)
    names = _Names(None, _globals_of_the_model())
    metadata = {METADATA_KEY: rule, _NAMES_KEY: names}
    # Keyword-only, so that a field with a default may stand before one without.
    names.field = dataclasses.field(default=default, kw_only=default is not dataclasses.MISSING, metadata=metadata)
    return names.field
