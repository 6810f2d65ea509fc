"""An article's text. trafilatura finds it, once what is known to be something else has been taken away."""

import re

from turbohtml import Document

from ...extras import require
from ..tree import Tree, parse_html
from .credits import is_credit_line
from .headline import letters, width

_TEASER_SHARE = 0.8
_ADDRESS = re.compile(r"://|www\.|@")
# trafilatura's own figure, in characters. Below it, it gives up and returns all the text of the page.
_SHORTEST_BODY = 250


def find_body(tree: Tree, title: str | None) -> str | None:
    trafilatura = require("trafilatura", "articles")
    # A tree of its own, to cut. It also hands trafilatura broken markup as a browser would have mended it.
    document = parse_html(tree.markup, tree.url)
    document.remove('style, svg, script:not([type*="ld+json" i])')
    _remove_teasers(document)
    options = trafilatura.settings.Extractor(fast=True, comments=False)
    if title:
        options.min_extracted_size = _SHORTEST_BODY * len(title) // width(title)
    text: str = trafilatura.extract(document.html, options=options) or ""
    own = letters(title or "") or None
    lines = (line for line in text.split("\n") if line.strip() and letters(line) != own and not is_credit_line(line))
    return "\n".join(lines) or None


def _remove_teasers(document: Document) -> None:
    """A paragraph that is all link advertises another page."""
    for paragraph in document.select("p:has(a[href])"):
        linked = "".join(link.text for link in paragraph.select("a[href]:not([href^='#'])"))
        if len(letters(linked)) > _TEASER_SHARE * len(letters(paragraph.text)) > 0 and not _ADDRESS.search(linked):
            paragraph.extract()
