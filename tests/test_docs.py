"""The manual's code runs, with local servers in place of the hosts that it names, and its links lead somewhere."""

import asyncio
import csv
import inspect
import json
import re
import shutil
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import asynccrawl
from asynccrawl import Page, Request, Site, Spider
from benchmarks import chart
from tests.docs.fragments import AROUND, program
from tests.docs.pages import FENCE, PAGES, SHOP, blocks, commands, local, output_of, script, shell
from tests.seeds.rabbit_server import rabbitmq, rabbitmq_server
from tests.support import ROOT, crawl, free_port, need, run_python

__all__ = ["rabbitmq", "rabbitmq_server"]

PROGRAMS = Path(sys.executable).parent
# A newcomer pastes these pages into a file, so they get no help.
SCRIPTS = {"README.md", "guide.md", "migrating.md"}
FRAGMENTS = [block for block in blocks("python") if block.page not in SCRIPTS]


@pytest.fixture
async def shop(serve):
    return await serve(SHOP)


@pytest.fixture
def localised(shop, request):
    """Points some text at the shop, and at a server of each kind that it names."""

    async def localise(source):
        services = {"tcp": f"tcp://127.0.0.1:{free_port()}"}
        if "redis://" in source:
            services["redis"] = request.getfixturevalue("redis_url")
        if "postgresql://" in source:
            services["postgresql"] = request.getfixturevalue("postgresql").url
        if "mysql://" in source:
            database = request.getfixturevalue("mariadb")
            await database.query(f"CREATE TABLE list_pages SELECT '{shop.url()}' url, 'tea' section, true active")
            services["mysql"] = database.url
        if "amqp://" in source:
            queue = request.getfixturevalue("rabbitmq")
            queue.name = "urls"
            await queue.declare()
            await queue.publish(shop.url())
            services["amqp"] = queue.url.partition("?")[0]
        return local(source, shop, **services)

    return localise


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def with_text(language, text):
    [block] = [block for block in blocks(language) if text in block.source]
    return block


@pytest.mark.parametrize(("page", "reports"), [("README.md", 1), ("guide.md", 2)])
async def test_a_first_page_runs_as_a_script(shop, tmp_path, page, reports):
    code, out, err = await run_python(tmp_path, local(script(page), shop))
    assert (code, err) == (0, "")
    assert out.count("finished: 5 pages, 5 items, 0 failed") == reports
    titles = Counter(json.loads(line)["title"] for line in (tmp_path / "out.jsonl").read_text().splitlines())
    assert titles == {"Shop": 1, "More": 1, "Tea": 3}


async def test_the_spider_for_scrapy_users_runs_as_a_script(shop, tmp_path):
    assert await run_python(tmp_path, local(script("migrating.md"), shop)) == (0, "", "")
    assert sorted(row["name"] for row in rows_of(tmp_path / "products.csv")) == ["Tea 1", "Tea 2", "Tea 3"]


@pytest.mark.parametrize("block", FRAGMENTS, ids=str)
async def test_a_fragment_runs(block, shop, localised, tmp_path, monkeypatch):
    monkeypatch.setenv("SITE", shop.url())
    shutil.copy(ROOT / "tests/docs/given.py", tmp_path)
    code, _, err = await run_python(tmp_path, await localised(program(block.source)))
    assert code == 0 and "Traceback" not in err, err


def test_each_scaffold_has_its_fragment():
    assert [text for text in AROUND if sum(text in block.source for block in FRAGMENTS) != 1] == []


@pytest.mark.parametrize("block", [block for block in blocks("sh") if "asynccrawl " in block.source], ids=str)
async def test_the_commands_succeed(block, shop, tmp_path):
    await crawl([shop.url(), shop.url("/busy")], state=tmp_path / "crawl.db", site=Site(retries=0))
    (tmp_path / "lists.txt").write_text(shop.url("/news/"))
    for line in commands(block):
        if line.startswith("asynccrawl ") and not line.startswith("asynccrawl dashboard"):
            await output_of(local(line, shop), tmp_path, PROGRAMS)
    if "pages.csv" in block.source:
        assert [row["status"] for row in rows_of(tmp_path / "pages.csv")] == ["200"] * 5
    if "shop.csv" in block.source:
        assert sorted(float(row["price"]) for row in rows_of(tmp_path / "shop.csv")) == [6.4, 9.8, 10.3]


async def test_the_shell_answers_as_shown(shop, tmp_path):
    line, *session = local(with_text("console", "asynccrawl shell").source, shop).splitlines()
    typed = "".join(f"{entry[4:]}\n" for entry in session if entry.startswith(">>> "))
    printed = await output_of(line.removeprefix("$ "), tmp_path, PROGRAMS, typed)
    assert [answer for answer in session if not answer.startswith(">>> ") and answer not in printed] == []


async def test_the_dashboard_takes_seeds_as_shown(shop, tmp_path):
    need(shutil.which("curl"), "curl")
    await crawl(shop.url(), state=tmp_path / "crawl.db")
    (tmp_path / "seeds.txt").write_text("\n".join(map(shop.url, ["/tea/1", "/tea/2", *(f"/{n}" for n in range(118))])))
    serving = commands(with_text("sh", "asynccrawl dashboard"))[-1]
    asking, answer = commands(with_text("console", "/api/seeds"))
    port = str(free_port())
    dashboard = await shell(serving.replace("8080", port), tmp_path, PROGRAMS, ASYNCCRAWL_DASHBOARD_TOKEN="t" * 32)
    try:
        assert port in (await asyncio.wait_for(dashboard.stderr.readline(), 60)).decode()
        assert answer in await output_of(
            local(asking[2:].replace("8080", port), shop), tmp_path, PROGRAMS, TOKEN="t" * 32
        )
    finally:
        dashboard.terminate()
        await dashboard.communicate()


@pytest.mark.parametrize("block", blocks("toml"), ids=str)
async def test_a_job_file_runs(block, localised, tmp_path):
    (tmp_path / "job.toml").write_text(await localised(block.source))
    await output_of("asynccrawl run job.toml", tmp_path, PROGRAMS, SHOP_KEY="key")
    assert sorted(row["name"] for row in rows_of(tmp_path / "shop.csv")) == ["Assam", "Keemun", "Sencha"]


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    """As GitHub names them."""
    names = Counter(
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(path))
    )
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files_and_headings(path):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(path)):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_files_and_targets_that_are_named_exist(path):
    text = path.read_text()
    files = re.findall(r"(?<![\w/.])(?:asynccrawl|benchmarks|examples|tests)/[\w/]+\.\w+", text)
    files += [f"benchmarks/{module}" for module in re.findall(r"-m benchmarks\.(\w+)", text)]
    assert [file for file in files if not ((ROOT / file).exists() or (ROOT / f"{file}.py").exists())] == []
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"(?m)(?:^|`)make (\w+)(?:`|  )", text)) <= set(targets)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_keywords_and_members_that_are_named_exist(path):
    # The first column of these tables is another library's.
    text = re.sub(r"(?m)^\|.*?\|", "", prose(path)) if path.name == "migrating.md" else prose(path)
    for owner, arguments in re.findall(r"`(Spider|Site|Request|Scheduler)\((.*?)\)`", text):
        assert set(re.findall(r"(\w+)=", arguments)) <= set(inspect.signature(getattr(asynccrawl, owner)).parameters)
    things = {"page": Page.from_html(""), "spider": Spider(print)}
    named = re.findall(r"`(?:await )?(page|spider)\.(?!py\b)(\w+)", text)
    assert [(thing, member) for thing, member in named if member not in dir(things[thing])] == []


@pytest.mark.parametrize(("owner", "page"), [(Spider, "api.md"), (Request, "api.md"), (Site, "downloading.md")])
def test_every_argument_is_in_its_table(owner, page):
    first_column = "".join(re.findall(r"(?m)^\|.*?\|", prose(ROOT / "docs" / page)))
    assert [name for name in inspect.signature(owner).parameters if f"`{name}`" not in first_column] == []


def test_the_guide_lists_every_extra():
    extras = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]) - {"dev"}
    assert [extra for extra in extras if f"`{extra}`" not in prose(ROOT / "docs/guide.md")] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", prose(ROOT / "README.md"))
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("docs/*.md"))


def test_the_chart_and_the_ratios_are_those_of_the_benchmarks():
    stale = [path.name for path, content in chart.drawn().items() if path.read_text() != content]
    assert not stale, "run: python -m benchmarks.chart"


def test_ratios_span_the_jobs_that_have_both_runners():
    table = """
| Runner | Set-up |
|---|---|
| slow | none |

| Job | Runner | Pages/s | Range |
|---|---|--:|--:|
| Small | threads | **6,000** | 1–2 |
| | slow | 500 | |
| | native | 12,000 | |
| Large | threads | 900 | |
| | slow | 300 | |
"""
    header, _, row = chart.ratios(chart.read_rates(table)).splitlines()
    assert (header, row) == ("| Times as fast as | slow | native |", "| asynccrawl, threads | 3.0–12 | 0.50 |")
