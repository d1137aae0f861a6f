import gc
import socket
import sqlite3
import sys
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from app.runtime.limits import Limits
from tests import files
from tests.servers import eventually

EXPORT = "/collections/c/export"


@pytest.fixture(autouse=True)
def no_garbage_collector():
    """It would close what the server forgets to."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def filled(start_server):
    """Holds one file that is larger than the system's socket buffers."""
    server = start_server(limits=Limits(stall_seconds=1))
    server.upload("c", "a.jpg", files.saved(files.photo(), "JPEG") + np.random.default_rng(0).bytes(12 << 20))
    return server


def ask(server, *paths):
    """Returns once the first reply has begun."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", server.base_url.port))
    connection.sendall("".join(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n" for path in paths).encode())
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


def is_reset(connection):
    return connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0


def assert_nothing_is_held(server):
    server.ok("DELETE", "/collections/c")
    eventually(lambda: not list(server.store.originals.files()), 20)
    eventually(lambda: not list(server.data.glob("staging/*")), 20)
    with closing(sqlite3.connect(server.store.database.path)) as db:
        eventually(lambda: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0), 20)


@pytest.mark.parametrize("path", [EXPORT, "/backup", "media"])
def test_a_reader_that_takes_nothing_is_dropped(filled, path):
    (item,) = filled.items("c").values()
    with ask(filled, item["media_url"] if path == "media" else path) as connection:
        eventually(lambda: is_reset(connection), 20)
        assert_nothing_is_held(filled)


def test_streams_that_nobody_reads_hold_up_no_other_request(start_server):
    server = start_server(limits=Limits(stall_seconds=3600))
    server.upload("c", "a.jpg", files.saved(files.photo(), "JPEG") + np.random.default_rng(0).bytes(12 << 20))
    file = server.ok(
        "POST", "/v1/files", files={"file": ("a.txt", b"a " * (6 << 20))}, data={"purpose": "assistants"}
    )
    (item,) = server.items("c").values()
    with ExitStack() as stalled:
        for path in [EXPORT, "/backup", item["media_url"], f"/v1/files/{file['id']}/content"] * 5:
            stalled.enter_context(ask(server, path))
        assert server.get("/health", timeout=30).status_code == 200
        server.add("c", {"id": "tea", "text": "tea"})
        assert server.search("c", "tea", mode="keyword")[0]["id"] == "tea"


@pytest.mark.parametrize("path", [EXPORT, "/backup"])
def test_a_reader_that_leaves_holds_nothing(filled, path):
    ask(filled, path).close()
    assert_nothing_is_held(filled)


def test_a_stall_may_come_before_the_first_block(filled):
    """The reply ahead of the export fills the buffers."""
    items = [{"id": n, "text": "a", "metadata": {"a": "a" * 60_000}} for n in range(120)]
    filled.add("wide", *items)
    with ask(filled, "/collections/wide/search?q=a&limit=120", EXPORT) as connection:
        eventually(lambda: is_reset(connection), 20)
        assert_nothing_is_held(filled)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows what a client has acknowledged")
def test_a_slow_reader_is_kept(filled):
    with ask(filled, EXPORT) as connection:
        for _ in range(25):
            assert connection.recv(4096)
            time.sleep(0.1)
        ending = b""
        while not ending.endswith(b"}}\n\r\n0\r\n\r\n"):
            block = connection.recv(1 << 20)
            assert block
            ending = ending[-20:] + block
