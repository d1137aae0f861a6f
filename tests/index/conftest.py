from contextlib import closing

import pytest

from index.store import Store
from tests.servers import prepared


@pytest.fixture(autouse=True)
def _walking(monkeypatch):
    """These small collections stand for large ones, so they walk their graphs. `monkeypatch.undo()` ends that."""
    monkeypatch.setattr("index.hnsw.nearest._SMALL_GRAPH", 0)


@pytest.fixture
def store(tmp_path):
    with closing(Store(prepared(tmp_path / "data"))) as opened:
        yield opened


@pytest.fixture(scope="module")
def module_store(tmp_path_factory):
    with closing(Store(tmp_path_factory.mktemp("data"))) as opened:
        yield opened
