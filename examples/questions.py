"""Questions and their answers, one JSON file each.

python examples/questions.py https://questions.example.org/ answers/
"""

import sys

from asynccrawl import Page, Spider


def parse(page: Page) -> None:
    page.follow(page.links([r"/question/\d+$", r"\?page=\d+$"]))
    title = page.xpath("//h1[has-class('question')]/allText()").get()
    if title:
        page.emit(
            {
                "url": page.url,
                "title": title,
                "question": page.xpath("//div[has-class('question-body')]/tidyText()").get(),
                "answers": page.xpath("//div[has-class('answer')]/tidyText()").getall(),
            }
        )


if __name__ == "__main__":
    start, folder = sys.argv[1:]
    print(Spider(parse, start, pipelines=[f"{folder}/"]).run_sync())
