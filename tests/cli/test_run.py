import json
import os
import textwrap

import pytest

from asynccrawl.cli.crawl import scraper_for, spider_for
from asynccrawl.cli.jobfile import read_job
from asynccrawl.cli.values import UsageError
from tests.support import ROOT, links


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return str(path)

    return write


async def test_a_job_runs_beside_its_file_with_secrets_from_the_environment(command, shop, write, tmp_path):
    job = f"""
        url = "{shop.url()}"
        each = ".p"
        follow = false
        output = "teas.jsonl"
        state = "teas.db"
        log-file = "teas.log"
        headers = {{ X-Key = "${{SHOP_KEY}}" }}
        [fields]
        name = "h2"
        price = {{ selector = ".price", type = "float", default = 0 }}
    """
    write("jobs/shop.toml", job)
    ran = await command("run", "jobs/shop.toml", "-f", "tags[]=i", "--user-agent", "mine", env={"SHOP_KEY": "hunter2"})
    items = [json.loads(line) for line in (tmp_path / "jobs/teas.jsonl").read_text().splitlines()]
    assert [list(item.values())[1:] for item in items] == [["Sencha 煎茶", 9.8, ["green", "steamed"]], ["Assam", 0, []]]
    assert (ran.code, shop.hits[-1].headers["X-Key"], shop.hits[-1].headers["User-Agent"]) == (0, "hunter2", "mine")
    assert "1 pages, 2 items" in (tmp_path / "jobs/teas.log").read_text()
    assert json.loads((await command("status", "jobs/shop.toml", "--json")).out)["total"]["items"] == 2


async def test_a_host_s_table_changes_the_job_s_settings_and_credentials_stay_with_the_seed(command, serve, write):
    other = await serve({"/": links()})
    home = await serve({"/": links(other.url())})
    job = f"""
        urls = ["{home.url()}"]
        scope = "all"
        auth = "u:p"
        user_agent = "mine"
        [sites."{home.host}"]
        concurrency = 1
        [sites."{other.host}"]
        headers = ["X-Other: 1"]
    """
    assert (await command("run", write("job.toml", job))).code == 0
    sent = [
        [server.hits[-1].headers.get(name) for name in ("Authorization", "User-Agent", "X-Other")]
        for server in (home, other)
    ]
    assert sent == [["Basic dTpw", "mine", None], [None, "mine", "1"]]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("max_page = 3", "there is no key 'max_page'. Did you mean 'max_pages'?"),
        ("Output = 'a.csv'", "Did you mean 'output'?"),
        ("max_pages = 0", "max_pages must be at least 1, not 0"),
        ("max_pages = 2.5", "max_pages must be a whole number"),
        ("max_pages = true", "max_pages takes N, not true or false"),
        ("delay = [1]", "delay takes TIME, not a list"),
        ("robots = 'no'", "robots must be true or false"),
        ("role = 'wroker'", "role must be one of master, worker, not 'wroker'"),
        ("url = 'site.test'", "url: 'site.test' is not an absolute"),
        ("max_pages = 1\nmax-pages = 2", "repeats the setting 'max_pages'"),
        ("state = '${NO_SUCH_VARIABLE}'", "state needs the environment variable NO_SUCH_VARIABLE"),
        ("max_pages = '${SECRET}'", "not '${SECRET}'"),
        ("[fields]\na = 'h1['", "fields: "),
        ("[fields]\na = { selecter = 'h1' }", "did you mean 'selector'?"),
        ("[fields]\na = 'h1'\noutput = 'a.csv'", "Move it above [fields]"),
        ("[headers]\nA = 'b'\ndelay = 1", "Move it above [headers]"),
        ("[sites.'a.test']\ndealy = 1", """no key 'sites."a.test".dealy'. Did you mean 'delay'?"""),
        ("[sites.'a.test']\nmax_pages = 1", "move it above the first [table]"),
        ("[sites.a.test]\ndelay = 1", "a host needs quotes"),
        ("\neach = “p”", "(at line 2, column 8). Use straight quotes"),
        ('follow = "\\d+"', "'single quotes'"),
        ('seeds = "lists\\tea.txt"', "'single quotes'"),
        ("robots = False", "lower case"),
        ("```toml\neach = 1\n```", "which are Markdown"),
    ],
)
def test_a_mistake_in_a_job_names_the_file_and_the_key(text, told, write, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(UsageError) as caught:
        read_job(file := write("job.toml", text))
    assert str(caught.value).startswith(file)
    assert told in str(caught.value)


def test_a_job_as_windows_saves_it_reads_the_same_or_says_why_not(tmp_path):
    text, path = "each = '.茶'\r\nno_robots = true\r\nsince = 2024-06-28\r\n", tmp_path / "job.toml"
    path.write_bytes(text.encode("utf-8-sig"))
    job = read_job(str(path))
    assert (job["each"], job["robots"], job["since"].isoformat()) == (".茶", False, "2024-06-28T00:00:00+00:00")
    for encoding in ("utf-16", "gbk"):
        path.write_bytes(text.encode(encoding))
        with pytest.raises(UsageError, match="again as UTF-8"):
            read_job(str(path))


def test_a_password_in_a_url_is_escaped_and_other_variables_are_not(write, monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/#1")
    text = "state = 'redis://:${SECRET}@${NO_HOST:-localhost:1}/0'\nauth = 'u:${SECRET}'\nname = '$${SECRET}'"
    assert read_job(write("job.toml", text)) == {
        "state": "redis://:p%40ss%2F%231@localhost:1/0",
        "auth": ("u", "p@ss/#1"),
        "name": "${SECRET}",
    }


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name)
def test_the_example_jobs_make_spiders(example, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    job = read_job(str(example))
    assert spider_for(job, scraper_for(job)).status == "new"


async def test_the_shop_example_scrapes_a_shop(command, serve):
    card = "<div class=product><h2>{}</h2><p class=price>1.299,50 €</p><a href=/p/1>x</a><i class=tag>t</i></div>"
    server = await serve({"/": card.format("a") + links("/?page=2", "/?page=2&sort=x"), "/?page=2": card.format("b")})
    options = ["-o", "-", "--state", "shop.db", "--delay", "0"]
    ran = await command("run", str(ROOT / "examples/shop.toml"), *options, env={"SHOP_URL": server.url()})
    assert [(item["name"], item["price"], item["tags"]) for item in ran.items] == [
        ("a", 1299.5, ["t"]),
        ("b", 1299.5, ["t"]),
    ]


async def test_a_python_file_is_read_once_and_its_spider_runs_in_processes(command, shop, write):
    write("code/names.py", "HEADING = 'h1'")
    source = f"""
        from __future__ import annotations
        import os, sys
        from dataclasses import dataclass
        from asynccrawl import Spider, pick
        from names import HEADING

        @dataclass
        class Tea:
            name: str | None = pick(HEADING)

        def parse(page):
            page.emit({{"url": page.url, "name": page.extract(Tea).name, "pid": os.getppid()}})
            page.follow(page.links("tea"))

        print("being read", file=sys.stderr)
        spider = Spider(parse, "{shop.url()}", executor="process")
        if __name__ == "__main__":
            sys.exit("run as a script")
    """
    ran = await command("run", write("code/teas.py", source))
    assert (ran.code, {item["name"] for item in ran.items}) == (0, {None, "Sencha", "Assam"}), ran.err
    assert (ran.err.count("being read"), os.getpid() in {item["pid"] for item in ran.items}) == (1, False)


async def test_a_processor_s_error_is_told_by_its_line_and_in_full_on_request(command, shop, write):
    write("s.py", f"from asynccrawl import Spider\ndef parse(page):\n    1 / 0\ns = Spider(parse, '{shop.url()}')")
    ran = await command("run", "s.py")
    assert (ran.code, "ZeroDivisionError: division by zero (s.py, line 3)" in ran.err) == (3, True)
    assert "Traceback" in (await command("run", "s.py", "--verbose")).err


@pytest.mark.parametrize(
    ("source", "name", "told"),
    [
        ("x = (", "", "s.py, line 2: SyntaxError"),
        ("Spider(print, max_pages=0)", "", "s.py, line 2: ValueError: max_pages must be at least 1"),
        ("x = 1", "", "s.py defines no Spider"),
        ("a, b = Spider(print), Spider(print)", "", "Choose one, as in s.py:a"),
        ("a = Spider(print)", ":c", "no Spider named 'c'. It defines a"),
        ("a = Spider(print); a.run_sync()", "", "has already run its spider"),
    ],
)
async def test_a_mistake_in_a_python_file_is_told_without_a_traceback(command, write, source, name, told):
    write("s.py", "from asynccrawl import Spider\n" + source)
    ran = await command("run", "s.py" + name)
    assert (ran.code, told in ran.err) == (2, True), ran.err
