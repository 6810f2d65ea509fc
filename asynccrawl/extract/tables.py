"""A table as a grid of text."""

import copy

import turbohtml

from ..redact import redact
from .errors import MarkupError
from .text import readable


def to_rows(table: turbohtml.Node, url: str) -> list[list[str]]:
    grid = copy.deepcopy(table)
    assert isinstance(grid, turbohtml.Element)
    # turbohtml lays out the spans, but would glue a cell's blocks together and keep its scripts.
    for cell in grid.xpath_iter("(tr | */tr)/*[self::td or self::th]"):
        assert isinstance(cell, turbohtml.Element)
        cell.text = readable(cell)
    try:
        return grid.rows()
    except (TypeError, ValueError) as error:
        raise MarkupError(f"A table of {redact(url)} cannot be read as rows: {error}") from None
