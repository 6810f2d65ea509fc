"""Items as CSV that a spreadsheet opens right."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from types import NoneType
from typing import Any, BinaryIO

from ..items import to_json
from .output import Batch
from .spooled import Blocks, Spooled, batches_in

# A spreadsheet runs a cell that starts so. A negative number is harmless, and a program should be able to read it.
_is_formula = re.compile(r"(?!-\d+(\.\d+)?([eE][-+]?\d+)?\Z)([\t\r]|\s*[-=+@＝＋－＠])").match
_may_start_formula = re.compile(r"[-=+@＝＋－＠\s]").search

# Marks a row that was read from an existing file, whose cells are written back as they were.
_AS_IT_WAS = b"\t{}"
# Marks the first entry as the header of an existing file, whose columns stay even if it has no row.
_HEADER = b"\t{ }"


class Csv(Spooled):
    """The columns are the fields of all items, in the order in which they first came."""

    def _build(self, blocks: Blocks, file: BinaryIO) -> None:
        # Most often the first items have every field, and then the spool is read only once.
        names = _fields(islice(batches_in(blocks), 1))
        if not _write(names, batches_in(blocks), file):
            file.seek(0)
            file.truncate()
            _write(_fields(batches_in(blocks)), batches_in(blocks), file)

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


def _fields(batches: Iterable[Batch]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(chain.from_iterable(batches))))


def _write(names: list[str], batches: Iterable[Batch], file: BinaryIO) -> bool:
    """False if an item has a field that is not in `names`. The csv module is too slow on long texts."""
    # Without the byte order mark, Excel reads UTF-8 as the machine's own code page.
    file.write(codecs.BOM_UTF8 + (_rows([[_cell(name)] for name in names]) if names else b""))
    for batch in batches:
        if batch.entries[0].endswith(_HEADER + b"\n"):
            batch = Batch(0, batch.entries[1:])
        columns = batch.columns()
        if columns.keys() - names:
            return False
        cells = [_cells(columns.get(name) or [None] * len(batch), batch) for name in names]
        file.write(_rows(cells))
    return True


def _rows(columns: list[list[str]]) -> bytes:
    # A blank line would be no row at all.
    return b"".join([(",".join(row) or '""').encode() + b"\r\n" for row in zip(*columns, strict=True)])


def _cells(values: Sequence[Any], batch: Batch) -> list[str]:
    if set(map(type, values)) <= {str, NoneType}:
        texts = [value or "" for value in values]
        if not _may_start_formula("".join([text[:1] for text in texts])) and not _needs_quotes("".join(texts)):
            return texts
    return [
        _quoted(value or "") if entry.endswith(_AS_IT_WAS + b"\n") else _cell(value)
        for value, entry in zip(values, batch.entries, strict=True)
    ]


def _cell(value: Any) -> str:
    if type(value) is str:
        return _quoted("'" + value if _is_formula(value) else value)
    return "" if value is None else _quoted(to_json(value).decode())


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text


def _needs_quotes(text: str) -> bool:
    return "," in text or '"' in text or "\n" in text or "\r" in text
