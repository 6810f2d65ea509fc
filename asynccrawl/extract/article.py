"""A news page's article."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(slots=True)
class Article:
    """A field that the page does not have is None.

    `published_at` has a time zone only if the page gives one, and is at midnight if the page gives only a day.
    `source` is the outlet that the page credits, or else its own publisher.
    """

    title: str | None
    published_at: datetime | None
    url: str
    author: str | None
    source: str | None
    body: str | None
    fetched_at: datetime
