import io
import shutil

from PIL import Image

from app.media import thumbnails
from tests import files
from tests.app.sync.watching import becomes, folder, items, rested, write

PHOTO = files.saved(files.photo(size=(900, 600)), "JPEG")
PICTURED = {"a.jpg": PHOTO, "b.pdf": files.text_pdf("Tea"), "c.avi": files.clip("avi", [files.photo()])}


def tiles(server):
    return {path.stem for path in server.data.glob("tiles/*/*")}


def hashes(server, root):
    return {item["media"][0]["sha256"] for name, item in items(server, root).items() if name in PICTURED}


def test_every_pictured_file_gets_a_tile_that_outlasts_its_drive_but_not_the_file(watch, root):
    write(root, PICTURED | {"d.txt": "tea"})
    server = watch()
    becomes(lambda: tiles(server), hashes(server, root))
    away = root.rename(root.with_name("away"))
    becomes(lambda: folder(server)["status"], "unavailable")
    for name in PICTURED:
        tile = server.get(items(server, root)[name]["thumbnail_url"] + "&size=tile").content
        assert (Image.open(io.BytesIO(tile)).size, len(tile) < 12_000) == ((256, 256), True)
    url = items(server, root)["a.jpg"]["thumbnail_url"] + "&size=tile"
    (away / "a.jpg").unlink()
    away.rename(root)
    becomes(lambda: len(tiles(server)), 2)
    server.refused(404, "GET", url)
    server.ok("DELETE", "/collections/c")
    assert tiles(server) == set()


def test_a_photo_is_not_decoded_again_for_its_tile(watch, root, monkeypatch):
    monkeypatch.setattr(thumbnails, "tile", None)
    write(root, {"a.jpg": PHOTO})
    server = watch()
    assert tiles(server) == hashes(server, root)


def test_a_start_makes_missing_tiles_and_removes_stray_ones_and_a_cut_tile_is_made_again(watch, root):
    write(root, PICTURED)
    (server := watch()).stop()
    shutil.rmtree(server.data / "tiles")
    write(server.data, {f"tiles/00/{'0' * 64}.webp": "left by a crash", "tiles/00/0.part": ""})
    server = watch()
    becomes(lambda: tiles(server), hashes(server, root))
    url = items(server, root)["a.jpg"]["thumbnail_url"] + "&size=tile"
    for path in server.data.glob("tiles/*/*"):
        path.write_bytes(path.read_bytes()[:100])
    Image.open(io.BytesIO(server.get(url).content)).load()


def test_with_no_thumbnail_cache_no_tile_is_kept(watch, root):
    write(root, {"a.jpg": PHOTO})
    server = watch(thumbnail_bytes=0)
    reply = server.get(items(server, root)["a.jpg"]["thumbnail_url"] + "&size=tile")
    assert (reply.headers["content-type"], tiles(rested(server))) == ("image/webp", set())
