"""Against a small hub on loopback, which redirects large files to a second port as the real one does."""

import hashlib
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from app.models.embedder.gemma import download
from app.models.embedder.gemma.checkpoint import find_files
from index.errors import SetupError
from tests.servers import ROOT, eventually

MODEL, NAME, COMMIT = "some/model", "model.safetensors", "c" * 40
CONTENT = random.Random(0).randbytes(300_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_HEAD(self):
        hub = self.server.hub
        if self.headers["Authorization"] != "Bearer secret":
            return self.answer(401, {})
        headers = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": f'"{hub.etag}"', "X-Linked-Size": len(CONTENT)}
        if hub.redirects:
            return self.answer(302, headers | {"Location": f"{hub.urls[1]}/signed"})
        return self.answer(200, headers)

    def do_GET(self):
        hub = self.server.hub
        if not self.path.endswith((NAME, "/signed")):
            return self.answer(404, {})
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.takes_ranges else 0
        hub.starts.append(start)
        hub.tokens.add(self.headers["Authorization"])
        if hub.statuses:
            return self.answer(hub.statuses.pop(0), {"Content-Length": 0})
        self.answer(206 if start else 200, {"Content-Length": len(CONTENT) - start})
        self.wfile.write(hub.content[start : hub.cuts.pop(0) if hub.cuts else None])
        return hub.hangs_up.wait(60)


class Hub:
    """`cuts` are the offsets at which the next replies stop. They then stall until `hangs_up` is set."""

    def __init__(self, cache):
        self.blobs = cache / "models--some--model" / "blobs"
        self.content, self.etag, self.redirects, self.takes_ranges = CONTENT, SHA256, True, True
        self.cuts, self.statuses, self.starts, self.tokens = [], [], [], set()
        self.hangs_up = threading.Event()
        self.hangs_up.set()
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.urls = [f"http://127.0.0.1:{server.server_port}" for server in self.servers]
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def leave(self, suffix, content):
        self.blobs.mkdir(parents=True, exist_ok=True)
        (self.blobs / f"{self.etag}{suffix}.incomplete").write_bytes(content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    variables = {"HF_ENDPOINT": hub.urls[0], "HF_HUB_CACHE": str(tmp_path), "HF_HOME": str(tmp_path / "home")}
    for name, value in (variables | {"HF_TOKEN": "secret", "HF_HUB_OFFLINE": "0"}).items():
        monkeypatch.setenv(name, value)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.urls[0])
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", hub.urls[0])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(download, "_SECONDS_BETWEEN_TRIES", 0)
    yield hub
    hub.hangs_up.set()
    for server in hub.servers:
        server.shutdown()
        server.server_close()


def assert_downloads(hub):
    path = find_files(MODEL, download=True, names=[NAME]) / NAME
    assert path.read_bytes() == CONTENT
    assert os.listdir(hub.blobs) == [hub.etag]  # noqa: PTH208
    assert huggingface_hub.hf_hub_download(MODEL, NAME, local_files_only=True) == str(path)


@pytest.mark.parametrize("redirects", [True, False])
def test_cut_connections_resume_and_only_the_hub_gets_the_token(hub, redirects):
    cuts = list(range(30_000, 300_000, 30_000))
    hub.redirects, hub.cuts, hub.statuses = redirects, cuts.copy(), [503]
    assert_downloads(hub)
    assert hub.starts == [0, 0, *cuts]
    assert hub.tokens == {None if redirects else "Bearer secret"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_process_is_resumed(hub, stop):
    hub.cuts = [100_000]
    hub.hangs_up.clear()
    script = f"from app.models.embedder.gemma.checkpoint import *; find_files({MODEL!r}, download=True, names=[{NAME!r}])"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: [path.stat().st_size for path in hub.blobs.glob("*")] == [100_000])
        process.send_signal(stop)
    assert find_files(MODEL, download=False, names=[NAME]) is None
    assert_downloads(hub)
    assert hub.starts == [0, 100_000]


def test_a_download_that_gets_nowhere_fails_and_the_next_resumes(hub):
    hub.cuts = [1000] * 6
    with pytest.raises(SetupError, match="Cannot download some/model"):
        assert_downloads(hub)
    assert_downloads(hub)
    assert hub.starts == [0] + [1000] * 6


@pytest.mark.parametrize(
    ("left", "starts"),
    [(CONTENT[:5000], [5000]), (CONTENT, []), (bytes(5000), [5000, 0]), (CONTENT + b"more", [0])],
    ids=["sound", "whole", "damaged", "too long"],
)
def test_what_the_hubs_own_client_left_is_used_if_it_is_sound(hub, left, starts):
    hub.leave(".0a1b2c3d", left)
    hub.leave(".4e5f6a7b", CONTENT[:10])
    assert_downloads(hub)
    assert hub.starts == starts


def test_a_server_that_ignores_ranges_sends_it_all_once(hub):
    hub.takes_ranges = False
    hub.leave("", CONTENT[:5000])
    assert_downloads(hub)
    assert hub.starts == [0]


def test_a_file_with_no_checksum_is_not_resumed(hub):
    hub.etag = "a" * 40
    hub.leave(".0a1b2c3d", bytes(5000))
    assert_downloads(hub)
    assert hub.starts == [0]


def test_wrong_bytes_are_refused_and_not_kept(hub):
    hub.content = CONTENT[::-1]
    with pytest.raises(SetupError, match="checksum"):
        assert_downloads(hub)
    assert not list(hub.blobs.iterdir())


def test_downloads_at_once_fetch_it_once(hub):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: find_files(MODEL, download=True, names=[NAME]), range(3)))
    assert_downloads(hub)
    assert hub.starts == [0]
