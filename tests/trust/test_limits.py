"""Inputs past the default limits, against a server whose memory is capped."""

import io
import re
import resource
import socket
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from app.runtime.limits import Limits
from tests import files
from tests.servers import ProcessServer, encoded

MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux can limit another process")
    server = ProcessServer(tmp_path_factory.mktemp("capped"), "--max-file-bytes", "300M")
    for name, content in {
        "a.mp4": files.clip("mp4", [files.photo()]),
        "a.pdf": files.text_pdf("Warm"),
    }.items():
        server.upload("c", name, content)
    used = int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + 400 * MEGABYTE,) * 2)
    yield server
    assert server.ok("GET", "/collections/c")["count"] == 2
    assert "Traceback" not in server.log()
    server.stop()


def image_bomb():
    png = bytearray(files.saved(files.photo(), "PNG"))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def archive_bomb():
    file = io.BytesIO()
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as z,
        z.open("word/document.xml", "w") as part,
    ):
        for _ in range(500):
            part.write(b" " * MEGABYTE)
    return file.getvalue()


def silence(hours):
    return files.recording(np.zeros(round(hours * 3600_000), "int16"), 1000, "FLAC")


FILES = {
    "--max-image-pixels": image_bomb,
    "--max-json-bytes": archive_bomb,
    "--max-media-seconds": lambda: silence(6.1),
    "--max-pdf-pages": lambda: files.text_pdf(*"x" * 5001),
}


@pytest.mark.parametrize("flag", FILES)
def test_a_bomb_is_refused(capped, flag):
    assert (
        flag
        in capped.refused(413, "POST", "/collections/c/add", files={"file": ("f", FILES[flag]())})["message"]
    )


def test_endless_sound_is_refused_as_one_input(capped):
    error = capped.refused(400, "POST", "/v1/embeddings", {"input": {"audio": encoded(silence(5))}})
    assert error["code"] == "context_length_exceeded"


@pytest.mark.slow
def test_huge_bodies_are_refused_as_they_arrive(capped):
    def endless(start):
        yield start
        for _ in range(500):
            yield b"a" * MEGABYTE

    error = capped.refused(413, "POST", "/v1/embeddings", content=endless(b'{"input": "'))
    assert "--max-json-bytes" in error["message"]
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    for start, kind in ((part, "multipart/form-data; boundary=b"), (b"{", "application/x-ndjson")):
        error = capped.refused(
            413, "POST", "/collections/c/add", content=endless(start), headers={"Content-Type": kind}
        )
        assert "--max-file-bytes" in error["message"]
    assert not list(capped.data.glob("staging/*"))


BODIES = {
    "deep": ("/v1/embeddings", b'{"input": ' + b"[" * 200_000 + b"]" * 200_000 + b"}"),
    "wide": ("/v1/embeddings", b'{"input": [' + b"[]," * 10**7 + b"[]]}"),
    "long text": ("/v1/embeddings", b'{"input": "' + b"a " * 20_000 + b'"}'),
    "inputs": ("/v1/embeddings", b'{"input": [' + b'"a",' * 2048 + b'"a"]}'),
    "items": ("/collections/c/add", b'{"items": [' + b'{"text": "a"},' * 10_000 + b"{}]}"),
    "filter": ("/collections/c/get", b'{"filter": ' + b'{"$not": ' * 40 + b'{"a": 1}' + b"}" * 41),
    "list": ("/collections/c/search", b'{"query": "a", "filter": {"a": {"$in": [' + b"1," * 10**6 + b"1]}}}"),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_that_would_swell_is_refused(capped, name):
    reply = capped.post(BODIES[name][0], content=BODIES[name][1])
    assert reply.status_code == (413 if name == "wide" else 400)
    assert "limit" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"Content-Length: 9\r\n\r\n{", b"HTTP/1.1 408"),
        (b"Content-Length: 99999999999\r\n\r\n", b"HTTP/1.1 413"),
        (b"Content-Len", b""),
    ],
)
def test_a_stalled_client_is_let_go(start_server, sent, answer):
    server = start_server(limits=Limits(stall_seconds=1))
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\n" + sent)
        assert connection.recv(12) == answer


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_an_endless_phrase_is_refused_before_it_is_embedded(server, mode):
    server.add("c", {"text": "the"})
    embedded = server.embedder.embedded
    error = server.refused(
        400, "POST", "/collections/c/search", {"query": f'"{"the " * 5000}"', "mode": mode}
    )
    assert (error["param"], server.embedder.embedded) == ("query", embedded)
    assert "4096 words" in error["message"]
