"""Every feature through each interface, on a small input and one ten times larger, beside its libraries' bare cost.

python -m benchmarks.width [NAME ...] [--interfaces ...] [--articles FOLDER] [--scale N] [--rounds N]
"""

import argparse
import json
import sys
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

import uvloop

from tests.downloader.servers import Proxy

from ..measure import Measured, compile_bytecode
from .cases import CASES, EVERY_INTERFACE, Case, listed
from .running import BARE, Bench, Items
from .web import serving

TIMES = 10
MOST = 1.5
# Libraries lay these texts out in their own ways, so they are compared by their runs of words: the least F1.
LIKENESS = {"text": ("text", 0.95), "markdown": ("markdown", 0.99), "article": ("body", 0.85)}
# Below these, a run's share above start-up is too small to measure growth from.
LEAST_CPU, LEAST_BYTES = 0.1, 5e6

HEAD = """\
| Case | Pages | Program | Small: s | x bare | Large: s | x bare | CPU s | x bare | CPU growth | Peak MB | Marks |
|---|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|---|"""


def disagreement(case: Case, items: Items, expected: Items) -> str | None:
    if not items or len(items) != len(expected):
        return f"{len(items):,} items against {len(expected):,}"
    if case.options.get("extract") in LIKENESS:
        from ..articles import score

        key, least = LIKENESS[case.options["extract"]]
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


def growth(start: float, small: float, large: float, least: float) -> float:
    return (large - start) / max(small - start, least)


def judge(ours: list[Measured], bare: list[Measured], start: Measured) -> tuple[str, list[str]]:
    """A row's figures and its marks. `ours` and `bare` are the small run and the large one."""
    small, large = ours
    ratios = [small.seconds / bare[0].seconds, large.seconds / bare[1].seconds, large.cpu_seconds / bare[1].cpu_seconds]
    cpu = growth(start.cpu_seconds, small.cpu_seconds, large.cpu_seconds, LEAST_CPU)
    memory = growth(start.peak_bytes, small.peak_bytes, large.peak_bytes, LEAST_BYTES)
    marks = [name for name, ratio in zip(("small", "large", "CPU"), ratios, strict=True) if ratio > MOST]
    marks += ["CPU growth"] * (cpu > TIMES * MOST) + ["memory growth"] * (memory > TIMES * MOST)
    times = (small.seconds, large.seconds, large.cpu_seconds)
    cells = [f"{figure:.2f}" for pair in zip(times, ratios, strict=True) for figure in pair]
    return " | ".join([*cells, f"{cpu:.1f}", f"{small.peak_bytes / 1e6:.0f} → {large.peak_bytes / 1e6:.0f}"]), marks


async def time_case(bench: Bench, case: Case, starts: dict[str, Measured], scale: int, rounds: int) -> bool:
    """Prints the case's rows. Returns whether any is marked."""
    sizes = [case.size * scale, case.size * scale * TIMES]
    programs = [BARE, *(name for name in case.interfaces if name in starts)]
    runs: dict[str, list[list[Measured]]] = {program: [[], []] for program in programs}
    rows: dict[str, tuple[str, list[str]]] = {}
    for _ in range(rounds):
        for size, pages in enumerate(sizes):
            for program in programs:
                measured, items = await bench.run(case, pages, program)
                if program == BARE:
                    expected = items
                if fault := disagreement(case, items, expected):
                    sys.exit(f"{case.name}, {pages:,} pages: {program} and the bare program disagree: {fault}")
                runs[program][size].append(measured)
        bare = list(map(best, runs[BARE]))
        rows = {program: judge(list(map(best, runs[program])), bare, starts[program]) for program in runs}
        programs = [BARE, *(program for program, (_, marks) in rows.items() if marks and program != BARE)]
        if len(programs) == 1:
            break
    for program, (figures, marks) in rows.items():
        print(f"| {case.name} | {sizes[1]:,} | {program} | {figures} | {', '.join(marks)} |", flush=True)
    return len(programs) > 1


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="with * if you like: " + " ".join(c.name for c in CASES)
    )
    parser.add_argument("--interfaces", nargs="+", choices=EVERY_INTERFACE, default=EVERY_INTERFACE)
    parser.add_argument("--articles", type=Path, help="a folder of news pages as .html.gz, in place of the manuals")
    parser.add_argument("--scale", type=int, default=1, help="multiplies both sizes")
    parser.add_argument("--rounds", type=int, default=2, help="at most; only marked rows are timed again")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if not any(fnmatch(case.name, name) for case in CASES)]:
        parser.error(f"there is no case {unknown[0]!r}")
    cases = [case for case in CASES if any(fnmatch(case.name, name) for name in arguments.names or ["*"])]
    compile_bytecode(sys.executable)
    tunnel, marked = await Proxy().start(), []
    with serving(arguments.articles) as web:
        bench, one_page = Bench(web, tunnel.host), Case("start-up", 1, listed("notes"))
        starts = {program: (await bench.run(one_page, 1, program))[0] for program in (BARE, *arguments.interfaces)}
        print(HEAD)
        for case in cases:
            with ExitStack() as stack:
                bench.daemon = case.server and stack.enter_context(case.server.running())
                if await time_case(bench, case, starts, arguments.scale, arguments.rounds):
                    marked.append(case.name)
    await tunnel.close()
    print("\nOne page: " + ", ".join(f"{program} {start.seconds:.2f} s" for program, start in starts.items()))
    print(f"Marked: {', '.join(marked) or 'none'}")


if __name__ == "__main__":
    uvloop.run(main())
