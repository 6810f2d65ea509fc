import pytest

from tests.pipelines.targets import DATABASES, KINDS, make_target


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Rejected items are kept in the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=KINDS)
def target(request, tmp_path):
    return make_target(request, tmp_path)


@pytest.fixture(params=DATABASES)
def database(request, tmp_path):
    return make_target(request, tmp_path)
