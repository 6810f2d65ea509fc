"""The import rules in pyproject.toml, which `make lint` holds, each refuse what they are there for."""

import tomllib

import grimp
import pytest
from importlinter import configuration
from importlinter.contracts.acyclic_siblings import AcyclicSiblingsContract
from importlinter.contracts.forbidden import ForbiddenContract
from importlinter.contracts.layers import LayersContract
from importlinter.contracts.protected import ProtectedContract

from tests.support import ROOT

KINDS = {
    kind.type_name: kind for kind in (AcyclicSiblingsContract, ForbiddenContract, LayersContract, ProtectedContract)
}
CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]


def is_kept(id, importer=None, imported=None):
    configuration.configure()
    [options] = [one for one in CONTRACTS if one["id"] == id]
    graph = grimp.build_graph("asynccrawl", exclude_type_checking_imports=True, cache_dir=None)
    if importer:
        names = [f"asynccrawl.{name}".rstrip(".") for name in (importer, imported)]
        graph.add_import(importer=names[0], imported=names[1], line_number=1, line_contents="")
    spelt = {key: str(value) if isinstance(value, bool) else value for key, value in options.items()}
    return KINDS[options["type"]](id, {"root_packages": ["asynccrawl"]}, spelt).check(graph, verbose=False).kept


@pytest.mark.parametrize(
    ("contract", "importer", "imported"),
    [
        ("layers", "request", "scheduler.store"),
        ("layers", "extract.links", "request"),
        ("layers", "downloader.wire", "pipelines.output"),
        ("layers", "engine.engine", "seeds.rounds"),
        ("layers", "unplaced", "urls"),
        ("cycles", "engine.plan", "engine.engine"),
        ("stages", "seeds.sql", "pipelines.sql"),
        ("scheduler", "seeds.file", "scheduler.store"),
        ("downloader", "spider", "downloader.http"),
        ("engine", "seeds.rounds", "engine.network"),
        ("public", "cli.main", "redact"),
        ("public", "cli.running", "dashboard.server"),
        ("public", "dashboard.api", "spider"),
        ("root", "seeds.rounds", ""),
    ],
)
def test_a_rule_refuses_an_import_that_breaks_it(contract, importer, imported):
    assert is_kept(contract)
    assert not is_kept(contract, importer, imported)
