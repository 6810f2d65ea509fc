"""A page's links: found, resolved and filtered."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Literal

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..urls import absolute, domain_of, host_of, hostname_of
from .patterns import Pattern, compile_regex
from .refresh import META, read_refresh
from .tree import Node, Tree, attributes, lexbor

Patterns = Pattern | Iterable[Pattern]
Scope = Literal["host", "domain", "all"]
Wanted = Callable[[str], object]
Memory = dict[str, str | None]

_NOT_LINKS = f"frame[src], {META}"
_MAX_REMEMBERED = 65_536
_MAX_REMEMBERED_LENGTH = 400
_remembered = count(1)
# Comparing a tag's number is four times as quick as asking for its name.
_A, _AREA, _BASE = (node.tag_id for node in LexborHTMLParser("<a href><area href><base href>").css("[href]"))
_LINKS = frozenset({_A, _AREA})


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
        if tree.kind != "xml" and next(root.iter_elements(("area", "base")), None) is None:
            # Few pages have either, and knowing so saves two walks of a large tree.
            query, tree.base = "//a/@href", tree.url
        hrefs: Any = root.xpath(query)
        return list(hrefs)
    found = []
    for node in lexbor.engine.find("[href]", root):
        try:
            if node.tag_id in _LINKS:
                found.append(node.attrs["href"] or "")
            elif node.tag_id == _BASE and tree.base is None:
                tree.set_base(node.attrs["href"])
        except KeyError:
            # Lexbor's `[href]` also matches an SVG's `xlink:href`.
            continue
    if tree.base is None:
        tree.base = tree.url
    return found


def resolve_all(references: Sequence[str], base: str, encoding: str, wanted: Wanted | None = None) -> list[str | None]:
    """`absolute` for each reference, in order, leaving out those that differ from an earlier one only in the fragment.

    A URL that is not `wanted` gives None too. A site's pages share most of their links, so answers are remembered: for
    the origin if they depend on nothing more, and otherwise for the folder.
    """
    for_origin, for_folder = _memories(base.partition("?")[0].rpartition("/")[0], encoding, wanted)
    urls: list[str | None] = []
    for reference in {reference.partition("#")[0]: None for reference in references}:
        if reference in for_folder:
            urls.append(for_folder[reference])
        elif reference in for_origin:
            urls.append(for_origin[reference])
        elif not reference:
            urls.append(base if wanted is None or wanted(base) else None)
        elif reference[-1] <= " ":
            # A space is kept before a fragment and stripped at the end, so here the fragment matters.
            urls = [absolute(whole, base, encoding) for whole in dict.fromkeys(references)]
            return [url if url and (wanted is None or wanted(url)) else None for url in urls]
        else:
            url = absolute(reference, base, encoding)
            urls.append(url := url if url and (wanted is None or wanted(url)) else None)
            # One that may have no path (`?page=2`, `http:?page=2`) needs more than the folder.
            last = reference.partition("?")[0][-1:]
            if last > " " and last != ":" and len(reference) + len(url or "") <= _MAX_REMEMBERED_LENGTH:
                (for_origin if reference.startswith(("/", "http://", "https://")) else for_folder)[reference] = url
                if next(_remembered) % _MAX_REMEMBERED == 0:
                    _memories.cache_clear()
                    _origin_memory.cache_clear()
    return urls


@lru_cache(maxsize=1024)
def _memories(folder: str, encoding: str, wanted: Wanted | None) -> tuple[Memory, Memory]:
    return _origin_memory("/".join(folder.split("/", 3)[:3]), encoding, wanted), {}


@lru_cache(maxsize=256)
def _origin_memory(origin: str, encoding: str, wanted: Wanted | None) -> Memory:
    return {}


def choice(allow: Patterns | None, deny: Patterns | None, scope: Scope, site: str) -> Wanted:
    """A test for URLs that are in `scope` as seen from the host `site`, match `allow` and do not match `deny`."""
    return _choice(_hashable(allow), _hashable(deny), scope, site)


def _hashable(patterns: Patterns | None) -> tuple[Pattern, ...] | None:
    if patterns is None:
        return None
    return (patterns,) if isinstance(patterns, (str, re.Pattern)) else tuple(patterns)


@lru_cache(maxsize=256)
def _choice(allow: tuple[Pattern, ...] | None, deny: tuple[Pattern, ...] | None, scope: Scope, site: str) -> Wanted:
    """The same arguments give the same function, under which its answers are remembered."""
    if scope not in ("host", "domain", "all"):
        raise ValueError(f"scope must be 'host', 'domain' or 'all', not {scope!r}")
    allowed, denied = _matcher(allow), _matcher(deny)
    own, bare = (f"https://{site}/", f"http://{site}/"), site.removeprefix("www.")
    domain = domain_of(hostname_of(site)) if scope == "domain" else None

    def wanted(url: str) -> object:
        if scope != "all" and not url.startswith(own):
            host = host_of(url)
            if host.removeprefix("www.") != bare if domain is None else domain_of(hostname_of(host)) != domain:
                return False
        return (allowed is None or allowed(url)) and not (denied and denied(url))

    return wanted


def _matcher(patterns: tuple[Pattern, ...] | None) -> Wanted | None:
    if patterns is None:
        return None
    searches = [compile_regex(pattern).search for pattern in patterns]
    return searches[0] if len(searches) == 1 else lambda url: any(search(url) for search in searches)
