"""The order of a first indexing, and the work that it saves."""

import io
import os

from PIL import Image

from app.media import thumbnails
from tests import files
from tests.app.sync.watching import becomes, write
from tests.fakes import FakeEmbedder


def test_the_newest_files_are_embedded_and_recognised_first(watch, root):
    widths = [42, 45, 41, 44, 40, 43]
    for width in widths:
        write(root, {f"{width}.png": files.saved(files.photo(size=(width, 30)), "PNG")})
    for age, width in enumerate(widths):
        os.utime(root / f"{width}.png", (1e9 - age, 1e9 - age))
    embedder = FakeEmbedder()
    embedder.bulk_workers = 1
    server = watch(embedder=embedder)
    with server.store.database.read() as db:
        queued = [
            name
            for (name,) in db.execute(
                "SELECT id FROM parts JOIN items ON items.key = item ORDER BY parts.key"
            )
        ]
    assert queued == [f"{root}/{width}.png" for width in widths]
    assert [width for width, _ in server.recogniser.calls] == widths


def test_a_slow_photo_is_decoded_once_for_its_vector_ocr_and_thumbnail(watch, root, monkeypatch):
    monkeypatch.setattr(thumbnails, "preview", lambda *_: 1 / 0)
    photo, embedder = files.photo(size=(400, 300)), FakeEmbedder()
    embedder.fit = lambda budget, is_frame: Image.Image.copy
    write(root, {"boiler.avif": files.saved(photo, "AVIF")})
    server = watch(embedder=embedder)
    assert server.recogniser.calls == [(115, 87)]
    (hit,) = server.search("c", "boiler", mode="keyword")
    assert Image.open(io.BytesIO(server.get(hit["thumbnail_url"]).content)).size == photo.size
    (root / "boiler.avif").unlink()
    becomes(lambda: list((server.data / "thumbnails").iterdir()), [])
