"""Declaring where a model's field is found."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

from .css import compile_css
from .patterns import Pattern, compile_regex
from .xpath import compile_xpath, is_xpath

METADATA_KEY = "asynccrawl"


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
    # Keyword-only, so that a field with a default may stand before one without.
    return dataclasses.field(default=default, kw_only=default is not dataclasses.MISSING, metadata={METADATA_KEY: rule})
