"""Recognised and corrected words, with a fake recogniser."""

import pytest

from app.maintenance import folder_check
from index.errors import InvalidInput, SetupError
from index.records.types import TimedText
from tests import files
from tests.app.media.stored import unversioned
from tests.servers import encoded, eventually
from tests.trust.unfinished import unpack

RECEIPT = "Ironmonger receipt\nHinges 4471-B"
SPOKEN = [TimedText(1, 4, "Good morning everyone"), TimedText(20, 23, "The ferry leaves from Oban")]
PHOTO = files.saved(files.photo(), "JPEG")
SCAN = files.saved(files.photo(), "PDF", save_all=True, append_images=[files.photo("coffee.jpg")])
TALK = files.recording(files.tones(300, 500, 700, seconds=9))
ITEMS = "/collections/c/items"


@pytest.fixture
def server(server):
    server.recogniser.printed, server.recogniser.spoken = RECEIPT, SPOKEN
    return server


def added(server, **contents):
    for name, content in contents.items():
        server.upload("c", name, content, id=name)
    server.idle("c")
    return server


def hits(server, words, mode="keyword", name="c"):
    return [(hit["id"], hit["span"], hit["text_source"]) for hit in server.search(name, words, mode=mode)]


def test_recognised_words_are_found_by_keyword_and_by_meaning(server):
    added(server, scan=SCAN, talk=TALK)
    assert hits(server, "4471-B") == [("scan", {"page": 1}, "ocr"), ("scan", {"page": 2}, "ocr")]
    assert hits(server, "Oban") == [("talk", {"start_s": 18, "end_s": 27}, "speech")]
    assert hits(server, "The ferry leaves from Oban", "vector")[0] == (
        "talk",
        {"start_s": 20, "end_s": 23},
        "speech",
    )
    by_meaning = hits(server, RECEIPT, "hybrid")
    assert sorted(span["page"] for name, span, _ in by_meaning if name == "scan") == [1, 2]
    assert server.ok("GET", f"{ITEMS}/talk")["segments"][1] == {
        "start_s": 20,
        "end_s": 23,
        "text": SPOKEN[1].text,
    }


def test_a_picture_keeps_its_vector_and_its_place_in_the_graph(server):
    server.recogniser.failure = SetupError("Not yet.")
    server.upload("c", "a.jpg", PHOTO, id="a")
    with server.store.view("c") as view:
        (before,) = view.parts.vectors
    server.recogniser.failure = None
    server.idle("c")
    with server.store.view("c") as view:
        kept, of_words = view.parts.vectors
    assert kept == before < of_words


def test_annotation_comes_last(server):
    server.embedder.gate.clear()
    job = server.queue("c", {"image": encoded(PHOTO)})
    eventually(lambda: server.pending("c")["embed"])
    server.add("other", {"vector": [1.0] * 768})  # Wakes the annotator.
    assert (server.pending("c")["annotate"], server.recogniser.calls) == (1, [])
    server.embedder.gate.set()
    server.finished(job)
    server.idle("c")
    assert len(server.recogniser.calls) == 1


def test_copies_reindexes_and_exports_recognise_nothing_again(server):
    added(server, scan=SCAN, talk=TALK)
    calls, before = len(server.recogniser.calls), server.items("c")
    server.finished(server.ok("POST", "/collections/c/reindex", {"image_tokens": 70})["job"])
    server.idle("c")
    assert server.items("c") == before
    export = server.get("/collections/c/export").content
    server.ok("POST", "/collections/d/add", content=export, headers={"Content-Type": "application/x-ndjson"})
    added(server, copy=TALK).idle("d")
    assert (unversioned(server.items("d")), len(server.recogniser.calls)) == (unversioned(before), calls)
    assert {name for name, *_ in hits(server, "Oban")} == {"talk", "copy"}
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


def test_the_settings_turn_it_off_and_on(server):
    shown = server.ok("PUT", "/collections/c", {"ocr": False, "transcribe": False, "language": "gd"})
    assert (shown["ocr"], shown["transcribe"], shown["language"]) == (False, False, "gd")
    assert hits(added(server, photo=PHOTO, talk=TALK), "hinges Oban") == []
    server.ok("PUT", "/collections/c", {"transcribe": True})
    server.idle("c")
    assert ([name for name, *_ in hits(server, "hinges Oban")], server.recogniser.calls) == (
        ["talk"],
        [(0, "gd")],
    )
    server.refused(400, "PUT", "/collections/c", {"language": "Scottish Gaelic"})


def test_a_migrated_collection_has_it_on_like_a_new_one(start_server, tmp_path):
    unpack("format-1", tmp_path)
    server = start_server()
    server.add("new", {"text": "Words"})
    settings = {
        c["name"]: (c["ocr"], c["transcribe"]) for c in server.ok("GET", "/collections")["collections"]
    }
    assert (settings["notes"], settings["new"]) == ((True, True), (True, True))


def test_a_model_that_cannot_be_had_pauses_only_annotation(server):
    server.recogniser.failure = SetupError("There is no network.")
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.upload("c", "talk.wav", TALK, id="talk")
    assert eventually(lambda: server.pending("c")["paused"]) == "There is no network."
    job = server.queue("c", {"id": "note", "text": "All else works"})
    assert (server.finished(job)["ids"], server.items("c")["talk"]["status"]) == (["note"], "ready")
    server.recogniser.failure = None
    server.idle("c")
    assert (len(hits(server, "Oban")), server.pending("c")["paused"]) == (1, None)
    assert eventually(lambda: not list(server.store.originals.files()))


def test_a_failure_is_shown_on_its_item_and_can_be_retried(server):
    server.recogniser.failure = InvalidInput("It is unreadable.")
    item = added(server, photo=PHOTO).items("c")["photo"]
    assert (item["status"], item["annotation_error"]) == ("ready", "It is unreadable.")
    server.recogniser.failure = None
    assert server.ok("POST", "/collections/c/retry") == {"retried": 1}
    server.idle("c")
    assert hits(server, "hinges") == [("photo", None, "ocr")]


def test_a_transcript_goes_on_from_where_it_stopped(server):
    def interrupted(path, limits, from_s, language):
        server.recogniser.transcribe = whole
        yield 5, SPOKEN[:1]
        raise ChildProcessError

    whole, server.recogniser.transcribe = server.recogniser.transcribe, interrupted
    item = added(server, talk=TALK).items("c")["talk"]
    assert ([s["text"] for s in item["segments"]], server.recogniser.calls) == (
        [s.text for s in SPOKEN],
        [(5, None)],
    )


def test_the_users_words_win_and_survive_a_reindex(server):
    added(server, photo=PHOTO, scan=SCAN, talk=TALK, **{"doc.txt": b"Draft wording"})
    server.add("c", {"id": "note", "text": "Old note", "metadata": {"n": 1}})
    corrections = {
        "photo": {"text": "Brackets and screws", "title": "Shelf"},
        "scan": {"text": "Signed by the landlord", "page": 2},
        "talk": {"segments": [{"start_s": 20, "end_s": 23, "text": "The ferry leaves from Mallaig"}]},
        "doc.txt": {"text": "Final phrasing", "title": "Lease"},
        "note": {"text": "Fresh memo", "title": "Reminder"},
    }
    for name, correction in corrections.items():
        assert server.ok("PATCH", f"{ITEMS}/{name}", correction)["title"] == correction.get("title")
    for _ in range(2):
        server.idle("c")
        assert hits(server, "Oban draft old") == []
        assert hits(server, "hinges") == [("scan", {"page": 1}, "ocr")]
        for words, wanted in (
            ("screws", "photo"),
            ("landlord", "scan"),
            ("Mallaig", "talk"),
            ("phrasing", "doc.txt"),
        ):
            assert [(name, source) for name, _, source in hits(server, words)] == [(wanted, "user")]
            assert hits(server, words, "vector")[0][0] == wanted
        assert [hits(server, words)[0][0] for words in ("shelf", "lease", "reminder", "memo")] == [
            "photo",
            "doc.txt",
            "note",
            "note",
        ]
        server.finished(server.ok("POST", "/collections/c/reindex", {"chunk_tokens": 64})["job"])
    assert hits(added(server, copy=PHOTO), "screws") == [("photo", None, "user")]
    assert server.add("c", {"id": "note", "text": "Old note", "metadata": {"n": 1}})["updated"] == 1
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


def test_a_correction_made_during_a_reindex_holds(server):
    added(server, photo=PHOTO)
    server.embedder.gate.clear()
    job = server.ok("POST", "/collections/c/reindex", {"image_tokens": 70})["job"]
    server.ok(
        "PATCH", f"{ITEMS}/photo", {"text": "Brackets and screws", "metadata": {"_file": {"tags": ["shed"]}}}
    )
    server.embedder.gate.set()
    server.finished(job)
    assert hits(server, "screws hinges") == hits(server, "shed") == [("photo", None, "user")]


@pytest.mark.parametrize(
    ("name", "correction", "param"),
    [
        ("scan", {"text": "Which page?"}, "page"),
        ("scan", {"text": "No such page", "page": 3}, "page"),
        ("scan", {"segments": []}, "segments"),
        ("talk", {"segments": [{"start_s": 2, "end_s": 1, "text": "Backwards"}]}, "segments[0]"),
        ("talk", {}, "metadata"),
    ],
)
def test_a_correction_that_does_not_fit_is_refused(server, name, correction, param):
    before = added(server, scan=SCAN, talk=TALK).items("c")
    assert server.refused(400, "PATCH", f"{ITEMS}/{name}", correction)["param"] == param
    assert server.items("c") == before


def test_uploaded_subtitles_spare_the_transcription(server):
    added(
        server, **{"talk.vtt": b"WEBVTT\n\n00:20.000 --> 00:22.000\nLast call for Tiree\n", "talk.wav": TALK}
    )
    assert ("talk.wav", {"start_s": 18, "end_s": 27}, "user") in hits(server, "Tiree")
    assert hits(server, "Oban") == []
