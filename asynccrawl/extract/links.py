"""A page's links: found, resolved and filtered."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Literal

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..urls import EDGE_SPACE, absolute, domain_of, host_of, hostname_of
from .patterns import Pattern, compile_regex
from .refresh import META, read_refresh
from .tree import Node, Tree, attributes, lexbor

Patterns = Pattern | Iterable[Pattern]
Scope = Literal["host", "domain", "all"]

_NOT_LINKS = f"frame[src], {META}"
_MAX_REMEMBERED = 65_536
_MAX_REMEMBERED_LENGTH = 400
_remembered = count(1)
# Comparing a tag's number is four times as quick as asking for its name.
_A, _AREA, _BASE = (node.tag_id for node in LexborHTMLParser("<a href><area href><base href>").css("[href]"))


def references(tree: Tree) -> list[str]:
    """Where a page leads: by a refresh, its frames and its links."""
    # An XML page need not be well-formed to say that it has no links.
    root = None if tree.kind == "xml" and b"href" not in tree.markup else tree.root()
    if root is None:
        return []
    hrefs = _hrefs(tree, root)
    if tree.kind == "xml":
        return hrefs
    # A refresh belongs in the head, and a frameset has no links. So an ordinary page is spared a second walk.
    if isinstance(root, LexborNode):
        others: Sequence[Node] = lexbor.engine.find(_NOT_LINKS, (root.parser.head or root) if hrefs else root)
    else:
        others = ((root.select_one("head") or root) if hrefs else root).select(_NOT_LINKS)
    return [*filter(None, map(_target, others)), *hrefs] if others else hrefs


def _target(frame_or_meta: Node) -> str | None:
    given = attributes(frame_or_meta)
    refresh = read_refresh(given.get("content"))
    return refresh.reference if refresh else given.get("src")


def _hrefs(tree: Tree, root: Node) -> list[str]:
    """The `href` of every link. The same pass finds the page's `<base>`."""
    if not isinstance(root, LexborNode):
        query = "//*[local-name() = 'a']/@href" if tree.kind == "xml" else "//a/@href | //area/@href"
        if tree.kind != "xml" and root.select_one("area, base") is None:
            # Few pages have either, and knowing so saves two walks of a large tree.
            query, tree.base = "//a/@href", tree.url
        hrefs: Any = root.xpath(query)
        return list(hrefs)
    found = []
    for node in lexbor.engine.find("[href]", root):
        tag = node.tag_id
        if tag == _A or tag == _AREA:  # noqa: SIM109
            found.append(node.attrs["href"] or "")
        elif tag == _BASE and tree.base is None:
            tree.set_base(node.attrs["href"])
    if tree.base is None:
        tree.base = tree.url
    return found


def resolve_all(references: Sequence[str], base: str, encoding: str) -> list[str | None]:
    """`absolute` for each reference, in order, leaving out those that differ from an earlier one only in the fragment.

    A site's pages share most of their links, so answers are remembered: for the origin if they depend on nothing more,
    and otherwise for the folder.
    """
    for_origin, for_folder = _memories(base.partition("?")[0].rpartition("/")[0], encoding)
    urls: list[str | None] = []
    for reference in {reference.partition("#")[0]: None for reference in references}:
        url = (for_folder.get(reference) or for_origin.get(reference)) if reference else base
        if url is None:
            if reference[-1] <= " ":
                # A space is kept before a fragment and stripped at the end, so here the fragment matters.
                return [absolute(whole, base, encoding) for whole in dict.fromkeys(references)]
            url = absolute(reference, base, encoding)
            if url and len(url) + len(reference) <= _MAX_REMEMBERED_LENGTH and _may_remember(reference):
                (for_origin if reference.startswith(("/", "http://", "https://")) else for_folder)[reference] = url
        urls.append(url)
    return urls


@lru_cache(maxsize=1024)
def _memories(folder: str, encoding: str) -> tuple[dict[str, str], dict[str, str]]:
    return _origin_memory("/".join(folder.split("/", 3)[:3]), encoding), {}


@lru_cache(maxsize=256)
def _origin_memory(origin: str, encoding: str) -> dict[str, str]:
    return {}


def _may_remember(reference: str) -> bool:
    """Not a reference that may have no path (`?page=2`, `http:?page=2`), which needs more than the folder."""
    if next(_remembered) % _MAX_REMEMBERED == 0:
        _memories.cache_clear()
        _origin_memory.cache_clear()
    path = reference.partition("?")[0].rstrip(EDGE_SPACE)
    return path[-1:] not in ("", ":")


def choose(
    urls: Iterable[str | None], allow: Patterns | None, deny: Patterns | None, scope: Scope, site: str
) -> list[str]:
    """The distinct URLs that are in `scope` as seen from the host `site`, match `allow` and do not match `deny`."""
    chosen = list(filter(None, dict.fromkeys(urls)))
    if scope == "host":
        bare = site.removeprefix("www.")
        own = (f"https://{site}/", f"http://{site}/")
        chosen = [
            url for url in chosen if url.startswith(own) or (bare in url and host_of(url).removeprefix("www.") == bare)
        ]
    elif scope == "domain":
        domain = domain_of(hostname_of(site))
        chosen = [url for url in chosen if domain_of(hostname_of(host_of(url))) == domain]
    elif scope != "all":
        raise ValueError(f"scope must be 'host', 'domain' or 'all', not {scope!r}")
    if allow is not None:
        chosen = list(filter(_matcher(allow), chosen))
    if deny is not None:
        denied = _matcher(deny)
        chosen = [url for url in chosen if not denied(url)]
    return chosen


def _matcher(patterns: Patterns) -> Callable[[str], object]:
    if isinstance(patterns, str | re.Pattern):
        return compile_regex(patterns).search
    compiled = [compile_regex(pattern) for pattern in patterns]
    return lambda url: any(pattern.search(url) for pattern in compiled)
