import hashlib

import pytest

from app.ingest.read import ItemReader
from app.maintenance import folder_check
from app.media import formats, member_cache
from tests import documents, files
from tests.app.cli.commands import tag, tags
from tests.app.sync.watching import becomes, embedded, folder, found, items, rested, scan, write
from tests.servers import eventually

PHOTOS = {f"{n}.jpg": files.saved(files.photo().rotate(20 * n), "JPEG") for n in range(6)}


@pytest.mark.parametrize("pack", [documents.zipped, lambda members: documents.tarred(members, "gz")])
def test_members_are_read_in_place_and_follow_their_archive(watch, root, pack, monkeypatch):
    monkeypatch.setattr(member_cache, "_KEPT_SECONDS", 0.4)
    mail = bytes(documents.mail("Keys", "Under the mat", {"plan.pdf": files.text_pdf("Cellar plan")}))
    write(root, {"old.bin": pack(PHOTOS | {"post/keys.eml": mail, "cut.pdf": b"%PDF-1.4"})})
    server = watch()
    assert found(server, root, "cellar") == {"old.bin#post/keys.eml#plan.pdf"}
    assert folder(server)["failed"] == 1
    before = embedded(server)
    (root / "old.bin").rename(root / "new.bin")
    scan(rested(server))
    becomes(lambda: found(server, root, "cellar"), {"new.bin#post/keys.eml#plan.pdf"})
    photo = items(rested(server), root)["new.bin#4.jpg"]
    assert (photo["status"], photo["metadata"]["_file"]["archive"], embedded(server)) == (
        "ready",
        "new.bin",
        before,
    )
    eventually(lambda: not any(path.is_file() for path in server.store.staging.rglob("*")))
    assert server.get(photo["media_url"]).content == PHOTOS["4.jpg"]
    assert server.get(photo["thumbnail_url"]).status_code == 200
    assert list(server.store.originals.files()) == []
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


def test_a_mailbox_that_grows_embeds_only_its_new_message(watch, root):
    first = documents.mail("Roof", "Slates", {"0.jpg": PHOTOS["0.jpg"]})
    write(root, {"Inbox": documents.mailbox(first)})
    server = watch()
    before = embedded(server)
    write(root, {"Inbox": documents.mailbox(first, documents.mail("Drain", "Blocked again"))})
    becomes(lambda: len(found(server, root, "blocked")), 1)
    assert embedded(rested(server)) == before + 1
    (photo,) = (item for item in items(server, root).values() if item["modality"] == "image")
    assert server.get(photo["media_url"]).content == PHOTOS["0.jpg"]


def test_subtitles_beside_a_recording_are_its_transcript(watch, root):
    def said():
        return [(part["text"], part["text_source"]) for part in items(server, root)["talk.wav"]["parts"][:2]]

    cue = "1\n00:00:12,000 --> 00:00:14,500\n{}\n"
    write(
        root,
        {"talk.wav": files.recording(files.tones(300, seconds=16)), "talk 2.srt": cue.format("Not these")},
    )
    server = watch()
    assert said() == [(None, None)] * 2
    for words in ("Prune in winter", "Prune in summer"):
        write(root, {"talk.en.srt": cue.format(words)})
        becomes(said, [(None, None), (words, "user")])
    (root / "talk.en.srt").unlink()
    becomes(said, [(None, None)] * 2)


def test_a_correction_outlives_a_move_and_a_title_outlives_other_content_too(watch, root):
    write(root, {"a.jpg": PHOTOS["0.jpg"], "other.txt": "Words"})
    server = watch()
    path = f"/collections/c/items/{str(root / 'a.jpg').replace('/', '%2F')}"
    server.ok("PATCH", path, {"title": "Tabby", "text": "Asleep on the boiler"})
    (root / "a.jpg").rename(root / "b.jpg")
    becomes(lambda: (found(server, root, "boiler"), found(server, root, "tabby")), ({"b.jpg"}, {"b.jpg"}))
    write(root, {"b.jpg": PHOTOS["1.jpg"]})
    becomes(lambda: items(server, root)["b.jpg"]["media"][0]["size"], len(PHOTOS["1.jpg"]))
    assert (found(rested(server), root, "boiler"), found(server, root, "tabby")) == (set(), {"b.jpg"})


@pytest.mark.parametrize("name", ["gear.csv", "Inbox"])
def test_what_a_grown_file_leaves_alone_is_not_read_again_but_has_the_new_facts(
    watch, root, monkeypatch, name
):
    def content(count):
        if name == "gear.csv":
            return ("name,shelf\n" + "".join(f"thing{n},{n}.5\n" for n in range(count))).encode()
        return documents.mailbox(*mails[:count])

    mails = [documents.mail(f"thing{n}", f"Words {n}", {"a.txt": b"Plan %d" % n}) for n in range(6)]
    write(root, {name: content(5)})
    server = watch()
    before = items(server, root)
    tagged = sorted(before)[2]
    tag(server, root / tagged, "mine")
    read, real_read = [], ItemReader.read
    monkeypatch.setattr(
        ItemReader,
        "read",
        lambda self, item, *rest, **options: read.append(item.id) or real_read(self, item, *rest, **options),
    )
    write(root, {name: content(6)})
    eventually(lambda: found(server, root, "thing5"))
    after = items(rested(server), root)
    same = {path for path, item in before.items() if item["media"] == after[path]["media"]}
    assert len(same) >= 5
    assert set(read) == {f"{root}/{path}" for path in after.keys() - same}
    assert [path for path, value in tags(server, root).items() if value] == [tagged]
    for content_then, count in ((content(5), 0), (content(6), len(after))):
        where = {"_file.sha256": hashlib.sha256(content_then).hexdigest()}
        assert len(server.items("c", filter=where)) == count
    if name == "Inbox":
        assert {server.get(item["media_url"]).status_code for item in after.values()} == {200}
    server.ok("POST", "/collections/fresh/folders", {"path": str(root)})
    fresh = items(rested(server, "fresh"), root, "fresh")
    fresh[tagged]["metadata"]["tag"] = "mine"
    assert {p: item["metadata"] for p, item in after.items()} == {p: i["metadata"] for p, i in fresh.items()}
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


def test_a_member_of_the_same_bytes_is_not_examined_again(watch, root, monkeypatch):
    same = {f"{number}.txt": b"Plan %d" % number for number in range(4)}
    write(root, {"a.zip": documents.zipped(same | {"changed.txt": b"walrus", "lost.txt": b"heron"})})
    server = watch()
    tag(server, root / "a.zip#0.txt", "mine")
    examined, file_facts = [], formats.file_facts
    monkeypatch.setattr("app.sync.file_opener._SLICE_SECONDS", 600)
    monkeypatch.setattr(formats, "file_facts", lambda *given: examined.append(given[1]) or file_facts(*given))
    write(root, {"a.zip": documents.zipped(same | {"changed.txt": b"otters"})})
    becomes(lambda: found(server, root, "otters"), {"a.zip#changed.txt"})
    assert examined == ["a.zip", "0.txt", "changed.txt"]
    wanted = {f"a.zip#{name}": None for name in (*same, "changed.txt")} | {"a.zip#0.txt": "mine"}
    assert tags(rested(server), root) == wanted
    del same["0.txt"]
    write(root, {"a.zip": documents.zipped(same)})
    becomes(
        lambda: {path: item["text"].encode() for path, item in items(server, root).items()},
        {f"a.zip#{name}": text for name, text in same.items()},
    )
