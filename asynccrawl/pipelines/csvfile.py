"""Items as CSV that a spreadsheet opens right."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

from ..items import to_json
from .spooled import Batches, Spooled

# A spreadsheet runs a cell that starts so. A negative number is harmless, and a program should be able to read it.
_is_formula = re.compile(r"(?!-\d+(\.\d+)?([eE][-+]?\d+)?\Z)([\t\r]|\s*[-=+@＝＋－＠])").match

# Marks a row that was read from an existing file, whose cells are written back as they were.
_AS_IT_WAS = b"\t{}"


class Csv(Spooled):
    """The columns are the fields of all items, in the order in which they first came."""

    def _build(self, batches: Batches, file: BinaryIO) -> None:
        names = dict.fromkeys(chain.from_iterable(chain.from_iterable(batches())))
        # Without the byte order mark, Excel reads UTF-8 as the machine's own code page.
        file.write("\ufeff".encode())
        if not names:
            return
        _write(file, [map(_cell, names)])
        for batch in batches():
            _write(
                file,
                (
                    map(item.get, names) if entry.endswith(_AS_IT_WAS) else map(_cell, map(item.get, names))
                    for item, entry in zip(batch, batch.entries, strict=True)
                ),
            )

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
        for number, row in enumerate(rows, 2):
            if len(row) > len(names):
                raise ValueError(f"row {number} has more cells than the header")
            yield to_json(dict(zip(names, row + [""] * len(names), strict=False))) + _AS_IT_WAS


def _write(file: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO(newline="")
    csv.writer(text).writerows(rows)
    file.write(text.getvalue().encode())


def _cell(value: Any) -> Any:
    if type(value) is str:
        return "'" + value if _is_formula(value) else value
    return to_json(value).decode() if isinstance(value, bool | list | dict) else value
