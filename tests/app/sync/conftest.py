import pytest

from tests.app.sync.watching import rested
from tests.hurried_crossfind import hurry_watchers


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    hurry_watchers(monkeypatch.setattr)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "share").mkdir()
    return tmp_path / "share"


@pytest.fixture
def watch(start_server, root):
    """Starts a server on `root`, and waits for its first pass."""
    return lambda **settings: rested(start_server(**{"watch": (("c", root),)} | settings))
