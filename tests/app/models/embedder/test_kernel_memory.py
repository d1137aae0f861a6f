import time

import numpy as np
import psutil
import pytest

from app.models.embedder.kernels import memory

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="Only Linux drops released pages at once.")


@pytest.fixture(autouse=True)
def own_pools(monkeypatch):
    monkeypatch.setattr(memory, "_workspaces", memory._IdleMappings())
    monkeypatch.setattr(memory, "_weights", memory._IdleMappings())


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_workspace_is_used_again_but_never_by_two_calls_at_once():
    with memory.workspace(1000) as first:
        pass
    with memory.workspace(1000) as second, memory.workspace(1000) as third:
        assert np.shares_memory(first, second)
        assert not np.shares_memory(second, third)
    with memory.workspace(len(first) + 1) as larger:
        assert len(larger) > len(first)


def test_only_an_idle_workspace_is_released(monkeypatch):
    monkeypatch.setattr(memory, "IDLE_SECONDS", 0.05)
    with memory.workspace(1000):
        pass
    with memory.workspace(1000) as busy:
        with memory.workspace(1000) as idle:
            busy[0] = idle[0] = 1
        wait_until(lambda: idle[0] == 0)
        assert busy[0] == 1


def test_idle_weights_leave_memory_and_can_be_read_again(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "IDLE_SECONDS", 0.05)
    path = tmp_path / "graph.weights"
    path.write_bytes(b"\1" * 2**20)
    weights = memory.Weights(path)

    def resident():
        return sum(each.rss for each in psutil.Process().memory_maps() if each.path == str(path))

    with weights.released_when_idle():
        assert weights.bytes.all()
        assert resident() == 2**20
    wait_until(lambda: resident() == 0)
    assert weights.bytes.all()
