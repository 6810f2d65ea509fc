"""Scores and times `page.article()` on scrapinghub/article-extraction-benchmark.

    python benchmarks/articles.py [FOLDER]

The folder holds `ground-truth.json` and one `<id>.html.gz` for each page. The score is that benchmark's own: F1 over
four-word shingles, with precision and recall each averaged over the pages.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import trafilatura

from asynccrawl import Page

Extractor = Callable[[bytes, str], str | None]

EXTRACTORS: dict[str, Extractor] = {
    "asynccrawl": lambda body, url: (
        Page.from_html(body, url, headers={"Content-Type": "text/html; charset=utf-8"}).article().body
    ),
    "trafilatura, fast": lambda body, url: trafilatura.extract(body, url, fast=True, include_comments=False),
    "trafilatura, default with metadata": lambda body, url: getattr(
        trafilatura.bare_extraction(body, url, with_metadata=True, as_dict=False), "raw_text", None
    ),
}


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[start : start + 4]) for start in range(max(1, len(words) - 3)) if words)


def score(pairs: list[tuple[str, str]]) -> tuple[float, float, float]:
    """F1, precision and recall of (true, extracted) texts."""
    precisions, recalls = [], []
    for true, extracted in ((shingles(true), shingles(extracted)) for true, extracted in pairs):
        shared = (true & extracted).total()
        if extracted:
            precisions.append(shared / extracted.total())
        if true:
            recalls.append(shared / true.total())
    precision, recall = mean(precisions), mean(recalls)
    return 2 * precision * recall / (precision + recall), precision, recall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "articles")
    folder = parser.parse_args().folder
    truth = json.loads((folder / "ground-truth.json").read_text())
    pages = [(gzip.decompress((folder / f"{key}.html.gz").read_bytes()), known["url"]) for key, known in truth.items()]
    print(f"{len(pages)} pages{'':28}F1  precision  recall  ms a page")
    for name, extract in EXTRACTORS.items():
        extract(*pages[0])
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            bodies = [extract(*page) or "" for page in pages]
            seconds.append(time.perf_counter() - start)
        f1, precision, recall = score(
            [(known["articleBody"], body) for known, body in zip(truth.values(), bodies, strict=True)]
        )
        print(f"{name:34}{f1:6.3f}{precision:9.3f}{recall:9.3f}{min(seconds) / len(pages) * 1000:9.1f}")


if __name__ == "__main__":
    main()
