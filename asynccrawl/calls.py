"""Calling the user's code, which may be plain or async, and saying what went wrong in it."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any

from .redact import redact


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


async def call_optional(component: object, method: str, *arguments: Any) -> Any:
    function = getattr(component, method, None)
    return None if function is None else await call(function, *arguments)


def describe(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return redact(f"{type(error).__name__}: {message}" if message else type(error).__name__)


def traceback_of(error: BaseException) -> str:
    return redact("".join(traceback.format_exception(error)))
