"""Files that format 2 misread are read again in the background. released/write_misread.py describes them."""

import json
from types import SimpleNamespace

import pytest

from app.maintenance import folder_check
from tests.app.sync.watching import folder
from tests.hurried_crossfind import hurry_watchers
from tests.servers import ThreadServer
from tests.trust.unfinished import unpack

COLLECTIONS = ["named", "unnamed", "watched"]


def texts_embedded(server):
    return [text for each in server.embedder.inputs for text in each.segments if isinstance(text, str)]


def by_name(server, collection, name):
    """The items of an uploaded or watched file, in the order in which it lists them."""
    items = server.items(collection).values()
    return [
        item for item in items if name == (about := item["metadata"]["_file"]).get("archive", about["name"])
    ]


def found(server, collection, words):
    return server.search(collection, words, mode="keyword", limit=50)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    unpack("format-2-misread", root := tmp_path_factory.mktemp("misread"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        hurry_watchers(monkeypatch.setattr)
        server = ThreadServer(root / "data", local_files=root)
        try:
            # The watched folder is absent at first, so its files have to wait for it.
            server.idle("named")
            watched = folder(server, "watched")["id"]
            server.ok("PATCH", f"/collections/watched/folders/{watched}", {"path": str(root / "files")})
            for name in (*COLLECTIONS, "unkept"):
                server.idle(name)
            yield SimpleNamespace(server=server, files=root / "files", embedded=texts_embedded(server))
        finally:
            server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


@pytest.fixture
def server(upgraded):
    return upgraded.server


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_a_document_is_mended_and_keeps_its_edits(server, collection):
    (recipes,), (bins,) = by_name(server, collection, "recipes.docx"), by_name(server, collection, "bins.md")
    assert (recipes["title"], recipes["metadata"]["mine"], recipes["status"]) == (
        "Mine",
        "recipes.docx",
        "ready",
    )
    assert "34 hours" not in recipes["text"]
    assert [hit["id"] for hit in found(server, collection, '"3-4 hours"')][:1] == [recipes["id"]]
    assert len(bins["parts"]) > 1
    assert all(part["text"].startswith("| Part | Bin |") for part in bins["parts"])


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_code_is_split_at_its_definitions_and_keeps_its_edits(server, collection):
    (code,), (notes,) = by_name(server, collection, "shapes.py"), by_name(server, collection, "setup.md")
    assert (code["title"], code["metadata"]["mine"]) == ("Mine", "shapes.py")
    assert [part["text"].partition("(")[0] for part in code["parts"]] == ["def area", "def perimeter"]
    assert [part["text"].count("--check") for part in notes["parts"] if "--check" in part["text"]] == [12]


def test_only_changed_passages_are_embedded_again(upgraded):
    assert sum("Stir it well" in text for text in upgraded.embedded) == 1
    assert not any(
        "otter" in text or "Hello" in text or "quote is attached" in text for text in upgraded.embedded
    )


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_a_calendar_becomes_its_events_with_the_files_tags(server, collection):
    events = by_name(server, collection, "dates.ics")
    assert {(e["title"], e["metadata"]["_file"]["date"][:10], e["metadata"]["mine"]) for e in events} == {
        ("Dentist", "2024-05-01", "dates.ics"),
        ("Optician", "2024-05-02", "dates.ics"),
    }
    inside = by_name(server, collection, "papers.zip")
    assert {(item["title"], item["metadata"]["mine"]) for item in inside} == {
        (title, "papers.zip") for title in (None, "Regatta", "Supper")
    }


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_a_file_stays_as_it_was_if_a_correction_would_be_lost(server, collection):
    assert [item["text"] for item in by_name(server, collection, "corrected.ics")] == ["My own words"]


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_attachments_appear_but_deleted_items_do_not_return(server, collection):
    (quote,), (key,) = found(server, collection, "pergola"), found(server, collection, "porch")
    assert quote["metadata"]["_file"]["archive"] == "portfolio.pdf"
    assert (key["title"], key["metadata"]["mine"]) == ("Cottage", "Inbox.mbox")
    assert server.get(quote["media_url"]).content == b"A pergola costs 900."
    assert {item["title"] for item in by_name(server, collection, "Inbox.mbox")} == {"Kept", "Fwd", "Cottage"}
    assert not any(
        "Chemist" in item["text"].partition(": ")[2] for item in by_name(server, collection, "pruned.csv")
    )
    assert server.ok("GET", f"/collections/{collection}")["failed"] == 0


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_tags_and_positions_are_mended(server, collection):
    song, harbour = (by_name(server, collection, name)[0]["metadata"] for name in ("song.mp3", "harbour.jpg"))
    assert (song["_file"]["title"], song["mine"]) == ("Зимняя дорога домой", "song.mp3")
    assert (harbour["_file"]["lon"], harbour["_file"]["place"]["city"]) == (-9.14, "Lisbon")


def test_a_second_sound_track_is_embedded(server):
    assert sum(not isinstance(each.segments[0], str) for each in server.embedder.inputs) == 1
    assert by_name(server, "named", "call.mka")[0]["metadata"]["_file"]["sound_tracks"] == 2


def assert_rows_and_members_keep_their_edits(server, collection):
    rows = {row["metadata"]["column_2"]: row for row in by_name(server, collection, "bank.csv")}
    assert set(rows) == {"Baker", "Chemist", "Garage", "Grocer"}
    edited = {name: (row["title"], row["text"]) for name, row in rows.items() if "mine" in row["metadata"]}
    assert edited == {"Garage": ("Mine", "My own words")}
    (lease,) = found(server, collection, "Договор")
    assert lease["metadata"]["mine"] == "papers.zip"


def test_a_watched_table_and_archive_are_mended(server):
    assert_rows_and_members_keep_their_edits(server, "watched")


def test_files_whose_bytes_were_not_kept_are_mended_when_they_are_added_again(server, upgraded):
    for name in ("bank.csv", "papers.zip"):
        server.upload("named", name, (upgraded.files / name).read_bytes(), id=name)
    assert_rows_and_members_keep_their_edits(server, "named")
    assert "34 hours" in server.items("unkept")["recipes.docx"]["text"]
    content = (upgraded.files.parent / "unkept.docx").read_bytes()
    for outcome in ("updated", "unchanged"):
        assert server.upload("unkept", "recipes.docx", content, id="recipes.docx")[outcome] == 1
    (recipes,) = server.items("unkept").values()
    assert (recipes["title"], "34 hours" in recipes["text"]) == ("Mine", False)


def test_an_old_export_is_read_again_too(start_server, upgraded):
    server = start_server()
    export = json.loads((upgraded.files.parent / "exports.json").read_text())["named"]
    server.ok("POST", "/collections/c/add", content=export, headers={"Content-Type": "application/x-ndjson"})
    server.idle("c")
    assert found(server, "c", "pergola")
