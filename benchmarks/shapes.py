"""Items of the shapes that crawls make, for `benchmarks.outputs`. The same each time."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from itertools import count

from asynccrawl import Article

ZONE = timezone(timedelta(hours=8))


def articles(chance: random.Random) -> Iterator[Article]:
    """About 1 kB, mostly Chinese, with two datetimes."""
    words = ["".join(chr(chance.randrange(0x4E00, 0x5E00)) for _ in range(2)) for _ in range(3000)]
    now = datetime.now(UTC)
    for number in count():
        yield Article(
            title="".join(chance.choices(words, k=8)),
            published_at=datetime(2024, 1, 1, tzinfo=ZONE) + timedelta(minutes=number),
            url=f"https://news.example.org/{number}.html",
            author=chance.choice([None, "记者"]),
            source="新闻网",
            body="，".join(chance.choices(words, k=chance.randrange(40, 140))),
            fetched_at=now,
        )


def titles(chance: random.Random) -> Iterator[dict]:
    """A URL and a title."""
    words = _words(chance)
    for number in count():
        yield {"url": f"https://docs.example.org/{number}.html", "title": " ".join(chance.choices(words, k=6))}


def wide(chance: random.Random) -> Iterator[dict]:
    """A URL and 50 short texts, numbers and booleans, of which a tenth are null."""
    words = _words(chance)
    makers = {
        "name": lambda: " ".join(chance.choices(words, k=2)),
        "code": lambda: chance.choice(words),
        "count": lambda: chance.randrange(100_000),
        "price": lambda: chance.randrange(100_000) / 100,
        "has": lambda: chance.random() < 0.5,
    }
    fields = {f"{name}_{number}": make for number in range(10) for name, make in makers.items()}
    for number in count():
        values = {name: None if number and chance.random() < 0.1 else make() for name, make in fields.items()}
        yield {"url": f"https://shop.example.org/{number}", **values}


def nested(chance: random.Random) -> Iterator[dict]:
    """A product with a list of tags, an object and a list of objects."""
    words = _words(chance)
    for number in count():
        yield {
            "url": f"https://shop.example.org/{number}",
            "tags": chance.choices(words, k=5),
            "seller": {"name": chance.choice(words), "place": {"city": chance.choice(words), "zip": number % 9999}},
            "reviews": [
                {
                    "by": chance.choice(words),
                    "stars": chance.randrange(5),
                    "text": " ".join(chance.choices(words, k=12)),
                }
                for _ in range(chance.randrange(2, 9))
            ],
        }


def long_texts(chance: random.Random) -> Iterator[dict]:
    """About 20 kB of paragraphs in Latin letters, with commas, quotes and some typographic marks."""
    words = _words(chance)
    words += [f"{word}," for word in words[:200]] + [f'"{word}"' for word in words[:20]] + ["—", "it’s"]
    for item in titles(chance):
        paragraphs = [" ".join(chance.choices(words, k=80)) for _ in range(chance.randrange(10, 60))]
        yield item | {"text": "\n\n".join(paragraphs)}


def _words(chance: random.Random) -> list[str]:
    return ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randrange(2, 11))) for _ in range(3000)]


# With the number of items in a round.
SHAPES = {
    "article": (articles, 20_000),
    "title": (titles, 100_000),
    "wide": (wide, 20_000),
    "nested": (nested, 20_000),
    "long": (long_texts, 2_000),
}
