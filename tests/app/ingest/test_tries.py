"""An input that kills the server does so only a few times, and costs no other item anything."""

import errno

import pytest

from app.ingest import progress
from app.ingest.worker import Worker
from index.errors import DeviceFault, DiskFull
from tests import files
from tests.app.ingest.poisoned_server import survives
from tests.app.sync.watching import items, notes, write
from tests.fakes import FakeEmbedder
from tests.servers import encoded, eventually

CONTENTS = {
    "txt": lambda n: f"note {n}".encode() if n else b"poison",
    "png": lambda n: files.saved(files.photo(size=(40 + n, 40)), "PNG"),
    "wav": lambda n: files.recording(files.tones(300 + 50 * n)),
}


def queue_unread(start_server, monkeypatch, suffix):
    async def no_work(_):
        return None

    names = {1: "a", 2: "b", 0: "poison", 3: "c"}
    sent = [
        {"id": name, "filename": f"{name}.{suffix}", "file": encoded(CONTENTS[suffix](n))}
        for n, name in names.items()
    ]
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_start_work", no_work)
        server = start_server()
        job = server.queue("c", *sent)
        server.stop()
    return server.data, job


def counted(server):
    with server.store.database.read() as db:
        return db.execute("SELECT count(*) FROM tries").fetchone()[0]


@pytest.mark.parametrize(
    ("stage", "suffix", "doing"),
    [
        ("read", "txt", "reading"),
        ("embed", "txt", "embedding"),
        ("annotate", "png", "recognising the words in"),
        ("annotate", "wav", "transcribing"),
    ],
)
@pytest.mark.slow
def test_a_file_that_kills_the_server_fails_alone(start_server, monkeypatch, stage, suffix, doing):
    data, job = queue_unread(start_server, monkeypatch, suffix)
    assert [survives(data, stage) for _ in range(4)] == [False, False, False, True]
    server = start_server()
    errors = {key: item["error"] or item.get("annotation_error") for key, item in server.items("c").items()}
    assert errors.pop("poison").startswith(f"poison.{suffix}: The server died 3 times while {doing} this")
    assert errors == dict.fromkeys("abc")
    assert [each["id"] for each in server.finished(job)["failed"]] == ["poison"] * (stage != "annotate")
    assert server.ok("POST", "/collections/c/retry") == {"retried": 1}
    server.idle("c")
    poison = server.items("c")["poison"]
    assert (poison["status"], poison.get("annotation_error")) == ("ready", None)
    eventually(lambda: not counted(server))


def test_a_watched_file_that_kills_the_server_fails_alone(start_server, tmp_path):
    root, data = tmp_path / "share", tmp_path / "data"
    write(root, notes(3) | {"poison.txt": "poison"})
    watch = (("c", root),)
    assert [survives(data, "read", watch=watch) for _ in range(4)] == [False, False, False, True]
    errors = {path: item["error"] for path, item in items(start_server(watch=watch), root).items()}
    assert errors.pop("poison.txt").startswith("The server died 3 times while reading this")
    assert errors == dict.fromkeys(notes(3))


def test_a_clean_shutdown_uses_up_no_try(start_server, monkeypatch):
    data, job = queue_unread(start_server, monkeypatch, "txt")
    assert [survives(data, "embed") for _ in range(2)] == [False, False]  # One try is left.
    for _ in range(3):
        embedder = FakeEmbedder()
        embedder.gate.clear()
        server = start_server(embedder)
        eventually(lambda: len(embedder.inputs) > 1)  # noqa: B023
        server.stop()
    assert start_server().finished(job)["failed"] == []


@pytest.mark.parametrize(
    "fault", [DeviceFault("No card was found."), DiskFull("Full."), OSError(errno.EMFILE, "Too many files")]
)
def test_a_fault_of_the_machine_uses_up_no_try(server, monkeypatch, fault):
    monkeypatch.setattr(progress, "_LONGEST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_FIRST_PAUSE_SECONDS", 0.01)
    calls, prepare = [], server.embedder.prepare

    def failing(item):
        calls.append(item)
        if sum(call.segments == ("note",) for call in calls) <= 3:
            raise fault
        return prepare(item)

    monkeypatch.setattr(server.embedder, "prepare", failing)
    assert server.finished(server.queue("c", {"id": "a", "text": "note"}))["ids"] == ["a"]
    eventually(lambda: not counted(server))
