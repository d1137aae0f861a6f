"""Wrote format-2-misread.tar.xz: files that format 2's readers got wrong, with the user's edits and deletions.

It runs at the commit that released format 2, with this file copied in: `python -m tests.trust.released.write_misread`.
"""

import base64
import io
import json
import shutil
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import quote

import av
import docx
import pypdfium2
from docx.oxml import OxmlElement

from tests import files
from tests.servers import ThreadServer, eventually

SHARE = Path("/srv/share")
BANK = (
    b"2024-01-05,Baker,-3.50\n2024-01-06,Chemist,-12.20\n2024-01-09,Garage,-80.00\n2024-01-11,Grocer,-9.10\n"
)
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:e="http://ns.adobe.com/exif/1.0/" e:GPSLatitude="38.71" e:GPSLatitudeRef="N"
e:GPSLongitude="9.14" e:GPSLongitudeRef="W"/></rdf:RDF></x:xmpmeta>"""


def calendar(*summaries):
    events = "".join(
        f"BEGIN:VEVENT\r\nUID:{summary}\r\nDTSTART:202405{day:02}T090000\r\nSUMMARY:{summary}\r\nEND:VEVENT\r\n"
        for day, summary in enumerate(summaries, 1)
    )
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{events}END:VCALENDAR\r\n".encode()


def recipes(count=120):
    document, file = docx.Document(), io.BytesIO()
    for number in range(count):
        document.add_paragraph(f"Recipe {number} takes flour{number} and water. " + "Stir it well. " * 5)
    run = document.add_paragraph().add_run("Proof for 3")
    run._r.append(OxmlElement("w:noBreakHyphen"))
    run.add_text("4 hours.")
    document.save(file)
    return file.getvalue()


def papers():
    file, name = io.BytesIO(), "Договор аренды.txt".encode("cp866")
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("N" * len(name), "The lease runs until June.")
        archive.writestr("club.ics", calendar("Regatta", "Supper"))
    return file.getvalue().replace(b"N" * len(name), name)


def mailbox():
    def message(subject, rest):
        return f"From a@example.org Mon Jan  1 10:00:00 2024\nMessage-ID: <{subject}@example.org>\nSubject: {subject}\n{rest}\n\n"

    inner = base64.encodebytes(
        b"From: b@example.org\nSubject: Cottage\n\nThe key is in the porch.\n"
    ).decode()
    forwarded = (
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee below.\n--b\nContent-Type: message/rfc822\n"
        f"Content-Transfer-Encoding: base64\n\n{inner}--b--"
    )
    return (
        message("Kept", "\nHello.") + message("Deleted", "\nPrivate.") + message("Fwd", forwarded)
    ).encode()


def portfolio():
    pdf, file = pypdfium2.PdfDocument(files.text_pdf("The quote is attached.")), io.BytesIO()
    pdf.new_attachment("quote.txt").set_data(b"A pergola costs 900.")
    pdf.save(file)
    return file.getvalue()


def two_tracks():
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        streams = [output.add_stream("aac", 48_000, layout="mono") for _ in range(2)]
        for stream, pitch in zip(streams, (300, 2000), strict=True):
            frame = av.AudioFrame.from_ndarray(files.tones(pitch, rate=48_000)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 48_000, 0
            output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return file.getvalue()


def song():
    title = "Зимняя дорога домой".encode("cp1251")
    frame = b"TIT2" + struct.pack(">IHB", len(title) + 1, 0, 0) + title
    return (
        b"ID3\3\0\0" + struct.pack(">I", len(frame)) + frame + files.recording(files.tones(440), kind="MP3")
    )


def setup_notes():
    steps = "".join(f"# Step {number} of the script\nrun stage{number} --check\n" for number in range(12))
    return ("Install the kiln first. " * 200 + f"\n\n```sh\n{steps}```\n\n" + "Then fire it. " * 200).encode()


def contents():
    return {
        "letter.txt": b"Dear otter. " * 900,
        "recipes.docx": recipes(),
        "bins.md": b"| Part | Bin |\n|---|---|\n" + b"".join(b"| P%d | %d |\n" % (n, n) for n in range(400)),
        "shapes.py": b"def area(side):\n    return side**2\n\n\ndef perimeter(side):\n    return 4 * side\n",
        "setup.md": setup_notes(),
        "dates.ics": calendar("Dentist", "Optician"),
        "corrected.ics": calendar("Vet", "Barber"),
        "bank.csv": BANK,
        "pruned.csv": BANK.replace(b"2024", b"2023"),
        "papers.zip": papers(),
        "Inbox.mbox": mailbox(),
        "portfolio.pdf": portfolio(),
        "call.mka": two_tracks(),
        "song.mp3": song(),
        "harbour.jpg": files.saved(files.photo(size=(48, 32)), "JPEG", xmp=XMP),
    }


def edit(server, name):
    for item in server.items(name).values():
        about = item["metadata"]["_file"]
        if item["title"] == "Deleted" or (about["name"], about.get("row")) == ("pruned.csv", 1):
            server.ok("POST", f"/collections/{name}/delete", {"ids": [item["id"]]})
        elif about.get("row") in (None, 2):
            change = {"metadata": {"mine": about.get("archive", about["name"])}}
            change |= {"title": "Mine"} if about["name"] in ("recipes.docx", "bank.csv", "shapes.py") else {}
            change |= {"text": "My own words"} if about["name"] in ("corrected.ics", "bank.csv") else {}
            server.ok("PATCH", f"/collections/{name}/items/{quote(item['id'], safe='')}", change)
    server.idle(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        server = ThreadServer(folder / "data", local_files=SHARE.parent)
        (folder / "files").mkdir()
        for name, content in contents().items():
            (folder / "files" / name).write_bytes(content)
            server.upload("named", name, content, id=name)
            server.upload("unnamed", name, content)
        server.ok("PUT", "/collections/unkept", {"keep_originals": False})
        (folder / "unkept.docx").write_bytes(recipes(3))
        server.upload("unkept", "recipes.docx", (folder / "unkept.docx").read_bytes(), id="recipes.docx")
        shutil.copytree(folder / "files", SHARE)
        server.ok("POST", "/collections/watched/folders", {"path": str(SHARE)})
        eventually(
            lambda: server.get("/collections/watched").json().get("count") == len(server.items("named"))
        )
        for name in ("named", "unnamed", "watched", "unkept"):
            server.idle(name)
            edit(server, name)
        (folder / "exports.json").write_text(
            json.dumps({"named": server.get("/collections/named/export").text})
        )
        server.stop()
        shutil.rmtree(SHARE)
        (folder / "data" / "reserve").unlink(missing_ok=True)
        with tarfile.open(Path(__file__).with_name("format-2-misread.tar.xz"), "x:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)
