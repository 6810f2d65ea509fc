"""Running the processor on one page, wherever that happens."""

import inspect
from collections.abc import Callable
from typing import Any

from ..calls import describe, traceback_of
from ..items import encode
from ..job import Download, Processed, are_plain
from ..page import Page, PageFailed
from ..redact import printable
from ..request import Request

Processor = Callable[[Page], Any]

# For the garbage collector of a process that only crawls. Its default is passed by the links of one large page.
YOUNG_OBJECTS = 20_000

_USE_EMIT = "call page.emit(item) for each item, and page.follow(url) for each link"


def check_processor(processor: object) -> None:
    if not callable(processor) or isinstance(processor, type):
        raise TypeError(f"processor must be a function that takes a Page, not {processor!r}")
    for function in (processor, type(processor).__call__):
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"A processor does not yield: {_USE_EMIT}")


def is_async(processor: object) -> bool:
    functions = (processor, type(processor).__call__)
    return any(map(inspect.iscoroutinefunction, functions)) or getattr(processor, "is_async", False) is True


def process(processor: Processor, download: Download, live: bool) -> Processed:
    """With `live`, items stay objects. Otherwise they are encoded here, away from the loop."""
    try:
        page = download.page()
        return results_of(page, processor(page), live)
    except BaseException as error:
        return failure(error)


def results_of(page: Page, returned: Any, live: bool) -> Processed:
    if returned is not None:
        if inspect.iscoroutine(returned):
            returned.close()
            raise TypeError("The processor returned a coroutine: make the processor itself an `async def`")
        raise TypeError(f"The processor returned a {type(returned).__name__}, which would be lost: {_USE_EMIT}")
    if page.retry_reason is not None:
        return Processed(retry=printable(page.retry_reason), lost_session=page.lost_session)
    return Processed(page.items if live else list(map(encode, page.items)), _links(page.followed), page.bad_links)


def _links(followed: list[str | Request]) -> list[str | tuple[str, dict[str, Any]]]:
    if are_plain(followed):
        return [*followed]
    return [link if isinstance(link, str) else (link.url, link.fields()) for link in followed]


def failure(error: BaseException) -> Processed:
    if isinstance(error, PageFailed):
        return Processed(links=_links(error.followed), error=printable(str(error)) or "the processor failed the page")
    # The first frame is ours. The user's own code starts at the next.
    if error.__traceback__ and error.__traceback__.tb_next:
        error = error.with_traceback(error.__traceback__.tb_next)
    return Processed(error=describe(error), traceback=traceback_of(error))


def overdue(timeout: float) -> Processed:
    return Processed(error=f"the processor took longer than process_timeout={timeout:g} s")


def keep_heap_warm() -> None:
    """Stop glibc from handing each freed tree back to the system, which can triple the time of the next parse.

    glibc keeps as much free heap as twice the largest block that it has seen freed. The block is never touched.
    """
    bytes(16 * 2**20)
