"""Each case starts the server again first, so that nothing but the store can remember a vector."""

import random

import pytest

from tests import files
from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, encoded

CHANCE = random.Random(0)
PARAGRAPHS = [
    " ".join(f"w{CHANCE.randrange(9999)}" for _ in range(CHANCE.randint(20, 120))) + "." for _ in range(400)
]
TALK = encoded(files.recording(files.tones(300, 600, 900, seconds=10)))
CONTENT = {
    "note": {"title": "Tides", "text": "The Moon pulls."},
    "long": {"text": "\n\n".join(PARAGRAPHS[:60])},
    "photo": {"image": encoded(SAMPLES / "cat.jpg")},
    "mixed": {
        "text": "Our rocket",
        "image": encoded(SAMPLES / "rocket.jpg"),
        "audio": encoded(SAMPLES / "train.flac"),
    },
    "talk": {"audio": TALK},
    "clip": {"video": encoded(files.clip("mp4", [files.photo(), files.photo("coffee.jpg")]))},
    "scan": {"filename": "scan.pdf", "file": encoded(files.saved(files.photo("retina.jpg"), "PDF"))},
    "page": {"filename": "page.html", "file": encoded(b"<html><title>Hours</title><p>Open daily.")},
}
ITEMS = [{"id": item_id, **content} for item_id, content in CONTENT.items()]


def store(server, way, name, *items):
    if way == "waiting":
        server.add(name, *items)
    else:
        assert server.finished(server.queue(name, *items))["failed"] == []


@pytest.fixture
def restarted(start_server):
    def restart(server, embedder=None):
        server.stop()
        server = start_server(embedder)
        server.embedder.batches.clear()  # The model's first pass.
        server.embedder.inputs.clear()
        return server

    return restart


def parts(server, name):
    return [
        (
            item["title"],
            item["text"],
            item["status"],
            [(p["modality"], p["span"], p["text"]) for p in item["parts"]],
        )
        for item in server.items(name).values()
    ]


@pytest.mark.parametrize("way", ["waiting", "job"])
def test_a_copy_under_another_id_name_and_collection_is_neither_embedded_nor_decoded(server, restarted, way):
    store(server, way, "c", *ITEMS)
    server = restarted(server)
    copies = [
        item | {"id": f"{item['id']} 2"} | ({"filename": "renamed"} if "file" in item else {})
        for item in ITEMS
    ]
    store(server, way, "other", *copies)
    assert server.embedder.inputs == []
    assert parts(server, "other") == parts(server, "c")


def test_a_move_needs_only_the_202_before_the_delete(server, restarted):
    server.add("c", *ITEMS)
    server = restarted(server)
    job = server.queue("other", *ITEMS)
    server.ok("DELETE", "/collections/c")
    assert server.finished(job)["ids"] == list(CONTENT)
    assert server.embedder.embedded == 0


@pytest.mark.parametrize("way", ["waiting", "job"])
def test_equal_inputs_of_one_request_are_embedded_once(server, way):
    before = server.embedder.embedded
    store(server, way, "c", *({"id": n, **CONTENT["photo" if n % 2 else "note"]} for n in range(40)))
    assert server.embedder.embedded - before == 2


@pytest.mark.parametrize("way", ["waiting", "job"])
def test_a_transcript_embeds_nothing(server, restarted, way):
    server.add("c", {"id": "talk", "audio": TALK})
    server = restarted(server)
    store(
        server,
        way,
        "c",
        {"id": "talk", "audio": TALK, "segments": [{"start_s": 20, "end_s": 21, "text": "Tulips"}]},
    )
    assert server.embedder.embedded == 0
    assert server.search("c", "tulips", mode="keyword")[0]["span"]["start_s"] == 18


@pytest.mark.parametrize("way", ["waiting", "job"])
def test_an_inserted_paragraph_embeds_only_its_neighbourhood(server, restarted, way):
    def manual(paragraphs):
        return {"id": "m", "filename": "m.txt", "file": encoded("\n\n".join(paragraphs).encode())}

    server.add("c", manual(PARAGRAPHS[1:]))
    server = restarted(server)
    store(server, way, "c", manual([*PARAGRAPHS[1:20], PARAGRAPHS[0], *PARAGRAPHS[20:]]))
    assert 1 <= server.embedder.embedded <= 4
    assert server.items("c")["m"]["part_count"] > 60


@pytest.mark.parametrize("way", ["waiting", "job"])
def test_a_row_inserted_at_the_top_embeds_one_row(server, restarted, way):
    def table(first):
        rows = "".join(f"thing {n},{n}\n" for n in range(first, 2200))
        return {"id": "t", "filename": "t.csv", "file": encoded(f"name,n\n{rows}".encode())}

    server.add("c", table(1))
    server = restarted(server)
    store(server, way, "c", table(0))
    assert server.embedder.embedded == 1
    assert server.search("c", "name: thing 1000\nn: 1000", mode="vector")[0]["id"] == "t#1001"


def test_a_reindex_embeds_only_what_the_new_settings_change(server, restarted):
    server.add("c", *ITEMS)
    server = restarted(server)
    server.finished(server.ok("POST", "/collections/c/reindex", {"image_tokens": 280})["job"])
    assert (
        server.embedder.embedded == 4
    )  # The photo, the mixed item and two frames. The page had 280 already.


def test_an_import_is_a_source_of_vectors_too(server, start_server, tmp_path):
    server.add("c", *ITEMS)
    other, export = start_server(data=tmp_path / "other"), server.get("/collections/c/export").content
    before = other.embedder.embedded
    other.ok("POST", "/collections/c/add", content=export, headers={"Content-Type": "application/x-ndjson"})
    other.add("copy", *ITEMS)
    assert other.embedder.embedded == before


def test_a_vector_is_reused_only_for_the_same_input(server, restarted):
    server.add(
        "c",
        CONTENT["note"],
        CONTENT["photo"],
        {"text": "mine", "vector": [1] * 768},
        {"id": "x", "text": "gone"},
    )
    server.ok("DELETE", "/collections/c/items/x")
    server.ok("PUT", "/collections/small", {"image_tokens": 70})
    server = restarted(server)
    server.add(
        "small", CONTENT["note"] | {"title": "Other"}, CONTENT["photo"], {"text": "mine"}, {"text": "gone"}
    )
    assert server.embedder.embedded == 4
    server = restarted(server, FakeEmbedder("other-model"))
    server.add("new", CONTENT["note"], CONTENT["photo"])
    assert server.embedder.embedded == 2
