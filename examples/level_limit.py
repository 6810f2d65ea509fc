"""A policy of your own: a Scheduler that goes deep only where it is worth it. For one plain limit, use max_depth=.

python examples/level_limit.py https://example.org/
"""

import sys

from asynccrawl import Page, Request, Scheduler, Spider


class LevelLimit(Scheduler):
    def push(self, request: Request) -> None:
        if request.depth <= (3 if "/docs/" in request.url else 1):
            super().push(request)


def parse(page: Page) -> None:
    page.emit({"url": page.url, "level": page.request.depth})
    page.follow(page.links())


if __name__ == "__main__":
    print(Spider(parse, sys.argv[1], scheduler=LevelLimit()).run_sync(), file=sys.stderr)
