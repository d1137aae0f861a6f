from contextlib import closing

import pytest

from index.store import Store
from tests.servers import prepared


@pytest.fixture(autouse=True)
def _walking(walking):
    """These tests' collections stand for large ones. `monkeypatch.undo()` makes them small again."""


@pytest.fixture
def store(tmp_path):
    with closing(Store(prepared(tmp_path / "data"))) as opened:
        yield opened


@pytest.fixture(scope="module")
def module_store(tmp_path_factory):
    with closing(Store(tmp_path_factory.mktemp("data"))) as opened:
        yield opened
