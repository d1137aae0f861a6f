"""Each file has the date, the kind and the people that a person would give it."""

import io
import json
import time
import zipfile

import pytest
from PIL import ExifTags, Image

from app.maintenance import folder_check
from tests import files
from tests.documents import camera_raw

NDJSON = {"Content-Type": "application/x-ndjson"}
BILL = files.text_pdf("Bill date: 14 March 2023. " + "Thank you for choosing our electricity. " * 10)
LEAFLET = "Keep the filter clean and dry. " * 12
MAIL = (
    b"MIME-Version: 1.0\nFrom: Ada Reed <ada@example.org>\nTo: Bo Lind <bo@example.org>, cy@example.org\nSubject: Plans\n"
    b'Date: Tue, 20 Feb 2024 23:30:00 -0500\nContent-Type: multipart/mixed; boundary="b"\n\n--b\n\nSee these.\n'
    b'--b\nContent-Disposition: attachment; filename="plan.txt"\n\nA plan\n'
    b'--b\nContent-Disposition: attachment; filename="2021-05-06 minutes.txt"\n\nMinutes\n--b--\n'
)
CHAT = "".join(f"12/03/2024, 18:0{minute} - Ada: Are we there yet?\n" for minute in range(4))
EVENT = "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20240518T140000\nSUMMARY:Fair\nEND:VEVENT\nEND:VCALENDAR\n"


def jpeg(taken=None, name="cat.jpg"):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    return files.saved(files.photo(name), "JPEG", exif=exif)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def send(server, path, content, wait=True, **about):
    folder, _, name = path.rpartition("/")
    item = {
        "filename": name,
        "id": path,
        "metadata": {"_file": about | ({"folder": folder} if folder else {})},
    }
    url = f"/collections/c/add?wait={str(wait).lower()}"
    return server.ok("POST", url, files={"file": (name, content)}, data={"items": json.dumps([item])})


def facts(server, *names, collection="c"):
    found = {item_id: item["metadata"].get("_file", {}) for item_id, item in server.items(collection).items()}
    return {item_id: tuple(map(about.get, names)) for item_id, about in found.items()}


def patch(server, item_id, **body):
    return server.ok("PATCH", f"/collections/c/items/{item_id.replace('#', '%23')}", body)


def assert_sound(server):
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


@pytest.fixture
def _in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("_in_tokyo")
def test_the_best_evidence_gives_the_date(server):
    created = b"/CreationDate (D:20190607080910)"
    cases = {
        "2001-01-05.jpg": (jpeg("2022:08:09 23:20:00"), "2022-08-09T23:20:00", "metadata"),
        "IMG-20220910-WA0007.jpg": (jpeg(), "2022-09-10", "name"),
        "bill.pdf": (BILL, "2023-03-14", "text"),
        "2023-03.pdf": (BILL, "2023-03-14", "text"),
        "2023-02.pdf": (BILL, "2023-02", "name"),
        "Statement_20230328.pdf": (BILL, "2023-03-28", "name"),
        "Scan_20240105.pdf": (BILL, "2023-03-14", "text"),
        "leaflet.pdf": (files.text_pdf(LEAFLET, info=created), "2019-06-07T08:09:10", "metadata"),
        "policy.pdf": (
            files.text_pdf(f"Cover: 10 October 2024 to 9 October 2025. {LEAFLET}", info=created),
            "2024-10-10",
            "text",
        ),
        "2022-08 Scotland/day one/loch.jpg": (jpeg(), "2022-08", "name"),
        "2021/12/25/tree.jpg": (jpeg(), "2021-12-25", "name"),
        "fair.ics": (EVENT, "2024-05-18T14:00:00", "text"),
        "todo.txt": ("Buy milk", "2025-01-01T05:00:00+09:00", "modified"),
    }
    for path, (content, *_) in cases.items():
        send(server, path, content, modified_at="2024-12-31T20:00:00+00:00")
    assert facts(server, "date", "date_source") == {path: case[1:] for path, case in cases.items()}
    wanted = {"_file.date": {"$gte": "2023-03-01", "$lt": "2023-03-20"}, "_file.date_source": "text"}
    assert set(server.items("c", filter=wanted)) == {"bill.pdf", "2023-03.pdf", "Scan_20240105.pdf"}
    assert_sound(server)


def test_a_message_has_people_and_lends_its_date_to_attachments_that_have_none(server):
    send(server, "m.eml", MAIL)
    assert facts(server, "kind", "date", "people") == {
        "m.eml": ("mail", "2024-02-20T23:30:00-05:00", ["Ada Reed", "Bo Lind"]),
        "m.eml#plan.txt": ("note", "2024-02-20T23:30:00-05:00", ["Ada Reed"]),
        "m.eml#2021-05-06 minutes.txt": ("note", "2021-05-06", ["Ada Reed"]),
    }


def test_a_row_takes_its_date_cell_unless_the_column_is_ambiguous(server):
    send(server, "clear.csv", "Due,Date,What\n2030-01-01,03/04/2023,tea\n2030-01-01,25/04/2023,jam\n")
    send(server, "vague.csv", "Date,What\n03/04/2023,tea\n05/06/2023,jam\n")
    dates = {item_id: date for item_id, (date,) in facts(server, "date").items()}
    assert (dates["clear.csv#1"], dates["clear.csv#2"]) == ("2023-04-03", "2023-04-25")
    assert (dates["vague.csv#1"], dates["vague.csv#2"]) == ("2023", "2023")


def test_rows_follow_the_time_at_which_their_table_was_modified(server):
    send(server, "t.csv", "What\ntea\njam\n", modified_at="2024-03-01T12:00:00")
    send(server, "t.csv", "What\ntea\njam\noil\n", modified_at="2024-03-09T12:00:00")
    assert set(facts(server, "date", "date_source").values()) == {("2024-03-09", "modified")}
    assert len(server.items("c", filter={"_file.date": "2024-03-09"})) == 3
    assert_sound(server)


def test_kinds(server):
    marked = Image.Exif()
    marked.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = b"ASCII\0\0\0Screenshot"
    cases = {
        "marked.jpg": (files.saved(files.photo(), "JPEG", exif=marked), "screenshot"),
        "Capture d'e\u0301cran.png": (files.saved(files.photo(), "PNG"), "screenshot"),
        "cat.jpg": (jpeg(), "photo"),
        "scan0007.jpg": (jpeg(), "photo"),
        "Bildschirmfoto 2024-01-18 um 19.02.11.png": (files.saved(files.photo(), "PNG"), "screenshot"),
        "pages.pdf": (files.saved(files.photo(), "PDF"), "scan"),
        "clip.mp4": (files.clip("mp4", [files.photo()]), "video"),
        "hum.wav": (files.recording(files.tones(440)), "recording"),
        "bill.pdf": (BILL, "document"),
        "family.txt": (CHAT, "chat"),
        "server.txt": (CHAT.replace("Ada", "INFO"), "note"),
        "fair.txt": (EVENT, "event"),
        "ada.vcf": ("BEGIN:VCARD\nFN:Ada\nEND:VCARD\n", "contact"),
        "idea.md": ("# Idea", "note"),
        "tool.py": ("print(1)", "code"),
        "backup": ("#!/bin/sh\nsync\n", "code"),
        "state.json": ('{"a": 1}', "other"),
    }
    for path, (content, _) in cases.items():
        send(server, path, content)
    assert facts(server, "kind") == {path: case[1:] for path, case in cases.items()}


def test_ocr_makes_a_scan_of_a_photo_and_dates_it_without_changing_its_version(server):
    server.recogniser.printed = "Corner Shop\nInvoice date: 2 May 2021\n" + "Apples and pears 2.50\n" * 8
    server.embedder.gate.clear()
    send(server, "a.jpg", jpeg(), wait=False, modified_at="2024-03-01T12:00:00")
    assert facts(server, "kind", "date_source") == {"a.jpg": ("photo", "modified")}
    version = server.items("c")["a.jpg"]["version"]
    server.embedder.gate.set()
    server.idle("c")
    assert facts(server, "kind", "date", "date_source") == {"a.jpg": ("scan", "2021-05-02", "text")}
    assert server.items("c", filter={"_file.kind": "scan"})["a.jpg"]["version"] == version
    assert send(server, "a.jpg", jpeg(), modified_at="2024-03-01T12:00:00")["unchanged"] == 1
    assert_sound(server)


def test_what_a_client_sent_is_kept(server):
    send(server, "a.jpg", jpeg(), kind="scan", people=["Ada"])
    server.add(
        "c",
        {"id": "plain", "text": "x"},
        {"id": "odd", "text": "y", "metadata": {"_file": {"name": "2020.txt"}}},
    )
    assert facts(server, "kind", "people")["a.jpg"] == ("scan", ["Ada"])
    stored = server.items("c")
    assert (stored["plain"]["metadata"], stored["odd"]["metadata"]) == ({}, {"_file": {"name": "2020.txt"}})


def test_a_corrected_date_follows_its_file_and_can_be_taken_back(server):
    send(server, "m.eml", MAIL)
    about = patch(server, "m.eml", date="1974-08")["metadata"]["_file"]
    assert (about["date"], about["date_source"], "user_date" in about) == ("1974-08", "user", False)
    send(server, "m.eml", MAIL.replace(b"See these", b"See those"))
    server.ok(
        "POST", "/collections/d/add", content=server.get("/collections/c/export").content, headers=NDJSON
    )
    for collection in "cd":
        assert facts(server, "date", "date_source", collection=collection)["m.eml"] == ("1974-08", "user")
    assert [hit["id"] for hit in server.search("c", "1974", mode="auto") if not hit["weak"]] == ["m.eml"]
    assert patch(server, "m.eml", date=None)["metadata"]["_file"]["date"] == "2024-02-20T23:30:00-05:00"
    send(server, "m.eml", MAIL)
    assert facts(server, "date_source")["m.eml"] == ("metadata",)
    for bad in ("03/04/2023", "2023-02-30", "74"):
        assert server.refused(400, "PATCH", "/collections/c/items/m.eml", {"date": bad})["param"] == "date"
    assert_sound(server)


def test_a_note_and_a_row_take_a_date(server):
    server.add("c", {"id": "n", "text": "x"})
    assert patch(server, "n", date="2020")["metadata"] == {"_file": {"date": "2020", "date_source": "user"}}
    assert patch(server, "n", date="")["metadata"] == {}
    send(server, "t.csv", "What\ntea\njam\n")
    patch(server, "t.csv#2", date="2020-02-02")
    send(server, "t.csv", "What\njam\ntea\n")
    assert facts(server, "date") == {"n": (None,), "t.csv#1": ("2020-02-02",), "t.csv#2": (None,)}
    assert_sound(server)


def test_metadata_that_is_sent_back_does_not_freeze_the_facts(server):
    send(server, "bill.pdf", BILL)
    patch(server, "bill.pdf", metadata=server.items("c")["bill.pdf"]["metadata"] | {"paid": True})
    patch(server, "bill.pdf", text="Bill date: 1 June 2020", page=1)
    assert facts(server, "date", "date_source") == {"bill.pdf": ("2020-06-01", "text")}
    patch(server, "bill.pdf", metadata={"_file": {"date": "2019"}})
    assert facts(server, "date", "date_source") == {"bill.pdf": ("2019", "user")}


def test_repair_derives_lost_facts_again(server, start_server):
    send(server, "bill.pdf", BILL)
    with server.store.database.write() as db:
        db.execute("DELETE FROM facts")
    server.stop()
    assert list(folder_check.check(server.data, repair=True))
    again = start_server(data=server.data)
    assert facts(again, "date") == {"bill.pdf": ("2023-03-14",)}
    assert_sound(again)


def test_a_raw_file_and_a_renamed_live_video_are_companions_and_no_hits(server):
    send(server, "trip/a.jpg", jpeg(), content_id="one")
    send(server, "trip/a.dng", camera_raw(jpeg(name="coffee.jpg"), (160, 120)))
    send(server, "trip/moving.mov", files.clip("mov", [files.photo()]), content_id="one")
    send(server, "trip/a.mov", files.clip("mov", [files.photo("rocket.jpg")]), content_id="another")
    hits = {hit["id"]: {each["id"] for each in hit.get("similar", ())} for hit in server.search("c", "trip")}
    assert hits == {"trip/a.jpg": {"trip/a.dng", "trip/moving.mov"}, "trip/a.mov": set()}
