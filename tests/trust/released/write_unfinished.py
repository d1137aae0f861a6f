"""Wrote format-1-unfinished.tar.xz: a data folder, its backup and its exports, with work of every kind left open.

It runs at commit b0ad890, with this file and tests/trust/counting.py copied in:
`python -m tests.trust.released.write_unfinished`. What is expected is what that commit makes of the folder.
"""

import base64
import json
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from app.retrieval.jobs import JobRunner

from tests import files
from tests.servers import ThreadServer, encoded, eventually
from tests.trust.counting import CountingEmbedder

FIELDS = ("title", "text", "metadata", "source")


def picture(name):
    return files.saved(files.photo(name, (48, 32)), "JPEG")


def sound(*pitches, seconds):
    """Its samples repeat exactly, which keeps the archive small."""
    cycles = [np.tile(files.tones(pitch, seconds=0.01), 100 * seconds) for pitch in pitches]
    return files.recording(np.concatenate(cycles))


def sentences(word, count):
    return " ".join(f"The {word}{n} is kept on shelf {n}." for n in range(count))


def file_item(item_id, filename, content):
    return {"id": item_id, "filename": filename, "file": encoded(content)}


def stored_items():
    scans = [files.photo(name, (64, 48)) for name in ("brick-wall.jpg", "retina.jpg")]
    scenes = [files.photo(name, (48, 32)) for name in ("rocket.jpg", "galaxies.jpg")]
    return [
        {"id": "note", "title": "Tides", "text": "The Moon pulls the oceans.", "metadata": {"year": 2024}},
        {"id": "long", "text": sentences("jar", 135)},
        file_item("scan", "scan.pdf", files.saved(scans[0], "PDF", save_all=True, append_images=scans[1:])),
        {"id": "mixed", "text": "Our cat", "image": encoded(picture("cat.jpg"))},
        {"id": "video", "video": encoded(files.clip("mp4", scenes, files.tones(300, 600, rate=48_000)))},
        {"id": "bare", "vector": [1, -1] * 384},
        {"id": "replaced", "text": "the first wording", "metadata": {"edition": 1}},
        {"id": "patched", "text": "a rough plan", "metadata": {"edition": 1}},
    ]


def waiting_items():
    return [
        {"id": "new text", "title": "Bread", "text": "Knead the dough.", "metadata": {"tags": ["food"]}},
        {"id": "new picture", "image": encoded(picture("coffee.jpg"))},
        file_item("new file", "guide.md", b"# Kettle\n\nDescale it monthly."),
        {"id": "new vector", "vector": [1, 1, -1] * 256, "text": "a compass"},
        {"id": "replaced", "text": "the second wording", "metadata": {"edition": 2}},
        {"id": "patched", "text": "a fine plan", "metadata": {"edition": 2}},
        {"id": "held twice", "text": "sent to both jobs"},
        {"id": "rewritten", "text": "as the earlier job has it"},
        file_item("refused", "empty.txt", b""),
    ]


def scalar(server, sql):
    with closing(sqlite3.connect(server.data / "crossfind.db")) as db:
        return db.execute(sql).fetchone()[0]


def queue(server, name, *items):
    return server.ok("POST", f"/collections/{name}/add?wait=false", {"items": items})["job"]


def store_and_finish(server):
    """Returns the items whose content has vectors, by collection."""
    stored = {
        "library": stored_items(),
        "unkept": [{"id": "portrait", "image": encoded(picture("astronaut.jpg"))}],
        "halfway": [{"id": name, "text": sentences(name, 6)} for name in ("cup", "pot", "pan", "lid")],
        "next": [{"id": "short", "text": "A short one."}, {"id": "split", "text": sentences("box", 6)}],
    }
    server.ok("PUT", "/collections/library", {"dimensions": [128]})
    server.ok("PUT", "/collections/unkept", {"keep_originals": False})
    for name, items in stored.items():
        server.add(name, *items)
    server.finished(
        queue(server, "settled", {"id": "done", "text": "all done"}, file_item("bad", "a.txt", b""))
    )
    server.embedder.allowance = 0
    server.ok("DELETE", f"/jobs/{queue(server, 'settled', {'id': 'cancelled', 'text': 'never wanted'})}")
    return stored


def leave_two_jobs_half_done(server):
    """Jobs run in order, so one folder has both states only if the runner passes over the first."""
    server.stop()
    server = ThreadServer(server.data, CountingEmbedder())
    server.embedder.batch_tokens, server.embedder.allowance = 1, len(server.embedder.made) + 5
    server.ok("POST", "/collections/halfway/reindex", {"chunk_tokens": 48})
    eventually(lambda: scalar(server, "SELECT sum(item_count) FROM collections WHERE name LIKE '.%'") == 2)
    eventually(lambda: scalar(server, "SELECT count(*) FROM job_vectors") == 1)
    server.ok("DELETE", "/collections/halfway/items/cup")
    server.ok("PATCH", "/collections/halfway/items/pot", {"metadata": {"patched": True}})
    server.stop()

    every_open_job = JobRunner._active
    JobRunner._active = lambda runner: every_open_job(runner)[1:]
    server = ThreadServer(server.data, CountingEmbedder())
    server.embedder.allowance = len(server.embedder.made) + 3
    talk = {"id": "talk", "audio": encoded(sound(200, 500, 1000, 2000, seconds=9))}
    cut_off = file_item("cut off", "cut.jpg", picture("photographer.jpg")[:-200])
    queue(server, "sounds", {"id": "first", "text": "stored by an open job"}, cut_off, talk)
    eventually(lambda: scalar(server, "SELECT count(*) FROM job_vectors") == 3)
    JobRunner._active = every_open_job
    return server


def queue_the_rest(server):
    queue(server, "library", *waiting_items())
    queue(server, "library", waiting_items()[6], {"id": "rewritten", "text": "as the later job has it"})
    server.ok("PATCH", "/collections/library/items/patched", {"metadata": {"starred": True}})
    queue(server, "unkept", {"id": "new portrait", "image": encoded(picture("photographer.jpg"))})
    server.ok("POST", "/collections/next/reindex", {"chunk_tokens": 48})


def exports(server):
    names = [collection["name"] for collection in server.ok("GET", "/collections")["collections"]]
    return {name: server.get(f"/collections/{name}/export").text for name in names}


def outcome(data):
    """The jobs and collections once every job has run. A vector's first values are enough to know it by."""
    server = ThreadServer(data, CountingEmbedder())
    jobs = [server.finished(job["id"]) for job in server.ok("GET", "/jobs")["jobs"]]
    collections = {}
    for name, export in exports(server).items():
        header, *items = map(json.loads, export.splitlines())
        for part in (part for item in items for part in item["parts"]):
            part["vector"] = np.frombuffer(base64.b64decode(part["vector"]), "<f4")[:4].tolist()
        collections[name] = {
            "settings": header["settings"],
            "items": {item["id"]: {key: item.get(key) for key in (*FIELDS, "parts")} for item in items},
        }
    server.stop()
    return {"jobs": jobs, "collections": collections}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as copy:
        folder = Path(scratch)
        server = ThreadServer(folder / "data", CountingEmbedder())
        stored = store_and_finish(server)
        server = leave_two_jobs_half_done(server)
        queue_the_rest(server)
        (folder / "exports.json").write_text(json.dumps(exports(server)))
        (folder / "backup.tar").write_bytes(server.get("/backup").content)
        server.stop()
        expected = outcome(shutil.copytree(server.data, Path(copy) / "data")) | {"stored": stored}
        (folder / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(Path(__file__).with_name("format-1-unfinished.tar.xz"), "x:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)
