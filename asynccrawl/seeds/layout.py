"""Telling from its first lines how a file of seeds is laid out."""

import csv
import re
from dataclasses import dataclass, field
from typing import Literal

from ..urls import absolute
from .entries import BLANKS, url_column

LINES_SEARCHED = 100

_DELIMITERS = ",;\t|"
_URL = re.compile("https?://", re.IGNORECASE)
_JSON_ARRAY = re.compile(r'\[\s*(?:$|["{\]])')


@dataclass(frozen=True)
class Layout:
    kind: Literal["text", "json", "table"]
    skipped: int = 0  # the lines of the header, and of the title above it
    delimiter: str = ","
    names: list[str] = field(default_factory=list)
    url_at: int = 0


def is_comment(line: str) -> bool:
    return line.lstrip(BLANKS)[:1] in ("", "#")


def find_layout(lines: list[str], column: str | None, is_csv: bool, complete: bool) -> Layout | None:
    """None if it takes more lines to tell. Raises ValueError for a file that cannot be read without guessing."""
    above: list[int] = []
    for place, raw in enumerate(lines):
        line = raw.strip(BLANKS)
        if "\0" in line or line.startswith("PK\x03\x04"):
            raise ValueError("it is not UTF-8 text. Save it as CSV or text in UTF-8, or pass encoding='utf-16'")
        if not line.strip(_DELIMITERS + '" ') or line.startswith("# "):
            continue
        if line.startswith("{") and line.endswith("}"):
            return Layout("json")
        if not above and line == "{":
            raise ValueError("it is indented JSON. Write one object on each line instead, as `jq -c .` does")
        if not above and _JSON_ARRAY.match(line):
            raise ValueError("it is a JSON array. Write one value on each line instead, as `jq -c '.[]'` does")
        has_url = _URL.search(line)
        for delimiter in () if has_url else _DELIMITERS:
            names = _cells(raw, delimiter)
            if (name := url_column(names, column)) is not None:
                return _under_header(place, delimiter, names, names.index(name))
        if line.startswith("#"):
            continue
        if has_url and column is None and (layout := _by_first_url(lines, above, place, is_csv)):
            return layout
        above.append(place)
    if not complete:
        return None
    if column is not None and above:
        raise ValueError(f"none of its first lines is a header with a column {column!r}")
    return Layout("text")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [
            cell.strip(BLANKS)
            for cell in next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        return [line]


def _under_header(place: int, delimiter: str, names: list[str], url_at: int) -> Layout:
    if len(names) == 1:
        return Layout("text", place + 1)
    return Layout("table", place + 1, delimiter, names, url_at)


def _by_first_url(lines: list[str], above: list[int], place: int, is_csv: bool) -> Layout | None:
    """With no column named "url", the first line that has a URL shows which column it is. None for a title."""
    row = lines[place]
    for delimiter in sorted(_DELIMITERS, key=row.count, reverse=True):
        cells = _cells(row, delimiter)
        urls = [at for at, cell in enumerate(cells) if _URL.match(cell) and absolute(cell)]
        if len(cells) == 1 or not urls:
            continue
        for header in above:
            names = _cells(lines[header], delimiter)
            if len(names) == len(cells) and all(names[at] for at in urls) and sum(map(bool, names)) > 1:
                if len(urls) > 1:
                    choice = " and ".join(repr(names[at]) for at in urls)
                    raise ValueError(f"{choice} hold URLs. Name one of them 'url', or choose it with column=")
                return _under_header(header, delimiter, names, urls[0])
        if is_csv:
            raise ValueError(
                "its rows have several columns, and no header names them. "
                "Add a first line such as url,title, or only url if each line is one URL"
            )
    if not _URL.match(row.strip(BLANKS).lstrip("\"'<“‘")):
        return None
    # A word above the URLs is their heading, while `example.org` is a seed that lacks its scheme.
    has_heading = is_csv and above and not any("." in lines[at] for at in above)
    return Layout("text", above[-1] + 1 if has_heading else 0)
