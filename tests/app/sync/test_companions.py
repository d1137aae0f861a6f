"""Sidecars, RAW files and Live Photos' videos enrich their file, however they arrive and leave."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from itertools import permutations

import pytest

from app.media.formats import detection, known
from index.queue import work_queue
from index.records import hidden_versions
from index.records.types import Stage
from tests import files
from tests.app.ingest.test_facts import NDJSON, assert_sound, facts, jpeg, patch, send, zipped
from tests.app.sync.watching import becomes, embedded, found, rested, scan, write
from tests.servers import eventually

PHOTO = jpeg("2019:06:03 23:30:00")
CLIP = files.clip("mov", [files.photo()] * 2)


def takeout(title="IMG.jpg", taken=(2019, 6, 3, 21, 30), **more):
    seconds = int(datetime(*taken, tzinfo=UTC).timestamp())
    return json.dumps({"title": title, "photoTakenTime": {"timestamp": str(seconds)}} | more)


def xmp(taken="1974-08"):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
        exif:DateTimeOriginal="{taken}"><dc:subject><rdf:Bag><rdf:li>regatta</rdf:li></rdf:Bag></dc:subject>
        </rdf:Description></rdf:RDF></x:xmpmeta>"""


def owners(server):
    """Reads the table that a search uses."""
    sql = """SELECT own.id, owner.id FROM facts JOIN items AS own ON own.key = item
        JOIN items AS owner ON owner.key = companion_of WHERE own.hidden = 0"""
    with server.store.database.read() as db:
        return dict(db.execute(sql))


def keyword_hits(server, query):
    return {hit["id"] for hit in server.search("c", query, mode="keyword")}


def test_sidecars_find_their_files_by_name(server):
    long = "A very long name that Takeout has to cut short somewhere.jpg"
    pairs = {
        "a.JPG.xmp": "a.JPG",
        "b.xmp": "b.jpg",
        "c.jpg.json": "c.jpg",
        "c.jpg(1).json": "c(1).jpg",
        "d.jpg.supplemental-metadata.json": "d.jpg",
        "d.jpg.supplemental-metadata(2).json": "d(2).jpg",
        "e.jpg.supplemen.json": "e.jpg",
        "f.jpg..json": "f.jpg",
        "g.jpg.json": "g-edited.jpg",
        f"{long[:46]}.json": long,
    }
    members = {
        name: xmp() if name.endswith("xmp") else takeout("") for name in [*pairs, "alone.jpg.json", "x/b.xmp"]
    }
    send(server, "z.zip", zipped(members | dict.fromkeys([*pairs.values(), "b.png.jpg", "y/a.JPG"], PHOTO)))
    send(server, "other.zip", zipped({"alone.jpg": PHOTO}))
    assert owners(server) == {f"z.zip#{sidecar}": f"z.zip#{file}" for sidecar, file in pairs.items()}
    assert_sound(server)


def test_the_order_of_arrival_does_not_matter(server):
    contents = {"IMG.jpg": PHOTO, "IMG.mov": CLIP, "IMG.mov.xmp": xmp()}
    for number, order in enumerate(permutations(contents)):
        for name in order:
            send(server, f"f{number}/{name}", contents[name])
        assert facts(server, "date", "tags", "companions")[f"f{number}/IMG.jpg"] == (
            "1974-08",
            ["regatta"],
            ["IMG.mov.xmp", "IMG.mov"],
        )
    assert len(owners(server)) == 12


def test_a_long_video_or_one_of_another_day_is_no_companion(server):
    send(server, "a.jpg", PHOTO)
    send(server, "a.mov", files.clip("mov", [files.photo()] * 20))
    send(server, "b.jpg", PHOTO)
    send(server, "b.mov", files.clip("mov", [files.photo()], tags={"creation_time": "2021-01-01T10:00:00Z"}))
    assert owners(server) == {}


def test_takeout_keeps_the_local_time_unless_it_corrects_the_camera(server):
    said = {"description": "Midnight swim", "people": [{"name": "Dmitri"}]}
    for name in ("a.jpg", "a-edited.jpg", "b.jpg"):
        send(server, name, PHOTO)
    send(server, "a.jpg.json", takeout("a.jpg", **said))
    send(server, "b.jpg.json", takeout("b.jpg", (1999, 7, 7, 12, 7)))
    shown = facts(server, "date", "caption", "people")
    assert shown["a.jpg"] == shown["a-edited.jpg"] == ("2019-06-03T23:30:00", "Midnight swim", ["Dmitri"])
    assert shown["b.jpg"][0].startswith("1999-07-0")
    assert owners(server) == {"a.jpg.json": "a.jpg", "b.jpg.json": "b.jpg"}
    assert {"a.jpg", "a-edited.jpg"} <= keyword_hits(server, "Dmitri") & keyword_hits(server, "swim")


def test_the_users_words_on_a_companion_find_its_file_until_it_is_deleted(server):
    send(server, "a.jpg", PHOTO)
    version = server.items("c")["a.jpg"]["version"]
    send(server, "a.xmp", xmp())
    patch(server, "a.xmp", title="Quokka", metadata={"tags": ["wombat"]})
    assert all("a.jpg" in keyword_hits(server, word) for word in ("quokka", "wombat", "regatta"))
    assert server.items("c", filter={"_file.tags": "regatta"})["a.jpg"]["version"] == version
    assert send(server, "a.jpg", PHOTO)["unchanged"] == 1
    server.ok("DELETE", "/collections/c/items/a.xmp")
    assert facts(server, "date", "tags") == {"a.jpg": ("2019-06-03T23:30:00", None)}
    assert_sound(server)
    stored = b"".join(path.read_bytes() for path in server.data.glob("crossfind.db*")).lower()
    assert [word for word in (b"quokka", b"wombat", b"regatta") if word in stored] == []


def test_a_companion_whose_file_goes_is_an_ordinary_item(server):
    send(server, "a.jpg", PHOTO)
    send(server, "a.xmp", xmp())
    server.ok("DELETE", "/collections/c/items/a.jpg")
    assert facts(server, "companion_of") == {"a.xmp": (None,)}
    assert keyword_hits(server, "regatta") == {"a.xmp"}


def test_a_cancel_brings_back_the_old_versions_companions(server, monkeypatch):
    monkeypatch.setattr(hidden_versions, "ITEMS_IN_A_STEP", 2)
    send(server, "z.zip", zipped({"a.jpg": PHOTO, "a.xmp": xmp()}))
    server.idle("c")
    server.embedder.gate.clear()
    job = send(server, "z.zip", zipped({"a.jpg": PHOTO, "b.txt": "new", "c.txt": "newer"}), wait=False)["job"]
    assert (owners(server), facts(server, "date")["z.zip#a.jpg"]) == ({}, ("2019-06-03T23:30:00",))
    server.ok("DELETE", f"/jobs/{job}")
    server.embedder.gate.set()
    assert owners(server) == {"z.zip#a.xmp": "z.zip#a.jpg"}
    assert facts(server, "date")["z.zip#a.jpg"] == ("1974-08",)
    assert_sound(server)


def test_companions_survive_a_reindex_and_an_export(server):
    send(server, "a.jpg", PHOTO)
    send(server, "a.xmp", xmp())
    before = facts(server, "date", "tags", "companion_of")
    server.finished(server.ok("POST", "/collections/c/reindex", {"chunk_tokens": 64})["job"])
    assert "a.jpg" in keyword_hits(server, "regatta")
    server.ok(
        "POST", "/collections/d/add", content=server.get("/collections/c/export").content, headers=NDJSON
    )
    for collection in "cd":
        assert facts(server, "date", "tags", "companion_of", collection=collection) == before
    assert_sound(server)


def test_watched_companions_follow_moves_and_changes(watch, root):
    write(root, {"a/IMG.jpg": PHOTO, "a/IMG.xmp": xmp(), "b/keep.txt": "x"})
    server = watch()
    assert owners(server) == {f"{root}/a/IMG.xmp": f"{root}/a/IMG.jpg"}
    (root / "a/IMG.jpg").rename(root / "b/IMG.jpg")
    scan(server)
    becomes(lambda: (owners(server), found(server, root, "regatta")), ({}, {"a/IMG.xmp"}))
    (root / "a/IMG.xmp").rename(root / "b/IMG.xmp")
    write(root, {"b/IMG.xmp": xmp("1980")})
    scan(server)
    becomes(lambda: facts(server, "date")[f"{root}/b/IMG.jpg"], ("1980",))
    assert_sound(rested(server))


def reviewed(server):
    def is_done():
        with server.store.database.read() as db:
            return not work_queue.queues(db, [Stage.FACTS])

    eventually(is_done)
    return server


@pytest.mark.parametrize("through", ["migration", "export"])
def test_old_files_gain_their_facts_with_nothing_embedded(start_server, tmp_path, monkeypatch, through):
    """The old release is imitated: it read a sidecar as any JSON, and got a place and a zone wrong."""
    server = start_server()
    with monkeypatch.context() as old:
        old.setattr(detection, "is_takeout", lambda _: False)
        send(server, "a.jpg.json", takeout("a.jpg", people=[{"name": "Dmitri"}]))
    lisbon = {"location": "+38.72-009.14/", "creation_time": "2021-01-01T10:00:00Z"}
    for name in ("wrong.mp4", "edited.mp4"):
        send(server, name, files.clip("mp4", [files.photo()], tags=lisbon))
    send(server, "a.jpg", PHOTO)
    patch(server, "edited.mp4", metadata={"_file": {"place": {"country": "Narnia"}}})
    server.idle("c")
    before = server.items("c")
    assert (before["a.jpg.json"]["metadata"]["_file"]["type"], owners(server)) == (known.JSON.type, {})
    right = facts(server, "date", "place")["wrong.mp4"]
    spoil = "UPDATE items SET metadata = json_set(metadata, '$._file.place.country', 'Spain') WHERE id = 'wrong.mp4'"
    with server.store.database.write() as db:
        db.execute(spoil)
    export = server.get("/collections/c/export").content.replace(b',"has_facts":true', b"")
    server.stop()
    if through == "export":
        server = start_server(data=tmp_path / "imported")
        server.ok("POST", "/collections/c/add", content=export, headers=NDJSON)
    else:
        with closing(sqlite3.connect(server.data / "crossfind.db")) as db:
            db.executescript(
                "DROP TABLE facts; DROP TABLE namesakes; DELETE FROM _sqlite_migrations WHERE name LIKE '013%'"
            )
        server = start_server(data=server.data)
    assert owners(reviewed(server)) == {"a.jpg.json": "a.jpg"}
    assert "a.jpg" in keyword_hits(server, "Dmitri")
    after = facts(server, "date", "place")
    assert (after["wrong.mp4"], right[1]["country"], after["edited.mp4"][1]["country"]) == (
        right,
        "Portugal",
        "Narnia",
    )
    assert embedded(server) == 0
    if through == "migration":
        assert [item["version"] for item in server.items("c").values()] == [
            item["version"] for item in before.values()
        ]
    assert_sound(server)
