"""Every page of a manual as Markdown, on all cores.

python examples/manual_to_markdown.py https://example.org/docs/ manual.jsonl
"""

import re
import sys

from asynccrawl import Page, Spider

start, output = sys.argv[1:]
inside_the_manual = "^" + re.escape(start.rpartition("/")[0] + "/")


def parse(page: Page) -> None:
    page.follow(page.links(inside_the_manual))
    if content := page.css("main, [role=main]")[:1] or page.css("body"):
        page.emit({"url": page.url, "title": page.css("title::text").get(), "markdown": content.markdown()})


print(Spider(parse, start, executor="process", pipelines=[output]).run_sync())
