"""The one table of settings, from which options and job files are read.

A setting that the library owns has its type, default and checks there, and only its wording here.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any, Literal, get_args, get_origin

from .. import Page, Request, Site, Spider
from . import values
from .scraper import Field

Values = dict[str, Any]

_READERS: dict[Any, Callable[[str], Any]] = {int: values.whole, float: values.seconds, str: str}


@dataclass(frozen=True)
class Setting:
    key: str  # in a job file
    metavar: str | None  # None for a switch
    help: str
    owner: Any = None  # Spider, Site or Request
    argument: str = ""  # the owner's name for it, if that differs
    flags: tuple[str, ...] = ()  # if not the key with dashes
    shape: Literal["one", "list", "table"] = "one"
    read: Callable[[str], Any] | None = None  # if not as the owner's annotation says
    check: Callable[[Any], object] | None = None  # in place of the owner's
    choices: tuple[str, ...] = ()
    path: bool = False  # in a job file, it is relative to that file

    @property
    def name(self) -> str:
        return self.argument or self.key

    @property
    def default(self) -> Any:
        return _parameters(self.owner)[self.name].default if self.owner else None

    @property
    def options(self) -> tuple[str, ...]:
        negated = self.metavar is None and self.default is True
        return self.flags or (f"--{'no-' * negated}{self.key.replace('_', '-')}",)

    @property
    def option(self) -> str:
        return self.options[-1]

    def value(self, given: Any) -> Any:
        """`given` is text from the command line, or any value from a job file. Errors do not name the setting."""
        if self.metavar is None:
            if not isinstance(given, bool):
                raise ValueError(f"must be true or false, without quotes, not {given!r}")
            return given
        if self.shape == "one":
            value = self._one(given)
        elif self.shape == "table":
            value = self._table(given)
        else:
            read = [self._one(one) for one in (given if isinstance(given, list) else [given])]
            value = [part for one in read for part in (one if isinstance(one, list) else [one])]
        try:
            if self.check:
                self.check(value)
            elif self.owner and value != []:
                self.owner(*_REQUIRED[self.owner], **{self.name: value})
        except (TypeError, ValueError) as error:
            raise ValueError(re.sub(rf"^{self.name}(?: |(?=:))", "", str(error))) from None
        return value

    def _one(self, given: Any) -> Any:
        # TOML's own numbers and dates are read as their text is, so that both places accept the same values.
        if isinstance(given, bool) or not isinstance(given, str | int | float | date):
            kind = {bool: "true or false", list: "a list", dict: "a table"}.get(type(given), repr(given))
            raise ValueError(f"takes {self.metavar}, not {kind}")
        text = str(given)
        if not text.strip():
            raise ValueError("is empty")
        choices = self.choices or self._own_choices()
        if choices and text.lower() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {text!r}")
        return text.lower() if choices else self._reader()(text)

    def _table(self, given: Any) -> dict[str, Any]:
        if isinstance(given, Mapping):
            return dict(given)
        table: dict[str, Any] = {}
        for one in given if isinstance(given, list) else [given]:
            for name, value in self._one(one):
                if name in table:
                    raise ValueError(f"has {name!r} twice")
                table[name] = value
        return table

    def _kinds(self) -> tuple[Any, ...]:
        annotation = _parameters(self.owner)[self.name].annotation if self.owner else str
        return get_args(annotation) or (annotation,)

    def _own_choices(self) -> tuple[str, ...]:
        words = [word for kind in self._kinds() if get_origin(kind) is Literal for word in get_args(kind)]
        return tuple(word for word in words if isinstance(word, str))

    def _reader(self) -> Callable[[str], Any]:
        return self.read or _READERS.get(self._kinds()[0], str)


@cache
def _parameters(owner: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(owner).parameters


_REQUIRED: dict[Any, tuple[Any, ...]] = {Spider: (print,), Site: (), Request: ("https://example.org/",)}


def _with_the_others(value: Any) -> None:
    """The owner can judge this only beside other settings, when the crawl is put together."""


def fields_of(table: Mapping[str, Any]) -> list[Field]:
    fields = [Field.of(name, given) for name, given in table.items()]
    names = [field.name for field in fields]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"has {twice[0]!r} twice")
    return fields


def _selector(selector: str) -> None:
    Page.from_html("").links(within=selector)


def _patterns(patterns: list[str]) -> None:
    try:
        Page.from_html("").links(patterns)
    except ValueError as error:
        raise ValueError(f"{error}. For any text, write .*") from None


def _urls(urls: list[str]) -> None:
    Spider(print, urls)


def _port(port: int) -> None:
    if not 0 <= port < 2**16:
        raise ValueError(f"must be from 0 to 65535, not {port}")


def _statuses(text: str) -> list[int]:
    return [*Site().accept_status, *values.statuses(text)]  # type: ignore[misc]


S = Setting
# fmt: off
URLS = S("urls", "URL", "", flags=("URL",), shape="list", read=values.url, check=_urls)
GROUPS: dict[str, list[Setting]] = {
    "what to extract": [
        S("fields", "NAME=SELECTOR", "a field of each item, by CSS or XPath; NAME[] takes every match, and NAME:url, "
          ":int, :float or :date converts", flags=("-f", "--field"), shape="table", read=values.field, check=fields_of),
        S("each", "SELECTOR", "one item for each match, with the fields looked for inside it", check=_selector),
        S("article", None, "a news article's title, date, author, source and body"),
        S("markdown", None, "the page as Markdown"),
        S("only", "REGEX", "extract only from URLs that match; others still give links", shape="list", check=_patterns),
        S("unique", "FIELD", "leave out an item if an earlier one had the same FIELD", Spider),
    ],
    "where to start": [
        S("seeds", "FILE", "URLs from a text, CSV or JSON Lines file, or - for standard input", shape="list",
          path=True),
        S("seeds_column", "NAME", "the column or key that has the URLs, if that is not clear"),
        S("seeds_encoding", "NAME", "of those files, if not UTF-8"),
        S("sitemap", None, "crawl what the URLs' sitemaps list; links are followed only with --follow"),
        S("since", "DATE", "only sitemap entries changed since a date or an age, such as 7d", read=values.moment),
        S("every", "TIME", "fetch the seeds again this often, and new links on them, until stopped", Request),
        S("priority", "N", "of the seeds; higher goes first", Request),
        S("revisit", None, "fetch the seeds even if the state has seen them", Request),
    ],
    "which links to follow": [
        S("follow", "REGEX", "only links that match (default: every link on the same host)", shape="list",
          check=_patterns),
        S("deny", "REGEX", "no link that matches", shape="list", check=_patterns),
        S("within", "SELECTOR", "only links inside these elements", check=_selector),
        S("scope", "WORD", "links on the same host (the default), the same domain, or all",
          choices=("host", "domain", "all")),
        S("no_follow", None, "none: fetch just the seeds"),
    ],
    "limits": [
        S("max_pages", "N", "stop after this many pages", Spider),
        S("max_depth", "N", "go at most this many links from a seed", Spider),
        S("allowed_domains", "DOMAIN", "never leave these domains", Spider, flags=("--allowed-domain",), shape="list"),
        S("allow_private", None, "let links lead to loopback and private addresses", Spider),
    ],
    "output": [
        S("output", "PLACE", "a .jsonl, .json, .csv or .parquet file, a folder/, a database URL, or - "
          "(default: JSON Lines on standard output)", Spider, "pipelines", ("-o", "--output"), "list", str, path=True),
        S("overwrite", None, "replace an output that exists", Spider),
        S("append", None, "add to an output that exists", Spider),
    ],
    "resuming and sharing": [
        S("state", "PLACE", "keep progress in this file, or at a redis:// URL, so that the crawl can resume", Spider,
          check=_with_the_others, path=True),
        S("name", "NAME", "the crawl's name, which Redis needs", Spider, check=_with_the_others),
        S("fresh", None, "forget the state's progress and start again", Spider),
        S("role", "ROLE", "on Redis: master (seeds and outputs) or worker (downloads)", Spider, check=_with_the_others),
        S("keep_alive", None, "when nothing is left, wait for more seeds", Spider),
    ],
    "politeness, for each host": [
        S("delay", "TIME", "between requests, in seconds or as 500ms", Site),
        S("host_concurrency", "N", "requests at once", Site, "concurrency"),
        S("retries", "N", "after a fault that may pass", Site),
        S("backoff", "TIME", "before the first retry", Site),
        S("robots", None, "ignore robots.txt", Site),
    ],
    "requests": [
        S("user_agent", "TEXT", "how the crawler names itself", Site),
        S("headers", "'NAME: VALUE'", "send a header", Site, "", ("-H", "--header"), "table", values.header),
        S("cookies", "NAME=VALUE", "send a cookie", Site, "", ("--cookie",), "table", values.cookies),
        S("auth", "USER:PASSWORD", "HTTP basic authentication", Site, read=values.login),
        S("proxies", "URL", "go through a proxy; several take turns", Site, "", ("--proxy",), "list"),
        S("timeout", "TIME", "for each request", Site),
        S("accept_status", "CODES", "also take these statuses as pages, such as 404,410", Site, "", (), "list",
          _statuses),
        S("charset", "NAME", "read pages in this encoding, whatever they say", Site),
        S("max_bytes", "SIZE", "refuse a larger page", Site, read=values.size),
        S("verify", None, "accept any TLS certificate", Site),
        S("ca_file", "FILE", "trust the TLS authorities in this file", Site, "verify", read=str, path=True),
        S("cert", "FILE", "a client certificate, with its key", Site, path=True),
        S("browser", None, "render pages in Chromium", Site),
        S("wait_for", "SELECTOR", "in Chromium, wait until this appears", Site),
        S("cache", "FOLDER", "keep responses here, and use them again", Spider, path=True),
    ],
    "speed": [
        S("concurrency", "N", "requests at once, over all hosts", Spider),
        S("executor", "WORD", "extract on a thread, in a process for each core, or auto (the default): "
          "threads first, and processes once the crawl is large", Spider),
        S("workers", "N", "how many threads or processes", Spider),
        S("queue_size", "N", "of the queues between stages", Spider),
        S("process_timeout", "TIME", "for extracting from one page", Spider),
    ],
    "dashboard": [
        S("dashboard", None, "watch and steer the crawl in a browser"),
        S("dashboard_port", "PORT", "(default: any free port)", read=values.whole, check=_port),
        S("dashboard_host", "ADDRESS", "to listen on (default: 127.0.0.1)"),
    ],
    "messages": [
        S("quiet", None, "only errors: no progress, warnings or summary", flags=("-q", "--quiet")),
        S("verbose", None, "every page and warning, and tracebacks", flags=("-v", "--verbose")),
        S("log_file", "FILE", "also add every message to this file", path=True),
        S("log_level", "LEVEL", "of that file: debug (each page), info (the default), warning or error",
          choices=("debug", "info", "warning", "error")),
    ],
}
# fmt: on
SETTINGS = {setting.key: setting for group in ([URLS], *GROUPS.values()) for setting in group}


def arguments_for(owner: Any, given: Values) -> dict[str, Any]:
    """The keywords for Spider, Site or Request. What was not given keeps the library's default."""
    return {
        setting.name: given[key]
        for key, setting in SETTINGS.items()
        if setting.owner is owner and given.get(key, []) != []
    }


def explained(label: str, error: Exception) -> str:
    """A setting's error, after the option or key that has it."""
    text = str(error)
    return f"{label} {text}" if re.match(r"(must|takes|is|has|names|needs) ", text) else f"{label}: {text.lstrip(': ')}"
