"""Hits are served from their files, and only from inside the allowed folders."""

import io
import os

import pytest
from PIL import Image

from app.sync import quiet_period
from tests import files
from tests.app.sync.watching import becomes, folder, found, items, rested, scan, texts, write
from tests.servers import Client

PHOTO = files.saved(files.photo(), "JPEG")
OTHER = files.saved(files.photo(size=(90, 70)), "JPEG")


def cached(server):
    return list((server.data / "thumbnails").glob("*"))


def test_media_serve_ranges_and_every_kind_has_thumbnails(watch, root):
    sound = files.recording(files.tones(440, seconds=40))
    pictured = {
        "a.jpg": PHOTO,
        "a.pdf": files.text_pdf("Gasket"),
        "a.mp4": files.clip("mp4", [files.photo()]),
    }
    write(root, pictured | {"a.wav": sound, "a.tiff": files.scanned_tiff(2)})
    server = watch()
    stored = items(server, root)
    assert server.get(stored["a.wav"]["media_url"]).content == sound
    reply = server.get(stored["a.wav"]["media_url"], headers={"Range": "bytes=300000-900000"})
    assert (reply.status_code, reply.content) == (206, sound[300000:900001])
    for name in (*pictured, "a.tiff"):
        assert Image.open(io.BytesIO(server.get(stored[name]["thumbnail_url"]).content)).format == "JPEG"


def test_a_changed_file_is_never_shown_as_the_old_hit(watch, root, monkeypatch):
    write(root, {"a.jpg": PHOTO})
    server = watch()
    old = items(server, root)["a.jpg"]
    assert server.get(old["thumbnail_url"]).status_code == 200
    with monkeypatch.context() as unnoticed:
        unnoticed.setattr(quiet_period, "SECONDS", 3600)
        write(root, {"a.jpg": OTHER})
        for url in ("media_url", "thumbnail_url"):
            assert "changed" in server.refused(404, "GET", old[url])["message"]
    becomes(lambda: server.get(items(server, root)["a.jpg"]["media_url"]).content, OTHER)
    assert server.get(old["thumbnail_url"]).status_code == 404
    assert cached(server) == []


def test_thumbnails_keep_within_their_budget_and_go_with_their_items(watch, root):
    write(
        root, {f"{size}.png": files.saved(files.photo(size=(size, 200)), "PNG") for size in range(200, 212)}
    )
    server = watch(thumbnail_bytes=60_000)
    for item in items(server, root).values():
        assert server.get(item["thumbnail_url"]).status_code == 200
    assert 20_000 < sum(path.stat().st_size for path in cached(server)) <= 60_000
    assert server.ok("DELETE", f"/collections/c/folders/{folder(server)['id']}") == {"deleted": 12}
    assert cached(server) == []
    assert len(list(root.iterdir())) == 12


@pytest.fixture
def outside(tmp_path):
    write(tmp_path / "share-private", {"secret.txt": "private", "a.jpg": OTHER})
    return tmp_path / "share-private"


def test_links_out_loops_and_pipes_are_skipped(watch, root, outside):
    write(root, {"sub/a.txt": "walrus"})
    links = {"out": outside, "out.txt": outside / "secret.txt", "sub/up": root, "self": root / "self"}
    for name, target in (links | {"broken": "nowhere", "in.txt": "sub/a.txt"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.txt")
    server = watch()
    assert texts(server, root) == {"sub/a.txt": "walrus", "in.txt": "walrus"}
    assert folder(server)["skipped"] == 6


def test_a_link_to_another_allowed_folder_is_followed(watch, root, outside):
    (root / "linked").symlink_to(outside)
    (outside / "back").symlink_to(root)
    assert items(watch(local_files=root.parent), root).keys() == {"linked/secret.txt", "linked/a.jpg"}


@pytest.mark.parametrize("swapped", ["sub", "sub/a.jpg"])
def test_a_link_swapped_in_after_the_scan_is_not_served(watch, root, tmp_path, monkeypatch, swapped):
    write(root, {"sub/a.jpg": PHOTO})
    server = watch()
    item = items(server, root)["sub/a.jpg"]
    monkeypatch.setattr(quiet_period, "SECONDS", 3600)
    # The very same file, so that only its place can give it away.
    (root / swapped).symlink_to((root / swapped).rename(tmp_path / "moved-out"))
    for url in ("media_url", "thumbnail_url"):
        server.refused(404, "GET", item[url])


def test_the_data_folder_is_not_indexed(watch, root):
    write(root, {"a.txt": "walrus"})
    server = watch(data=root / "index")
    assert (scan(server)["files"], texts(server, root)) == (1, {"a.txt": "walrus"})


def test_only_allowed_folders_may_be_watched(watch, root, outside):
    write(root, {"sub/a.txt": "walrus"})
    (root / "out").symlink_to(outside)
    server = watch(api_key="w" * 16, read_key="r" * 16)

    def refused(status, path, name="d", **fields):
        return server.refused(status, "POST", f"/collections/{name}/folders", {"path": str(path), **fields})

    for path in (outside, outside / "missing", root / "out", f"{root}/../{outside.name}"):
        assert "--watch" in refused(403, path)["message"]
    for path in ("sub", root / "missing", root / "sub/a.txt", f"{root}/\0"):
        assert refused(400, path)["param"] == "path"
    assert refused(400, root, exclude=["*a" * 9])["param"] == "exclude"
    assert "already watches" in refused(409, root / "sub", "c")["message"]
    assert server.get("/collections/d").status_code == 404
    with Client(server.url, "r" * 16) as reader:
        route = f"/collections/c/folders/{folder(reader)['id']}"
        for method, path in (
            ("POST", "/collections/c/folders"),
            ("POST", f"{route}/scan"),
            ("DELETE", route),
        ):
            reader.refused(403, method, path, {"path": str(root)})
    server.ok("POST", "/collections/d/folders", {"path": str(root / "sub")})
    assert found(rested(server, "d"), root, "walrus", "d") == {"sub/a.txt"}


def test_a_folder_stops_being_read_when_its_permission_is_withdrawn(start_server, root):
    write(root, {"a.jpg": PHOTO})
    first = start_server(local_files=root)
    first.ok("POST", "/collections/c/folders", {"path": str(root)})
    rested(first).stop()
    server = start_server()
    becomes(lambda: folder(server)["status"], "unavailable")
    assert (
        "--allow-local-files"
        in server.refused(503, "GET", items(server, root)["a.jpg"]["media_url"])["message"]
    )
