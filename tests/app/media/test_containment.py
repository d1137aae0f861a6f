"""Users' bytes are decoded in child processes, whichever way they arrive, and the server stays small."""

import bz2
import fcntl
import gzip
import io
import lzma
import os
import signal
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
import soundfile
from PIL import Image

from app.media import attachments, formats, pixels
from app.media.formats import image, isolated, video
from app.media.isolation import ChildPool
from app.models.embedder.inputs import Input, Picture, Video
from app.models.inference import content
from app.runtime.limits import Limits
from tests import documents, files
from tests.app.media.stored import refusal
from tests.app.media.trapped_crossfind import MARK
from tests.servers import ProcessServer, encoded, eventually

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")

PHOTO = files.saved(files.photo(), "JPEG")
SOUND = files.recording(files.tones(440))
CLIP = files.clip("mp4", [files.photo()], files.tones(440, rate=48_000))
MEDIA = {"image": PHOTO, "audio": SOUND, "video": CLIP}
KEYS = ("CROSSFIND_API_KEY", "CROSSFIND_READ_KEY", "LOCALAI_GRPC_AUTH_TOKEN", "HF_TOKEN", "AWS_SECRET_KEY")


def embedded(server, field, medium, **fields):
    return server.post("/v1/embeddings", json={"input": {field: encoded(medium)}, **fields})


def test_no_route_uses_a_decoder_in_the_servers_process(start_process):
    server = start_process(module="tests.app.media.trapped_crossfind")
    server.ok("PUT", "/collections/c", {"ocr": True})
    note = {"note.txt": b"A note"}
    uploads = {
        **{f"a.{kind}": files.saved(files.photo(), kind) for kind in ("png", "webp", "tiff", "avif", "gif")},
        "a.dng": documents.camera_raw(PHOTO, (160, 120)),
        "a.wav": SOUND,
        "a.mp4": CLIP,
        "a.pdf": files.text_pdf("A page"),
        "a.docx": documents.letter(),
        "a.xlsx": documents.workbook(),
        "a.html": b"<html><p>A page</p></html>",
        "a.msg": documents.ole(documents.outlook_storage("Hello", "A body", note)),
        "a.mbox": documents.mailbox(documents.mail("Hello", "<p>A body</p>", note, kind="html")),
        "a.zip": documents.zipped({"a.jpg": PHOTO, "b.tgz": documents.tarred(note, "gz")}),
        **{f"a.{m.__name__}": m.compress(b"A note") for m in (gzip, bz2, lzma)},
    }
    for name, file in uploads.items():
        server.upload("c", name, file, id=name)
        assert server.search("c", file=encoded(file), filename=name)
    server.add("c", {"text": "All", "image": [encoded(PHOTO)] * 2, "audio": encoded(SOUND)})
    for field, medium in MEDIA.items():
        server.add("c", {field: encoded(medium)})
        assert server.search("c", {field: encoded(medium)})
        part = {"type": f"{field}_url", f"{field}_url": {"url": f"data:;base64,{encoded(medium)}"}}
        loose = {field: f"*{encoded(medium)}"}
        server.ok("POST", "/v1/embeddings", {"input": [loose, {"content": [part]}]})
    server.ok("POST", "/embed", {"inputs": [{"kind": "image", "value": f"data:;base64,{encoded(PHOTO)}"}]})
    server.idle("c")
    thumbnails = {hit.get("thumbnail_url") for hit in server.search("c", "a", mode="vector", limit=100)} - {
        None
    }
    assert len(thumbnails) > 5
    assert {server.get(link).status_code for link in thumbnails} == {200}
    read = {"name": "read", "arguments": {"collection": "c", "id": "a.png"}}
    reply = server.ok("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": read})
    assert reply["result"]["content"][-1]["type"] == "image"
    assert MARK not in server.log()


def blank(side, kind, mode="RGB", **options):
    return files.saved(Image.new(mode, (side, side)), kind, **options)


def thread_of_png(length):
    """One pixel high, so that shrinking both sides alike would leave it huge."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", length, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(length + 1))) + chunk(b"IEND", b"")
    )


def one_huge_frame(side):
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", 1, {"preset": "ultrafast"}, width=side, height=side)
        frame = av.VideoFrame.from_ndarray(np.zeros((side * 3 // 2, side), np.uint8), "yuv420p")
        output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def hours_of_silence(hours):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 4000, 1, format="FLAC") as sound:
        for _ in range(60 * hours):
            sound.write(np.zeros(60 * 4000, np.int16))
    return file.getvalue()


BOMBS = {
    "webp": ("image", lambda: blank(10_000, "WEBP", lossless=True, method=0)),
    "png": ("image", lambda: blank(10_000, "PNG", "1")),
    "tiff": ("image", lambda: blank(10_000, "TIFF", "L", compression="tiff_deflate")),
    "gif": ("image", lambda: blank(10_000, "GIF", "P", optimize=False)),
    "avif": ("image", lambda: blank(7000, "AVIF", "L", speed=10)),
    "video": ("video", lambda: one_huge_frame(8192)),
    "flac": ("audio", lambda: hours_of_silence(5)),
}


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """The real model, as it is the one that says how small a picture can be."""
    server = ProcessServer(tmp_path_factory.mktemp("warm"), "--device", "cpu", fake=False)
    try:
        server.ok("PUT", "/collections/c", {"image_tokens": 70, "ocr": False})
        server.add("c", {"image": encoded(PHOTO)})
        assert server.search("c", {"image": encoded(files.saved(files.photo(), "PNG"))})
        yield server
    finally:
        server.stop()


def megabytes(server, name):
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name)) / 1024


@on_linux
def test_the_server_stays_small_while_several_tiny_files_unpack_to_gigabytes(warm):
    def send(name):
        field, make = BOMBS[name]
        bomb = make()
        assert len(bomb) < 1 << 20
        replies = [warm.post("/collections/c/search", json={"query": {field: encoded(bomb)}})]
        if name == "png":
            replies.append(embedded(warm, field, bomb, image_tokens=70))
            replies.append(warm.post("/collections/c/add", files={"file": ("a.png", bomb)}))
            replies.append(warm.post("/collections/c/search", json={"file": encoded(bomb), "filename": "a"}))
        return {reply.status_code for reply in replies}

    Path(f"/proc/{warm.process.pid}/clear_refs").write_text("5")  # Forgets the peak so far.
    before = megabytes(warm, "VmRSS")
    with ThreadPoolExecutor(len(BOMBS)) as threads:
        statuses = dict(zip(BOMBS, threads.map(send, BOMBS), strict=True))
    assert statuses == {name: {400 if name == "flac" else 200} for name in BOMBS}
    assert megabytes(warm, "VmHWM") - before < 300


@on_linux
@pytest.mark.parametrize(("field", "medium"), [("image", PHOTO), ("video", CLIP)], ids=["image", "video"])
def test_small_media_that_the_model_would_enlarge_are_refused_before_they_add_up(warm, field, medium):
    Path(f"/proc/{warm.process.pid}/clear_refs").write_text("5")
    before = megabytes(warm, "VmRSS")
    body = {"input": {field: [encoded(medium)] * 200}, "image_tokens": 1120}
    assert warm.refused(400, "POST", "/v1/embeddings", body)["code"] == "context_length_exceeded"
    assert megabytes(warm, "VmHWM") - before < 300


def test_a_picture_of_one_row_comes_back_no_larger_than_asked():
    assert attachments.picture(thread_of_png(4_000_000), Limits(), 10_000, None).size == (10_000, 1)


@pytest.mark.parametrize("size", [(160, 120), (1500, 1000), (3000, 40), (21, 1500)])
def test_resizing_in_the_child_gives_the_model_the_same_input(real_server, size):
    embedder, limits = real_server.model.scheduler.embedder, Limits()
    picture = files.saved(files.photo(size=size), "PNG")
    clip = files.clip("mp4", [files.photo(size=(size[0] // 2 * 2, size[1]))] * 2)
    frames = tuple(video.frames_at(clip, limits, video.even_stamps(clip, limits)))
    media = content.Attachment("image", picture, "image"), content.Attachment("video", clip, "video")
    for budget in (None, 70):
        whole = Picture(image.decode(picture, limits), budget), Video(frames, budget)
        fitted = content.decoded(media, embedder, limits, budget)
        assert fitted[0].pixels.size != size
        assert embedder.preparer.prepare(Input(fitted)).key == embedder.preparer.prepare(Input(whole)).key


FAULTS = {
    "crashes": "os.kill(os.getpid(), signal.SIGSEGV)",
    "takes too long": "os.kill(os.getpid(), signal.SIGSTOP)",
    "needs too much memory": "held = b'x' * (300 << 20); signal.pause()",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_decoder_that_fails_costs_only_its_own_query(server, monkeypatch, tmp_path, cause):
    (tmp_path / "faulty.py").write_text(f"import os, signal\ndef decode(*_):\n    {FAULTS[cause]}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "faulty", raising=False)
    server.add("c", {"id": "cat", "image": encoded(PHOTO)})
    with closing(ChildPool(2, 200 << 20, 60, keeps_one=True)) as children:
        monkeypatch.setattr(attachments, "_children", children)
        for field, function in {"image": "_picture", "audio": "_sound", "video": "_frames"}.items():
            query = {field: encoded(MEDIA[field])}
            with monkeypatch.context() as patch:
                patch.setattr(attachments, function, __import__("faulty").decode)
                if cause == "takes too long":
                    patch.setattr(attachments, "_children", ChildPool(2, 200 << 20, 0.1))
                error = server.refused(400, "POST", "/collections/c/search", {"query": query})
            assert (cause in error["message"], error["param"]) == (True, f"query.{field}")
            assert server.search("c", query, mode="vector")


def test_an_archive_whose_reader_dies_in_a_member_is_refused_and_not_cut_short(server, monkeypatch, tmp_path):
    (tmp_path / "dying.py").write_text(
        "import os\nfrom app.media.reader import Member\n"
        "def members(*_):\n"
        "    yield Member('a.txt', lambda: iter([b'First']))\n"
        "    yield Member('b.txt', os.abort)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(formats, "_members", __import__("dying").members)
    with closing(ChildPool(2, 1 << 30, 60)) as children:
        monkeypatch.setattr(isolated, "_children", children)
        assert "crashes" in refusal(server, "a.zip", documents.zipped({"a.txt": "First"}), 400)


def test_members_that_are_passed_over_or_left_half_read_leave_the_next_whole(tmp_path):
    large = bytes(3 << 20)
    (path := tmp_path / "a.zip").write_bytes(documents.zipped({"a": b"A", "b": large, "c": large, "d": b"D"}))
    members = formats.members(path, "application/zip", "a.zip", Limits(), first="b")
    assert next(members).name == "b"
    assert len(next(next(members).blocks())) < len(large)
    assert [(member.name, list(member.blocks())) for member in members] == [("d", [b"D"])]


def test_a_query_waits_for_no_bulk_decoding(server, monkeypatch):
    """The lock for giant pictures is held, so that every bulk thread and child is stuck."""
    giant = blank(5000, "PNG", "1")
    server.add("c", {"id": "cat", "image": encoded(PHOTO)})
    with closing(ChildPool(2, 1 << 30, 60)) as children, ThreadPoolExecutor() as threads:
        for module in (attachments, isolated):
            monkeypatch.setattr(module, "_children", children)
        with Path(pixels.__file__).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            bulk = [threads.submit(embedded, server, "image", giant) for _ in range(4)]
            eventually(lambda: len(children._started) == 2)
            assert server.search("c", {"image": encoded(giant)})
            assert server.search("c", file=encoded(PHOTO), filename="a.jpg")
            assert not any(each.done() for each in bulk)
        assert {each.result().status_code for each in bulk} == {200}


def test_one_child_stays_for_the_next_query_and_is_replaced_if_it_ends():
    with closing(ChildPool(2, 1 << 30, 60, idle_seconds=0.1, keeps_one=True)) as children:
        held = children.stream(eval, "(__import__('os').getpid() for _ in 'a')")
        kept, other = next(held), children.run(os.getpid)
        assert list(held) == []
        eventually(lambda: not psutil.pid_exists(other))
        assert children.run(os.getpid) == kept
        os.kill(kept, signal.SIGKILL)
        assert children.run(os.getpid) not in (kept, other)


def test_a_reader_inherits_no_key(monkeypatch):
    for name in KEYS:
        monkeypatch.setenv(name, f"hidden-{name}")

    def seen(**options):
        with closing(ChildPool(1, 1 << 30, 60, **options)) as children:
            child = psutil.Process(children.run(os.getpid))
            return [name for name in KEYS if f"hidden-{name}" in repr((child.cmdline(), child.environ()))]

    assert seen() == []
    assert seen(downloads=True) == ["HF_TOKEN", "AWS_SECRET_KEY"]
