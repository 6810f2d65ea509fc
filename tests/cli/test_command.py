import csv
import json
import re
import sqlite3
from contextlib import closing
from importlib.util import find_spec

import pytest
from aiohttp import web

from tests.support import free_port, links, need, run_python


async def test_the_demo_shows_items_and_a_summary(command):
    ran = await command("demo")
    assert (ran.code, len(ran.items)) == (0, 8)
    assert "12 pages, 8 items, 0 failed" in ran.err
    assert "1  forbidden by robots.txt" in ran.err


async def test_with_no_fields_an_item_is_url_status_and_title(command, shop):
    ran = await command("crawl", shop.url())
    assert (ran.code, ran.paths) == (0, ["/", "/about", "/tea/1", "/tea/2"])
    assert ran.items[0] == {"url": shop.url(), "status": 200, "title": "Tea shop"}
    assert "\x1b" not in ran.err and "\r" not in ran.err


async def test_an_output_is_not_replaced_unasked_and_the_error_names_options(command, shop, tmp_path):
    ran = await command("crawl", shop.url(), "-o", "out.jsonl")
    assert (ran.code, ran.out, "Saved to out.jsonl" in ran.err) == (0, "", True)
    written = (tmp_path / "out.jsonl").read_text()
    ran = await command("crawl", shop.url(), "-o", "out.jsonl")
    assert (ran.code, (tmp_path / "out.jsonl").read_text()) == (2, written)
    assert re.findall(r"--\w+|\w+=", ran.err) == ["--overwrite", "--append", "--state"]
    await command("crawl", shop.url(), "-o", "out.jsonl", "--append")
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 8


async def test_every_output_gets_every_item(command, shop, tmp_path):
    outputs = ["a.csv", "a.json", "sqlite:///a.db?table=pages", "-"]
    ran = await command("crawl", shop.url(), *(f"--output={output}" for output in outputs))
    assert json.loads((tmp_path / "a.json").read_text()) == ran.items
    titles = [item["title"] for item in ran.items]
    assert [row["title"] for row in csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())] == titles
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        assert sorted(title for (title,) in db.execute("SELECT title FROM pages")) == sorted(titles)


async def test_each_match_is_an_item_with_fields_by_css_xpath_and_regex(command, shop):
    fields = ["name=h2", "price:float=.price", "link:url=a::attr(href)", "tags[]=.//i", "the id=regex:/tea/(\\d)"]
    fields.append("class:int=count(.//i)")
    ran = await command("crawl", shop.url(), "--each", ".p", *(f"--field={field}" for field in fields))
    assert [list(item.values()) for item in ran.items] == [
        [shop.url(), "Sencha 煎茶", 9.8, shop.url("/tea/1"), ["green", "steamed"], "1", 2],
        [shop.url(), "Assam", None, shop.url("/tea/2"), [], "2", 0],
    ]
    assert list(ran.items[0]) == ["url", "name", "price", "link", "tags", "the id", "class"]
    assert "Never matched" not in ran.err


@pytest.mark.parametrize("executor", ["auto", "process"])
async def test_the_summary_names_a_field_that_never_matched(command, shop, executor):
    ran = await command("crawl", shop.url(), "-f", "name=h1", "-f", "cost=.cost", "--executor", executor)
    assert ran.paths == ["/about", "/tea/1", "/tea/2"]
    assert re.search(r"Never matched\n  cost  \.cost\n\nTo try selectors: asynccrawl shell http", ran.err)


async def test_fields_are_not_blamed_when_each_never_matched(command, shop):
    ran = await command("crawl", shop.url(), "--each", ".card", "-f", "name=h2")
    assert "Never matched\n  --each  .card\n\n" in ran.err


@pytest.mark.parametrize(
    ("options", "fetched", "items"),
    [
        (["--follow", "/tea/", "--deny", "2$"], ["/", "/tea/1"], None),
        (["--within", "nav"], ["/", "/about"], None),
        (["--no-follow"], ["/"], None),
        (["--max-depth", "0"], ["/"], None),
        (["--max-pages", "1"], ["/"], None),
        (["--only", "/tea/"], ["/", "/about", "/tea/1", "/tea/2"], ["/tea/1", "/tea/2"]),
    ],
)
async def test_options_choose_the_pages(command, shop, options, fetched, items):
    ran = await command("crawl", *options, shop.url())
    assert (ran.code, sorted(shop.paths), ran.paths) == (0, fetched, items or fetched)


async def test_values_that_cannot_be_converted_are_one_cause_with_advice(command, serve):
    server = await serve({"/a": "<p>1,234", "/b": "<p>5,678"})
    ran = await command("crawl", server.url("/a"), server.url("/b"), "-f", "price:float=p", "--quiet")
    assert re.search(r"  2  FieldError: field.price .* as float: .* with a job file's decimal key\n", ran.err)


async def test_markdown(command, shop):
    ran = await command("crawl", shop.url("/tea/1"), "--markdown")
    assert ran.items[0]["title"] == "Sencha"
    assert ran.items[0]["markdown"].strip() == "# Sencha\n\nA **green** tea."


async def test_article(command, serve):
    need(find_spec("trafilatura"), "trafilatura")
    body = "<p>The harvest came early this year, and growers in the hills say that the leaves are fine.</p>" * 6
    head = '<title>Early harvest</title><meta name=author content="Desk"><meta name=date content="2024-06-28">'
    server = await serve({"/": f"{head}<article><h1>Early harvest</h1>{body}</article><i>tea</i>"})
    [item] = (await command("crawl", server.url(), "--article", "-f", "tag=i")).items
    assert (item["title"], item["published_at"][:10], item["tag"]) == ("Early harvest", "2024-06-28", "tea")
    assert item["body"].startswith("The harvest came early")


async def test_seeds_come_from_arguments_a_file_and_standard_input_together(command, shop, tmp_path):
    (tmp_path / "seeds.csv").write_text(f"name;url\r\nx;{shop.url('/tea/1')}\r\n", "utf-8-sig")
    options = ["--seeds", "seeds.csv", "--seeds", "-", "--no-follow"]
    ran = await command("crawl", shop.url(), *options, typed=shop.url("/tea/2") + "\n")
    assert (ran.code, ran.paths) == (0, ["/", "/tea/1", "/tea/2"])


async def test_a_sitemap_gives_its_pages_and_obeys_since_and_deny(command, shop):
    dates = {"/": "2024-06-01", "/tea/1": "2020-01-01", "/tea/2": "2024-06-01"}
    listed = "".join(f"<url><loc>{shop.url(path)}</loc><lastmod>{day}</lastmod></url>" for path, day in dates.items())
    shop.routes["/sitemap.xml"] = f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{listed}</urlset>'
    assert (await command("crawl", "--sitemap", shop.url())).paths == ["/", "/tea/1", "/tea/2"]
    assert (await command("crawl", "--sitemap", shop.url(), "--since", "2024-01-01", "--deny", "/2")).paths == ["/"]


async def test_every_fetches_the_seed_again_and_its_links_once(command, serve):
    server = await serve({"/": links("/a"), "/a": links()})
    ran = await command("crawl", server.url(), "--every", "50ms", "--max-pages", "4")
    assert (ran.code, ran.paths) == (0, ["/", "/", "/", "/a"])


async def test_request_options_reach_the_server(command, serve):
    server = await serve({"/robots.txt": "User-agent: *\nDisallow: /", "/": links("/a"), "/a": 404})
    options = ["-H", "X-Key: a:b", "--cookie", "a=1; b=2", "--auth", "u:p", "--user-agent", "mine", "--no-robots"]
    ran = await command("crawl", server.url(), *options, "--accept-status", "404", "--delay", "200ms")
    assert [item["status"] for item in ran.items] == [200, 404]
    first, second = server.hits
    sent = [first.headers[name] for name in ("X-Key", "Cookie", "Authorization", "User-Agent")]
    assert sent == ["a:b", "a=1; b=2", "Basic dTpw", "mine"]
    assert second.at - first.at > 0.1


async def test_a_thousand_failures_are_summed_up_and_all_reach_the_log_file(command, serve, tmp_path):
    server = await serve({"/": links("/gone", *(f"/{n}" for n in range(1000))), "/gone": 410, "*": 404})
    ran = await command("crawl", server.url(), "--log-file", "crawl.log")
    assert (ran.code, len(ran.err.splitlines()) < 20) == (1, True)
    assert re.search(r"Failed\n  1,000  HTTP 404.*\n +such as http.*\n      1  HTTP 410", ran.err)
    assert (tmp_path / "crawl.log").read_text().count("WARNING Failed: ") == 1001


async def test_quiet_says_nothing_and_verbose_names_each_page(command, serve):
    server = await serve({"/": links("/gone")})
    quiet = await command("crawl", server.url(), "-q")
    assert (quiet.code, quiet.err, len(quiet.items)) == (1, "", 1)
    assert f"200 {server.url()} (1 item)" in (await command("crawl", server.url(), "--verbose")).err


async def test_nothing_crawled_has_its_own_exit_code_and_says_why(command, serve):
    server = await serve({"/robots.txt": lambda request: web.Response(text="User-agent: *\nDisallow: /no")})
    forbidden = await command("crawl", server.url("/no"))
    assert (forbidden.code, "--no-robots ignores" in forbidden.err, "Crawled nothing" in forbidden.err) == (
        3,
        True,
        True,
    )
    assert (await command("crawl", server.url("/missing"))).code == 3
    down = await command("crawl", f"http://127.0.0.1:{free_port()}/", "--retries", "0")
    assert (down.code, "cannot connect" in down.err) == (3, True)


async def test_a_finished_state_says_how_to_start_again(command, shop):
    arguments = ("crawl", shop.url(), "--state", "crawl.db")
    await command(*arguments)
    again = await command(*arguments)
    assert (again.code, again.items, "To start again, pass --fresh" in again.err) == (0, [], True)
    assert len((await command(*arguments, "--fresh")).items) == 4


async def test_an_output_that_breaks_is_neither_success_nor_wrong_usage(command, shop):
    with open("/dev/full", "w") as full:
        ran = await command("crawl", shop.url(), stdout=full)
    assert (ran.code, "No space left on device" in ran.err) == (4, True)


async def test_a_small_crawl_loads_nothing_that_it_does_not_use(shop, tmp_path):
    script = "import sys; from asynccrawl.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    _, out, _ = await run_python(tmp_path, script, "crawl", shop.url(), "-o", "out.jsonl")
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 4
    assert not {"aiohttp.web", "cloudpickle", "sqlite3", "tomllib", "turbohtml", "difflib"} & set(out.split())


@pytest.mark.parametrize("executor", ["thread", "process"])
async def test_a_page_with_a_value_that_cannot_be_converted_fails_and_still_gives_its_links(command, serve, executor):
    server = await serve({"/": "<p>Call us</p><a href=/a></a>", "/a": "<p>7"})
    ran = await command("crawl", server.url(), "-f", "n:int=p", "--state", "s.db", "--executor", executor)
    assert (ran.code, ran.items) == (1, [{"url": server.url("/a"), "n": 7}])
    assert f"{server.url()}\tFieldError: field.n" in (await command("failures", "s.db")).out


async def test_pages_that_all_fail_to_convert_do_not_run_past_the_page_limit(command, serve):
    server = await serve({f"/{n}": f"<p>Call us</p><a href=/{n + 1}></a>" for n in range(30)})
    ran = await command("crawl", server.url("/0"), "-f", "n:int=p", "--max-pages", "3")
    assert (ran.code, server.paths) == (3, ["/0", "/1", "/2", "/3"])


async def test_any_name_can_be_a_field(command, shop):
    names = ["a b", "number_1", "__dict__", "_id", "class"]
    ran = await command("fetch", shop.url("/tea/2"), *(f"--field={name}=h1" for name in names))
    assert ran.items == [{"url": shop.url("/tea/2")} | dict.fromkeys(names, "Assam")]


async def test_the_file_of_seeds_is_refused_as_an_output(command, shop, tmp_path):
    (tmp_path / "list.csv").write_text(text := f"url,note\n{shop.url()},mine\n")
    ran = await command("crawl", "--seeds", "list.csv", "-o", "./list.csv", "--overwrite")
    assert (ran.code, "holds the seeds" in ran.err, (tmp_path / "list.csv").read_text()) == (2, True, text)


async def test_a_bad_line_of_seeds_does_not_send_people_to_an_empty_list_of_failures(command, shop):
    ran = await command("crawl", "--seeds", "-", "--state", "s.db", typed=f"nope\n{shop.url('/about')}\n")
    assert (ran.code, "line 1" in ran.err, "asynccrawl failures" in ran.err) == (1, True, False)


async def test_articles_come_with_no_warning_from_a_library(command, shop):
    ran = await command("fetch", shop.url("/tea/1"), "--article", "--quiet")
    assert (ran.code, ran.err) == (0, "")


async def test_a_period_too_long_to_read_back_is_refused(command, shop):
    ran = await command("add", "s.db", "--create", shop.url(), "--every", "9999999d")
    assert (ran.code, "at most 100 years" in ran.err) == (2, True)


@pytest.mark.parametrize("option", ["--ca-file", "--cert"])
async def test_a_file_that_is_no_certificate_is_wrong_usage(command, shop, tmp_path, option):
    (tmp_path / "notes.txt").write_text("notes")
    ran = await command("crawl", shop.url(), option, "notes.txt")
    assert (ran.code, "notes.txt holds no PEM" in ran.err, option in ran.err) == (2, True, True), ran.err
