"""Times extraction against parsel and Scrapy, parsing included, and the parser limits against hostile pages.

    python benchmarks/extract.py [selectors | links | limits]

It reads the manuals of Debian's postgresql-doc-15 (small pages) and python3.11-doc (large pages). Scrapy is run by the
interpreter in `.venv-peers`. Results are compared as well as timed, and each page's time is its best of three.
"""

import argparse
import json
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parents[1] / ".venv-peers" / "bin" / "python"
MANUALS = {
    "small": (Path("/usr/share/doc/postgresql-doc-15/html"), 6),
    "large": (Path("/usr/share/doc/python3.11/html/library"), 8),
}
CONTENT_TYPE = "text/html; charset=utf-8"

# Six single values and four lists, as in a typical item.
CSS = (
    ["title::text", "h1::text", "link[rel=next]::attr(href)", "meta[name=viewport]::attr(content)",
     "div.navheader th::text, div.related li.nav-item a::text", "p::text"],
    ["h2::text", "a.xref::attr(href), a.reference::attr(href)", "code.literal::text", "dl dt::attr(id)"],
)  # fmt: skip
XPATH = (
    ["//title/text()", "//h1/text()", "//link[@rel='next']/@href", "//meta[@name='viewport']/@content",
     "//div[@class='navheader' or @class='related']//a/text()", "//p/text()"],
    ["//h2/text()", "//a[contains(@class, 'ref')]/@href", "//code[contains(@class, 'literal')]/text()", "//dl/dt/@id"],
)  # fmt: skip

Pages = list[tuple[str, bytes]]
Timing = tuple[float, list[Any]]


def load(size: str) -> Pages:
    folder, step = MANUALS[size]
    return [
        (f"https://docs.test/{size}/{path.name}", path.read_bytes()) for path in sorted(folder.glob("*.html"))[::step]
    ]


def timed(work: Callable[[str, bytes], Any], pages: Pages) -> Timing:
    """Microseconds for each page, and the results."""
    results = [work(*page) for page in pages]
    rounds = [[timeit.timeit(partial(work, *page), number=1) for page in pages] for _ in range(3)]
    return sum(map(min, *rounds)) / len(pages) * 1e6, results


def ours(url: str, body: bytes) -> Any:
    from asynccrawl.extract.document import Document

    return Document(url, body, CONTENT_TYPE)


def parsels(url: str, body: bytes) -> Any:
    import parsel

    return parsel.Selector(body=body, encoding="utf-8", type="html")


def fields(parse: Callable[[str, bytes], Any], language: str, url: str, body: bytes) -> list[Any]:
    select = getattr(parse(url, body), language)
    singles, lists = CSS if language == "css" else XPATH
    return [select(query).get() for query in singles] + [select(query).getall() for query in lists]


def compare(job: str, size: str, ours: Callable[[], Timing], theirs: Callable[[], Timing], target: float) -> None:
    # Taking turns keeps a change in the machine's speed from favouring one side.
    turns = [(ours(), theirs()) for _ in range(3)]
    (mine, values), (peer, expected) = (min(side, key=itemgetter(0)) for side in zip(*turns, strict=True))
    same = sum(left == right for left, right in zip(values, expected, strict=True))
    print(
        f"{job:6}{size:6}{mine:7.0f} µs against {peer:7.0f}: {peer / mine:4.1f}x (target {target}x); "
        f"same values on {same} of {len(values)} pages"
    )


def selectors() -> None:
    for language, target in (("css", 2.5), ("xpath", 3)):
        for size in MANUALS:
            mine, peer = (partial(timed, partial(fields, parse, language), load(size)) for parse in (ours, parsels))
            compare(language, size, mine, peer, target)


def links() -> None:
    for size in MANUALS:
        mine = partial(timed, lambda url, body: ours(url, body).links(), load(size))
        compare("links", size, mine, partial(run_scrapy, size), 7)


def run_scrapy(size: str) -> Timing:
    output = subprocess.run([PEERS, __file__, "scrapy", size], capture_output=True, check=True).stdout
    microseconds, found = json.loads(output)
    # Scrapy keeps fragments.
    return microseconds, [list(dict.fromkeys(url.partition("#")[0] for url in urls)) for urls in found]


def scrapy_links(size: str) -> None:
    from scrapy.http import HtmlResponse
    from scrapy.linkextractors import LinkExtractor

    extractor = LinkExtractor(allow_domains=["docs.test"])

    def work(url: str, body: bytes) -> list[str]:
        return [link.url for link in extractor.extract_links(HtmlResponse(url, body=body, encoding="utf-8"))]

    json.dump(timed(work, load(size)), sys.stdout)


def limits() -> None:
    from asynccrawl import MarkupError
    from asynccrawl.extract.limits import suits_lexbor

    def numbered(form: str, size: int = 2_000_000) -> str:
        return "".join(form.format(number) for number in range(size // len(form.format(99_999))))

    shapes = {
        **{f"2 MB of {form}": numbered(form) for form in ("<div>", "<b>", "<b id={}>", "<ul><li>", "<table><td>")},
        **{
            f"2 MB of {form}": numbered(form)
            for form in ("<div><!--</div>-->", "<span></x>", "<html a{}>", "<template>")
        },
        "2 MB of <option>s": "<select>" + numbered("<option selected>x"),
        "2 MB of attributes in one tag": "<p" + numbered(" a{}") + ">",
        "2 MB of tags with 1,000 attributes": numbered("<p" + numbered(" a{}", 7000) + ">"),
        "2 MB of <b>s with 300 attributes": numbered("<b" + numbered(" a{}", 2100) + " z={}>"),
        "<b>s reopened in every block": "<p>" + numbered("<b id={}>", 24_000) + "<p>x" * 15_000,
        "7,900 <div>s cut by </b>s": "<b>" + "<div>" * 7900 + "</b>" * 400_000,
        "14,000 <ul>s, the most that Lexbor gets": "<ul>" * 14_000,
        "10,000 <span>s, then stray end tags": "<span>" * 10_000 + "</x>" * 10_000,
    }
    for name, html in shapes.items():
        outcome = "refused"
        start = time.perf_counter()
        with suppress(MarkupError):
            ours("https://docs.test/", html.encode()).links()
            outcome = "read"
        print(f"{name:42}{outcome:8}{time.perf_counter() - start:5.2f} s")
    for size in MANUALS:
        check = timed(lambda url, body: suits_lexbor(body), load(size))[0]
        whole = timed(lambda url, body: ours(url, body).links(), load(size))[0]
        print(f"The check on {size} pages: {check:.0f} µs of the {whole:.0f} µs that links() takes")


def main() -> None:
    jobs = {"selectors": selectors, "links": links, "limits": limits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=[*jobs, "scrapy"])
    parser.add_argument("size", nargs="?", choices=MANUALS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    # Freeing one large block stops glibc from returning memory after every page, which would slow both sides.
    bytes(16 << 20)
    if arguments.job == "scrapy":
        scrapy_links(arguments.size)
        return
    for job in [jobs[arguments.job]] if arguments.job else jobs.values():
        job()


if __name__ == "__main__":
    main()
