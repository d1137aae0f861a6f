"""OCR of pictures inside documents and of a video's screens, and reading again. The recogniser is a fake."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import pptx
import pytest
from PIL import Image

from app.ingest import annotator, recognition
from app.ingest.screen_words import ScreenWords
from index.records import annotations
from index.records.types import AWAITS_INSTALL, TimedText
from tests import documents, files
from tests.fakes import FakeRecogniser
from tests.servers import eventually

PHOTOS = [files.photo(name, (400, 300)) for name in ("cat.jpg", "coffee.jpg")]
PHOTO = files.saved(PHOTOS[0], "JPEG")


def hits(server, words, mode="keyword", name="c"):
    return [(hit["span"], hit["text_source"]) for hit in server.search(name, words, mode=mode)]


def deck():
    made, file = pptx.Presentation(), io.BytesIO()
    made.slides.add_slide(made.slide_layouts[5]).shapes.title.text = "Village hall"
    for photo in PHOTOS:
        made.slides.add_slide(made.slide_layouts[6]).shapes.add_picture(
            io.BytesIO(files.saved(photo, "PNG")), 0, 0
        )
    made.save(file)
    return file.getvalue()


def test_a_presentations_pictures_are_read_shown_and_kept_through_a_correction(server):
    server.recogniser.printed = "Fire exit on the left"
    server.upload("c", "hall.pptx", deck(), id="a")
    server.idle("c")
    wanted = [({"picture": n, "slide": n + 1}, "ocr") for n in (1, 2)]
    assert hits(server, "exit") == wanted
    found = server.search("c", "exit", mode="keyword", include_vectors=True)
    assert found[0]["vector"] != found[1]["vector"]
    for hit, photo in zip(found, PHOTOS, strict=True):
        shown = Image.open(io.BytesIO(server.get(hit["thumbnail_url"]).content))
        assert shown.resize((1, 1)).getpixel((0, 0)) == pytest.approx(
            photo.resize((1, 1)).getpixel((0, 0)), abs=3
        )
    server.ok("PATCH", "/collections/c/items/a", {"text": "Parish room"})
    server.idle("c")
    export = server.get("/collections/c/export").content
    server.ok("POST", "/collections/d/add", content=export, headers={"Content-Type": "application/x-ndjson"})
    assert (hits(server, "exit", name="d"), hits(server, "village", name="d")) == (wanted, [])


def test_a_picture_in_a_message_is_read(server):
    server.recogniser.printed = "Meter reading 40417"
    server.upload("c", "a.eml", bytes(documents.mail("Gas", "See the photo.", {"meter.jpg": PHOTO})))
    server.idle("c")
    (hit,) = server.search("c", "40417", mode="keyword")
    assert hit["metadata"]["_file"]["member"] == "meter.jpg"


def test_a_videos_screens_are_found_beside_its_transcript(server):
    server.recogniser.spoken = [TimedText(0, 3, "Here is the budget for the roof")]
    server.recogniser.shown = [
        TimedText(n, n + 1, text) for n, text in enumerate(["Agenda", "Budget 4471", "Budget 4471"])
    ]
    server.upload(
        "c", "a.mp4", files.clip("mp4", 3 * PHOTOS[:1], files.tones(300, seconds=3, rate=48_000)), id="a"
    )
    server.idle("c")
    slide = ({"start_s": 1, "end_s": 3}, "ocr")
    assert hits(server, "4471") == [slide]
    assert {source for _, source in hits(server, "budget", "hybrid")} >= {"ocr", "speech"}
    segments = [{"start_s": 0, "end_s": 3, "text": "Here is the cost"}]
    server.ok("PATCH", "/collections/c/items/a", {"segments": segments})
    server.finished(server.ok("POST", "/collections/c/reindex", {"chunk_tokens": 64})["job"])
    server.idle("c")
    assert (hits(server, "budget"), server.items("c")["a"]["segments"]) == ([slide], segments)


@pytest.mark.parametrize(
    ("shown", "indexed"),
    [
        (["Agenda", "Costs", "Agenda"], ["Agenda", "Costs"]),
        (
            ["Plans for the hall\nRoof", "Plans for the hall\nRoof\nDoors"],
            ["Plans for the hall\nRoof", "Doors"],
        ),
        (["Gate camera 10:41:07", "Gate camera 10:41:17"], ["Gate camera 10:41:07"]),
        (["The committee meets monthly", "The commitee meets monthly"], ["The committee meets monthly"]),
        (["Income of the hall in 2023", "Income of the hall in 2024"], None),
    ],
)
def test_only_new_words_on_a_screen_are_indexed(shown, indexed):
    words = ScreenWords(())
    for second, text in enumerate(shown):
        words.add(TimedText(second, second + 1, text))
    assert [screen.text for screen in words.screens] == (indexed or shown)


def test_what_waits_for_an_install_keeps_its_bytes_and_is_read_only_when_more_is_there(
    start_server, monkeypatch
):
    monkeypatch.setattr(annotator, "_SECONDS_BETWEEN_LOOKS", 0.1)
    monkeypatch.setattr(annotator, "_SECONDS_BETWEEN_INSTALL_CHECKS", 0.2)
    server = start_server()
    server.recogniser.obstacle = f"{AWAITS_INSTALL} Install it."
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.upload("c", "a.jpg", PHOTO, id="a")
    server.idle("c")
    server.ok("PATCH", "/collections/c/items/a", {"title": "Invoice"})
    server.idle("c")
    assert (server.items("c")["a"]["annotation_error"], len(server.recogniser.calls)) == (
        server.recogniser.obstacle,
        1,
    )
    server.recogniser.printed, server.recogniser.obstacle = "Счёт за ремонт", ""
    eventually(lambda: hits(server, "ремонт"))
    assert "annotation_error" not in server.items("c")["a"]
    eventually(lambda: not list(server.store.originals.files()))


def test_a_later_revision_replaces_the_words_but_not_a_correction(server, monkeypatch):
    server.recogniser.printed = "Cqet 3a pemoht kpblwn"
    server.upload(
        "c", "a.pdf", files.saved(PHOTOS[0], "PDF", save_all=True, append_images=PHOTOS[1:]), id="a"
    )
    server.idle("c")
    server.ok("PATCH", "/collections/c/items/a", {"text": "Signed by the landlord", "page": 2})
    server.idle("c")
    for revision, printed, embedded in (
        (100, "Счёт за ремонт крыши", 1),
        (101, "Счёт за ремонт крыши", 0),
        (102, "", 0),
    ):
        before, server.recogniser.printed = server.embedder.embedded, printed
        for module in (annotations, recognition):
            monkeypatch.setattr(module, "OCR_REVISION", revision)
        server.ok("PUT", "/collections/c", {"ocr": False})
        server.ok("PUT", "/collections/c", {"ocr": True})
        server.idle("c")
        texts = [part["text"] for part in server.items("c")["a"]["parts"] if part["modality"] == "image"]
        assert (texts, server.embedder.embedded - before) == (
            [printed or None, "Signed by the landlord"],
            embedded,
        )


def test_an_upgrade_reads_stored_pictures_and_videos_again(start_server):
    server = start_server()
    server.upload("c", "a.jpg", PHOTO)
    server.upload("c", "b.mp4", files.clip("mp4", PHOTOS))
    server.idle("c")
    server.stop()
    with closing(sqlite3.connect(server.data / "crossfind.db")) as db:
        db.execute("UPDATE annotations SET words = json_remove(words, '$.ocr_revisions')")
        db.executescript((Path(__file__).parents[3] / "migrations/016_ocr_again.sql").read_text())
    recogniser = FakeRecogniser()
    recogniser.printed, recogniser.shown = "Платформа", [TimedText(1, 2, "Платформа")]
    server = start_server(recogniser=recogniser)
    server.idle("c")
    assert len(hits(server, "Платформа")) == 2
