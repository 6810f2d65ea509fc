"""A small soak passes, and each of its checks fails when there is cause."""

import copy
import sys
import zlib

import pytest

if sys.platform != "linux":
    pytest.skip("the soak reads /proc", allow_module_level=True)

import uvloop

from benchmarks import soak, soak_audit
from benchmarks.soak_audit import Item, Sample, audit
from benchmarks.soak_site import EXTRAS, FAULTS, QUIRKS

SMALL = ["--harshness", "6", "--timeout", "2", "--minutes", "1.5", "--kills", "3"]


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    return uvloop.run(soak.soak(soak.parse_arguments([*SMALL, "--pages", "3000"]), tmp_path_factory.mktemp("soak")))


def test_every_page_is_accounted_for(passed):
    assert audit(passed) == []
    assert passed.served.kinds.keys() == FAULTS.keys() | QUIRKS.keys()
    assert {kind for kind, _ in passed.served.extras} == EXTRAS.keys() - {"private"} | {"fatal"}
    assert passed.kills > 0


def keep_a_broken_answer(evidence):
    layout = evidence.layout
    for item in evidence.items:
        if layout.answer(number := int(item.url.rpartition("/")[2]), 0) in FAULTS:
            item.serial, item.crc = "0", zlib.crc32(layout.body(number, 0))


def leak_slowly(evidence):
    evidence.samples = [Sample(pages, 60 + pages / 100, 30, 100) for pages in range(3000)]


TAMPERINGS = {
    "pages with no item: 1": lambda it: it.items.pop(),
    "pages with several items: 1": lambda it: it.items.append(it.items[0]),
    "items of what is no page": lambda it: it.items.append(Item(it.layout.url("raises", 1), "0", 0)),
    "body that was not whole: 1": lambda it: setattr(it.items[0], "crc", 0),
    "body that was not whole": keep_a_broken_answer,
    "broken URLs with no failure": lambda it: it.failures.pop(),
    "URLs with several failures": lambda it: it.failures.append(it.failures[0]),
    "failures of sound URLs": lambda it: it.failures.append((it.items[0].url, "HTTP 500")),
    "failures with the wrong cause": lambda it: it.failures.append((it.failures.pop()[0], "HTTP 418")),
    "never asked for": lambda it: it.served.extras.popitem(),
    "robots.txt forbids": lambda it: it.served.extras.update(("private", number) for number in range(3000)),
    "report's requests": lambda it: it.report.update(requests=it.report["requests"] + 1),
    "report's pending": lambda it: it.report.update(pending=1),
    "report's dropped": lambda it: it.report["dropped"].update(robots=1),
    "the crawl's memory grew by 15.0 MB": leak_slowly,
    "worker's memory reached 300 MB": lambda it: it.samples.append(Sample(1, 60, 300, 100)),
    "200 descriptors were open": lambda it: it.samples.append(Sample(1, 60, 30, 200)),
}


@pytest.mark.parametrize("problem", TAMPERINGS)
def test_a_check_fails_on_evidence_that_was_tampered_with(passed, problem, monkeypatch):
    monkeypatch.setattr(soak_audit, "WARM_AFTER", 750)
    evidence = copy.copy(passed)
    for part in ("served", "items", "failures", "report", "samples"):
        setattr(evidence, part, copy.deepcopy(getattr(passed, part)))
    TAMPERINGS[problem](evidence)
    assert any(problem in found for found in audit(evidence))


def test_a_crawler_that_keeps_cut_bodies_and_leaks_descriptors_fails(monkeypatch, capsys):
    faulty = (
        "import os; from asynccrawl.downloader.codings import Decoder; from benchmarks.soak_crawl import main;"
        "Decoder.finish = lambda self: os.open(os.devnull, os.O_RDONLY); main()"
    )
    monkeypatch.setattr(soak, "CRAWL", [sys.executable, "-c", faulty])
    assert soak.main([*SMALL, "--pages", "500"]) == 1
    said = capsys.readouterr().out
    assert "FAILED: items of a body that was not whole" in said
    assert "FAILED: descriptors left behind" in said


def test_the_time_limit_fails_it(capsys):
    assert soak.main(["--minutes", "0.005"]) == 1
    assert "FAILED: the time limit passed" in capsys.readouterr().out
