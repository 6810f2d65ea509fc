import inspect
import re
import shlex

import pytest

from asynccrawl import Site, Spider, __version__
from asynccrawl.cli import main, values
from asynccrawl.cli.settings import SETTINGS
from asynccrawl.cli.wording import as_options
from tests.support import ROOT

URL = "http://127.0.0.1:9/"
COMMANDS = ["crawl", "run", "fetch", "shell", "status", "add", "failures", "retry", "dashboard", "demo"]


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("crwal", "Did you mean 'asynccrawl crawl'?"),
        (URL, f"Did you mean 'asynccrawl crawl {URL}'?"),
        ("crawl", "There is nothing to crawl"),
        ("crawl site.test", "start it with https://"),
        (f"crawl {URL} --max-page 3", "Did you mean --max-pages?"),
        (f"crawl {URL} --depth 3", "Did you mean --max-depth?"),
        (f"crawl {URL} --max-pages", "expected one argument"),
        (f"crawl {URL} --max-pages 0", "--max-pages must be at least 1, not 0"),
        (f"crawl {URL} --max-pages ten", "--max-pages must be a whole number, not 'ten'"),
        (f"crawl {URL} --host-concurrency 0", "--host-concurrency must be at least 1"),
        (f"crawl {URL} --delay 1,5", "--delay must be a time such as"),
        (f"crawl {URL} --delay -1", "--delay must be zero or more"),
        (f"crawl {URL} --executor fast", "--executor must be one of thread, process, auto"),
        (f"crawl {URL} -f h1", "--field must be NAME=SELECTOR"),
        (f"crawl {URL} -f a[href=x]", "--field must be NAME=SELECTOR"),
        (f"crawl {URL} -f a=h1 -f a=h2", "--field has 'a' twice"),
        (f"crawl {URL} -f a=h1[", "'h1['"),
        (f"crawl {URL} -f a=//h1[", "'//h1['"),
        (f"crawl {URL} -f a:money=h1", "the types are text"),
        (f"crawl {URL} --each div[", "--each: "),
        (f"crawl {URL} --each //div[", "--each: "),
        (f"crawl {URL} --follow *.html", "For any text, write .*"),
        (f"crawl {URL} --each p --article", "--each and --article exclude each other"),
        (f"crawl {URL} --overwrite --append", "--overwrite and --append exclude each other"),
        (f"crawl {URL} --unique sku", "(url, status, title)"),
        (f"crawl {URL} --since 7d", "needs --sitemap"),
        (f"crawl {URL} --role worker", "--role needs"),
        (f"crawl {URL} -o out.xyz", "--output: 'out.xyz'"),
        (f"crawl {URL} --state .", "--state must be a file"),
        (f"crawl {URL} --log-file no/where.log", "No such file"),
        (f"crawl {URL} --ca-file no.pem", "--ca-file names 'no.pem'"),
        (f"crawl {URL} -H Key", "--header must be 'NAME: VALUE'"),
        (f"crawl {URL} http://127.0.0.2:9/ --auth u:p", "The crawl has --auth or --cookie"),
        ("crawl --seeds missing.txt", "missing.txt: "),
        ("run missing.toml", "missing.toml: No such file"),
        ("run missing.py", "missing.py: No such file"),
        ("run spider.py --max-pages 3", "give it to the Spider"),
        ("status", "required: STATE"),
        ("status missing.db", "missing.db"),
        ("retry crawl.db first", "An ID must be a whole number"),
        ("add crawl.db", "There is nothing to add"),
        (f"fetch {URL} -f a=div p", "Put quotes around"),
    ],
)
def test_a_mistake_gets_one_line_in_the_command_s_own_words(typed, told, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    code = main(shlex.split(typed))
    out, err = capsys.readouterr()
    assert told in err
    assert (code, out, err.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert not re.search(r"=True|=False|Site\(|Spider\(", err)


@pytest.mark.parametrize("option", ["--auth hunter2", "-H hunter2", "--cookie hunter2", "--proxy ftp://u:hunter2@h"])
def test_errors_leave_secrets_out(option, capsys):
    assert main(["crawl", URL, *option.split()]) == 2
    assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name, capsys):
    assert (main(["--help"]), f"\n  {name} " in capsys.readouterr().out) == (0, True)
    assert (main([name, "--help"]), capsys.readouterr().out.startswith(f"usage: asynccrawl {name}")) == (0, True)


def test_version(capsys):
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"asynccrawl {__version__}\n")


def test_help_gives_the_library_s_defaults(capsys):
    main(["crawl", "--help"])
    assert f"after a fault that may pass (default: {Site().retries})" in " ".join(capsys.readouterr().out.split())


def test_every_argument_that_text_can_give_is_a_setting():
    code = {"processor", "seeds", "site", "sites", "scheduler", "downloader", "listeners", "follow"}
    code |= {"login", "before_request", "after_response", "max_file_bytes"}
    for owner in (Spider, Site):
        settings = {setting.name for setting in SETTINGS.values() if setting.owner is owner}
        assert set(inspect.signature(owner).parameters) - code == settings


def test_the_manual_names_only_options_that_exist():
    known = {option for setting in SETTINGS.values() for option in setting.options}
    known |= {"--help", "--json", "--cause", "--create", "--links", "--body", "--port", "--host", "--jobs"}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", (ROOT / "docs/command-line.md").read_text())) <= known


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Pass overwrite=True, or that crawl's state= to go on", "Pass --overwrite, or that crawl's --state to go on"),
        ("it; Site(robots=False) ignores robots.txt", "it; --no-robots ignores robots.txt"),
        ("longer than process_timeout=0.5 s", "longer than --process-timeout 0.5 s"),
        ("outside allowed_domains", "outside --allowed-domain"),
        ("http://a.test/max_pages?state=&name=1: HTTP 404", None),
        ("max_pages.csv and user_agent.db exist", None),
    ],
)
def test_arguments_become_options_and_urls_stay(message, reworded):
    assert as_options(message) == (reworded or message)


def test_amounts_are_read_as_people_type_them():
    assert [values.seconds(text) for text in ("2", ".5", "250ms", "10 min", "1.5H")] == [2, 0.5, 0.25, 600, 5400]
    assert [values.size(text) for text in ("10", "5kB", "2 MiB")] == [10, 5000, 2 * 2**20]
    assert values.statuses("404, 500-502") == [404, 500, 501, 502]
