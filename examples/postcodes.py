"""A tree of postcodes in gb2312: provinces, their districts, and a table of streets for each district.

python examples/postcodes.py https://postcodes.example.org/ postcodes.jsonl
"""

import sys

from asynccrawl import Page, Router, Site, Spider

router = Router()


@router.default
def country(page: Page) -> None:
    for link in page.css("#provinces a"):
        page.follow(link, label="province", extra={"province": link.text()})


@router.label("province")
def province(page: Page) -> None:
    # A higher priority finishes the leaves before more provinces are opened, which keeps the backlog small.
    for link in page.css("#districts a"):
        page.follow(link, label="district", priority=1, extra={**page.extra, "district": link.text()})


@router.label("district")
def district(page: Page) -> None:
    for street, postcode in page.css("table").rows()[1:]:
        page.emit({**page.extra, "street": street, "postcode": postcode})


if __name__ == "__main__":
    start, output = sys.argv[1:]
    print(Spider(router, start, site=Site(charset="gb2312", delay=0.1), pipelines=[output]).run_sync())
