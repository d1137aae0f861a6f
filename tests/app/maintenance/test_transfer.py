import pytest

from tests import files
from tests.servers import encoded

NDJSON = {"Content-Type": "application/x-ndjson"}


@pytest.fixture
def exported(server):
    server.ok("PUT", "/collections/c", {"dimensions": [128], "chunk_tokens": 64})
    said = [{"start_s": 0, "end_s": 2, "text": "hello"}]
    server.add(
        "c",
        {"id": "long\n/", "title": "Té", "text": "Many words. " * 200, "metadata": {"a": [1.0, 2**70, None]}},
        {"id": "mixed", "text": "Our cat", "image": encoded(files.saved(files.photo(), "PNG"))},
        {"id": "talk", "audio": encoded(files.recording(files.tones(440, seconds=25))), "segments": said},
        {"id": "bare", "vector": list(range(768))},
    )
    server.upload("c", "manual.pdf", files.text_pdf("One", "Two"))
    return server.get("/collections/c/export").content


def test_export_and_import_round_trip_exactly(exported, start_server, tmp_path):
    other = start_server(data=tmp_path / "other")
    embedded = other.embedder.embedded
    assert other.ok("POST", "/collections/c/add", content=exported, headers=NDJSON)["added"] == 5
    assert other.embedder.embedded == embedded
    assert other.get("/collections/c/export").content == exported
    (hit,) = other.search("c", "two", mode="keyword")
    assert other.get(hit["media_url"]).content == files.text_pdf("One", "Two")
    assert other.ok("POST", "/collections/c/add", content=exported, headers=NDJSON)["unchanged"] == 5


def test_an_import_that_is_cut_off_stores_nothing(server, exported):
    for cut in (exported[:-50], exported[: exported.rindex(b"\n", 0, -1)]):
        server.refused(400, "POST", "/collections/copy/add", content=cut, headers=NDJSON)
    server.refused(404, "GET", "/collections/copy")
