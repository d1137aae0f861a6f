import errno
import json

import numpy as np
import pytest

from app.models.embedder.inputs import Picture
from index.errors import DeviceFault
from tests import files
from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, encoded, eventually

CAT, ROCKET = (encoded(SAMPLES / name) for name in ("cat.jpg", "rocket.jpg"))
CUT_PHOTO = encoded((SAMPLES / "rocket.jpg").read_bytes()[:9000])
NDJSON = {"Content-Type": "application/x-ndjson"}


@pytest.fixture(autouse=True)
def quick_tries(monkeypatch):
    monkeypatch.setattr("app.ingest.faults.SECONDS_BETWEEN_TRIES", 0)
    monkeypatch.setattr("app.ingest.progress._LONGEST_PAUSE_SECONDS", 0.1)


def statuses(server, name="c"):
    return {item_id: item["status"] for item_id, item in server.items(name).items()}


def originals(server):
    return sorted(encoded(path) for path in server.store.originals.files())


def reindex(server, **settings):
    return server.ok("POST", "/collections/c/reindex", settings)["job"]


def test_deleting_one_queued_item_costs_the_others_nothing(server):
    server.embedder.gate.clear()
    notes = {str(n): f"note {n}".encode() for n in range(600)}
    job = server.queue(
        "c", *({"id": i, "file": encoded(text), "filename": "a.txt"} for i, text in notes.items())
    )
    assert server.ok("POST", "/collections/c/delete", {"ids": ["20", "599"]}) == {"deleted": 2}
    del notes["20"], notes["599"]
    server.embedder.gate.set()
    ended = server.finished(job)
    assert (ended["status"], ended["ids"], ended["failed"]) == ("done", list(notes), [])
    assert originals(server) == sorted(map(encoded, notes.values()))


def test_a_delete_by_filter_and_a_patch_reach_queued_items(server):
    server.embedder.gate.clear()
    job = server.queue(
        "c", *({"id": n, "image": image, "metadata": {"n": n}} for n, image in enumerate([CAT, ROCKET]))
    )
    assert server.ok("POST", "/collections/c/delete", {"filter": {"n": 0}}) == {"deleted": 1}
    assert server.ok("PATCH", "/collections/c/items/1", {"metadata": {"seen": True}})["status"] == "pending"
    server.embedder.gate.set()
    assert server.finished(job)["ids"] == ["1"]
    assert {i: item["metadata"] for i, item in server.items("c").items()} == {"1": {"n": 1, "seen": True}}
    assert originals(server) == [ROCKET]


@pytest.mark.parametrize(
    ("other", "cause"), [({"modalities": ("text",)}, "--text-only"), ({"name": "other-model"}, "other-model")]
)
def test_a_server_that_cannot_do_the_work_pauses_it(start_server, other, cause):
    first = start_server()
    first.embedder.gate.clear()
    job = first.queue("c", {"id": "cat", "image": CAT}, {"id": "both", "text": "Lift-off", "image": ROCKET})
    first.stop()
    second = start_server(FakeEmbedder(**other))
    assert cause in eventually(lambda: second.ok("GET", f"/jobs/{job}")["paused"])
    assert (second.pending("c")["eta_s"], cause in second.pending("c")["paused"]) == (None, True)
    assert statuses(second) == {"cat": "pending", "both": "pending"}
    second.stop()
    third = start_server()
    assert third.finished(job)["ids"] == ["cat", "both"]
    third.idle("c")
    assert third.pending("c") == {"read": 0, "embed": 0, "annotate": 0, "eta_s": 0, "paused": None}
    assert third.search("c", {"image": CAT})[0]["id"] == "cat"


def test_a_failing_device_pauses_the_work_and_blames_no_item(server):
    server.embedder.failure = DeviceFault("The card is gone.")
    job = server.queue("c", {"id": "a", "text": "one"}, {"id": "cat", "image": CAT})
    assert eventually(lambda: server.ok("GET", f"/jobs/{job}")["paused"]) == "The card is gone."
    eventually(lambda: sum(item.segments == ("one",) for item in server.embedder.inputs) > 4)
    server.embedder.failure = None
    assert server.finished(job)["ids"] == ["a", "cat"]


def test_a_shortage_of_the_system_pauses_the_work(server, monkeypatch):
    refusals = []

    def refuse(*_):
        refusals.append(OSError(errno.EMFILE, "Too many open files"))
        raise refusals[-1]

    with monkeypatch.context() as patch:
        patch.setattr("app.media.formats.sections", refuse)
        job = server.queue("c", {"id": "cat", "image": CAT})
        eventually(lambda: len(refusals) > 3)
        assert "Too many open files" in server.pending("c")["paused"]
    assert server.finished(job)["ids"] == ["cat"]


class Poisoned(FakeEmbedder):
    """It fails any batch that holds the word poison."""

    tries = 0
    is_cured = False

    def embed(self, batch, lane):
        poison = [self.prepare(item).key for item in self.inputs if item.segments == ("poison",)]
        if not self.is_cured and any(prepared.key in poison for prepared in batch):
            self.tries += 1
            raise RuntimeError("Bad input")
        return super().embed(batch, lane)


def test_an_input_that_keeps_failing_is_marked_kept_and_can_be_retried(start_server):
    server = start_server(Poisoned())
    job = server.finished(server.queue("c", *({"id": text, "text": text} for text in ("a", "poison", "b"))))
    assert (job["status"], job["ids"], [f["id"] for f in job["failed"]]) == ("done", ["a", "b"], ["poison"])
    assert server.embedder.tries == 3
    (item,) = server.items("c", status="failed").values()
    assert (item["text"], item["error"]) == ("poison", job["failed"][0]["message"])
    assert server.ok("GET", "/collections/c")["failed"] == 1
    server.embedder.is_cured = True
    assert server.ok("POST", "/collections/c/retry") == {"retried": 1}
    eventually(lambda: set(statuses(server).values()) == {"ready"})
    assert server.items("c")["poison"]["error"] is None


def test_a_damaged_file_fails_alone_and_never_replaces_a_sound_one(server):
    server.add("c", {"id": "old", "image": CAT})
    items = [
        {"id": "old", "image": CUT_PHOTO},
        {"id": "new", "image": CUT_PHOTO},
        {"id": "good", "image": ROCKET},
    ]
    job = server.finished(server.queue("c", *items))
    assert [(f["id"], "cut off" in f["message"]) for f in job["failed"]] == [("old", True), ("new", True)]
    assert statuses(server) == {"old": "ready", "new": "failed", "good": "ready"}
    again = server.finished(server.queue("c", items[0]))  # Now that the damaged bytes are stored.
    assert [failure["id"] for failure in again["failed"]] == ["old"]
    assert server.search("c", {"image": CAT})[0]["id"] == "old"


def test_a_cancel_removes_new_items_and_finishes_replacements(server):
    server.add("c", {"id": "old", "text": "first"})
    server.embedder.gate.clear()
    job = server.queue(
        "c", {"id": "old", "text": "second"}, {"id": "new", "image": CAT}, {"id": "shared", "text": "x"}
    )
    other = server.queue("c", {"id": "shared", "text": "x"})
    server.ok("DELETE", f"/jobs/{job}")
    server.embedder.gate.set()
    assert server.finished(other)["ids"] == ["shared"]
    eventually(lambda: statuses(server) == {"old": "ready", "shared": "ready"})
    assert server.items("c")["old"]["text"] == "second"
    eventually(lambda: originals(server) == [])
    assert server.ok("GET", f"/jobs/{job}")["status"] == "cancelled"


def test_originals_outlive_a_change_of_the_setting_and_come_back_when_added_again(server):
    server.add("c", {"id": "cat", "image": CAT})
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.finished(server.queue("c", {"id": "rocket", "image": ROCKET}, {"id": "cat", "image": CAT}))
    server.idle("c")
    assert server.finished(reindex(server, image_tokens=70))["status"] == "done"
    server.idle("c")
    assert server.ok("PATCH", "/collections/c/items/rocket", {"title": "Launch"})["status"] == "ready"
    eventually(lambda: originals(server) == [CAT])
    assert server.search("c", {"image": ROCKET})[0]["media_url"] is None
    server.ok("PUT", "/collections/c", {"keep_originals": True})
    server.add("c", {"id": "rocket", "image": ROCKET})
    assert encoded(server.get(server.items("c")["rocket"]["media_url"]).content) == ROCKET


def test_changes_during_a_reindex_hold_after_it(server):
    server.add("c", {"id": "cat", "image": CAT})
    server.embedder.gate.clear()
    job = reindex(server, image_tokens=70)
    server.ok("PUT", "/collections/c", {"dimensions": [128], "keep_originals": False})
    added = server.queue("c", {"id": "rocket", "image": ROCKET})
    server.embedder.gate.set()
    assert [server.finished(each)["status"] for each in (job, added)] == ["done", "done"]
    info = server.ok("GET", "/collections/c")
    assert [info[name] for name in ("dimensions", "keep_originals", "image_tokens")] == [
        [128, 256],
        False,
        70,
    ]
    assert (
        sum(isinstance(i.segments[0], Picture) and i.segments[0].budget == 70 for i in server.embedder.inputs)
        == 2
    )
    assert eventually(lambda: originals(server) == [CAT])


def test_a_reindex_that_would_lose_a_bare_vector_changes_nothing(start_server):
    first = start_server()
    first.add("c", {"id": "bare", "vector": [1] * 768}, {"id": "a", "text": "one"})
    before = first.get("/collections/c/export").content
    first.stop()
    second = start_server(FakeEmbedder("other-model"))
    job = second.finished(reindex(second))
    assert (job["status"], "'bare'" in job["error"]) == ("failed", True)
    assert second.get("/collections/c/export").content == before


def test_a_missing_media_file_is_named_and_costs_nothing_else(server):
    server.add("c", {"id": "cat", "image": CAT}, {"id": "rocket", "image": ROCKET})
    server.store.originals.path(server.items("c")["cat"]["media"][0]["sha256"]).unlink()
    export = server.get("/collections/c/export").content
    assert json.loads(export.splitlines()[0])["missing"] == ["cat"]
    assert server.ok("POST", "/collections/copy/add", content=export, headers=NDJSON)["added"] == 2
    assert "'cat'" in server.refused(409, "GET", "/backup")["message"]
    job = server.finished(reindex(server, image_tokens=70))
    assert (job["status"], [(f["id"], "missing" in f["message"]) for f in job["failed"]]) == (
        "done",
        [("cat", True)],
    )
    for name in ("c", "copy"):
        assert server.search(name, {"image": CAT})[0]["id"] == "cat"
        server.add(name, {"id": "cat", "image": CAT})
        assert encoded(server.get(server.items(name)["cat"]["media_url"]).content) == CAT


def test_an_export_carries_unfinished_work(server, start_server, tmp_path):
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.embedder.gate.clear()
    server.queue("c", {"id": "cat", "image": CAT}, {"id": "long", "text": "Many words. " * 3000})
    other = start_server(data=tmp_path / "other")
    other.ok(
        "POST", "/collections/c/add", content=server.get("/collections/c/export").content, headers=NDJSON
    )
    eventually(lambda: statuses(other) == {"cat": "ready", "long": "ready"})
    assert other.search("c", {"image": CAT})[0]["similarity"] > 0.99
    eventually(lambda: originals(other) == [])


def test_a_caption_leaves_a_tiff_all_of_its_pages(server):
    pages = [files.photo(name) for name in ("cat.jpg", "coffee.jpg", "rocket.jpg")]
    tiff = files.saved(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    server.add("c", {"id": "scan", "text": "Our holiday", "image": encoded(tiff)})
    parts = server.items("c")["scan"]["parts"]
    assert [(part["text"], part["span"].get("page")) for part in parts] == [
        ("Our holiday", None),
        (None, 1),
        (None, 2),
        (None, 3),
    ]


def upload(server, file_id, content, **fields):
    described = json.dumps([{"filename": "f.csv", "id": file_id, **fields}])
    return server.upload("c", "f.csv", content, items=described)["ids"]


def test_a_patched_row_keeps_its_metadata_wherever_it_goes(server):
    def stars():
        rows = server.items("c", filter={"star": True}).values()
        return [(row["id"], row["text"], row["metadata"].get("n")) for row in rows]

    upload(server, "t", b"text,n\nbolt,1\nnut,2\nnut,3\n")
    server.ok("PATCH", "/collections/c/items/t%233", {"metadata": {"star": True}})
    upload(server, "t", b"text,n\nscrew,0\nbolt,1\nnut,2\nnut,3\n", keep_metadata_from="t")
    assert stars() == [("t#4", "nut", 3)]
    upload(server, "t", b"text,n\nscrew,0\nbolt,1\nnut,2\nwasher,9\n", keep_metadata_from="t")
    assert stars() == []  # The row that stands in its place is another.
    upload(server, "moved", b"text\nwasher\nbolt\n", keep_metadata_from="elsewhere")
    upload(server, "t", b"text,n\nnut,3\nscrew,0\nbolt,1\nnut,2\n")
    assert stars() == [("t#1", "nut", 3)]
    upload(server, "t", b"text,n\nnut,3\nscrew,0\n", keep_metadata=False)
    assert stars() == []


def test_a_table_with_a_bad_row_stores_none_of_its_rows(server, monkeypatch):
    monkeypatch.setattr("app.runtime.spool._HELD_IN_MEMORY", 1000)
    rows = "".join(f"row {n},x\n" for n in range(2500))
    tables = {"bad.csv": f"text,n\n{rows}last,{'x' * 70_000}\n", "good.csv": f"text,n\n{rows}"}
    reply = server.add(
        "c",
        *({"id": n, "filename": n, "file": encoded(t.encode())} for n, t in tables.items()),
        on_error="skip",
    )
    assert reply["ids"] == [f"good.csv#{n}" for n in range(1, 2501)]
    assert reply["failed"][0]["message"].startswith("bad.csv: row 2501: ")
    assert server.ok("GET", "/collections/c")["count"] == 2500
    assert np.isclose(server.search("c", "row 2499", mode="vector")[0]["similarity"], 1, atol=0.01)
