"""An uploaded file owns its items, and keeps the user's edits from one version to the next."""

import json
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from urllib.parse import quote

import pytest

from index.records.types import TimedText
from tests import files
from tests.documents import workbook, zipped
from tests.servers import eventually

PHOTO = files.saved(files.photo(), "JPEG")
ADD = "/collections/c/add"
MINE = {"title": "Mine", "metadata": {"tag": "kept"}}


def send(server, name, content, query="", status=200, **fields):
    items = json.dumps([{"filename": name, **fields}])
    reply = server.post(f"{ADD}?{query}", files={"file": (name, content)}, data={"items": items})
    assert reply.status_code == status, reply.text
    return reply.json()


def route(item_id):
    return f"/collections/c/items/{quote(item_id, safe='')}"


def edit(server, item_id, **fields):
    return server.ok("PATCH", route(item_id), fields or MINE)


def shown(server):
    return {
        i: (item["title"], item["metadata"].get("tag"), item["text"]) for i, item in server.items("c").items()
    }


def found(server, word):
    return {hit["id"] for hit in server.search("c", word, mode="keyword")}


def mail(body="See the rota."):
    message = EmailMessage()
    message["From"], message["Subject"] = "harbour@example.org", "Rota"
    message.set_content(body)
    message.add_attachment(b"walrus duty", "text", "plain", filename="rota.txt")
    return message.as_bytes()


@pytest.mark.parametrize(
    ("header", "before", "after", "wanted"),
    [
        ("text", "Oars Rope Sail", "Oars Sail Tent", None),
        ("text,place", "Oars,shed Rope,boat Sail,loft", "Oars,shed Sail,boat Tent,loft", None),
        ("n,name", "1,Oars 2,Rope 3,Sail", "1,Oars 2,Sail 3,Tent", None),
        ("n,name", "1,Oars 2,Rope 3,Sail", "1,Rope 2,Sail", 1),
        ("ref,text", "a,Oars b,Rope c,Sail", "c,Sail a,Oars b,Cord", 3),
        ("name,id", "Oars,7 Rope,8 Sail,9", "Cord,8 Sail,9", 1),
        ("kind,size", "a,1 a,2 b,2", "a,1 b,2", None),
        ("kind,size", "a,1 a,2 b,2", "c,0 b,2 a,1 a,2.0", 4),
        ("kind,size", "a,1 a,1 a,1", "a,1 a,1 a,1 a,1", 2),
    ],
)
def test_the_second_row_is_known_by_what_it_holds(server, header, before, after, wanted):
    def table(rows):
        return "\n".join([header, *rows.split(), ""])

    send(server, "t.csv", table(before), id="t")
    edit(server, "t#2")
    for rows, number in ((after, wanted), (before, 2)):
        send(server, "t.csv", table(rows), id="t")
        edited = {i: own[:2] for i, own in shown(server).items() if own[:2] != (None, None)}
        assert edited == ({f"t#{number}": ("Mine", "kept")} if number else {})
        assert len(shown(server)) == len(rows.split())


@pytest.mark.parametrize(
    "fields", [{}, {"id": "t"}, {"id_field": "sku"}, {"id": "t", "id_field": "sku"}], ids=str
)
@pytest.mark.parametrize("query", ["", "deduplicate=true"])
def test_the_same_table_again_changes_nothing(server, fields, query):
    table = "sku,text\na1,Oars\nb2,Rope\n"
    _, rope = send(server, "t.csv", table, query, **fields)["ids"]
    edit(server, rope, **MINE, text="Cord")
    before = server.items("c")
    again = send(server, "t.csv", table, query, **fields)
    assert server.items("c") == before
    assert again["updated"] == 0
    assert shown(server)[rope] == ("Mine", "kept", "Cord")


def test_a_row_s_correction_stops_applying_when_its_text_changes(server):
    for text, wanted in (("Rope", "Cord"), ("Chain", "Chain"), ("Rope", "Cord")):
        send(server, "t.csv", f"sku,text\nb2,{text}\n", id_field="sku", id="t")
        if not shown(server)["b2"][0]:
            edit(server, "b2", **MINE, text="Cord")
        assert shown(server) == {"b2": ("Mine", "kept", wanted)}


@pytest.mark.parametrize("ids", [({}, {}), ({"id": "boats"}, {"id": "tents"})], ids=["unnamed", "named"])
def test_a_table_cannot_take_another_table_s_rows(server, ids):
    send(server, "boats.csv", "sku,text\n1,Oars\n2,Rope\n", id_field="sku", **ids[0])
    before, other = server.items("c"), "sku,text\n3,Tent\n2,Pegs\n"
    error = send(server, "tents.csv", other, status=400, id_field="sku", **ids[1])["error"]
    assert "'2' belongs to another table, 'boats.csv'" in error["message"]
    skipped = send(server, "tents.csv", other, "on_error=skip", id_field="sku", **ids[1])
    assert (skipped["ids"], len(skipped["failed"]), server.items("c")) == ([], 1, before)


def test_rows_sent_under_one_file_name_are_added_and_changed_by_their_ids(server):
    send(server, "stock.csv", "sku,text\n1,Oars\n2,Rope\n", id_field="sku")
    edit(server, "2")
    send(server, "stock.csv", "sku,text\n2,Cord\n3,Sail\n", id_field="sku")
    assert shown(server) == {
        "1": (None, None, "Oars"),
        "2": ("Mine", "kept", "Cord"),
        "3": (None, None, "Sail"),
    }


@pytest.mark.parametrize("ids", [({}, {}), ({"id": "one"}, {"id": "two"})], ids=["unnamed", "named"])
def test_two_tables_of_one_name_are_two_files(server, ids):
    for rows, fields in zip(("Oars\nRope", "Oars\nTent"), ids, strict=True):
        send(server, "export.csv", f"text\n{rows}\n", "deduplicate=true", **fields)
    listed = server.ok("POST", "/collections/c/browse", {"order": "oldest"})["files"]
    assert [file["rows"] for file in listed] == [2, 2]
    assert server.ok("POST", "/collections/c/delete", listed[0]["selection"]) == {"deleted": 2}
    assert [text for *_, text in shown(server).values()] == ["Oars", "Tent"]


def test_a_cancel_leaves_no_table_in_part(server):
    def table(word):
        return "sku,text\n" + "".join(f"{word}{n},{word} {n}\n" for n in range(400))

    send(server, "old.csv", table("old"), id="t", id_field="sku")
    server.add(
        "known", {"text": "fresh 1"}, {"text": "new 1"}
    )  # So that some rows have their vectors at once.
    server.embedder.gate.clear()
    for file_id, word in (("t", "new"), ("other", "fresh")):
        job = send(server, "t.csv", table(word), "wait=false", 202, id=file_id, id_field="sku")["job"]
        server.ok("DELETE", f"/jobs/{job}")
    server.embedder.gate.set()
    server.idle("c")
    assert set(server.items("c", status="ready")) == set(server.items("c")) == {f"old{n}" for n in range(400)}


def test_a_note_with_no_id_overwrites_no_edited_note(server):
    (first,) = server.add("c", {"text": "buy rope"})["ids"]
    edit(server, first)
    assert server.add("c", {"text": "buy rope"}) == {"ids": [first], "added": 0, "updated": 0, "unchanged": 1}
    edit(server, first, text="buy oars")
    (second,) = server.add("c", {"text": "buy rope"})["ids"]
    assert server.add("c", {"text": "buy rope"})["ids"] == [second]
    assert shown(server) == {first: ("Mine", "kept", "buy oars"), second: (None, None, "buy rope")}


@pytest.mark.parametrize("query", ["", "deduplicate=true"])
def test_a_file_with_no_id_overwrites_no_file_that_replaced_it(server, query):
    (first,) = send(server, "draft.txt", "a draft", query)["ids"]
    send(server, "final.txt", "the final", id=first)
    (second,) = send(server, "draft.txt", "a draft", query)["ids"]
    assert shown(server) == {first: (None, None, "the final"), second: (None, None, "a draft")}


@pytest.mark.parametrize("fields", [{}, {"id": "box"}], ids=str)
def test_an_entry_keeps_its_edits_when_its_archive_comes_again(server, fields):
    box = zipped({"a.txt": b"walrus", "b.txt": b"otter"})
    entry, other = send(server, "box.zip", box, **fields)["ids"]
    edit(server, entry)
    assert send(server, "box.zip", box, **fields)["unchanged"] == 2
    assert shown(server) == {entry: ("Mine", "kept", "walrus"), other: (None, None, "otter")}


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("t.csv", "text\nOars\nRope\n", {"a#1", "a#2"}),
        ("b.zip", zipped({"x.txt": b"otter"}), {"a#x.txt"}),
        ("p.jpg", PHOTO, {"a"}),
    ],
    ids=["table", "archive", "picture"],
)
@pytest.mark.parametrize("fields", [{}, {"keep_metadata_from": "a"}], ids=str)
def test_edits_follow_a_file_that_is_replaced_by_another_kind(server, name, content, ids, fields):
    send(server, "a.txt", "walrus", id="a")
    edit(server, "a", **MINE, text="narwhal")
    send(server, name, content, id="a", **fields)
    assert {i: own[:2] for i, own in shown(server).items()} == dict.fromkeys(ids, ("Mine", "kept"))
    assert found(server, "walrus") | found(server, "narwhal") == set()
    send(server, "a.txt", "walrus", id="a", **fields)
    assert shown(server) == {"a": ("Mine", "kept", "narwhal")}


def test_a_replaced_recording_is_transcribed_anew(server):
    send(server, "a.wav", files.recording(files.tones(440)), id="a")
    edit(server, "a", text="call the plumber")
    server.recogniser.spoken = [TimedText(0, 0.5, "mind the gap")]
    send(server, "a.wav", files.recording(files.tones(880)), id="a", keep_metadata_from="a")
    eventually(lambda: found(server, "gap"))
    assert found(server, "plumber") == set()


def test_a_value_that_is_sent_anew_beats_an_edit_and_a_repeated_one_does_not(server):
    def state():
        (item,) = server.items("c").values()
        return item["title"], item["metadata"].get("state"), item["metadata"].get("tag")

    send(server, "a.txt", "walrus", id="a", title="Sent", metadata={"state": "new"})
    edit(server, "a", title="Mine", metadata={"state": "done", "tag": "kept"})
    send(server, "a.txt", "otter", id="a", title="Sent", metadata={"state": "new"})
    assert state() == ("Mine", "done", "kept")
    send(server, "a.txt", "otter", id="a", title="Later", metadata={"state": "late"})
    assert state() == ("Later", "late", "kept")
    send(server, "a.txt", "heron", id="a", keep_metadata_from="a")
    assert state() == ("Later", "late", "kept")
    send(server, "a.txt", "heron", id="a", keep_metadata=False)
    assert state() == (None, None, None)


@pytest.mark.parametrize("how", ["delete", "file", "note"])
@pytest.mark.parametrize("fields", [{}, {"id": "m"}], ids=str)
def test_a_message_takes_its_attachments_with_it(server, how, fields):
    message, _ = send(server, "m.eml", mail(), **fields)["ids"]
    if how == "delete":
        assert server.ok("DELETE", route(message)) == {"deleted": 2}
    elif how == "file":
        send(server, "a.txt", "otter", id=message)
    else:
        server.add("c", {"id": message, "text": "otter"})
    assert list(server.items("c")) == [message] * (how != "delete")


def test_deleting_a_message_of_a_mailbox_spares_the_others(server):
    box = b"".join(b"From a Mon Jan  1 00:00:00 2024\n" + mail(body) + b"\n" for body in ("One.", "Two."))
    first, _, *others = send(server, "all.mbox", box, id="box")["ids"]
    server.ok("DELETE", route(first))
    assert list(server.items("c")) == others


def test_a_deleted_file_s_edits_do_not_come_back(server):
    send(server, "t.csv", "text\nOars\nRope\n", id="t")
    for row in ("t#1", "t#2"):
        edit(server, row)
    server.ok("DELETE", route("t#1"))
    send(server, "t.csv", "text\nOars\nRope\n", id="t")
    assert [shown(server)[row][0] for row in ("t#1", "t#2")] == [None, "Mine"]
    server.ok("POST", "/collections/c/delete", {"files": ["t"]})
    send(server, "t.csv", "text\nOars\nRope\n", id="t")
    assert [own[0] for own in shown(server).values()] == [None, None]


@pytest.mark.parametrize(
    "placed",
    [lambda path: {"id": path}, lambda path: {"metadata": {"_file": {"folder": path.partition("/")[0]}}}],
    ids=["by id", "by folder"],
)
def test_subtitles_belong_to_the_recording_in_their_own_folder(server, placed):
    cue = "1\n00:00:00,000 --> 00:00:00,900\n{}\n"
    (recording,) = send(server, "01.wav", files.recording(files.tones(440)), **placed("courseA/01.wav"))[
        "ids"
    ]
    send(server, "01.srt", cue.format("walrus"), **placed("courseB/01.srt"))
    server.idle("c")
    assert recording not in found(server, "walrus")
    send(server, "01.srt", cue.format("otter"), **placed("courseA/01.srt"))
    eventually(lambda: recording in found(server, "otter"))


@pytest.mark.parametrize("is_file", [False, True])
def test_a_patch_of_an_item_that_has_changed_is_refused(server, is_file):
    def add(text):
        return send(server, "a.txt", text, id="a") if is_file else server.add("c", {"id": "a", "text": text})

    add("walrus")
    versions = [server.ok("GET", route("a"))["version"]]
    for change in ({"text": "otter"}, {"title": "Mine"}, {"metadata": {"n": 1}}):
        versions.append(
            server.ok("PATCH", route("a"), change, headers={"If-Match": f'"{versions[-1]}"'})["version"]
        )
    add("heron")
    for stale in versions:
        error = server.refused(412, "PATCH", route("a"), {"title": "Lost"}, headers={"If-Match": stale})
        assert error["code"] == "precondition_failed"
    assert (
        server.ok("PATCH", route("a"), {"metadata": {"n": 2}}, headers={"If-Match": "*"})["title"] != "Lost"
    )


def test_an_edit_made_while_a_new_version_is_being_embedded_is_kept(server):
    send(server, "a.txt", "walrus", id="a")
    server.embedder.gate.clear()
    with ThreadPoolExecutor() as pool:
        replacing = pool.submit(send, server, "a.txt", "otter", id="a")
        eventually(lambda: any("otter" in item.segments for item in server.embedder.inputs))
        edit(server, "a", metadata={"tag": "kept"})
        server.embedder.gate.set()
        replacing.result()
    assert shown(server) == {"a": (None, "kept", "otter")}


def test_rows_that_stay_are_found_by_their_table_s_new_length(server):
    send(server, "t.csv", "text\nOars\nRope\n", id="t")
    edit(server, "t#2")
    reply = send(server, "t.csv", "text\nOars\nRope\nSail\n", id="t")
    assert (reply["added"], reply["updated"]) == (1, 2)
    assert [len(server.items("c", filter={"_file.rows": rows})) for rows in (2, 3)] == [0, 3]
    assert list(server.items("c", filter={"tag": "kept", "_file.rows": 3})) == ["t#2"]


@pytest.mark.parametrize("about", [{"row": 7}, {"row": "x"}, {"sheet": {"a": 1}}, None, 5], ids=str)
def test_no_edit_moves_a_row(server, about):
    send(server, "a.txt", "walrus", id="t")
    edit(server, "t", metadata={"_file": about})
    send(server, "t.csv", "text\nOars\nRope\n", id="t")
    assert [item["metadata"]["_file"]["row"] for item in server.items("c").values()] == [1, 2]
    error = server.refused(400, "PATCH", route("t#2"), {"metadata": {"_file": about, "tag": "lost"}})
    assert "come from its table" in error["message"]
    edit(server, "t#2", title="Mine")
    send(server, "t.csv", "text\nRope\n", id="t")
    assert shown(server) == {"t#1": ("Mine", None, "Rope")}


def test_equal_rows_keep_their_own_edits(server):
    send(server, "t.csv", "text\n" + "Rope\n" * 40, id="t")
    for number in range(1, 40, 3):
        edit(server, f"t#{number}", metadata={"tag": number})
    send(server, "t.csv", "text\n" + "Rope\n" * 41, id="t")
    tags = {item_id: tag for item_id, (_, tag, _) in shown(server).items() if tag}
    assert tags == {f"t#{number}": number for number in range(1, 40, 3)}


def test_a_changed_row_keeps_its_edits_below_a_sheet_s_title(server):
    def stock(shelf):
        return workbook(
            {"Gear": [["Boat gear"], ["name", "shelf", "kg"], ["Oars", 1, 2], ["Rope", shelf, 2]]}
        )

    send(server, "gear.xlsx", stock(1), id="gear")
    edit(server, "gear#Gear!4", title="Mine")
    send(server, "gear.xlsx", stock(7), id="gear")
    rope = server.items("c")["gear#Gear!4"]
    assert (rope["title"], rope["metadata"]["shelf"]) == ("Mine", 7)
