"""`fetch` and `shell`: trying selectors on one page."""

import builtins
import code
import keyword
import re
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import Any
from urllib.parse import urljoin

from .. import FetchError, Page, Spider, printable, redacted, run_script
from . import exits
from .arguments import Parser
from .crawl import run_settings, scraper_for, spider_for
from .logs import logging_to
from .scraper import Field, Scraper
from .screen import Screen
from .settings import SETTINGS, Setting, Values
from .values import UsageError
from .wording import as_options, count, shortened, volume

_FETCH = """\
Fetch one page, and print the items that 'asynccrawl crawl' would make of it.

examples:
  asynccrawl fetch https://shop.example/ --each .product -f name=h2 -f price=.price
  asynccrawl fetch https://news.example/story --article
  asynccrawl fetch https://shop.example/ --links --follow 'page=' --deny sort
  asynccrawl fetch https://shop.example/ --body > page.html"""

_SHELL = """\
Fetch a page, and try selectors on it. Type a selector to see its matches, or any Python.

example:
  asynccrawl shell https://shop.example/
  >>> .product h2
  >>> //a[@rel="next"]/@href
  >>> page.css(".price::text").getall()"""

_INSTEAD = [
    Setting("links", None, "print the links that a crawl would follow from it"),
    Setting("body", None, "print the page as the server sent it"),
]
_MATCHES_SHOWN = 20


def _parser(command: str, about: str) -> Parser:
    parser = Parser(command, "URL [options]", about)
    parser.positional("url", "URL")
    return parser


def _read(parser: Parser, argv: Sequence[str]) -> Values:
    parser.groups(["requests"])
    parser.group("politeness", [SETTINGS[key] for key in ("retries", "robots", "allow_private")])
    parser.groups(["messages"])
    given = parser.read(argv)
    return given | {"urls": SETTINGS["urls"].value(given.pop("url"))}


def fetch(argv: Sequence[str]) -> int:
    parser = _parser("fetch", _FETCH)
    parser.groups(["what to extract"], without=["only"])
    parser.group("in place of items", _INSTEAD)
    parser.groups(["which links to follow"], without=["no_follow"])
    parser.groups(["output"])
    given = _read(parser, argv)
    instead = [key for key in ("links", "body") if key in given]
    if not instead:
        return run_settings(given | {"follow": [], "no_follow": True})
    if len(instead) > 1 or given.keys() & {"fields", "each", "article", "markdown", "output"}:
        raise UsageError(f"--{instead[0]} prints to standard output in place of items, so it goes alone")
    scraper = scraper_for(given)
    page = _fetched(spider_for(given, scraper), given["urls"][0], given)
    if "links" in given:
        for link in page.links(**scraper.links or {}):
            print(link)
    elif sys.stdout.isatty():
        print(printable(page.text.replace("\r\n", "\n")))
    else:
        sys.stdout.buffer.write(page.body)
    return exits.OK


def _fetched(spider: Spider, url: str, given: Values) -> Page:
    with logging_to(Screen(), given, as_options):
        return run_script(lambda: spider.fetch(url))


def shell(argv: Sequence[str]) -> int:
    given = _read(_parser("shell", _SHELL), argv)
    console = _Console(spider_for(given, Scraper()), given)
    console.fetch(given["urls"][0])
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline
            import rlcompleter

            readline.set_completer(rlcompleter.Completer(console.names).complete)
            readline.parse_and_bind("tab: complete")
    console.interact(
        "Type a CSS or XPath selector to see what it matches, or Python with\n"
        "page, css(), xpath() and fetch(url). Ctrl-D leaves.",
        "",
    )
    return exits.OK


class _Harmless:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Console(code.InteractiveConsole):
    def __init__(self, spider: Spider, given: Values) -> None:
        self.names: dict[str, Any] = {"fetch": self.fetch}
        super().__init__(self.names)
        self._spider, self._given = spider, given
        self._screen, self._results = Screen(), Screen(sys.stdout)

    def fetch(self, url: str) -> None:
        """Make another page the current one. The URL may be relative to this one."""
        current = self.names.get("page")
        url = urljoin(current.url, url) if isinstance(current, Page) else url
        page = self._page = _fetched(self._spider, url, self._given)
        self.names.update(page=page, css=page.css, xpath=page.xpath)
        about = f"  {volume(len(page.body))}, {count(len(page.links(scope='all')), 'link')}"
        self._screen.say((f"{page.status} ", "bold green"), redacted(page.url), (about, "dim"))

    def raw_input(self, prompt: str = "") -> str:
        return input(prompt if sys.stdin.isatty() else "")

    def push(self, line: str, *more: Any, **named: Any) -> bool:
        if self.buffer or not self._is_selector(line.strip()):
            with redirect_stdout(_Harmless(sys.stdout)):
                return super().push(line, *more, **named)
        try:
            found = Field.of("matches[]", line.strip()).values_in(self._page)
        except ValueError as error:
            self._screen.say((str(error), "red"))
            return False
        for number, text in enumerate(found[:_MATCHES_SHOWN], 1):
            self._results.say((f"{number:>3}  ", "dim"), shortened(text, max(20, self._results.width - 6)))
        if not 0 < len(found) <= _MATCHES_SHOWN:
            self._results.say(
                (f"     and {len(found) - _MATCHES_SHOWN:,} more" if found else "No match has text", "dim")
            )
        return False

    def _is_selector(self, line: str) -> bool:
        """Whatever cannot be Python here: it starts as no statement does, or with a name that has no value."""
        if re.match(r"[./*@]|#\S|\(+\.?/|\[[\w-]+(\]$|[~|^$*]?=[^=])|(xpath|regex):", line):
            return True
        first = re.match(r"[a-zA-Z][\w-]*", line)
        if not first or re.match(r"[\w, ]+[-+*/|]?=|\w+['\"]|\w+\((?![./])", line):
            return False
        name = first[0].partition("-")[0]
        if line == "input" or line.startswith(("input[", "input:")):
            return True
        return not (keyword.iskeyword(name) or name in self.names or hasattr(builtins, name))

    def showtraceback(self) -> None:
        error = sys.exception()
        text = str(error) if isinstance(error, FetchError) else "".join(traceback.format_exception_only(error))
        self._screen.say((text.rstrip(), "red"))
