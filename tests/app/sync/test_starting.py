"""A watched folder's collection exists before its watcher has done anything."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.models.inference.model import ModelHost
from app.sync.watcher import Watcher
from tests.app.cli.commands import invoke
from tests.fakes import FakeEmbedder
from tests.servers import eventually


@pytest.fixture(autouse=True)
def _idle_watchers(monkeypatch):
    monkeypatch.setattr(Watcher, "_step", lambda _: 1.0)


@pytest.fixture
def loaded():
    """The model loads once this is set."""
    event = threading.Event()
    yield event
    event.set()


def test_once_health_has_answered(start_server, root, loaded):
    server = start_server(load=lambda: loaded.wait() and FakeEmbedder(), wait=False, watch=(("c", root),))
    assert server.get("/health").status_code == 503
    loaded.set()
    eventually(lambda: server.get("/health").is_success)
    assert server.ok("GET", "/collections/c")["count"] == 0


def test_once_the_folder_has_been_added(start_server, root):
    server = start_server(local_files=root)
    server.ok("POST", "/collections/c/folders", {"path": str(root)})
    assert server.ok("GET", "/collections/c")["count"] == 0


def test_the_command_waits_for_a_model_that_is_loading(start_server, root, loaded, monkeypatch):
    asked, ready = [], ModelHost.ready
    server = start_server(load=lambda: loaded.wait() and FakeEmbedder(), wait=False, local_files=root)
    monkeypatch.setattr(ModelHost, "ready", lambda self, *_: ready(self, 0.01))
    server.refused(503, "POST", "/collections/c/folders", {"path": str(root)})
    server.refused(404, "GET", "/collections/c/folders")
    monkeypatch.setattr("app.cli.add.click.echo", lambda message, **_: asked.append(message))
    with ThreadPoolExecutor() as pool:
        done = pool.submit(invoke, server, "watch", "c", root)
        try:
            eventually(lambda: asked)
        finally:
            loaded.set()
    assert (done.result().exit_code, asked[0]) == (0, "Waiting for the server to load its model.")
    assert server.ok("GET", "/collections/c")["count"] == 0
