"""Pausing background work, the hours for indexing, and several annotating threads."""

import os
import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from app.ingest import read, rereader
from app.media.isolation import ChildPool
from app.runtime import pause
from app.runtime.hours import parse_hours
from index.records.types import TimedText
from tests import files
from tests.app.cli.commands import invoke
from tests.app.sync.watching import becomes, folder, found, rested, write
from tests.hurried_crossfind import hurry_watchers
from tests.servers import Client, eventually

NOTE = {"id": "note", "text": "The ferry leaves from Oban"}


@pytest.fixture
def clock(monkeypatch):
    """Sets the pause's clock, in Berlin."""
    now = [0.0]
    monkeypatch.setattr(pause, "time", SimpleNamespace(time=lambda: now[0]))
    monkeypatch.setattr(pause, "_SECONDS_BETWEEN_LOOKS", 0.01)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield lambda moment: now.__setitem__(0, datetime.fromisoformat(moment).timestamp())
    time.tzset()


def state(server):
    return server.ok("GET", "/health")["indexing"]["paused"]


def tries(server):
    with server.store.database.read() as db:
        return db.execute("SELECT * FROM tries").fetchall()


def endless_child(started):
    """Waits in a child process, as a model or a reader does."""
    steps = "(step() for step in [__import__('os').getpid, __import__('signal').pause])"
    for pid in ChildPool(1, 1 << 30, 600).stream(eval, steps):
        started.append(pid)


def test_a_pause_holds_jobs_across_a_restart_while_requests_go_on(start_server):
    server = start_server()
    assert "until `crossfind resume`" in invoke(server, "pause").stdout
    job = server.queue("c", NOTE)
    server.add("c", {"id": "now", "text": "The bus leaves from Perth"})
    server.stop()
    server = start_server(data=server.data)
    assert server.search("c", "bus", mode="vector")[0]["id"] == "now"
    message = state(server)["message"]
    assert state(server) == {"cause": "owner", "message": message, "until": None}
    assert server.pending("c") == {"read": 0, "embed": 1, "annotate": 0, "eta_s": None, "paused": message}
    assert [server.ok("GET", f"/jobs/{job}")[field] for field in ("status", "paused")] == ["queued", message]
    assert invoke(server, "status").stdout == f"{message}\nc: 2 items, 1 part to embed, paused.\n"
    assert invoke(server, "status", "--check").exit_code == 0
    assert invoke(server, "resume").stdout == "Indexing goes on.\n"
    assert server.finished(job)["status"] == "done"
    server.stop()
    assert state(start_server(data=server.data)) is None


def test_only_the_main_key_pauses(start_server):
    server = start_server(api_key="owner", read_key="reader")
    scoped = server.ok("POST", "/keys", {"name": "app", "collections": ["c"], "write": True})["key"]
    for key, status in ((None, 401), ("reader", 403), (scoped, 403)):
        with closing(Client(server.url, key)) as client:
            for path in ("/pause", "/resume"):
                client.refused(status, "POST", path)
    server.refused(400, "POST", "/resume?hours=2")
    assert state(server) is None


def test_a_pause_abandons_the_models_batch_and_fails_nothing(server):
    server.embedder.gate.clear()
    job = server.queue("c", NOTE)
    eventually(lambda: tries(server))
    server.ok("POST", "/pause")
    becomes(lambda: tries(server), [])
    server.embedder.gate.set()
    assert server.pending("c")["embed"] == 1
    server.ok("POST", "/resume")
    assert server.finished(job)["ids"] == ["note"]


def test_a_pause_ends_the_reader_of_a_long_file(server, monkeypatch):
    started, sections = [], read.formats.sections
    monkeypatch.setattr(read.formats, "sections", lambda *_: endless_child(started))
    talk = files.recording(files.tones(300, seconds=1))
    job = server.ok("POST", "/collections/c/add?wait=false", files={"file": ("a.wav", talk)})["job"]
    eventually(lambda: started)
    server.ok("POST", "/pause")
    becomes(lambda: (tries(server), os.path.exists(f"/proc/{started[0]}")), ([], False))  # noqa: PTH110
    monkeypatch.setattr(read.formats, "sections", sections)
    server.ok("POST", "/resume")
    assert (server.finished(job)["failed"], len(started)) == ([], 1)


def test_a_paused_transcript_keeps_its_words_and_goes_on_from_them(server):
    phrases, started, starts = [TimedText(1, 4, "Good morning"), TimedText(6, 8, "Oban")], [], []

    def transcribe(path, limits, from_s, language):
        starts.append(from_s)
        yield 5 if not from_s else 9, [phrases[bool(from_s)]]
        if not from_s:
            endless_child(started)

    server.recogniser.transcribe = transcribe
    server.upload("c", "a.wav", files.recording(files.tones(300, seconds=9)), id="a")
    eventually(lambda: started)
    server.ok("POST", "/pause")
    eventually(lambda: server.search("c", "morning", mode="keyword"))
    assert server.pending("c")["paused"]
    server.ok("POST", "/resume")
    server.idle("c")
    assert [each["text"] for each in server.items("c")["a"]["segments"]] == ["Good morning", "Oban"]
    assert starts == [0, 5]


def test_reading_again_waits_too(start_server):
    server = start_server()
    server.upload("c", "a.txt", b"Boiler manual")
    server.ok("POST", "/pause")
    server.stop()
    with closing(sqlite3.connect(server.data / "crossfind.db")) as db, db:
        db.execute("UPDATE sources SET outdated = 1")
    server = start_server(data=server.data)
    server.add("c", NOTE)
    assert (server.pending("c")["annotate"], server.pending("c")["paused"]) == (1, state(server)["message"])
    server.ok("POST", "/resume")
    server.idle("c")


def test_a_paused_folder_gains_names_and_loses_deleted_files(start_server, tmp_path, monkeypatch):
    hurry_watchers(monkeypatch.setattr)
    root = tmp_path / "share"
    write(root, {"kept.txt": "a kettle", "old.txt": "old walrus"})
    server = rested(start_server(watch=(("c", root),)))
    server.ok("POST", "/pause")
    # The second file has the deleted file's size, so it might be that file, moved.
    write(root, {"new.txt": "a brand new heron", "twin.txt": "old badger"})
    (root / "old.txt").unlink()
    becomes(lambda: (found(server, root, "walrus"), found(server, root, "new")), (set(), {"new.txt"}))
    assert (found(server, root, "heron"), folder(server)["unopened"] > 0) == (set(), True)
    server.ok("POST", "/resume")
    assert found(rested(server), root, "heron") == {"new.txt"}


def test_work_keeps_to_the_hours_unless_it_is_resumed(start_server, clock):
    clock("2030-06-01T12:00")
    server = start_server(index_hours=parse_hours("23:00-07:00"))
    job = server.queue("c", NOTE)
    assert (state(server)["cause"], state(server)["until"]) == ("hours", "2030-06-01T23:00:00+02:00")
    assert "until 23:00 CEST" in server.pending("c")["paused"]
    assert server.ok("GET", "/health")["problems"] == []
    clock("2030-06-02T00:30")
    assert server.finished(job)["status"] == "done"
    clock("2030-06-02T07:00")
    assert eventually(lambda: state(server))["until"] == "2030-06-02T23:00:00+02:00"
    assert server.ok("POST", "/pause")["paused"]["cause"] == "owner"
    assert "waits until 23:00" in invoke(server, "resume", "--keep-hours").stdout
    assert server.ok("POST", "/resume") == {"paused": None, "hours": "23:00-07:00"}
    assert server.finished(server.queue("c", {"text": "Another note"}))["status"] == "done"
    clock("2030-06-03T07:00")
    assert eventually(lambda: state(server))["cause"] == "hours"


@pytest.mark.parametrize(
    ("hours", "now", "until"),
    [
        ("02:30-06:00", "2030-03-31T01:00", "2030-03-31T03:00:00+02:00"),  # That night has no 02:30.
        ("02:00-03:00", "2030-03-31T01:00", "2030-04-01T02:00:00+02:00"),
        ("02:00-02:30", "2030-10-27T02:45+02:00", "2030-10-27T02:00:00+01:00"),  # That night has two.
        ("9-12,22-24", "2030-01-01T12:00", "2030-01-01T22:00:00+01:00"),
    ],
)
def test_the_hours_are_those_of_the_wall_clock(tmp_path, clock, hours, now, until):
    clock(now)
    with closing(pause.Pause(tmp_path, parse_hours(hours))) as gate:
        assert gate.state.until == until


@pytest.mark.parametrize(
    "typed", ["23:00-07:00", "23-7", "2300-0700", "23.00 \u2013 7.00", "11pm to 7 AM", "23h-7h"]
)
def test_hours_are_read_as_people_type_them(typed):
    assert str(parse_hours(typed)) == "23:00-07:00"


@pytest.mark.parametrize(
    "typed", ["", "night", "23:00", "25:00-07:00", "23:60-7", "7-7", "11-7am", "13pm-2am", "1-2,"]
)
def test_other_hours_are_refused(typed):
    with pytest.raises(ValueError, match=r"23:00-07:00|any time"):
        parse_hours(typed)


def test_several_threads_annotate_each_item_once(server):
    together, reading = threading.Barrier(3, timeout=60), server.recogniser.read

    def read_together(picture, *, is_page):
        together.wait()
        return reading(picture, is_page=is_page)

    server.recogniser.read, server.recogniser.workers = read_together, lambda _: 3
    server.ok("POST", "/pause")
    for number in range(6):
        server.upload("c", "a.png", files.saved(files.photo(size=(40 + number, 30)), "PNG"))
    server.ok("POST", "/resume")
    server.idle("c")
    assert sorted(server.recogniser.calls) == [(40 + number, 30) for number in range(6)]


def test_the_time_left_includes_reading_again(start_server, monkeypatch):
    server, go_on, read_again = start_server(), threading.Event(), rereader.Rereader._read_again

    def read_slowly(self, source, name):
        time.sleep(0.1) if source == 1 else go_on.wait(60)
        return read_again(self, source, name)

    monkeypatch.setattr(rereader, "_FILES_AT_ONCE", 1)
    monkeypatch.setattr(rereader.Rereader, "_read_again", read_slowly)
    for name in ("a.txt", "b.txt"):
        server.upload("c", name, name.encode())
    with server.store.change() as change:
        change.db.execute("UPDATE sources SET outdated = 1")
    try:
        eventually(lambda: server.pending("c")["annotate"] == 1 and server.pending("c")["eta_s"])
    finally:
        go_on.set()
