import io
import json
import zipfile

from tests.app.api.test_duplicates import jpeg
from tests.app.api.test_filtered_keys import file, key_for
from tests.servers import Client, encoded


def link(client, *selections):
    return client.ok("POST", "/downloads", {"selections": selections})["url"]


def unpacked(server, url):
    reply = Client(server.url).get(url)
    assert reply.status_code == 200, reply.text
    with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
        assert len(archive.namelist()) == len({name.lower() for name in archive.namelist()})
        return {name: archive.read(name) for name in archive.namelist()}


def test_files_notes_and_tables_come_under_safe_names_that_differ(server):
    large = b"tea and cake\n" * 10 + b" " * 3_000_000
    server.add(
        "c",
        file("a.txt", large, {"_file": {"folder": "/nas/Größe"}}),
        file("IMG.jpg", jpeg(), {}),
        file("t.csv", b"text,n\n=1+1,2\nblue,3\n", {}),
        {"title": "../../etc/pass:wd", "text": "a note"},
        {"id": "cat", "image": encoded(jpeg())},
    )
    server.add("d", file("img.jpg", jpeg(quality=50), {}), file("other.txt", b"not chosen", {}))
    server.ok("PATCH", "/collections/c/items/t.csv%232", {"title": "Sky"})
    found = unpacked(
        server,
        link(
            server,
            {"collection": "c"},
            {"collection": "c", "ids": ["cat"]},
            {"collection": "d", "ids": ["img.jpg"]},
        ),
    )
    rows = list(map(json.loads, found.pop("t.csv.jsonl").splitlines()))
    assert rows == [{"text": "=1+1", "n": 2}, {"text": "blue", "title": "Sky", "n": 3}]
    assert found == {
        "Größe/a.txt": large,
        "IMG.jpg": jpeg(),
        "img (2).jpg": jpeg(quality=50),
        "etc/pass_wd.txt": b"a note",
        "cat.jpg": jpeg(),
    }


def test_what_cannot_be_had_is_named_in_the_zip(server):
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.add("c", file("a.jpg", jpeg(), {}), file("id_rsa", b"", {}, withheld="private_key"))
    [(name, note)] = unpacked(server, link(server, {"collection": "c"})).items()
    assert (name, [line.split(":")[0] for line in note.decode().splitlines()]) == (
        "Not included.txt",
        ["a.jpg", "id_rsa"],
    )


def test_a_link_gives_only_what_its_key_reaches_and_ends_with_the_key(start_server):
    owner = start_server(api_key="main")
    owner.add(
        "c", *(file(f"{n}.txt", b"%d" % n, {"user": user}) for n, user in enumerate(["ann", "ann", "bob"]))
    )
    url = link(key_for(owner, filter={"user": "ann"}, write=False), {"collection": "c"})
    assert list(unpacked(owner, url)) == ["0.txt", "1.txt"]
    owner.ok("PATCH", "/collections/c/items/1.txt", {"metadata": {"user": "bob"}})
    assert list(unpacked(owner, url)) == ["0.txt"]
    owner.refused(403, "GET", url.partition("?")[0])
    owner.ok("DELETE", f"/keys/{owner.ok('GET', '/keys')['keys'][0]['id']}")
    owner.refused(403, "GET", url)
