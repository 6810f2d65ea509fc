"""An article's text. trafilatura finds it, once what is known to be something else has been taken away."""

import re
import warnings
from itertools import groupby

from turbohtml import Document

from ...extras import require
from ..text import readable
from ..tree import Tree, parse_html
from .credits import is_credit_line
from .declared import tidy
from .headline import is_prose, letters, width

_TEASER_SHARE = 0.8
_MAX_ATTRIBUTES = 256
_MENU_SHARE = 0.3
_ADDRESS = re.compile(r"://|www\.|@")
# trafilatura's own figure, in characters. Below it, it gives up and returns all the text of the page.
_SHORTEST_BODY = 250

# Importing trafilatura prints this, in each worker process too. It downloads nothing for us.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")


def find_body(tree: Tree, title: str | None) -> str | None:
    trafilatura = require("trafilatura", "articles")
    # A tree of its own, to cut. It also hands trafilatura broken markup as a browser would have mended it.
    document = parse_html(tree.markup, tree.url)
    document.remove('style, svg, script:not([type*="ld+json" i])')
    if tree.fast is None:
        _unwrap_attribute_floods(document)
    _remove_teasers(document)
    options = trafilatura.settings.Extractor(fast=True, comments=False)
    if title:
        options.min_extracted_size = _SHORTEST_BODY * len(title) // width(title)
    text: str = trafilatura.extract(document.html, options=options) or ""
    lines = [line for line in text.split("\n") if line.strip()]
    links = {tidy(link.text) for link in document.select("a[href]")}
    if not lines or sum(tidy(line) in links for line in lines) > max(3, _MENU_SHARE * len(lines)):
        lines = _longest_run_of_prose(readable(document).split("\n"), links) or lines
    own = letters(title or "") or None
    return "\n".join(line for line in lines if letters(line) != own and not is_credit_line(line)) or None


def _longest_run_of_prose(lines: list[str], links: set[str]) -> list[str]:
    """For when trafilatura found no article and gave the menus too, as with short pages and text outside `<p>`."""
    runs = [list(run) for is_link, run in groupby(filter(None, lines), lambda line: tidy(line) in links) if not is_link]
    run = max(runs, key=lambda run: sum(map(width, filter(is_prose, run))), default=[])
    prose = [index for index, line in enumerate(run) if is_prose(line)]
    return run[prose[0] : prose[-1] + 1] if prose else []


def _unwrap_attribute_floods(document: Document) -> None:
    """trafilatura's parser, like Lexbor, takes quadratic time over one element's attributes."""
    for element in list(document.iter_elements()):
        if len(element.attrs) > _MAX_ATTRIBUTES:
            element.unwrap()


def _remove_teasers(document: Document) -> None:
    """A paragraph that is all link advertises another page."""
    for paragraph in document.select("p:has(a[href])"):
        linked = "".join(link.text for link in paragraph.select("a[href]:not([href^='#'])"))
        if len(letters(linked)) > _TEASER_SHARE * len(letters(paragraph.text)) > 0 and not _ADDRESS.search(linked):
            paragraph.extract()
