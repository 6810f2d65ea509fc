"""A processor that picks a handler for each page."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..checks import check_type
from ..page import Page
from .work import check_processor, is_async

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Router:
    """A page goes to the handler of its label, or else of the first pattern in its URL, or else to the default."""

    def __init__(self) -> None:
        self._labels: dict[str, Callable[[Page], Any]] = {}
        self._patterns: list[tuple[re.Pattern[str], Callable[[Page], Any]]] = []
        self._default: Callable[[Page], Any] | None = None
        self.is_async = False

    def label(self, name: str) -> Callable[[Handler], Handler]:
        check_type("A label", name, str, 'a string, as in @router.label("name")')

        def register(handler: Handler) -> Handler:
            if name in self._labels:
                raise ValueError(f"The label {name!r} already has a handler")
            self._labels[name] = self._checked(handler)
            return handler

        return register

    def url(self, pattern: str | re.Pattern[str]) -> Callable[[Handler], Handler]:
        check_type("A URL pattern", pattern, (str, re.Pattern), 'a regular expression, as in @router.url(r"/item/")')
        compiled = re.compile(pattern)

        def register(handler: Handler) -> Handler:
            self._patterns.append((compiled, self._checked(handler)))
            return handler

        return register

    def default(self, handler: Handler) -> Handler:
        if self._default is not None:
            raise ValueError("The router already has a default handler")
        self._default = self._checked(handler)
        return handler

    def _checked(self, handler: Handler) -> Handler:
        check_processor(handler)
        self.is_async = self.is_async or is_async(handler)
        return handler

    def handler_for(self, page: Page) -> Callable[[Page], Any]:
        label = page.request.label
        if label in self._labels:
            return self._labels[label]
        handler = next((handler for pattern, handler in self._patterns if pattern.search(page.url)), self._default)
        if handler is None:
            raise LookupError(f"No handler matches this URL or its label {label!r}; add one, or a @router.default")
        return handler

    def __call__(self, page: Page) -> Any:
        return self.handler_for(page)(page)
