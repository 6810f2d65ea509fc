"""Seeds from a text, CSV or JSON Lines file."""

import codecs
import csv
import errno
import os
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from ..checks import check_type
from ..disk import DiskThread
from ..request import Request
from ..source import Crawl, SeedError
from .entries import BLANKS, Template
from .layout import LINES_SEARCHED, Layout, find_layout, is_comment
from .lines import Lines
from .rounds import Requests, in_rounds

_UNDECODED = re.compile("[\udc80-\udcff]")


class SeedFile:
    """One seed for each line or row of a file, or of standard input if `path` is "-". Other columns become `extra`."""

    def __init__(
        self, path: str | os.PathLike[str], *, column: str | None = None, encoding: str = "utf-8", **request_fields: Any
    ) -> None:
        check_type("path", path, (str, os.PathLike), "a file's path, or '-' for standard input")
        check_type("column", column, (str, type(None)), "a column's name")
        try:
            self._encoding = codecs.lookup(encoding).name
            # This refuses the codecs that are not for text, such as "hex".
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"encoding must name an encoding such as 'gbk' or 'utf-16', not {encoding!r}") from None
        self._path = None if path == "-" else Path(path).expanduser().absolute()
        self._name = "standard input" if self._path is None else os.fspath(path)
        if self._path is not None and not self._path.exists():
            raise FileNotFoundError(errno.ENOENT, "There is no such file of seeds", self._name)
        if self._path is not None and self._path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "Seeds are read from a file, and this is a folder", self._name)
        # There is no telling whether a pipe ends.
        self.endless = False if self._path is not None and self._path.is_file() else None
        self._column = column
        self._template = Template(request_fields)
        # A pipe cannot be read twice, so the next run carries on where this one was stopped.
        self._piped: _Rows | None = None

    def __aiter__(self) -> Requests:
        return in_rounds(self._read)

    def __repr__(self) -> str:
        return f"SeedFile({self._name!r})"

    async def _read(self, crawl: Crawl) -> Requests:
        rows = self._piped or _Rows(Lines(self._path, self._name, self._encoding), self._template, self._column)
        lines, disk = rows.lines, DiskThread()
        try:
            while True:
                for number, seed in rows.ready() if rows.layout or self._find_layout(rows) else ():
                    if isinstance(seed, Request):
                        yield seed
                    else:
                        await crawl.fail(f"{self._name}, line {number}", seed)
                if lines.ended and not lines.waiting:
                    return
                await lines.read(disk)
        finally:
            try:
                await disk.close()
            finally:
                if lines.is_pipe:
                    self._piped = rows
                if lines.ended or not lines.is_pipe:
                    lines.close()

    def _find_layout(self, rows: "_Rows") -> bool:
        lines = rows.lines
        while lines.waiting and (lines.waiting[0].startswith("# ") or not lines.waiting[0]):
            lines.take()
        first = list(islice(lines.waiting, LINES_SEARCHED))
        is_csv = self._name.lower().endswith((".csv", ".tsv"))
        try:
            layout = find_layout(first, self._column, is_csv, lines.ended or len(first) == LINES_SEARCHED)
        except ValueError as error:
            raise SeedError(f"{self._name} cannot be read as seeds: {error}") from None
        if layout is not None:
            if any(_UNDECODED.search(name) for name in layout.names):
                raise SeedError(f"{self._name} cannot be read as seeds: {_WRONG_ENCODING}")
            rows.begin(layout)
        return layout is not None


_WRONG_ENCODING = "it has bytes of another encoding. Save the file as UTF-8, or pass its encoding="


class _Rows:
    """Takes whole rows from the lines that have come so far."""

    def __init__(self, lines: Lines, template: Template, column: str | None) -> None:
        self.lines = lines
        self.layout: Layout | None = None
        self._template = template
        self._column = column
        self._keys: list[str] = []

    def begin(self, layout: Layout) -> None:
        self.layout = layout
        for _ in range(layout.skipped):
            self.lines.take()
        for place, name in enumerate(layout.names, 1):
            self._keys.append(f"{name or 'column'}_{place}" if not name or name in self._keys else name)

    def ready(self) -> Iterator[tuple[int, Request | str]]:
        """Each row's line number, with its seed or what is wrong with it."""
        lines, layout = self.lines, self.layout
        assert layout is not None
        while lines.waiting:
            number = lines.number
            try:
                seed = self._of_table(layout) if layout.kind == "table" else self._of_line(layout)
            except EOFError:
                return
            except ValueError as error:
                yield number, str(error)
            else:
                if seed is not None:
                    yield number, seed

    def _of_line(self, layout: Layout) -> Request | None:
        line = self.lines.take()
        if is_comment(line) or line == '""':
            return None
        _check_decoded(line)
        return self._template.of_json(line, self._column) if layout.kind == "json" else self._template.of_text(line)

    def _of_table(self, layout: Layout) -> Request | None:
        first = self.lines.waiting[0]
        cells = [cell.strip(BLANKS) for cell in self._take_cells(layout.delimiter)]
        if not any(cells) or cells == layout.names:
            return None
        url = cells[layout.url_at] if layout.url_at < len(cells) else ""
        # A first cell may start with "#" too, as a ticket's number does.
        if cells[0].startswith("#") and is_comment(first) and not url.lower().startswith("http"):
            return None
        _check_decoded("".join(cells))
        if any(cells[len(layout.names) :]):
            raise ValueError(
                f"it has {len(cells)} columns and the header has {len(layout.names)}; "
                f"put double quotes around a value that holds {layout.delimiter!r}"
            )
        columns = zip_longest(self._keys, layout.names, cells[: len(layout.names)], fillvalue="")
        extra = {key: cell for at, (key, name, cell) in enumerate(columns) if at != layout.url_at and (name or cell)}
        return self._template.request(url, extra)

    def _take_cells(self, delimiter: str) -> list[str]:
        """Raises EOFError, and takes nothing, if the row's last line has yet to come."""
        lines = self.lines
        if '"' not in lines.waiting[0]:
            return lines.take().split(delimiter)

        def more() -> Iterator[str]:
            quoted = False
            for line in lines.waiting:
                # Space around a row means nothing, and space around a line break in a quoted value does.
                line = line if quoted else line.lstrip(" \ufeff")
                quoted ^= line.count('"') % 2 == 1
                yield (line if quoted else line.rstrip(" ")) + "\n"
            if not lines.ended:
                raise EOFError

        reader = csv.reader(more(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            # Only this line is given up, so that a stray quote swallows none of the rows below it.
            lines.take()
            raise ValueError(f"its double quotes do not pair up, or a value is too long ({error})") from None
        for _ in range(reader.line_num):
            lines.take()
        return cells


def _check_decoded(text: str) -> None:
    if not text.isascii() and _UNDECODED.search(text):
        raise ValueError(_WRONG_ENCODING)
