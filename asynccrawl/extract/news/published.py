"""When an article was first published."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ..dates import Found, find_dates
from ..selection import Selection
from .declared import Declared
from .headline import Surroundings

_METAS = (
    "article:published_time og:article:published_time og:published_time datepublished article:published "
    "article.published published_time pubdate publishdate publish_date publish-date pub_date publication_date "
    "firstpublishedtime og:release_date parsely-pub-date sailthru.date dc.date.issued dcterms.issued "
    "citation_publication_date citation_date"
)
_VAGUE_METAS = "dc.date dcterms.date dcterms.created date datecreated"
_MARKED = "[itemprop~=datePublished], time[pubdate], .published, .dt-published"
_OTHER_EVENT = re.compile(r"(?:updated|modified|edited|today is|更新|修改|今天是|今日)[^\d]{0,16}$", re.IGNORECASE)
_LABEL = re.compile(r"(?:published|posted|发布|發[布佈]|发表|发稿|时间|日期)[^\d]{0,16}$", re.IGNORECASE)
_IN_URL = re.compile(r"(?<![\da-f])((?:19|20)\d\d)[-/]?([01]\d)[-/]?([0-3]\d)(?=[-/_.]|$)")
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3})?")
_EARLIEST_YEAR = 1800


def find_published(page: Selection, declared: Declared, around: Surroundings, url: str) -> datetime | None:
    """The best-attested date. Another mention of the same date may add the time of day or the offset."""
    dates = [found for found in _mentions(page, declared, around) if found.value and found.value.year > _EARLIEST_YEAR]
    if not dates:
        in_url = _IN_URL.search(url.partition("?")[0].split("/", 3)[3])
        return next((found.value for found in find_dates("-".join(in_url.groups()))), None) if in_url else None
    best, timed = dates[0].value, dates[0].has_time
    for other, has_time, _ in dates[1:]:
        assert best is not None and other is not None
        if has_time and not timed and other.date() == best.date():
            best, timed = other, True
        elif (
            timed and other.tzinfo and not best.tzinfo and abs(other.replace(tzinfo=None) - best) < timedelta(minutes=1)
        ):
            best = other
    return best


def _mentions(page: Selection, declared: Declared, around: Surroundings) -> Iterator[Found]:
    for text in declared.linked("datePublished") + declared.meta(_METAS):
        yield from _read(text)
    yield from _in_elements(page.css(_MARKED)[:1])
    # A `<time>` counts only if it is by the title: the rest belong to comments and to other stories.
    for element in page.css("time[datetime]")[:20]:
        shown = " ".join(element.content().split())
        line = next((line for line in around.header if shown and shown in line), None)
        if line is not None and not _OTHER_EVENT.search(line.partition(shown)[0] + re.split(r"\d", shown)[0]):
            yield from _in_elements(element)
    for line in around.header:
        yield from (found for found in find_dates(line) if not _OTHER_EVENT.search(line, 0, found.start))
    for text in declared.linked("dateCreated") + declared.meta(_VAGUE_METAS):
        yield from _read(text)
    for line in around.footer:
        yield from (found for found in find_dates(line) if _LABEL.search(line, 0, found.start))
    # A page that says only when it was updated has no better date.
    for line in around.header:
        yield from (found for found in find_dates(line) if not re.search("今天是|(?i:today is)", line))


def _in_elements(elements: Selection) -> Iterator[Found]:
    for element in elements:
        attributes = element.attrib
        for text in (*map(attributes.get, ("datetime", "content", "title")), element.content()[:100]):
            yield from _read(text or "")


def _read(text: str) -> list[Found]:
    if unix := _UNIX_TIME.fullmatch(text):
        return [Found(datetime.fromtimestamp(int(unix[1]), UTC), True, 0)]
    return find_dates(text)[:1]
