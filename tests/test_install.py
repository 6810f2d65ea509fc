"""The package as users get it: built, and installed with no extras into a new environment outside the checkout."""

import asyncio
import re
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest

from tests.docs.pages import SHOP, blocks, commands, local, output_of, script
from tests.support import ROOT, need

# The dependencies and the build backend, which `make test` downloads.
WHEELS = Path(sys.prefix, "wheels")

EVERY_NAME = """
import asynccrawl
print(asynccrawl.__file__)
for name in asynccrawl.__all__:
    getattr(asynccrawl, name)
"""


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="module", autouse=True)
def offline_and_away_from_the_checkout():
    need((WHEELS / "ready").exists(), "The folder of wheels that `make test` fills")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
            patch.delenv(name, raising=False)
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", WHEELS.as_uri())
        yield


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """`build` makes the wheel from the sdist, so whatever the sdist lacks is missed in both."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the checkout would hold, and so not what git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false", f"--work-tree={ROOT}"]
    call("git", "init", cwd=folder)
    call(*git, "add", "--all", cwd=folder)
    call(*git, "commit", "--no-verify", "--message=Everything", cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "sdist", "git"])
def programs(request, tmp_path_factory):
    """The `bin` of an environment that has asynccrawl."""
    if request.param == "git":
        source = f"git+{request.getfixturevalue('repository').as_uri()}"
    else:
        [source] = request.getfixturevalue("dist").glob("*.whl" if request.param == "wheel" else "*.tar.gz")
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", source, cwd=folder)
    return folder / "bin"


async def test_every_file_is_shipped_and_every_public_name_imports(programs, tmp_path):
    package = Path((await output_of("python -", tmp_path, programs, EVERY_NAME)).strip()).parent
    assert package.is_relative_to(programs.parent)
    shipped = files_under(package)
    assert shipped == files_under(ROOT / "asynccrawl")
    assert {".lua", ".js", ".css", ".html", ".typed"} < {path.suffix for path in shipped}
    [metadata] = package.parent.glob("asynccrawl-*.dist-info")
    assert (metadata / "licenses/LICENSE").exists()


async def test_the_readme_runs_from_top_to_bottom(programs, serve, tmp_path):
    shop = await serve(SHOP)
    (tmp_path / "first.py").write_text(local(script("README.md"), shop))
    assert "5 pages, 5 items, 0 failed" in await output_of("python first.py", tmp_path, programs)
    demo, crawl = (line for block in blocks("sh", "README.md") for line in commands(block) if "asynccrawl " in line)
    assert '"name":"Longjing 龙井","price":"14.50"' in await output_of(demo, tmp_path, programs)
    assert "5 pages, 5 items" in await output_of(local(crawl, shop), tmp_path, programs)
    assert (tmp_path / "out.jsonl").read_text().count("Tea") == (tmp_path / "pages.csv").read_text().count("Tea") == 3


async def test_the_core_has_processes_xpath_state_sqlite_and_the_dashboard(programs, serve, tmp_path):
    shop = await serve(SHOP)
    options = "--executor process -f name=//h1 --state crawl.db -o sqlite:///items.db --dashboard"
    assert "5 pages, 3 items" in await output_of(f"asynccrawl crawl {shop.url()} {options}", tmp_path, programs)


@pytest.mark.parametrize("programs", ["wheel"], indirect=True)
@pytest.mark.parametrize(
    ("extra", "options"),
    [
        ("articles", "--article"),
        ("browser", "--browser"),
        ("mysql", "-o mysql://{host}/db"),
        ("parquet", "-o out.parquet"),
        ("postgresql", "-o postgresql://{host}/db"),
        ("rabbitmq", "-o amqp://{host}/?queue=items"),
        ("redis", "--state redis://{host} --name shop"),
        ("socks", "--proxy socks5://{host}"),
    ],
)
async def test_a_feature_names_the_extra_that_it_lacks(programs, serve, tmp_path, extra, options):
    shop = await serve(SHOP)
    command = [programs / "asynccrawl", "crawl", shop.url(), *options.format(host=shop.host).split()]
    done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and f"'{extra}' extra" in done.stderr and "Traceback" not in done.stderr, done.stderr


def test_the_sdist_has_what_its_tests_and_docs_need_and_no_litter(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"LICENSE", "README.md", "Makefile", "docs/speed.svg", "examples/shop.py", "tests/conftest.py"} < names
    assert [name for name in names if re.search(r"\.venv|_cache/|__pycache__|\.db$", name)] == []
