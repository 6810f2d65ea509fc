"""Whether two programs did the same job, and how their costs compare."""

import json
from dataclasses import dataclass
from typing import Any

from ..measure import Measured

Items = list[dict[str, Any]]

TIMES = 10
MOST = 1.5
# Libraries lay these texts out in their own ways, so they are compared by their runs of words: the least F1.
LIKENESS = {"text": ("text", 0.95), "markdown": ("markdown", 0.99), "article": ("body", 0.85)}

# A small run that adds less than this to start-up is taken to add this much, since less is lost in the noise.
_LEAST_CPU, _LEAST_BYTES = 0.15, 5e6


def disagreement(extraction: str | None, items: Items, expected: Items) -> str | None:
    if not items or len(items) != len(expected):
        return f"{len(items):,} items against {len(expected):,}"
    if extraction in LIKENESS:
        from ..articles import score

        key, least = LIKENESS[extraction]
        ours, theirs = ({item["url"]: item[key] or "" for item in side} for side in (items, expected))
        likeness = score([(text, ours.get(url, "")) for url, text in theirs.items()])[0]
        return f"texts with a likeness of {likeness:.3f}" if likeness < least else None
    ours, theirs = (sorted(json.dumps(item, sort_keys=True) for item in side) for side in (items, expected))
    return next(
        (f"{one[:300]} against {other[:300]}" for one, other in zip(ours, theirs, strict=True) if one != other), None
    )


def best(runs: list[Measured]) -> Measured:
    """A busy machine only ever adds time, and a look that comes too early only ever misses memory."""
    return Measured(
        min(run.seconds for run in runs), min(run.cpu_seconds for run in runs), max(run.peak_bytes for run in runs)
    )


@dataclass
class Verdict:
    """The first three are multiples of the bare program's cost, and the growths are of the cost above start-up."""

    small: float
    large: float
    cpu: float
    cpu_growth: float
    memory_growth: float

    @classmethod
    def of(cls, ours: list[Measured], bare: list[Measured], start: Measured) -> "Verdict":
        """`ours` and `bare` are the small run and the large one, and `start` is our run of one page."""
        small, large = ours
        return cls(
            small.seconds / bare[0].seconds,
            large.seconds / bare[1].seconds,
            large.cpu_seconds / bare[1].cpu_seconds,
            (large.cpu_seconds - start.cpu_seconds) / max(small.cpu_seconds - start.cpu_seconds, _LEAST_CPU),
            (large.peak_bytes - start.peak_bytes) / max(small.peak_bytes - start.peak_bytes, _LEAST_BYTES),
        )

    def marks(self) -> list[str]:
        return [name for name, figure in vars(self).items() if figure > MOST * (TIMES if "growth" in name else 1)]

    def cell(self, *names: str, digits: int = 2) -> str:
        figures = {name: f"{getattr(self, name):.{digits}f}" for name in names}
        return " ".join(f"**{figure}**" if name in self.marks() else figure for name, figure in figures.items())
