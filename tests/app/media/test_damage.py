"""Readers against damaged files: each gives a result, or names a cause."""

import io
import random
import struct
import sys

import olefile
import pytest

from app.ingest.items import Submitted, items_of
from app.media import formats
from app.media.formats import isolated
from app.media.formats.documents import ole, ppt
from app.media.isolation import ChildPool
from app.runtime.limits import Limits
from app.runtime.staging import Staging
from index.errors import InvalidInput
from tests import documents, files
from tests.app.media import test_mail, test_ordinary_media, test_ordinary_text
from tests.servers import encoded

MESSAGE = documents.mail(
    "Outer", "Text", {"a.txt": b"Words", "old": documents.mail("Inner", "<p>More", kind="html")}
)
SOUND = {
    "a.eml": bytes(MESSAGE),
    "a.mbox": documents.mailbox(MESSAGE, MESSAGE),
    "a.msg": documents.ole(
        documents.outlook_storage("A", "B", {"c": documents.outlook_storage("D", "E", header=24)})
    ),
    "b.eml": test_mail.SAVED["mislabelled"],
    "a.zip": documents.zipped({"a.txt": "Words", "b.zip": documents.zipped({"c.txt": "More"})}),
    "a.tar": documents.tarred({"é" * 99: b"Words"})[:3072],
    "a.tgz": documents.tarred({"a.txt": b"Words"}, "gz"),
    "a.epub": documents.book("One", "Two"),
    "a.md": b"---\ntitle: A\ntags: [b, c]\ndate: 2024-01-02\n---\nWords",
    "a.srt": b"1\n00:00:01,000 --> 00:00:03,000\n<i>Hello</i>\n\n2\n00:00:04,000 --> 00:00:05,000\nAgain\n",
    "a.csv": b'n,text,cost,at\n,,EUR,\n1,"a \\"b\\"",$1.50,31/01/2024 09:05\nTotal,,$1.50,\n',
    **{name: test_ordinary_text.READ_AS[name][0] for name in ("a.json", "a.ipynb", "a.vtt")},
    **{name: test_ordinary_media.FACTS[name][0] for name in ("gps", "xmp", "iptc", "raw")},
    **{name: documents.converted(name) for name in ("letter.doc", "costs.xls", "deck.odp")},
}


def damaged(content, rng):
    changed = bytearray(content)
    for _ in range(rng.choice((1, 1, 3, 10))):
        at = rng.randrange(min(len(changed), rng.choice((600, len(changed)))))
        length = rng.choice((1, 1, 2, 4))
        changed[at : at + length] = rng.choice(
            (rng.randbytes(length), b"\xff" * length, bytes(length), b"\n")
        )
    return bytes(changed[: rng.randrange(1, len(changed))] if rng.random() < 0.1 else changed)


@pytest.mark.parametrize("name", SOUND)
def test_damage_raises_nothing_but_a_cause(tmp_path, name):
    def read(content):
        with Staging(tmp_path, Limits()) as staging:
            for item in items_of(Submitted(file=content, filename=name), staging, Limits()):
                for medium in item.origin.media:
                    for section in formats.sections(staging.files[medium.sha256], medium.type, Limits()):
                        f"{section.text}{section.title}".encode()

    rng = random.Random(name)
    read(SOUND[name])
    for _ in range(60):
        try:
            read(damaged(SOUND[name], rng))
        except InvalidInput as error:
            assert error.message.encode().endswith(b".")


def test_damaged_slides_give_no_more_text_than_the_file_has():
    with olefile.OleFileIO(documents.converted("deck.ppt")) as file:
        stream = file.openstream("PowerPoint Document").read()
        user = file.openstream("Current User").read()
    rng, read = random.Random(0), 0
    for _ in range(400):
        content = ole.written({"PowerPoint Document": damaged(stream, rng), "Current User": user})
        try:
            assert sum(map(len, ppt.PptDocument(io.BytesIO(content), Limits()).texts())) < len(stream)
            read += 1
        except (ValueError, KeyError, struct.error):  # The reader words these as damage.
            pass
    assert read > 100


@pytest.mark.parametrize(("signal", "cause"), [("SIGSEGV", "crashes"), ("SIGSTOP", "takes too long")])
def test_a_reader_that_crashes_or_hangs_costs_only_its_own_file(server, monkeypatch, tmp_path, signal, cause):
    (tmp_path / "trap.py").write_text(
        "import os, signal\nfrom app.media.formats import isolated\n"
        "def call(media_type, method, *arguments):\n"
        f"    if (media_type, method) == ('image/png', 'sections'): os.kill(os.getpid(), signal.{signal})\n"
        "    return isolated._call(media_type, method, *arguments)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "trap", raising=False)
    monkeypatch.setattr(isolated, "_call", __import__("trap").call)
    monkeypatch.setattr(isolated, "_children", children := ChildPool(2, 1 << 30, 60))
    children._wait_seconds = 5
    kinds = ("JPEG", "PNG", "WEBP")
    job = server.queue(
        "c", *({"id": kind, "image": encoded(files.saved(files.photo(), kind))} for kind in kinds)
    )
    ended = server.finished(job)
    assert (ended["ids"], [failure["id"] for failure in ended["failed"]]) == (["JPEG", "WEBP"], ["PNG"])
    assert cause in ended["failed"][0]["message"]
    children.close()
