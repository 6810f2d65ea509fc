import pytest

from asynccrawl import FetchError, Spider
from asynccrawl.extras import require
from tests.support import emit_and_follow, run_python


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("concurrency", 0),
        ("concurrency", "8"),
        ("workers", -1),
        ("queue_size", 0),
        ("max_pages", 1.5),
        ("max_depth", -1),
        ("executor", "processes"),
        ("process_timeout", 0),
        ("site", {"delay": 1}),
        ("sites", {"https://example.org/": None}),
        ("allowed_domains", ["https://example.org"]),
        ("pipelines", ["out.docx"]),
        ("pipelines", [42]),
        ("listeners", [print]),
        ("downloader", object()),
        ("scheduler", "memory"),
        ("follow", "no"),
        ("role", "master"),
        ("seeds", 7),
        ("concurency", 8),
    ],
)
def test_a_wrong_argument_fails_at_once_by_name(argument, value):
    with pytest.raises((TypeError, ValueError), match=argument):
        Spider(emit_and_follow, **{argument: value})


def test_a_seed_without_a_scheme_says_what_is_missing():
    with pytest.raises(ValueError, match=r"'example\.org'.*https://"):
        Spider(emit_and_follow, ["example.org"])


def test_a_processor_that_yields_points_to_emit():
    def parse(page):
        yield {}

    with pytest.raises(TypeError, match=r"page\.emit"):
        Spider(parse)


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r"\[browser\]"):
        require("a_module_that_is_not_there", "browser")


async def test_a_plain_crawl_imports_no_extra(serve, tmp_path):
    source = """
        import sys
        from asynccrawl import Spider
        Spider(lambda page: page.follow(page.links()), sys.argv[1], pipelines="out.jsonl").run_sync()
        print(*{"playwright", "trafilatura", "turbohtml", "sqlalchemy", "pyarrow", "redis", "rich"} & set(sys.modules))
    """
    server = await serve({"/": "<p>tea"})
    assert await run_python(tmp_path, source, server.url()) == (0, "\n", "")


async def test_a_link_fetched_from_a_fetched_page_is_not_the_users_own(serve):
    other = await serve({"/": ""})
    server = await serve({"/": "", "/more": "more"})
    page = await Spider(emit_and_follow).fetch(server.url())
    assert (await page.fetch("/more")).text == "more"
    with pytest.raises(FetchError, match="private"):
        await page.fetch(other.url())
    assert not other.hits
