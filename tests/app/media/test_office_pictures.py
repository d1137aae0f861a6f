"""The pictures and the files inside documents."""

import io
import struct

import docx
import pptx
import pytest
from docx.shared import Inches

from app.media.formats import packages
from app.media.formats.documents import ole
from index.errors import InvalidInput
from tests import documents, files, laid_out
from tests.app.media.opened import attachments, pictures, text
from tests.app.media.stored import first_hit, stored
from tests.laid_out import BLUE, GREEN, RED, changed, picture, rtf


def pasted(*contents, words="", inches=5):
    document = docx.Document()
    document.add_paragraph(words)
    for content in contents:
        document.add_picture(io.BytesIO(content), Inches(inches))
    return documents.saved(document)


def comic():
    pages = (
        '<img src="art/page%201.png"/>',
        "",
        '<svg><image xmlns:l="urn:l" l:href="art/2.png"/></svg><img src="dot.png"/>',
    )
    art = {"art/page 1.png": picture(RED), "art/2.png": picture(GREEN), "dot.png": picture(BLUE, (20, 20))}
    return changed(documents.book(*pages), art)


def test_a_book_of_pictures_has_them_by_chapter():
    assert pictures(comic()) == [(1, RED), (3, GREEN)]


def test_ocr_reads_a_pasted_scan_a_slide_and_a_comic(server):
    for name, content, word, spans in (
        ("scan.docx", pasted(picture(RED)), "boiler", [{"picture": 1}]),
        (
            "deck.ppt",
            laid_out.converted("deck.ppt"),
            "gutter",
            [{"picture": 1, "slide": 1}, {"picture": 2, "slide": 3}],
        ),
        ("comic.epub", comic(), "kapow", [{"picture": 1, "chapter": 1}, {"picture": 2, "chapter": 3}]),
    ):
        server.recogniser.printed = word
        (item,) = stored(server, name, content)
        assert [part["span"] for part in item["parts"] if part["modality"] == "image"] == spans
        server.idle("c")
        hit = first_hit(server, word)
        assert (hit["id"], hit["span"] in spans) == (item["id"], True)
        assert server.get(hit["thumbnail_url"]).headers["content-type"] == "image/jpeg"


@pytest.mark.parametrize(
    "bad", [picture(RED)[:200], b"\1\0\0\0" + bytes(36) + b" EMF", b"", picture("white")], ids=range(4)
)
def test_a_picture_that_shows_nothing_is_left_out(bad):
    content = changed(pasted(picture(RED), picture(GREEN), words="Minutes"), {"word/media/image1.png": bad})
    assert (text(content), pictures(content)) == ("Minutes", [(None, GREEN)])
    with pytest.raises(InvalidInput, match="no text, and no picture that can be read"):
        text(changed(pasted(picture(RED)), {"word/media/image1.png": bad}))


def test_an_icon_counts_only_if_the_document_has_nothing_else():
    assert pictures(pasted(picture(RED), inches=0.3, words="Minutes")) == []
    assert pictures(pasted(picture(RED), inches=0.3)) == [(None, RED)]


BITMAP = picture(GREEN, kind="BMP")[14:]
WRAPPED = {
    "wmetafile8": b"\1\0\x09\0".ljust(18, b"\0")
    + struct.pack("<IH22x", 14 + len(BITMAP) // 2, 0x0F43)
    + BITMAP,
    "emfblip": struct.pack("<II32x4s44x", 1, 88, b" EMF")
    + struct.pack("<II40x4I16x", 81, 80 + len(BITMAP), 80, 40, 120, len(BITMAP) - 40)
    + BITMAP,
    "dibitmap0": BITMAP,
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_a_scan_is_found_inside_a_metafile(kind):
    assert pictures(rtf(rf"{{\pict\{kind}\picwgoal6000\pichgoal4000 {WRAPPED[kind].hex()}}}")) == [
        (None, GREEN)
    ]


def packaged(name, content):
    path = f"C:\\{name}\0".encode("ascii", "replace")
    wide = struct.pack("<I", len(name)) + name.encode("utf-16-le")
    start = b"\2\0label\0" + path + struct.pack("<HHI", 0, 3, len(path)) + path
    return start + struct.pack("<I", len(content)) + content + 3 * wide


def with_objects(*contents):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    for content in contents:
        slide.shapes.add_ole_object(io.BytesIO(content), "Package", 0, 0, 9, 9, io.BytesIO(picture(RED)))
    return documents.saved(deck)


def test_embedded_files_are_attachments_and_an_equation_is_not():
    native = packaged("Сад.txt", b"Prune in March.")
    content = with_objects(
        documents.ole({"\1Ole10Native": struct.pack("<I", len(native)) + native}),
        documents.ole({"CONTENTS": b"%PDF-1.4"}),
        documents.ole({"Equation Native": b"x"}),
    )
    assert attachments(content) == {"Сад.txt": b"Prune in March.", "oleObject2.pdf": b"%PDF-1.4"}
    assert attachments(laid_out.deck()) == {}


def test_rtf_and_doc_have_attachments_too():
    native = packaged("a.txt", b"Prune")
    data = struct.pack("<III8s8xI", 0x501, 2, 8, b"Package", len(native)) + native
    only_an_object = rtf(rf"{{\object\objemb{{\*\objdata {data.hex()}}}}}")
    assert (attachments(only_an_object), text(only_an_object)) == ({"a.txt": b"Prune"}, "a.txt")
    letter = packages.open_ole(io.BytesIO(documents.converted("letter.doc")))
    streams = ole.tree_of(letter, letter.root)
    (inner,) = attachments(ole.written(streams | {"ObjectPool": {"_12": streams}})).items()
    assert (inner[0], text(inner[1])) == ("object_12.doc", text(documents.converted("letter.doc")))


def test_an_embedded_file_is_found_and_a_damaged_one_costs_nothing_else(server):
    broken = ole.SIGNATURE + bytes(600)
    server.upload(
        "c", "talk.pptx", with_objects(ole.written({"CONTENTS": files.text_pdf("Gasket")}), broken), id="t"
    )
    assert first_hit(server, "gasket")["id"] == "t#oleObject1.pdf"
    assert {name: item["status"] for name, item in server.items("c").items()} == {
        "t": "ready",
        "t#oleObject1.pdf": "ready",
        "t#oleObject2.bin": "failed",
    }


def test_an_attachment_keeps_its_tags_when_its_document_changes(server):
    pdf = ole.written({"CONTENTS": files.text_pdf("Gasket")})
    server.upload("c", "talk.pptx", with_objects(pdf), id="t")
    server.ok("PATCH", "/collections/c/items/t%23oleObject1.pdf", {"metadata": {"room": "cellar"}})
    server.upload(
        "c", "talk.pptx", with_objects(pdf, ole.written({"CONTENTS": files.text_pdf("Pump")})), id="t"
    )
    assert first_hit(server, "gasket", filter={"room": "cellar"})["id"] == "t#oleObject1.pdf"
