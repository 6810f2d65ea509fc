"""The names that the manual's fragments take for granted. It is imported only by the scripts that run them."""

import os

from asynccrawl import Drop, Spider

SITE = os.environ["SITE"]
seeds = [SITE]
password = token = "secret"
reports, emitted = [], []

_spiders = []
_enough = None


def parse(page):
    page.emit({"url": page.url, "title": page.css("title::text").get()})
    page.follow(page.links())


def clean(item):
    if not item["title"]:
        raise Drop


def stop_after(items):
    """For crawls that would never end."""
    global _enough
    _enough = items


class _Watch:
    def __init__(self, spider):
        self._spider = spider

    def on_success(self, success):
        emitted.extend([success.url] * success.items)
        if _enough and len(set(emitted)) >= _enough:
            self._spider.stop()

    def on_end(self, report):
        reports.append(report)


def _watched(spider, *arguments, make=Spider.__init__, **options):
    make(spider, *arguments, **options)
    spider.listen(_Watch(spider))
    _spiders.append(spider)


Spider.__init__ = _watched


def finish():
    """Run each spider that was only made. Every crawl must have got pages, and failed none."""
    for spider in _spiders:
        if spider.status == "new":
            spider.run_sync()
    assert len(reports) >= len(_spiders)
    assert all(report.pages and not report.failed for report in reports), "\n".join(map(str, reports))
