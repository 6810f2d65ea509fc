"""The width benchmark's programs still run and agree, and its checks can fail."""

import shutil
import sys

import pytest

from benchmarks.measure import Measured
from benchmarks.width.judging import Verdict, disagreement
from tests.support import need


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark binds to the loopback device")
async def test_every_interface_gives_the_bare_programs_items(tmp_path):
    from benchmarks.manuals import MANUALS
    from benchmarks.width.cases import CASES
    from benchmarks.width.running import BARE, Bench
    from benchmarks.width.web import PRODUCTS, SHOP_PAGES, serving

    need(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
    need(any(folder.is_dir() for folder in MANUALS.values()), "the PostgreSQL or Python manual")
    case = next(case for case in CASES if case.name == "models")
    with serving(None) as web:
        bench = Bench(web, "", tmp_path)
        expected, *ours = [(await bench.run(case, SHOP_PAGES, name))[1] for name in (BARE, *case.interfaces)]
    assert len(expected) == SHOP_PAGES * PRODUCTS
    assert [disagreement("model", items, expected) for items in ours] == [None] * 4


def test_other_items_are_noticed():
    items = [{"url": "a", "text": "one two three four five"}, {"url": "b", "text": "six seven eight nine ten"}]
    changed = [items[0], {"url": "b", "text": "something else altogether"}]
    for extraction in ("title", "text"):
        assert disagreement(extraction, items[::-1], items) is None
        assert all(disagreement(extraction, wrong, items) for wrong in (changed, items[:1], [items[0]] * 2))
    assert disagreement("title", [], [])


def test_a_gap_or_steep_growth_is_marked():
    start, bare = Measured(0.3, 0.3, 50_000_000), [Measured(1, 1, 0), Measured(8, 8, 0)]
    small = Measured(0.8, 0.8, 60_000_000)
    assert Verdict.of([small, Measured(5.3, 5.3, 150_000_000)], bare, start).marks() == []
    steep = Verdict.of([small, Measured(13, 13, 400_000_000)], bare, start)
    assert steep.marks() == ["large", "cpu", "cpu_growth", "memory_growth"]
