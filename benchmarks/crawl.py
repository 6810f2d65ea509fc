"""The headline benchmark: follow every .html link of a manual, and write each page's URL and title as JSON Lines.

python -m benchmarks.crawl [--jobs ...] [--runners ...] [--rounds N]
"""

import argparse
import csv
import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from .manuals import MANUALS, served
from .measure import PEERS, Measured, compile_bytecode, measure

# The manual, whether over HTTPS with gzip, and how many copies of it give the fastest runner ten seconds of work.
JOBS = {"postgresql": ("postgresql", False, 100), "python": ("python", False, 45), "https": ("postgresql", True, 85)}
OURS = {"process": ["process"], "thread": ["thread"]}
FRAMEWORKS = ("scrapy", "crawlee", "scrapling")
# Against the plain loop, and against the fastest framework.
TARGETS = {"process": (2.0, 6.0), "thread": (1.5, 4.0)}


def run(runner: str, seeds: list[str], authority: Path, *more: str) -> tuple[Measured, dict[str, str]]:
    python = PEERS if runner in FRAMEWORKS else sys.executable
    script = Path(__file__).parent / "runners" / f"with_{'asynccrawl' if runner in OURS else runner}.py"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "seeds.txt").write_text("\n".join(seeds))
        measured = measure([python, script, *OURS.get(runner, ()), *more], folder, {"SSL_CERT_FILE": str(authority)})
        items = [json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()]
    titles = {item["url"]: item["title"] for item in items}
    if len(titles) != len(items) or not all(titles.values()):
        sys.exit(f"{runner} wrote a page twice, or without its title")
    return measured, titles


def run_wget2(seeds: list[str], authority: Path) -> tuple[Measured, set[str]]:
    """The native ceiling. It scans for links without building a tree, and so gives no titles."""
    if not shutil.which("wget2"):
        sys.exit("This needs Debian's wget2")
    options = "--quiet --recursive --level=1000 --filter-urls --max-threads=4 --output-document=/dev/null"
    options += " --no-config --no-proxy --no-netrc --no-hsts --no-hpkp --no-ocsp --no-tcp-fastopen --no-tls-resume"
    command = ["wget2", *options.split(), r"--accept-regex=\.html(#|$)", f"--ca-certificate={authority}"]
    with tempfile.TemporaryDirectory() as name:
        # It exits with 8 if a link was broken.
        measured = measure([*command, "--stats-site=csv:log.csv", *seeds], Path(name), good_exits=(0, 8))
        with open(Path(name) / "log.csv") as log:
            urls = {row["URL"].partition("#")[0] for row in csv.DictReader(log) if row["Status"] == "200"}
    return measured, {url for url in urls if url.endswith(".html")}


def report(job: str, pages: int, runs: dict[str, list[Measured]]) -> None:
    rates = {runner: sorted(pages / run.seconds for run in measured) for runner, measured in runs.items()}
    print(f"\n{job}: {pages:,} pages\n\n| runner | pages/s | range | CPU µs a page | peak MB |\n|---|--:|--:|--:|--:|")
    for runner, measured in runs.items():
        cpu = median(run.cpu_seconds for run in measured) / pages * 1e6
        peak = max(run.peak_bytes for run in measured) / 1e6
        spread = f"{rates[runner][0]:,.0f}–{rates[runner][-1]:,.0f}"
        print(f"| {runner} | {median(rates[runner]):,.0f} | {spread} | {cpu:,.0f} | {peak:,.0f} |")
    fastest = max((name for name in FRAMEWORKS if name in runs), key=lambda name: median(rates[name]), default=None)
    for ours in (name for name in TARGETS if name in runs):
        for other, target in zip(("plain", fastest), TARGETS[ours], strict=True):
            if other in runs:
                ratio = median(rates[ours]) / median(rates[other])
                verdict = "met" if ratio >= target else "MISSED"
                judged = "" if (job, other) == ("https", "plain") else f" (target {target}x: {verdict})"
                print(f"{ours} / {other}: {ratio:.2f}x{judged}", flush=True)


def is_far_behind(framework: str, runs: dict[str, list[Measured]]) -> bool:
    """No target is measured against such a one, and its further rounds would take most of the time."""
    best = {name: min(run.seconds for run in runs[name]) for name in FRAMEWORKS if runs.get(name)}
    return framework in best and best[framework] > 1.5 * min(best.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everyone = [*TARGETS, "plain", *FRAMEWORKS, "wget2"]
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--runners", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--framework-rounds", type=int, help="fewer rounds for the frameworks, which take minutes")
    parser.add_argument("--copies", type=int, help="of the manual, in place of each job's own number")
    parser.add_argument("--site", type=Path, help="a folder with an index.html, to crawl in place of the manuals")
    arguments = parser.parse_args()
    compile_bytecode(sys.executable, *[PEERS] * any(name in FRAMEWORKS for name in arguments.runners))
    jobs = {"site": ("site", False, 20)} if arguments.site else {job: JOBS[job] for job in arguments.jobs}
    with served({"site": arguments.site} if arguments.site else MANUALS) as server:
        for job, (manual, tls, copies) in jobs.items():
            seeds = server.seeds(manual, arguments.copies or copies, tls)
            runs: dict[str, list[Measured]] = {runner: [] for runner in everyone if runner in arguments.runners}
            expected: dict[str, str] = {}
            for number in range(arguments.rounds):
                for runner in runs:
                    if runner in FRAMEWORKS and number >= (arguments.framework_rounds or arguments.rounds):
                        continue
                    if is_far_behind(runner, runs):
                        continue
                    if runner == "wget2":
                        measured, urls = run_wget2(seeds, server.authority)
                        titles = {url: expected.get(url, "") for url in urls}
                    else:
                        measured, titles = run(runner, seeds, server.authority)
                    expected = expected or titles
                    if titles != expected:
                        sys.exit(f"{runner} disagrees: {sorted(set(titles.items()) ^ set(expected.items()))[:6]}")
                    runs[runner].append(measured)
            report(job, len(expected), runs)


if __name__ == "__main__":
    main()
