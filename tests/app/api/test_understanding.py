"""What a query says about dates, kinds, people, places and pages raises the files that fit. This uses the fake model."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests import files
from tests.app.api.test_auto import notes
from tests.servers import eventually

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def upload(server, *named, collection="c"):
    """Each file is its name, its content and, if there is one, its `_file`."""
    items = [
        {"id": name, "filename": name, "metadata": {"_file": about[0]} if about else {}}
        for name, _, *about in named
    ]
    parts = [("file", (name, content)) for name, content, *_ in named]
    server.ok("POST", f"/collections/{collection}/add", files=parts, data={"items": json.dumps(items)})


def bill(year, month):
    text = (
        f"Gas bill\nBill date: 28 {MONTHS[month - 1]} {year}\n" + "Thank you for paying by direct debit. " * 3
    )
    return f"g{year % 100}x{month}.txt", text


def picture(name, **about):
    return (
        name,
        files.saved(files.photo(size=(100 + len(name), 80)).rotate(sum(name.encode())), "JPEG"),
        about,
    )


def ask(server, query, **fields):
    return server.ok("POST", "/collections/c/search", {"query": query, **fields})


def first(server, query, **fields):
    hit = ask(server, query, **fields)["results"][0]
    return hit["id"], not hit["weak"]


@pytest.fixture
def bills(server):
    # More than a search's first tier holds, so that the wanted bill need not be among the first candidates.
    upload(server, *(bill(year, month) for year in range(2001, 2025) for month in range(1, 13)))
    server.add("c", *notes(100))
    return server


def test_the_bill_of_the_named_date_or_the_latest_comes_first(bills):
    for query, wanted in {
        "gas bill March 2013": (2013, 3),
        "gas 10/2004": (2004, 10),
        "most recent gas bill": (2024, 12),
        "first gas bill": (2001, 1),
        "latest gas bill from 2009": (2009, 12),
    }.items():
        assert first(bills, query) == (bill(*wanted)[0], True), query


def test_a_date_that_no_file_has_gives_only_weak_hits(bills):
    hits = ask(bills, "gas bill December 1998")["results"]
    assert [hit["weak"] for hit in hits] == [True] * 10


def test_a_reading_is_reported_and_can_be_ignored(bills):
    reply = ask(bills, "latest gas bill from 2009", ignore=["date"], explain=True)
    assert reply["understood"] == [{"kind": "order", "text": "latest", "value": "latest"}]
    assert not any(hit["explain"]["understood"] for hit in reply["results"])
    assert ask(bills, "gas bill March 2013")["understood"] == [
        {"kind": "date", "text": "March 2013", "value": {"from": "2013-03-01", "to": "2013-03-31"}}
    ]
    assert ask(bills, "latest gas bill", ignore=True)["understood"] == []


def test_a_date_does_not_hide_a_later_file_that_speaks_of_it(server):
    report = "Annual report\nDate: 3 February 2012\nThe share price in April 2011 was 41 pence."
    upload(server, ("report.txt", report), bill(2011, 4), bill(2011, 5))
    assert first(server, "the share price in April 2011") == ("report.txt", True)


def test_a_corrected_date_counts_at_once(server):
    upload(server, picture("a.jpg", taken_at="2020-07-01"), picture("scan.jpg", taken_at="2024-01-05"))
    assert not first(server, "photos from 1974")[1]
    server.ok("PATCH", "/collections/c/items/scan.jpg", {"date": "1974-08"})
    assert first(server, "photos from 1974") == first(server, "photos from August 1974") == ("scan.jpg", True)


def test_relative_and_yearly_dates(server):
    yesterday = (datetime.now(UTC) - timedelta(days=1)).date().isoformat()
    upload(
        server,
        picture("new.jpg", taken_at=yesterday),
        picture("tree.jpg", taken_at="2015-12-25T10:00:00"),
        picture("other.jpg", taken_at="2015-06-25T10:00:00"),
    )
    assert first(server, "photos from yesterday", time_zone="UTC") == ("new.jpg", True)
    assert first(server, "latest photo") == ("new.jpg", True)
    assert first(server, "photos in June before 2020") == ("other.jpg", True)


def test_places_and_people_are_those_of_the_searched_files(server):
    seoul = {"city": "Seoul", "country": "South Korea", "country_code": "KR"}
    upload(server, picture("a.jpg", place=seoul), picture("bb.jpg", people=["Ada Quill"]), picture("ccc.jpg"))
    upload(server, picture("d.jpg", people=["Bertram Oak"]), collection="private")
    for query in ("photos from Korea", "Südkorea"):
        assert first(server, query) == ("a.jpg", True)
        assert ask(server, query)["understood"][-1]["value"] == "South Korea"
    assert first(server, "photo of ada") == ("bb.jpg", True)
    assert ask(server, "photo of ada")["understood"][-1] == {
        "kind": "person",
        "text": "ada",
        "value": "Ada Quill",
    }
    assert ask(server, "Bertram")["understood"] == []
    server.ok("DELETE", "/collections/c/items/bb.jpg")
    assert ask(server, "Ada")["understood"] == []


def test_mail_from_a_person_comes_before_mail_to_that_person(server):
    def message(sender, recipient):
        return f"From: {sender} <a@example.org>\nTo: {recipient} <b@example.org>\nSubject: Plans\n\nSue and Tim".encode()

    upload(server, ("out.eml", message("Tim Reed", "Sue Lark")), ("in.eml", message("Sue Lark", "Tim Reed")))
    assert first(server, "emails from Sue") == ("in.eml", True)
    assert first(server, "emails to Sue") == ("out.eml", True)


def test_a_named_page_is_raised(server):
    upload(server, ("m.pdf", files.text_pdf(*(f"pump valve seal number {'x' * n}" for n in range(1, 13)))))
    for query, page in (("pump on page 9", 9), ("the valve on the cover", 1), ("seal on the last page", 12)):
        assert ask(server, query)["results"][0]["span"]["page"] == page


def test_but_not_lowers_a_hit_and_does_not_remove_it(server):
    server.add(
        "c", {"id": "car", "text": "jaguar jaguar car"}, {"id": "cat", "text": "the jaguar is a big cat"}
    )
    assert [hit["id"] for hit in ask(server, "jaguar")["results"]] == ["car", "cat"]
    assert [hit["id"] for hit in ask(server, "jaguar but not the car")["results"]] == ["cat", "car"]


def test_small_talk_is_not_embedded(server):
    server.add("c", {"text": "The fuse box is under the stairs."})
    ask(server, "Hi! Quick question: where is the fuse box? Thanks a lot!")
    assert server.embedder.inputs[-1].segments == ("where is the fuse box?",)


def test_a_quotation_that_differs_a_little_keeps_its_answer(server):
    server.add(
        "c", {"id": "fix", "text": "Error: cannot open the printer port. Replug the cable."}, {"text": "Soup"}
    )
    assert first(server, '"cannot open printer port"') == ("fix", True)
    assert not first(server, '"cannot open printer port"', operators=True)[1]


def test_an_empty_item_is_never_a_strong_hit(start_server, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "tax return.md").touch()
    server = start_server(watch=(("c", folder),))
    server.ok("GET", "/health")
    server.add("c", {"id": "blank", "text": " \n", "metadata": {"topic": "tax return"}})
    eventually(lambda: len(server.items("c", status="ready")) == 2)
    assert [hit["weak"] for hit in ask(server, "tax return")["results"]] == [True, True]


def test_every_file_of_a_long_period_is_a_strong_hit(bills):
    pages = [
        ask(bills, "from 2005 to 2016", limit=50, offset=offset)["results"] for offset in range(0, 200, 50)
    ]
    wanted = {bill(year, month)[0] for year in range(2005, 2017) for month in range(1, 13)}
    assert {hit["id"] for page in pages for hit in page if not hit["weak"]} >= wanted
