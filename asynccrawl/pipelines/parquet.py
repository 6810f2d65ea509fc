"""Items as Parquet, with a type for each column that holds all of its values unchanged."""

import io
import math
import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

import msgspec

from ..disk import DiskThread
from ..extras import require
from ..items import encode
from .arrow_columns import ArrowColumn
from .batch import Batch
from .building import Block, Format
from .spooled import Spooled

_ROW_GROUP_BYTES = 4 * 2**20
_SAMPLE_ITEMS = 20
_is_simple = re.compile(r"(large_)?string|bool|u?int\d+|float|double|null").fullmatch


class Parquet(Spooled):
    def __init__(self, path: str | os.PathLike[str], *, every: float = 30) -> None:
        super().__init__(path, every=every)
        self._arrow, self._parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")

    def _format(self) -> Format:
        return _RowGroups(self._arrow, self._parquet)

    def _spooled(self, items: Batch) -> bytes:
        return b"\n".join([*items.entries, b""])

    def _read(self) -> Iterator[bytes]:
        with self._parquet.ParquetFile(self.path) as file:
            as_json = [column.name for column in file.schema_arrow if isinstance(column.type, self._arrow.JsonType)]
            for batch in file.iter_batches(2000, use_threads=False):
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    if fault := self._lost_in_json(column):
                        raise ValueError(f"its column {name!r} holds {fault}, which would not stay the same")
                for item in batch.to_pylist():
                    yield encode(item | {name: msgspec.json.decode(item[name] or "null") for name in as_json}) + b"\n"

    def _lost_in_json(self, column: Any) -> str | None:
        """What another program may have written, and an item cannot hold."""
        types, held = self._arrow.types, column.type
        if types.is_dictionary(held):
            return self._lost_in_json(column.dictionary)
        if types.is_list(held) or types.is_large_list(held):
            return self._lost_in_json(column.flatten()) if _is_simple(str(held.value_type)) else f"{held} values"
        if types.is_floating(held):
            finite = all(math.isfinite(value) for value in column.to_pylist() if value is not None)
            return None if finite else "NaN or an infinity"
        if types.is_timestamp(held) and held.unit == "ns":
            whole = all(value % 1000 == 0 for value in column.cast("int64").to_pylist() if value)
            return None if whole else "nanoseconds"
        return f"{held} values" if types.is_nested(held) or types.is_time(held) or types.is_duration(held) else None


class _Pages(io.RawIOBase):
    """Keeps what Arrow writes for another thread to pass on, so that compressing waits less for the disk and GIL."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._waiting: deque[bytes] = deque()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._waiting.append(bytes(data))
        return len(data)

    def pass_on(self) -> None:
        while self._waiting:
            self._file.write(self._waiting.popleft())


class _RowGroups:
    block_bytes = 2**19

    def __init__(self, arrow: Any, parquet: Any) -> None:
        self._arrow, self._parquet, self._json = arrow, parquet, require("pyarrow.json", "parquet")
        self._columns: dict[str, ArrowColumn] = {}

    def begin(self, file: BinaryIO, stack: ExitStack) -> None:
        self._pages, self._stack = _Pages(file), stack
        # The footer comes as the writer is closed.
        stack.callback(self._pages.pass_on)
        self._writer: Any = None
        self._group: list[Any] = []
        self._writing: Future[None] | None = None

    def add(self, block: Block) -> bool:
        if not self._columns:
            # Most often a few items settle every type, and Arrow can then parse the rest.
            self._converted(Batch(0, block.entries[:_SAMPLE_ITEMS]))
        if (table := self._parsed(block)) is None:
            table = self._converted(block)
        if self._writer is None:
            repeating = [name for name in self._columns if _repeats(table[name])]
            writer = self._parquet.ParquetWriter(self._pages, table.schema, use_dictionary=repeating)
            self._writer = self._stack.enter_context(writer)
            # A row group is compressed while the next is parsed.
            self._thread = self._stack.enter_context(DiskThread())
        if table.schema != self._writer.schema:
            return False
        self._group.append(table)
        # The first is small, so that compressing starts at once.
        if not self._writing or sum(table.get_total_buffer_size() for table in self._group) >= _ROW_GROUP_BYTES:
            self._flush()
        self._pages.pass_on()
        return True

    def survey(self, block: Block) -> None:
        self._converted(block)

    def end(self) -> None:
        if self._writer is None:
            self._parquet.write_table(self._arrow.table({}), self._pages)
        self._flush()
        self._flush()

    def _flush(self) -> None:
        """Wait for the last row group, and start on the next."""
        if self._writing:
            self._writing.result()
        if self._group:
            self._writing = self._thread.submit(self._writer.write_table, self._arrow.concat_tables(self._group))
            self._group = []
        self._pages.pass_on()

    def _converted(self, batch: Batch) -> Any:
        arrow, arrays = self._arrow, {}
        raw = {name for name, column in self._columns.items() if column.is_json}
        for name, values in batch.columns(self._columns, raw).items():
            column = self._columns.setdefault(name, ArrowColumn())
            if name in raw:
                arrays[name] = column.array_of_json(arrow, values)
            else:
                column.survey(values, batch.hints_of(name) if name in batch.hinted else None)
                column.choose_type(arrow)
                arrays[name] = column.array(arrow, values)
        return arrow.table(arrays)

    def _parsed(self, batch: Batch) -> Any:
        """What `_converted` would give, in less time and mostly without the GIL. None unless no type must change."""
        arrow, columns = self._arrow, self._columns
        types = {name: column.type_to_parse(arrow) for name, column in columns.items() if not column.is_json}
        if not types or any(held is None for held in types.values()):
            return None
        try:
            # Arrow cannot leave a value as JSON.
            as_json = [name for name in columns if name not in types]
            lines, raw = batch.without(as_json, types) if as_json else (batch.joined(), {})
            table = self._table_of(lines, arrow.schema(types))
            return arrow.table(
                {
                    name: column.array_of_json(arrow, raw[name])
                    if name in raw
                    else column.take(arrow, table[name], batch.hints_of(name) if name in batch.hinted else [])
                    for name, column in columns.items()
                }
            )
        except ValueError:
            return None

    def _table_of(self, lines: bytes, schema: Any) -> Any:
        arrow, json = self._arrow, self._json
        options = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        # Arrow's own threads would outlive the crawl.
        whole = json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        return json.read_json(arrow.BufferReader(lines), whole, options)


def _repeats(column: Any) -> bool:
    """Only then is a dictionary of its values worth the time that it takes."""
    sample = column[:1000]
    with suppress(NotImplementedError):
        return len(sample.unique()) < 0.8 * len(sample)
    return False
