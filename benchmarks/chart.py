"""Draws the README's chart, and writes its ratios, from the table of pages a second in docs/benchmarks.md.

python -m benchmarks.chart
"""

import re
from html import escape
from pathlib import Path

ROOT = Path(__file__).parent.parent
TABLE, CHART, README = ROOT / "docs/benchmarks.md", ROOT / "docs/speed.svg", ROOT / "README.md"

Rates = dict[str, dict[str, float]]  # pages a second, by job and then by runner

_COLUMNS = ("Job", "Runner", "Pages/s")
_OURS = re.compile(r"\b(processes|threads)\b", re.IGNORECASE)
_RATIOS = re.compile(r"(?<=<!-- Written by python -m benchmarks\.chart -->\n).*?(?=<!-- end -->)", re.DOTALL)

# Mid-tones, since an image cannot tell whether the page around it is light or dark.
_TEXT, _OUR_BARS, _OTHER_BARS = "#737b85", "#2f81f7", "#8c959f"
_WIDTH, _NAMES, _HEAD, _ROW, _NUMBER = 840, 160, 50, 24, 64


def read_rates(markdown: str) -> Rates:
    """From the first table that has the three columns. A row with no job continues the job above it."""
    for table in re.findall(r"(?:^\|.*\n?)+", markdown, re.MULTILINE):
        header, *rows = (
            [re.sub(r"[*`]", "", cell).strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        if set(_COLUMNS) <= set(header):
            rates: Rates = {}
            job = ""
            for row in rows[1:]:
                named, runner, rate = (row[header.index(column)] for column in _COLUMNS)
                job = named or job
                rates.setdefault(job, {})[runner] = float(rate.replace(",", ""))
            return rates
    raise ValueError(f"{TABLE} has no table with the columns {', '.join(_COLUMNS)}")


def _runners(rates: Rates) -> list[str]:
    """Fastest first, by the first job that has them."""
    first = {runner: rate for job in reversed(rates.values()) for runner, rate in job.items()}
    return sorted(first, key=first.__getitem__, reverse=True)


def _name(runner: str) -> str:
    return f"asynccrawl, {runner}" if _OURS.fullmatch(runner) else runner


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def draw(rates: Rates) -> str:
    """A panel of bars for each job, on a scale of its own."""
    runners = _runners(rates)
    panel, height = (_WIDTH - _NAMES) / len(rates), _HEAD + _ROW * len(runners)
    bold, right = ' font-weight="600"', ' text-anchor="end"'
    styles = {runner: f'{bold} fill="{_OUR_BARS}"' if _OURS.search(runner) else "" for runner in runners}
    tops = {runner: _HEAD + _ROW * row for row, runner in enumerate(runners)}
    parts = [_text(_NAMES - 10, 20, "Pages a second", bold + right)]
    parts += [_text(_NAMES - 10, tops[runner] + 13, _name(runner), styles[runner] + right) for runner in runners]
    for column, (job, figures) in enumerate(rates.items()):
        left = _NAMES + column * panel
        title, over, transport = job.partition(":")[0].partition(" over ")
        parts.append(_text(left, 20, title, bold))
        if over:
            parts.append(_text(left, 37, f"over {transport}"))
        for runner, rate in figures.items():
            length = (panel - _NUMBER) * rate / max(figures.values())
            colour = _OUR_BARS if _OURS.search(runner) else _OTHER_BARS
            parts.append(f'<rect x="{left:.0f}" y="{tops[runner]}" width="{length:.1f}" height="17" fill="{colour}"/>')
            parts.append(_text(left + length + 5, tops[runner] + 13, f"{rate:,.0f}", styles[runner]))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{_TEXT}">'
    )
    return "\n".join([opening, "<title>Pages a second, for each crawler and job</title>", *parts, "</svg>\n"])


def ratios(rates: Rates) -> str:
    """A table of our speed as a multiple of each other runner's, from the worst job to the best."""
    runners = _runners(rates)
    others = [runner for runner in reversed(runners) if not _OURS.search(runner)]
    rows = [["Times as fast as", *others], ["---", *["--:"] * len(others)]]
    for ours in filter(_OURS.search, runners):
        rows.append([_name(ours)])
        for other in others:
            each = sorted(job[ours] / job[other] for job in rates.values() if ours in job and other in job)
            ends = (f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:#.2g}" for ratio in (each[0], each[-1]))
            rows[-1].append("–".join(dict.fromkeys(ends)))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def drawn() -> dict[Path, str]:
    """What each file should hold."""
    rates = read_rates(TABLE.read_text("utf-8"))
    readme, places = _RATIOS.subn(lambda _: f"\n{ratios(rates)}\n", README.read_text("utf-8"))
    if places != 1:
        raise ValueError(f"{README} has lost the comments between which its ratios go")
    return {CHART: draw(rates), README: readme}


if __name__ == "__main__":
    for path, content in drawn().items():
        path.write_text(content, "utf-8")
        print("Wrote", path.relative_to(ROOT))
