"""Arguments in, exit code out."""

import argparse
import os
import sys
from collections.abc import Sequence

from .. import Page, Report, __version__

OK, SOME_FAILED, WRONG_USAGE, NOTHING_CRAWLED, INTERRUPTED = 0, 1, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        report: Report = arguments.command(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OK
    except FileExistsError as error:
        print(f"asynccrawl: {str(error).partition('. Pass')[0]}. Pass --overwrite or --append", file=sys.stderr)
        return WRONG_USAGE
    except (ValueError, OSError) as error:
        print(f"asynccrawl: {error}", file=sys.stderr)
        return WRONG_USAGE
    print(report, file=sys.stderr)
    return OK if report.ok else SOME_FAILED if report.pages else NOTHING_CRAWLED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="asynccrawl", description="A fast web crawler that never loses a page.")
    parser.add_argument("--version", action="version", version=f"asynccrawl {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help="crawl a small bundled site on loopback").set_defaults(command=_demo)
    crawl = commands.add_parser("crawl", help="crawl a site, and write each page's URL, status and title")
    crawl.add_argument("urls", nargs="+", metavar="URL")
    crawl.add_argument("-o", "--output", action="append", default=[], metavar="FILE", help="default: standard output")
    crawl.add_argument("--max-pages", type=int, metavar="N")
    crawl.add_argument("--max-depth", type=int, metavar="N")
    existing = crawl.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace an output file that exists")
    existing.add_argument("--append", action="store_true", help="add to an output file that exists")
    crawl.set_defaults(command=_crawl)
    return parser


def _describe(page: Page) -> None:
    page.emit({"url": page.url, "status": page.status, "title": page.css("title::text").get()})
    page.follow(page.links())


def _crawl(arguments: argparse.Namespace) -> Report:
    from .. import Spider

    return Spider(
        _describe,
        arguments.urls,
        pipelines=arguments.output,
        max_pages=arguments.max_pages,
        max_depth=arguments.max_depth,
        overwrite=arguments.overwrite,
        append=arguments.append,
    ).run_sync()


def _demo(arguments: argparse.Namespace) -> Report:
    from .demo import run_demo

    return run_demo()
