"""Keeping hostile markup from stalling a parser.

Lexbor's time grows with the square of a page's nesting, and of one element's attributes. turbohtml builds the same
tree, flattens it at a depth of 512 and caps the rest, but holds the GIL. So a page that could be costly is read by
turbohtml alone, and one that is absurdly deep is refused.

Reading every tag would add a third to the cost of parsing. Each check therefore looks at a sample of the page first,
with a low bar, and only a page that clears it is read in full.
"""

import random
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import cache
from operator import itemgetter

from ..redact import redact
from .errors import MarkupError

MAX_OPEN_BLOCKS = 8_000
MAX_OPEN_INLINES = 48_000
FLATTENED_DEPTH = 512

# Each of these budgets is under a second of Lexbor's time.
_MAX_TAGS = 20_000
_MAX_UNCLOSED_TAGS = 14_000
_MAX_REOPENED = 600_000
_MAX_ATTRIBUTES = 16_000

_HARMLESS_SIZE = 10 * 1024
_WINDOW = 96
_SCALE = 16
# Between two windows, so that the halves of two tags never read as one, nor a window's first `/` as an end tag.
_SEAM = b"< "
_STRIDE = _WINDOW * _SCALE
# Drawn anew in each process, so that a page cannot be written to hide between the windows.
_OFFSETS = random.Random().choices(range(_STRIDE - _WINDOW), k=251)
_WINDOWS = [slice(at := index * _STRIDE + offset, at + _WINDOW) for index, offset in enumerate(_OFFSETS)]

_FORMATTING_START = rb"<(b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/]"
_FORMATTING = re.compile(_FORMATTING_START + rb"([^<>]*+)>")
_LONG_FORMATTING = re.compile(_FORMATTING_START + rb"[^>]{64,1024}", re.IGNORECASE)
_ROOT_TAG = re.compile(rb"<(?:html|body)[\s/]", re.IGNORECASE)
_TAG = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<(/?)([a-z][^\s/>]*+)(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+""", re.I | re.DOTALL
)
_SAMPLED_TAG = re.compile(rb"<(/?)([a-z][\w:-]*+)[\s>]", re.IGNORECASE)
_NEVER_NESTED = frozenset(
    b"area base br col embed hr img input link meta param source track wbr "
    b"a body caption colgroup dd dt head html li optgroup option p rp rt tbody td tfoot th thead tr".split()
)
_BLOCKS = frozenset(
    b"address applet article aside blockquote button center details dir div dl fieldset figcaption figure footer "
    b"h1 h2 h3 h4 h5 h6 header hgroup listing main marquee menu nav object ol pre search section summary table "
    b"template ul".split()
)
_BLOCK_WEIGHT = MAX_OPEN_INLINES // MAX_OPEN_BLOCKS
_BLOCK_START = re.compile(rb"<(?:%b)[\s>]" % b"|".join(sorted(_BLOCKS)))


def suits_lexbor(markup: bytes) -> bool:
    """Whether Lexbor will parse this quickly."""
    size = len(markup)
    if size <= _HARMLESS_SIZE:
        return True
    sample = _sample(markup).lower()
    tags = _estimated_tags(sample)
    if tags > _MAX_UNCLOSED_TAGS * 0.7:
        limit = _MAX_TAGS if sample.count(b"</") * _SCALE > tags / 4 else _MAX_UNCLOSED_TAGS
        if tags > limit * 1.4 or (tags > limit * 0.7 and markup.count(b"<") > limit):
            return False
    if tags * tags > 2 * _MAX_REOPENED and _reopens_too_much(markup, sample, tags):
        return False
    return size < 4 * _MAX_ATTRIBUTES or not _attribute_heavy(markup, sample)


def _sample(markup: bytes) -> bytes:
    """Windows on the page."""
    span = _STRIDE * len(_WINDOWS)
    if len(markup) > span:
        return _SEAM.join([_sample(markup[start : start + span]) for start in range(0, len(markup), span)])
    return _SEAM.join(_first_windows(max(2, len(markup) // _STRIDE + 1))(markup))


@cache
def _first_windows(count: int) -> Callable[[bytes], tuple[bytes, ...]]:
    return itemgetter(*_WINDOWS[:count])


def _estimated_tags(sample: bytes) -> int:
    return (sample.count(b"<") - len(sample) // (_WINDOW + len(_SEAM))) * _SCALE


def _reopens_too_much(markup: bytes, sample: bytes, tags: int) -> bool:
    """The parser clones each distinct unclosed `<b ...>` into every later block."""
    # A kind of tag that the sample shows closed is most likely one of a site's few styles, used over and over.
    kinds = Counter(name for name, _ in set(_FORMATTING.findall(sample)))
    distinct = sum(count * (1 if b"</%b>" % name in sample else _SCALE) for name, count in kinds.items())
    if distinct * tags <= _MAX_REOPENED:
        return False
    return len(set(_FORMATTING.findall(markup.lower()))) * markup.count(b"<") > _MAX_REOPENED


def _attribute_heavy(markup: bytes, sample: bytes) -> bool:
    work = formatting = 0
    for start, end in _spans_of_whole_tags(markup):
        if end - start > 8 * _STRIDE:
            work += _separators(markup[start:end]) ** 2
        else:
            work += ((end - start) // 4) ** 2
        # Unclosed formatting tags are compared with each other, so their attributes count as one element's. A tag too
        # long for the sample's windows is likely to be the one that a span starts with.
        if (tag := _LONG_FORMATTING.match(markup, start)) is not None:
            formatting += (end - start) * _separators(tag[0]) // len(tag[0])
    if work + formatting**2 > _MAX_ATTRIBUTES**2:
        return True
    # Every further `<html>` and `<body>` adds its attributes to the first.
    return _ROOT_TAG.search(sample, 8 * _WINDOW) is not None and len(_ROOT_TAG.findall(markup)) > 4


def _separators(span: bytes) -> int:
    """At least as many as the attributes, since no two of those can meet without one of these between them."""
    return len(span) - len(span.translate(None, b" \t\n\f\r/="))


def _spans_of_whole_tags(markup: bytes) -> Iterator[tuple[int, int]]:
    """Cuts the page, every few kilobytes, at places that cannot be inside a tag.

    A `>` ends any open tag unless it is in a quoted value, and then the last such quote before it follows a `=`.
    """
    end = 0
    while (start := markup.find(b"<", end)) >= 0:
        end = markup.rfind(b">", start, start + 4 * _STRIDE) + 1 or start
        searched, double, single = start, False, False
        while True:
            double = _in_quotes(markup, b'"', searched, end, double)
            single = _in_quotes(markup, b"'", searched, end, single)
            if end > start and not double and not single:
                break
            searched, end = end, markup.find(b">", end + _WINDOW) + 1
            if not end:
                yield start, len(markup)
                return
        yield start, end


def _in_quotes(markup: bytes, quote: bytes, start: int, end: int, before: bool) -> bool:
    at = markup.rfind(quote, start, end)
    return before if at < 0 else markup[at - 1] in b"= \t\n\f\r"


def check_nesting(markup: bytes, url: str) -> None:
    """Refuse a page that even a flattening parser would be slow on."""
    if len(markup) <= _HARMLESS_SIZE or not _may_nest_deeply(_sample(markup).lower()):
        return
    # Counting tags overstates the depth, since `</td>` also closes what its cell left open. So a parser decides.
    if any(_ends_flattened(markup[:end]) for end in _overflows(_TAG, markup, MAX_OPEN_INLINES)):
        raise MarkupError(
            f"{redact(url)} was not parsed: it nests more than {MAX_OPEN_BLOCKS:,} blocks or {MAX_OPEN_INLINES:,} "
            "inline elements inside each other. page.text and page.regex() can still read it."
        )


def _may_nest_deeply(sample: bytes) -> bool:
    tags, bar = _estimated_tags(sample), MAX_OPEN_INLINES // _SCALE // 2
    if tags < MAX_OPEN_BLOCKS * 0.7:
        return False
    # Most large pages would stay under the bar even if they closed nothing, which is quicker to count.
    most = tags // _SCALE + 1 - sample.count(b"</") + (_BLOCK_WEIGHT - 1) * len(_BLOCK_START.findall(sample))
    return most > bar and next(_overflows(_SAMPLED_TAG, sample, bar), None) is not None


def _overflows(tags: re.Pattern[bytes], markup: bytes, limit: int) -> Iterator[int]:
    """Where the weight of the unclosed tags passes `limit`, then twice that, and so on."""
    unclosed: Counter[bytes] = Counter()
    total = 0
    for tag in tags.finditer(markup):
        name = (tag[2] or b"").lower()
        if not name or name in _NEVER_NESTED or (tag[1] and not unclosed[name]):
            continue
        step = -1 if tag[1] else 1
        unclosed[name] += step
        total += step * _BLOCK_WEIGHT if name in _BLOCKS else step
        if total > limit:
            yield tag.start()
            limit *= 2


def _ends_flattened(markup: bytes) -> bool:
    import turbohtml

    document = turbohtml.parse(markup.decode(errors="replace"), positions=False)
    # Two, since the very last may be the `<body>` that the end of the input implies.
    last = deque(document.iter_elements(), maxlen=2)
    return any(len(list(element.ancestors)) >= FLATTENED_DEPTH - 8 for element in last)
