"""`crawl` and `run`: from settings to a spider."""

import os
import re
import ssl
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from .. import Page, Site, Spider
from .arguments import Parser
from .running import Run
from .scraper import Scraper
from .seeds import seeds_for
from .settings import GROUPS, SETTINGS, Values, arguments_for, fields_of
from .values import UsageError
from .wording import as_options

_CRAWL = """\
Crawl from each URL, following links on its host, and write an item for each page.
With no fields, an item is the page's URL, status and title.

examples:
  asynccrawl crawl https://example.org/ -o pages.csv
  asynccrawl crawl https://shop.example/ --follow 'page=' --each .product \\
      -f name=h2 -f price:float=.price -f 'link:url=a::attr(href)' -o shop.csv
  asynccrawl crawl https://docs.example/ --sitemap --markdown -o docs.jsonl
  asynccrawl crawl https://news.example/ --article --only /20 --max-depth 1 \\
      --every 10m --state news.db -o news.jsonl --dashboard
  cat urls.txt | asynccrawl crawl --seeds - --no-follow -f heading=h1"""

_RUN = """\
Run a TOML job file, or a Python file that defines a Spider (FILE.py:NAME picks one of several).

A job's keys are the options of 'asynccrawl crawl', and any of those options overrides
its key. ${NAME} is read from the environment. Paths are relative to the file.

  urls = ["https://shop.example/"]
  each = ".product"
  state = "shop.db"
  output = ["shop.csv", "mysql://shop:${DB_PASSWORD}@db/shop?table=products"]

  [fields]
  name = "h2"
  price = { selector = ".price", type = "float" }

examples:
  asynccrawl run shop.toml --max-pages 20
  asynccrawl run shop.toml --role worker
  asynccrawl run spider.py --dashboard"""

_WATCHING = ("dashboard", "messages")


def crawl(argv: Sequence[str]) -> int:
    parser = Parser("crawl", "URL... [options]", _CRAWL)
    parser.positional("urls", "URL", "*")
    parser.groups(GROUPS)
    return run_settings(parser.read(argv))


def run(argv: Sequence[str]) -> int:
    parser = Parser("run", "FILE [options]", _RUN)
    parser.positional("file", "FILE")
    parser.groups([title for title in GROUPS if title not in _WATCHING], listed=False)
    parser.groups(_WATCHING)
    given = parser.read(argv)
    file = given.pop("file")
    if python := re.fullmatch(r"(.+\.py)(?::(\w+))?", file, re.IGNORECASE):
        from .pyfile import spider_in

        for key in given.keys() - {setting.key for title in _WATCHING for setting in GROUPS[title]}:
            raise UsageError(f"{SETTINGS[key].option} is for job files. In {python[1]}, give it to the Spider")
        return Run(spider_in(python[1], python[2]), given, python_file=python[1]).to_the_end()
    if "://" in file:
        raise UsageError("run takes a .toml or .py file. For a URL, use 'asynccrawl crawl'")
    from .jobfile import read_job

    job = read_job(file, role=given.get("role"))
    for one, other in (("overwrite", "append"), ("quiet", "verbose"), ("follow", "no_follow")):
        for typed, overridden in ((one, other), (other, one)):
            if typed in given:
                job.pop(overridden, None)
    tables = {key: job[key] | given[key] for key in given if key in job and SETTINGS[key].shape == "table"}
    return run_settings(job | given | tables, file)


def run_settings(given: Values, job_file: str | None = None) -> int:
    try:
        scraper = scraper_for(given)
        spider = spider_for(given, scraper)
    except (UsageError, ValueError, TypeError) as error:
        raise UsageError((f"{job_file}: " if job_file else "") + as_options(str(error))) from None
    return Run(spider, given, scraper, job_file).to_the_end()


def scraper_for(given: Values) -> Scraper:
    for one, other in (("each", "article"), ("each", "markdown"), ("no_follow", "follow")):
        if given.get(one) and given.get(other):
            raise UsageError(f"{SETTINGS[one].option} and {SETTINGS[other].option} exclude each other")
    if given.get("article"):
        # A missing extra is one error now, rather than one for each page.
        Page.from_html("<p>").article()
    keys = {"follow": "allow", "deny": "deny", "within": "within", "scope": "scope"}
    links = {argument: given[key] for key, argument in keys.items() if given.get(key)}
    stays = given.get("no_follow") or (given.get("sitemap") and not given.get("follow"))
    scraper = Scraper(
        fields=fields_of(given.get("fields", {})),
        links=None if stays else links,
        **{key: given[key] for key in ("each", "article", "markdown", "only") if key in given},
    )
    if "unique" in given and given["unique"] not in (names := scraper.names()):
        raise UsageError(f"--unique must name one of the items' fields ({', '.join(names)}), not {given['unique']!r}")
    return scraper


def spider_for(given: Values, scraper: Scraper) -> Spider:
    if not (given.keys() & {"state", "keep_alive"} or given.get("urls") or given.get("seeds")):
        raise UsageError("There is nothing to crawl. Give a URL, as in 'asynccrawl crawl https://example.org/'")
    site = Site(**arguments_for(Site, given))
    sites = {
        host: _site_for(host, table, site, given.get("urls", [])) for host, table in given.get("sites", {}).items()
    }
    for one in (site, *sites.values()):
        _check_certificates(one)
    options: Values = {"executor": "auto", **arguments_for(Spider, given)}
    return Spider(scraper, seeds_for(given), site=site, sites=sites, **options)


def _check_certificates(site: Site) -> None:
    """A wrong file is one error now, rather than a failure for each seed."""
    if isinstance(site.verify, str) and os.path.isfile(site.verify):
        try:
            ssl.create_default_context(cafile=site.verify)
        except ssl.SSLError:
            raise UsageError(f"{site.verify} holds no PEM certificate, which --ca-file needs") from None
    if isinstance(site.cert, str):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(site.cert, password="")
        except ssl.SSLError:
            raise UsageError(f"{site.cert} holds no PEM certificate with an open key, which --cert needs") from None


def _site_for(host: str, table: Values, site: Site, urls: list[str]) -> Site:
    """A host's table changes the crawl's settings. It keeps their credentials only if they were meant for that host."""
    if any(host.lower() in (parts.hostname, parts.netloc.rpartition("@")[2].lower()) for parts in map(urlsplit, urls)):
        # This refuses credentials for seeds on several hosts.
        Spider(print, urls, site=site)
    else:
        site = site.without_credentials()
    changes = arguments_for(Site, table)
    for name in ("headers", "cookies"):
        changes[name] = {**getattr(site, name), **changes.get(name, {})}
    return replace(site, **changes)
