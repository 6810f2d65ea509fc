"""The processor that options describe. Worker processes import this, so it stays light."""

import dataclasses
import inspect
import keyword
import logging
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from .. import FieldError, Page, pick
from .values import nearest

# Each copy of a Scraper logs a field's first match. Log records come back from worker processes, and counters do not.
matches = logging.getLogger("asynccrawl.matches")
ONLY, ARTICLE, EACH = "--only", "--article", "--each"

TYPES: dict[str, Any] = {"text": str, "url": str, "int": int, "float": float, "decimal": Decimal}
TYPES |= {"date": date, "datetime": datetime}
_PICK_KEYS = [name for name in inspect.signature(pick).parameters if name != "convert"]
_PLAIN_NAME = re.compile(r"(?!(self|mro|number_\d+)$)[a-zA-Z]\w*", re.ASCII)
_XPATH_FUNCTION = re.compile(r"[a-z-]+\(")


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    kind: Any
    rule: dict[str, Any]  # for `pick`

    @classmethod
    def of(cls, spelt: str, given: str | Mapping[str, Any]) -> "Field":
        """`spelt` is `name`, `name:type` or either with `[]`. `given` is a selector, or `pick`'s keywords."""
        name, colon, kind = spelt.replace("[]", "").rpartition(":")
        if not colon:
            name, kind = kind, "text"
        if not isinstance(given, str | Mapping):
            raise ValueError(f"{name!r} must be a selector or a table, not {given!r}")
        rule = _rule(given) if isinstance(given, str) else dict(given)
        kind, many = rule.pop("type", kind), rule.pop("all", "[]" in spelt)
        for key, value in [*rule.items(), ("type", kind), ("all", many)]:
            if key not in (keys := [*_PICK_KEYS, "type", "all"]):
                raise ValueError(f"{name!r} has no key {key!r}; did you mean {nearest(key, keys) or 'selector'!r}?")
            flag = key in ("all", "absolute")
            if key != "default" and not isinstance(value, bool if flag else str):
                raise ValueError(f"{key} of {name!r} must be {'true or false' if flag else 'text'}, not {value!r}")
        if kind not in TYPES:
            raise ValueError(f"{name!r} cannot have the type {kind!r}; the types are {', '.join(TYPES)}")
        if not name or not rule.keys() & {"selector", "xpath", "regex"}:
            raise ValueError(f"{spelt!r} needs a name and a selector")
        if kind == "url":
            rule["absolute"] = True
        pick(**rule)
        rule.setdefault("default", [] if many else None)
        return cls(name, list[TYPES[kind]] if many else TYPES[kind], rule)  # type: ignore[valid-type]

    def values_in(self, page: Page) -> Any:
        return next(iter(vars(page.extract(_model([self]))).values())) or self.rule["default"]

    def __str__(self) -> str:
        return " then ".join(self.rule[key] for key in ("selector", "xpath", "regex") if key in self.rule) or "any"


def _rule(selector: str) -> dict[str, Any]:
    prefix, _, rest = selector.partition(":")
    if prefix in ("xpath", "regex"):
        return {prefix: rest}
    return {"xpath" if _XPATH_FUNCTION.match(selector) else "selector": selector}


def _model(fields: Sequence[Field]) -> type:
    """A dataclass for `page.extract`. Its errors name the attribute, so that is the field's name wherever it can be."""
    attributes = []
    for place, field in enumerate(fields):
        name = field.name
        if not _PLAIN_NAME.fullmatch(name) or keyword.iskeyword(name):
            name = f"number_{place + 1}"
        rule = {key: value for key, value in field.rule.items() if key != "default"}
        attributes.append((name, field.kind | None, pick(**rule, default=None)))
    return dataclasses.make_dataclass("field", attributes)


@dataclasses.dataclass(kw_only=True)
class Scraper:
    fields: Sequence[Field] = ()
    each: str | None = None
    article: bool = False
    markdown: bool = False
    only: Sequence[str] = ()
    links: dict[str, Any] | None = None  # for `page.links`

    def __post_init__(self) -> None:
        if self.each and not self.fields:
            self.fields = [Field("text", str, {"default": None})]
        self.unmatched = {field.name for field in self.fields} | {ONLY, ARTICLE, EACH}

    def __call__(self, page: Page) -> None:
        if not self.only or any(re.search(pattern, page.url) for pattern in self.only):
            self._matched(ONLY)
            try:
                for item in self._items(page):
                    page.emit(item)
            except FieldError as error:
                # One value must not cost the rest of the site.
                self._follow(page)
                page.fail(f"FieldError: {error}")
        self._follow(page)

    def _follow(self, page: Page) -> None:
        if self.links is not None:
            page.follow(page.links(**self.links))

    def names(self) -> list[str]:
        """The fields of its items."""
        from .. import Article

        names = ["url"] + [field.name for field in dataclasses.fields(Article)] * self.article
        names += ["title", "markdown"] * self.markdown + [field.name for field in self.fields]
        return list(dict.fromkeys(names)) if names[1:] else ["url", "status", "title"]

    def missing(self, matched: set[str]) -> dict[str, str]:
        """What is not in `matched`, and what it looked for. Fields are not blamed if they never had a chance."""
        steps = {ONLY: " ".join(self.only), ARTICLE: "no page had a body" * self.article, EACH: self.each}
        for option, wanted in steps.items():
            if wanted and option not in matched:
                return {option: wanted}
        return {field.name: str(field) for field in self.fields if field.name not in matched}

    def _items(self, page: Page) -> list[dict[str, Any]]:
        base: dict[str, Any] = {"url": page.url}
        if self.article:
            base = dataclasses.asdict(page.article())
            if not base["body"]:
                return []
            self._matched(ARTICLE)
        if self.markdown:
            if not (markdown := page.markdown()):
                return []
            base |= {"title": base.get("title") or _title(page), "markdown": markdown}
        whole_page = self.article or self.markdown
        if not self.fields:
            return [base if whole_page else {"url": page.url, "status": page.status, "title": _title(page)}]
        rows = page.extract(self._model, self.each) if self.each else [page.extract(self._model)]
        if rows and self.each:
            self._matched(EACH)
        items = []
        for row in rows:
            item, found = base.copy(), whole_page
            for field, value in zip(self.fields, vars(row).values(), strict=True):
                item[field.name] = field.rule["default"] if value is None else value
                if value is not None:
                    found = True
                    self._matched(field.name)
            if found:
                items.append(item)
        return items

    def _matched(self, name: str) -> None:
        if name in self.unmatched:
            self.unmatched.discard(name)
            matches.info("%s", name)

    @cached_property
    def _model(self) -> Any:
        return _model(self.fields)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}


def _title(page: Page) -> str | None:
    title = page.css("title::text").get()
    return title and " ".join(title.split())
