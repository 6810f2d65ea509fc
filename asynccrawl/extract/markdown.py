"""Elements as Markdown."""

import copy
from functools import cache

import turbohtml

from ..urls import resolve
from .text import UNSEEN, is_hidden, readable
from .tree import Tree

_OPTIONS = turbohtml.Markdown(tables=turbohtml.Markdown.Tables(cell_blocks="text"))
_UNSEEN = ",".join(sorted(UNSEEN))


def to_markdown(tree: Tree, node: turbohtml.Node) -> str:
    if isinstance(node, turbohtml.Document):
        return "" if node.root is None else to_markdown(tree, node.root)
    if not isinstance(node, turbohtml.Element) or tree.kind == "xml":
        return readable(node, xml=tree.kind == "xml")
    # A copy, since the page's own tree must stay as it is for later queries.
    element = copy.deepcopy(node).remove(_UNSEEN)
    for inner in element.select("[hidden], [style]"):
        if is_hidden("hidden" in inner.attrs, inner.attr("style")):
            inner.extract()
    base, encoding = tree.base_url(), tree.encoding
    # An outermost link or emphasis would lose its marks. Wrapping costs a second copy, which `<html>` can spare.
    if element.tag != "html":
        element = turbohtml.Element("div", children=[element])
    element.rewrite_links(cache(lambda link: resolve(link, base, encoding)))
    return element.to_markdown(_OPTIONS).strip("\n")
