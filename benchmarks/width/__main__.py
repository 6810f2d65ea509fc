"""Every feature through each interface, on a small input and one ten times larger, beside its libraries' bare cost.

python -m benchmarks.width [NAME ...] [--interfaces ...] [--articles FOLDER] [--scale N] [--rounds N]
"""

import argparse
import sys
from contextlib import ExitStack
from fnmatch import fnmatch
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from tests.downloader.servers import Proxy

from ..measure import Measured, compile_bytecode
from .cases import CASES, EVERY_INTERFACE, Case, listed
from .judging import TIMES, Verdict, best, disagreement
from .running import BARE, Bench
from .web import serving

HEAD = f"""\
| Case | Pages | Bare: s, s, CPU s | {" | ".join(EVERY_INTERFACE)} | Growth: CPU, memory | MB: small, large, bare |
|---|--:|{"--:|" * (len(EVERY_INTERFACE) + 3)}"""


async def time_case(bench: Bench, case: Case, starts: dict[str, Measured], scale: int, rounds: int) -> list[str]:
    """Prints the case's row, and returns the interfaces that are marked."""
    sizes = [case.size * scale, case.size * scale * TIMES]
    marked = [name for name in case.interfaces if name in starts]
    runs: dict[str, list[list[Measured]]] = {program: [[], []] for program in (BARE, *marked)}
    for _ in range(rounds):
        for size, pages in enumerate(sizes if marked else ()):
            for program in (BARE, *marked):
                measured, items = await bench.run(case, pages, program)
                if program == BARE:
                    expected = items
                elif fault := disagreement(case.options.get("extract"), items, expected):
                    sys.exit(f"{case.name}, {pages:,} pages: {program} and the bare program disagree: {fault}")
                runs[program][size].append(measured)
        bests = {program: list(map(best, both)) for program, both in runs.items()}
        bare = bests.pop(BARE)
        verdicts = {program: Verdict.of(both, bare, starts[program]) for program, both in bests.items()}
        marked = [program for program, verdict in verdicts.items() if verdict.marks()]
    cells = [case.name, f"{sizes[1]:,}", f"{bare[0].seconds:.2f} {bare[1].seconds:.2f} {bare[1].cpu_seconds:.2f}"]
    cells += [verdicts[name].cell("small", "large", "cpu") if name in verdicts else "" for name in EVERY_INTERFACE]
    growths = ("cpu_growth", "memory_growth")
    cells.append(" ".join(max(verdicts.values(), key=attrgetter(name)).cell(name, digits=0) for name in growths))
    cells.append(" ".join(f"{run.peak_bytes / 1e6:.0f}" for run in (*next(iter(bests.values())), bare[1])))
    print(f"| {' | '.join(cells)} |", flush=True)
    return marked


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="with * if you like: " + " ".join(c.name for c in CASES)
    )
    parser.add_argument("--interfaces", nargs="+", choices=EVERY_INTERFACE, default=EVERY_INTERFACE)
    parser.add_argument("--articles", type=Path, help="a folder of news pages as .html.gz, in place of the manuals")
    parser.add_argument("--scale", type=int, default=1, help="multiplies both sizes")
    parser.add_argument("--rounds", type=int, default=2, help="at most; only what is marked is timed again")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if not any(fnmatch(case.name, name) for case in CASES)]:
        parser.error(f"there is no case {unknown[0]!r}")
    cases = [case for case in CASES if any(fnmatch(case.name, name) for name in arguments.names or ["*"])]
    cases = [case for case in cases if set(case.interfaces) & set(arguments.interfaces)]
    compile_bytecode(sys.executable)
    tunnel, marked = await Proxy().start(), []
    with serving(arguments.articles) as web, TemporaryDirectory() as scratch:
        bench, one_page = Bench(web, tunnel.host, Path(scratch)), Case("start-up", 1, listed("notes"))
        starts = {program: (await bench.run(one_page, 1, program))[0] for program in arguments.interfaces}
        print(HEAD)
        for case in cases:
            with ExitStack() as stack:
                bench.daemon = case.server and stack.enter_context(case.server.running())
                if interfaces := await time_case(bench, case, starts, arguments.scale, arguments.rounds):
                    marked.append(f"{case.name} ({', '.join(interfaces)})")
    await tunnel.close()
    print("\nAn interface's figures are multiples of the bare program's: small time, large time, large CPU time.")
    print("One page: " + ", ".join(f"{program} {start.seconds:.2f} s" for program, start in starts.items()))
    print(f"Marked: {', '.join(marked) or 'none'}")


if __name__ == "__main__":
    uvloop.run(main())
