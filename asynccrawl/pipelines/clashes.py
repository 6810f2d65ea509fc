"""One file in two roles, which would spoil it for both."""

import os
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ..redact import redact
from .output import Output
from .rejects import holds_something_else, rejects_path


class _Use(NamedTuple):
    path: Path
    role: str
    shared_as: str | None = None  # uses that say the same here can share a file


def refuse_clashes(outputs: Mapping[str, Output], state: Path | None) -> None:
    uses = [use for name, output in outputs.items() for use in _uses(redact(name), output)]
    for one, other in combinations([*uses, _Use(state, "the state")] if state else uses, 2):
        if not (one.shared_as and one.shared_as == other.shared_as) and _is_same(one.path, other.path):
            raise ValueError(f"{other.path} would be both {one.role} and {other.role}. Give each a file of its own")
    for output in outputs.values():
        if getattr(output, "rejects", None) and holds_something_else(path := rejects_path(output)):
            raise ValueError(f"rejects= names {path}, which holds something other than rejected items. Name a new file")


def _uses(name: str, output: Output) -> Iterator[_Use]:
    if isinstance(path := getattr(output, "path", None), Path):
        yield _Use(path, f"the output {name}", "tables" if hasattr(output, "table") else None)
    yield _Use(rejects_path(output), "the file of rejected items (rejects=)", "rejects")


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))
