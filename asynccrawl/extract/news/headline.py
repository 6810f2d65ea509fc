"""An article's title, and the lines around it that carry its date and credits."""

import re
import unicodedata
from typing import NamedTuple

from ..selection import Selection
from .declared import Declared, tidy

_HEADINGS = ("h1", "h2, h3, [itemprop~=headline], [class*=title i], [id*=title i], [class*=headline i]")
_SEPARATOR = re.compile(r"(\s+[-–—·•»:/]+\s+|\s*[|｜]\s*|_|--|(?<=[\u4e00-\u9fff])[-–—]|[-–](?=[\u4e00-\u9fff]))")
_NOT_A_LETTER = re.compile(r"[\W_]+")
_SENTENCE_END = re.compile(r"""[。！？!?.]["”’）)]?$""")
_MAX_HEADINGS = 200
_HEADER_LINES = 14
_FOOTER_LINES = 6


class Surroundings(NamedTuple):
    """`header` is the short lines by the title, nearest first; `footer` is those where the body ends."""

    header: list[str]
    lead: str
    footer: list[str]


def letters(text: str) -> str:
    """For comparing texts that differ in case, spacing, quotation marks or Unicode form."""
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", text)).casefold()


def width(text: str) -> int:
    """A length that is fair across scripts: a Chinese character says as much as three letters."""
    return len(text.encode(errors="replace"))


def find_title(page: Selection, declared: Declared) -> str | None:
    """The heading that the page's metadata repeats; failing that, the metadata without the site's name."""
    outlets = {letters(name) for name in declared.outlets()}
    titles = declared.meta("articletitle") + declared.linked("headline") + declared.meta("og:title twitter:title")
    titles += [tidy(page.css("title:not(svg *)::text").get(""))]
    titles = [title for title in titles if letters(title) and letters(title) not in outlets]
    cores = [_without_site(title, outlets) for title in titles]
    known = [(letters(title), width(letters(core))) for title, core in zip(titles, cores, strict=True)]
    main_headings: list[str] = []
    for selector in _HEADINGS:
        headings = [tidy(heading.content()) for heading in page.css(selector)[:_MAX_HEADINGS]]
        headings = [heading for heading in headings if letters(heading) and letters(heading) not in outlets]
        repeated = [
            heading
            for heading in headings
            if any((own := letters(heading)) in title and width(own) > core * 0.6 for title, core in known)
        ]
        if repeated:
            # A heading with the site's name attached loses to one without.
            exact = [heading for heading in repeated if letters(heading) in map(letters, cores)]
            return exact[0] if exact else max(repeated, key=len)
        if selector == "h1":
            main_headings = headings
    # A page may show readers one headline and search engines another.
    if len(set(main_headings)) == 1 and (not cores or width(main_headings[0]) > width(cores[0]) * 0.6):
        return main_headings[0]
    return next(iter(cores + main_headings), None)


def _without_site(title: str, outlets: set[str]) -> str:
    pieces = _SEPARATOR.split(title)
    if len(pieces) > 1 and letters(pieces[0]) in outlets:
        return "".join(pieces[2:])
    if len(pieces) > 1 and letters(pieces[-1]) in outlets and pieces[-2].strip() not in ("_", "|"):
        return "".join(pieces[:-2])
    # Sections and the site's name follow the headline, and are shorter than it.
    longest = max(range(0, len(pieces), 2), key=lambda index: width(pieces[index]) * (1.5 if index == 0 else 1))
    return "".join(pieces[: longest + 1]).strip()


def is_prose(line: str) -> bool:
    return width(line) > 220 or (width(line) > 70 and _SENTENCE_END.search(line) is not None)


def surroundings(page: Selection, title: str | None, body: str | None) -> Surroundings:
    lines = [line for line in map(tidy, page.text().split("\n")) if line]
    keys = list(map(letters, lines))
    paragraphs = [line for line in (body or "").split("\n") if is_prose(line)] or (body or "").split("\n")
    first = _index(keys, letters(paragraphs[0])[:30], 0)
    last = _index(keys, letters(paragraphs[-1])[:30], first or 0)
    own = letters(title or "")
    # The title may stand in a breadcrumb or a sticky bar too: the one nearest above the body is the heading.
    places = [index for index, key in enumerate(keys) if own and key == own]
    places = places or [index for index, key in enumerate(keys) if own and key.startswith(own)]
    above = [index for index in places if first is None or index <= first]
    start = above[-1] if above else next(iter(places), None)
    header = []
    if start is not None:
        end = min(start + 1 + _HEADER_LINES, last if last is not None and last > start else len(lines))
        # A summary may stand between the heading and the byline, so one paragraph does not end the header.
        prose = [index for index in range(start + 1, end) if is_prose(lines[index])]
        header = [lines[start].replace(title or "", "")] if keys[start] != own else []
        header += lines[start + 1 : min([end, *prose[1:2]])] + lines[max(0, start - 2) : start][::-1]
    if first is not None:
        header += lines[max(0, first - 4, (start or 0) + 1) : first][::-1]
    footer = [] if last is None else [lines[last][-60:], *lines[last + 1 : last + 1 + _FOOTER_LINES]]
    return Surroundings([line for line in header if not is_prose(line)], paragraphs[0], footer)


def _index(keys: list[str], start_of_line: str, begin: int) -> int | None:
    found = (index for index in range(begin, len(keys)) if keys[index].startswith(start_of_line))
    return next(found, None) if start_of_line else None
