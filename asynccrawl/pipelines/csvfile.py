"""Items as CSV that a spreadsheet opens right."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from operator import itemgetter
from types import NoneType
from typing import Any, BinaryIO

import msgspec

from ..items import to_json
from .batch import Columns
from .building import Block, Format
from .spooled import Spooled

# A spreadsheet runs a cell that starts so. A negative number is harmless, and a program should be able to read it.
_is_formula = re.compile(r"(?!-\d+(\.\d+)?([eE][-+]?\d+)?\Z)([\t\r]|\s*[-=+@＝＋－＠])").match
_may_start_formula = re.compile(r"[-=+@＝＋－＠\s]").search
_first_letter = itemgetter(slice(1))

# Marks a row that was read from an existing file, whose cells are written back as they were.
_AS_IT_WAS = b"\t{}\n"
# Marks the first entry as the header of an existing file, whose columns stay even if it has no row.
_HEADER = b"\t{ }\n"


class Csv(Spooled):
    """The columns are the fields of all items, in the order in which they first came."""

    def _format(self) -> Format:
        return _Sheet()

    def _read(self) -> Iterator[bytes]:
        try:
            text = self.path.read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError("it is not in UTF-8. Save it as 'CSV UTF-8'") from None
        # The limit is the whole process's, so it is put back.
        limit = csv.field_size_limit(2**31 - 1)
        try:
            header, *rows = [row for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row] or [[]]
        except csv.Error as error:
            raise ValueError(f"it is not CSV with commas between its columns ({error})") from None
        finally:
            csv.field_size_limit(limit)
        if len(header) == 1 and re.search("[;\t]", header[0]):
            raise ValueError("its columns are separated by semicolons or tabs. Save it with commas")
        names = [name[1:] if name[:1] == "'" and _is_formula(name[1:]) else name for name in header]
        if len(set(names)) < len(names):
            raise ValueError("two of its columns have the same name")
        yield to_json(dict.fromkeys(names)) + _HEADER
        for number, row in enumerate(rows, 2):
            if len(row) > len(names):
                raise ValueError(f"row {number} has more cells than the header")
            yield to_json(dict(zip(names, row + [""] * len(names), strict=False))) + _AS_IT_WAS


class _Sheet:
    """Written a column at a time, since the csv module is too slow on long texts."""

    block_bytes = 2**17  # so that its values stay in the processor's cache

    def __init__(self) -> None:
        self._names: list[str] = []
        self._raw: set[str] = set()  # the fields that are not decoded, since their cells are mostly JSON again

    def begin(self, file: BinaryIO, stack: ExitStack) -> None:
        self._file = file
        self._header: list[str] | None = None
        # Without the byte order mark, Excel reads UTF-8 as the machine's own code page.
        file.write(codecs.BOM_UTF8)

    def add(self, block: Block) -> bool:
        columns = self._columns(block, () if block.has_hints else self._raw)
        if self._header is None:
            self._header = self._names
            self._file.write(_rows([[_cell(name)] for name in self._header]))
        if self._header != self._names:
            return False
        if block.has_hints:
            skipped = block.entries[0].endswith(_HEADER)
            cells: list[Sequence[str]] = [_cells_as_they_were(values, block)[skipped:] for values in columns.values()]
        else:
            cells = [(_cells_of_json if name in self._raw else _cells)(values) for name, values in columns.items()]
            self._raw.update(name for name, values in columns.items() if type(values[0]) not in (str, NoneType))
        self._file.write(_rows(cells))
        return True

    def survey(self, block: Block) -> None:
        self._columns(block, self._names)

    def end(self) -> None:
        pass

    def _columns(self, block: Block, raw: Collection[str]) -> Columns:
        columns = block.columns(self._names or block.fields(), raw)
        self._names = list(columns)
        return columns


def _rows(columns: list[Sequence[str]]) -> bytes:
    # A blank line would be no row at all.
    rows = [cell or '""' for cell in columns[0]] if len(columns) == 1 else map(",".join, zip(*columns, strict=True))
    # Row by row, since one wide letter would make all of a joined text wide.
    return b"\r\n".join([*map(str.encode, rows), b""])


def _cells(values: Sequence[Any]) -> Sequence[str]:
    """What `_cell` gives for each."""
    if (types := set(map(type, values))) <= {str, NoneType}:
        texts = [value or "" for value in values] if NoneType in types else values
        if not _may_start_formula("".join(map(_first_letter, texts))):
            return list(map(_quoted, texts)) if _needs_quotes("".join(texts)) else texts
    return list(map(_cell, values))


def _cells_of_json(values: Sequence[Any]) -> Sequence[str]:
    joined = b"\n".join(values).decode()
    if '"' not in joined and "[" not in joined:
        return joined.replace("null", "").split("\n")
    return [_quoted(text) if text[0] in "[{" else _cell(msgspec.json.decode(text)) for text in joined.split("\n")]


def _cells_as_they_were(values: Sequence[Any], block: Block) -> list[str]:
    return [
        _quoted(value or "") if entry.endswith(_AS_IT_WAS) else _cell(value)
        for value, entry in zip(values, block.entries, strict=True)
    ]


def _cell(value: Any) -> str:
    if type(value) is str:
        return _quoted("'" + value if _is_formula(value) else value)
    return "" if value is None else _quoted(to_json(value).decode())


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _needs_quotes(text: str) -> bool:
    return "," in text or '"' in text or "\n" in text or "\r" in text
