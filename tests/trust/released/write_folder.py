"""Writes the present format's fixture: `python -m tests.trust.released.write_folder NAME`. Never rewrite an old one."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from tests import files
from tests.servers import ProcessServer, encoded

HERE = Path(__file__).parent


def fill(server):
    server.ok("PUT", "/collections/notes", {"dimensions": [128], "chunk_tokens": 64})
    metadata = {"year": 2024, "when": "2024-03-01T12:00:00Z", "tags": ["sea"], "a": {"b": True}, "big": 2**70}
    said = [{"start_s": 0, "end_s": 1, "text": "a steady beep"}]
    server.add(
        "notes",
        {"id": "tides", "title": "Tides", "text": "The Moon pulls the oceans. 潮汐", "metadata": metadata},
        {"id": "long", "text": " ".join(f"Step {n} is to knead the dough." for n in range(16))},
        {"id": "cat", "image": encoded(files.saved(files.photo(), "JPEG"))},
        {"id": "beep", "audio": encoded(files.recording(files.tones(440), kind="FLAC")), "segments": said},
        {"id": "bare", "vector": [1, -1] * 384},
        {"id": "deleted", "text": "gone"},
    )
    server.ok("DELETE", "/collections/notes/items/deleted")
    server.ok("PATCH", "/collections/notes/items/cat", {"metadata": {"starred": True}})
    server.upload("files", "manual.pdf", files.text_pdf("Unpacking", "Replacing the gasket"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        server = ProcessServer(folder / "data", fake=False)
        fill(server)
        exports = {name: server.get(f"/collections/{name}/export").text for name in ("notes", "files")}
        (folder / "exports.json").write_text(json.dumps(exports))
        (folder / "backup.tar").write_bytes(server.get("/backup").content)
        waiting = {"id": "waiting", "image": encoded(files.saved(files.photo("coffee.jpg"), "JPEG"))}
        server.ok("POST", "/collections/later/add?wait=false", {"items": [waiting]})
        server.stop()  # Before that job can finish.
        (folder / "data" / "reserve").unlink()  # Megabytes of noise, which a start writes again.
        with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)
