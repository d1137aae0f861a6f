"""The archive that released/write_unfinished.py wrote, and what a server must make of it."""

import base64
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np

RELEASED = Path(__file__).with_name("released")


def unpack(name, folder):
    with tarfile.open(RELEASED / f"{name}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none.
        archive.extractall(folder)


def _vector(part):
    return np.frombuffer(base64.b64decode(part["vector"]), "<f4")


def _lines(export):
    header, *items = map(json.loads, export.splitlines())
    assert header["count"] == len(items)
    # An old PDF gains its creation date when its header is read again, which may not have happened yet.
    for item in items:
        item["metadata"].get("_file", {}).pop("created_at", None)
    return header, {item["id"]: item for item in items}


class Unfinished:
    def __init__(self, folder):
        unpack("format-1-unfinished", folder)
        self.data, self.backup = folder / "data", folder / "backup.tar"
        self.exports = json.loads((folder / "exports.json").read_text())
        expected = json.loads((folder / "expected.json").read_text())
        self.jobs, self.collections, self.stored = (
            expected["jobs"],
            expected["collections"],
            expected["stored"],
        )
        with closing(sqlite3.connect(f"file:{self.data / 'crossfind.db'}?immutable=1", uri=True)) as db:
            rows = db.execute("SELECT vector FROM vectors UNION ALL SELECT vector FROM job_vectors")
            self.vectors = np.stack([np.frombuffer(vector, "<f4") for (vector,) in rows])

    def made_again(self, embedder):
        """How many of the embedder's vectors the folder had already."""
        return int(((np.stack(embedder.made) @ self.vectors.T).max(axis=1) > 0.9999).sum())

    def assert_finishes_whole(self, server):
        self._assert_jobs_finish(server)
        listed = {
            collection["name"]: collection for collection in server.ok("GET", "/collections")["collections"]
        }
        assert set(listed) == set(self.collections)
        for name, expected in self.collections.items():
            server.idle(name)  # A job ends before OCR does, and a picture that is not kept stays until then.
            header, items = _lines(server.get(f"/collections/{name}/export").content)
            assert header["settings"].items() >= expected["settings"].items()
            assert set(items) == set(expected["items"])
            assert (listed[name]["count"], listed[name]["failed"]) == (len(items), 0)
            for item_id, item in items.items():
                _assert_same_item(item, expected["items"][item_id], header["settings"]["chunk_tokens"])
                (hit,) = server.search(name, vector=item["parts"][-1]["vector"], limit=1)
                assert hit["similarity"] > 0.9999
        for word, item_id in {
            "moon": "note",
            "jar134": "long",
            "descale": "new file",
            "fine": "patched",
        }.items():
            assert [hit["id"] for hit in server.search("library", word, mode="keyword")] == [item_id]
        assert server.search("library", "rough", mode="keyword") == []
        assert set(server.items("library", filter={"edition": 2, "starred": True})) == {"patched"}

    def _assert_jobs_finish(self, server):
        assert [job["id"] for job in server.ok("GET", "/jobs")["jobs"]] == [job["id"] for job in self.jobs]
        for expected in self.jobs:
            job = server.finished(expected["id"])
            for field in ("kind", "collection", "status", "created_at", "error", "failed"):
                assert job[field] == expected[field]
            # An item leaves its job when a later job replaces it.
            left = {"rewritten"} if "new text" in expected["ids"] else set()
            assert [i for i in job["ids"] if i not in left] == [i for i in expected["ids"] if i not in left]
            assert job["status"] == "cancelled" or job["done"] == job["total"] > 0

    def assert_exports_match(self, server):
        for name, export in self.exports.items():
            assert_same_export(server.get(f"/collections/{name}/export").content, export)


def assert_same_export(export, released):
    """Apart from each item's file, and the notes of what OCR and speech have looked at, which old data gains."""
    items, before = _lines(export)[1], _lines(released)[1]
    for item_id, item in items.items():
        if "file" not in before[item_id]:
            item.pop("file", None)
            before[item_id].pop("patch", None)  # A row's edits are now in the header.
        for note in ("ocr_revisions", "watched_s"):
            item.get("annotations", {}).pop(note, None)
        if "annotations" not in before[item_id]:
            assert item.pop("annotations", {}).keys() <= {"pictures", "heard_s", "is_heard"}
        # Once speech recognition has looked at a recording, its parts say that their words are the client's.
        for part, old in zip(item.get("parts") or (), before[item_id].get("parts") or (), strict=True):
            if "text_source" not in old and part.get("text_source") == "user":
                del part["text_source"]
    assert list(items) == list(before)
    for item_id, item in items.items():
        for field in item.keys() | before[item_id].keys():
            assert item.get(field) == before[item_id].get(field), (item_id, field)


def _assert_same_item(item, expected, chunk_tokens):
    for field in ("title", "text", "metadata", "source"):
        assert item.get(field) == expected[field], item["id"]
    kept = item["source"].get("kept", True)
    assert set(item.get("media", ())) == {
        medium["sha256"] for medium in item["source"].get("media", ()) if kept
    }
    if chunk_tokens:  # Where a reindex splits a text is the splitter's affair.
        assert (len(item["parts"]) > 1) == (len(expected["parts"]) > 1)
        assert {word for part in item["parts"] for word in part["text"].split()} == set(item["text"].split())
        return
    for part, expected_part in zip(item["parts"], expected["parts"], strict=True):
        assert part | {"vector": None} == expected_part | {"vector": None}, item["id"]
        assert np.allclose(_vector(part)[:4], expected_part["vector"], atol=1e-3), item["id"]
