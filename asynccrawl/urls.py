"""URLs as the WHATWG URL Standard reads them.

Apart from `absolute`, the functions here take URLs that it has already normalised, so they can cut strings instead of
parsing again.
"""

import atexit
import re
import threading
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, unquote

import can_ada

from .gil import has_gil

_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUERY_SAFE = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in "\"#'<>")
# The standard encodes queries as UTF-8 on pages in these encodings.
_UTF8_QUERIES = frozenset({"utf-8", "utf-16-le", "utf-16-be", "replacement", "x-user-defined"})
# Under PYTHON_GIL=0, can_ada crashes if two threads make or free its objects at once. So none outlives this lock.
_IN_PLACE_OF_GIL = None if has_gil() else threading.RLock()


def absolute(reference: str, base: str | None = None, encoding: str = "utf-8") -> str | None:
    """The http(s) URL that `reference` names, without its fragment, or None if it names none.

    `encoding` is that of the page that holds the reference: a browser writes the query in it.
    """
    url = resolve(reference, base, encoding)
    return url.partition("#")[0] if url is not None and url.startswith(("http://", "https://")) else None


def resolve(reference: str, base: str | None = None, encoding: str = "utf-8") -> str | None:
    """Like `absolute`, for a URL that is shown and not fetched: any scheme will do, and the fragment stays."""
    if not reference.isascii():
        reference = _SURROGATE.sub("\ufffd", reference)
        if encoding not in _UTF8_QUERIES:
            rest, hash_mark, fragment = reference.partition("#")
            path, mark, query = rest.partition("?")
            query = _NON_ASCII.sub(lambda run: _escape(run[0], encoding), query)
            reference = path + mark + query + hash_mark + fragment
    try:
        if _IN_PLACE_OF_GIL is not None:
            with _IN_PLACE_OF_GIL:
                return (can_ada.parse(reference) if base is None else can_ada.parse(base) + reference).href
        return (can_ada.parse(reference) if base is None else _parsed(base) + reference).href
    except ValueError:
        return None


def output_encoding(encoding: str) -> str:
    """The encoding in which a page in `encoding` writes its queries and forms."""
    return "utf-8" if encoding in _UTF8_QUERIES else encoding


_parsed = lru_cache(maxsize=64)(can_ada.parse)
# can_ada prints a page of warnings for any URL object that is still alive when Python ends.
atexit.register(_parsed.cache_clear)


def _escape(text: str, encoding: str) -> str:
    parts = []
    for piece in re.split(r"(&#\d+;)", text.encode(encoding, "xmlcharrefreplace").decode("latin-1")):
        parts.append(quote(piece, safe="" if piece.startswith("&#") else _QUERY_SAFE, encoding="latin-1"))
    return "".join(parts)


def host_of(url: str) -> str:
    """The host, with its port unless that is the scheme's default."""
    authority = url.split("/", 3)[2]
    return authority.rpartition("@")[2] if "@" in authority else authority


def origin_of(url: str) -> str:
    return ("https://" if url[4] == "s" else "http://") + host_of(url)


def hostname_of(host: str) -> str:
    """A host without its port."""
    return host if host.endswith("]") else host.rpartition(":")[0] or host


def is_ip(hostname: str) -> bool:
    # The standard reads every host that ends in a number as an IPv4 address.
    return hostname.startswith("[") or hostname.rpartition(".")[2].isdigit()


def is_within(hostname: str, domain: str) -> bool:
    return hostname == domain or hostname.endswith("." + domain)


@lru_cache(maxsize=4096)
def domain_of(hostname: str) -> str:
    """The registrable domain (`example.co.uk`), or the name itself if it has none."""
    return hostname if is_ip(hostname) else _public_suffixes().privatesuffix(hostname) or hostname


def is_public_suffix(name: str) -> bool:
    return bool(_public_suffixes().is_public(name))


@cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def split_userinfo(url: str) -> tuple[str, tuple[str, str] | None]:
    """The URL without `user:password@`, and those two."""
    scheme, _, authority, rest = url.split("/", 3)
    userinfo, at, host = authority.rpartition("@")
    if not at:
        return url, None
    # A server parts the two at the first colon, even one that was escaped.
    user, _, password = unquote(userinfo if ":" in userinfo else userinfo + ":").partition(":")
    return f"{scheme}//{host}/{rest}", (user, password)
