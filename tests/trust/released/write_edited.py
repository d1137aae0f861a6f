"""Wrote format-1-edited.tar.xz and format-2-edited.tar.xz: files of every kind, with the user's edits.

It runs at the commit that released the format, with this file copied in:
`python -m tests.trust.released.write_edited FORMAT`. Format 1 could edit only metadata, and watched no folder.
"""

import io
import json
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import quote

from tests import files
from tests.servers import ThreadServer, eventually

SHARE = Path("/srv/share")
GEAR = b"name,shelf\nOars,1\nRope,2\nSail,3\n"


def box():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("in/gear.csv", GEAR)
        archive.writestr("tides.txt", "High water is at noon.")
    return packed.getvalue()


def mail():
    message = EmailMessage()
    message["From"], message["Subject"] = "harbour@example.org", "Rota"
    message.set_content("See the rota.")
    message.add_attachment(b"walrus duty", "text", "plain", filename="rota.txt")
    return message.as_bytes()


def fill(server, version, folder):
    contents = {
        "letter.txt": b"Dear otter",
        "cat.jpg": files.saved(files.photo(size=(48, 32)), "JPEG"),
        "gear.csv": GEAR,
        "stock.csv": b"sku,text\na1,Tent\nb2,Pegs\n",
    }
    contents |= {"box.zip": box(), "rota.eml": mail()} if version > 1 else {}
    folder.mkdir()
    for name, content in contents.items():
        (folder / name).write_bytes(content)
        for collection, own in (("named", {"id": name}), ("unnamed", {})):
            own |= {"filename": name, "metadata": {"from": "upload"}}
            own |= {"id_field": "sku"} if name == "stock.csv" else {}
            form = {"files": {"file": (name, content)}, "data": {"items": json.dumps([own])}}
            server.ok("POST", f"/collections/{collection}/add", **form)
    names = ["named", "unnamed"]
    if version > 1:
        shutil.copytree(folder, SHARE)
        server.ok("POST", "/collections/watched/folders", {"path": str(SHARE)})
        eventually(lambda: server.get("/collections/watched").json().get("count") == 13)
        names.append("watched")
    for name in names:
        server.idle(name) if version > 1 else None
        for number, item in enumerate(server.items(name).values()):
            about = item["metadata"]["_file"]
            if about.get("row") not in (None, 2):
                continue
            change = {"metadata": {"tags": [f"tag{number}"]}}
            change |= {"title": f"Title {number}"} if version > 1 else {}
            if version > 1 and about["name"] in ("letter.txt", "cat.jpg", "gear.csv"):
                change["text"] = f"corrected{number}"
            server.ok("PATCH", f"/collections/{name}/items/{quote(item['id'], safe='')}", change)
        server.idle(name) if version > 1 else None
    return names


if __name__ == "__main__":
    version = int(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        server = ThreadServer(folder / "data", local_files=SHARE.parent)
        names = fill(server, version, folder / "files")
        time.sleep(1)
        exports = {name: server.get(f"/collections/{name}/export").text for name in names}
        (folder / "exports.json").write_text(json.dumps(exports))
        (folder / "backup.tar").write_bytes(server.get("/backup").content)
        server.stop()
        shutil.rmtree(SHARE) if version > 1 else None
        (folder / "data" / "reserve").unlink(missing_ok=True)
        with tarfile.open(Path(__file__).with_name(f"format-{version}-edited.tar.xz"), "x:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)
