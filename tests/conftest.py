import ctypes
import gc
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from tests.servers import ProcessServer, ThreadServer

# So that its failures show the values. Tests outside tests/trust import it too.
pytest.register_assert_rewrite("tests.trust.unfinished")

# These take most of the time. They work the real models hard, kill servers, measure memory, try random histories, or drive a browser at length.
_SLOW = {
    "app/api": "restart word_boxes",
    "app/cli": "models",
    "app/media": "containment damage",
    "app/models/embedder": "int8 reference tokenizer",
    "app/models/embedder/card": "export host_script opening recovery serving",
    "app/models/recognition": "models scripts speech",
    "app/sync": "random_tree",
    "trust": "crashes file_model full_disk fuzzing migration_kills stateful",
    "web": "adding devices downloads duplicates keeping other_browsers page pending searching viewer",
}
SLOW_SUITES = {
    Path(__file__).parent / folder / f"test_{name}.py"
    for folder, names in _SLOW.items()
    for name in names.split()
}
_MEMORY_DISK = Path("/dev/shm")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the slow suites, as .ci/run does.")


def _is_memory_disk_usable(needed_bytes):
    """Some tests run programs that they write, which a container's /dev/shm forbids."""
    return (
        os.access(_MEMORY_DISK, os.W_OK)
        and shutil.disk_usage(_MEMORY_DISK).free > needed_bytes
        and not os.statvfs(_MEMORY_DISK).f_flag & os.ST_NOEXEC
    )


def pytest_configure(config):
    # The tests write gigabytes and flush every commit. In memory, that takes a fraction of the time.
    if _is_memory_disk_usable((12 if config.getoption("--slow") else 2) << 30):
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(_MEMORY_DISK))
    config.addinivalue_line("markers", "slow: runs only with --slow")
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Side by side, each worker keeps to one core, as two models that both want every core mostly spin.
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(
            0, cores[int(worker[2:]) % len(cores) :: int(os.environ["PYTEST_XDIST_WORKER_COUNT"])]
        )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Many tests wait for a watcher or a child process, so a core has room for two workers. Each may load the real model."""
    return max(1, min(2 * (os.cpu_count() or 1), psutil.virtual_memory().total // (3 << 30), 8))


def pytest_ignore_collect(collection_path, config):
    """A slow suite runs with --slow, or when its file is named on the command line."""
    return True if collection_path in SLOW_SUITES and not config.getoption("--slow") else None


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    gc.freeze()  # Otherwise each full collection walks through all the libraries that the tests import.


@pytest.fixture(autouse=True, scope="module")
def _usual_floats():
    """Loading the OCR model makes the calling thread round tiny floats to zero, which Hypothesis refuses in later tests."""
    libm, environment = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libm.fegetenv(environment)
    yield
    libm.fesetenv(environment)


@pytest.fixture
def walking(monkeypatch):
    """Makes a small collection walk its graph, as a large one does."""
    monkeypatch.setattr("index.hnsw.nearest._SMALL_GRAPH", 0)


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


def _real(tmp_path_factory, **options):
    chosen = ModelOptions(device="cpu", **options)
    running = ThreadServer(tmp_path_factory.mktemp("real"), load=lambda: load_embedder(chosen))
    yield running
    running.stop()


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    """The real model as `make run` has it, shared by every test that needs it. Use a collection name of your own."""
    yield from _real(tmp_path_factory)


@pytest.fixture(scope="session")
def float32_server(tmp_path_factory):
    """As `real_server`, but without the rounding to int8, for tests that need exact vectors."""
    yield from _real(tmp_path_factory, precision="float32")
