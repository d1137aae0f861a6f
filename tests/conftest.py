import pytest

from app.embed.loading import load_embedder
from app.embed.options import ModelOptions
from tests.servers import ProcessServer, ThreadServer


def _starter(kind, tmp_path):
    started = []

    def start(*arguments, data=None, **settings):
        started.append(kind(data or tmp_path / "data", *arguments, **settings))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def start_server(tmp_path):
    """Starts servers in this process, by default on one data folder and with the fake model."""
    yield from _starter(ThreadServer, tmp_path)


@pytest.fixture
def start_process(tmp_path):
    yield from _starter(ProcessServer, tmp_path)


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    """The real model on the CPU, shared by every test that needs it. Use a collection name of your own."""
    options = ModelOptions(device="cpu", precision="float32")
    running = ThreadServer(tmp_path_factory.mktemp("real"), load=lambda: load_embedder(options))
    yield running
    running.stop()
