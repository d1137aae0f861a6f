import io

import docx
import pytest

from tests import files
from tests.app.media.stored import stored

PROSE = "Crème brûlée costs 4 € at the café.\nIt is “très bon”, says the menu.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_is_the_same_however_it_was_saved(server, encoding):
    for ending in ("\n", "\r\n", "\r"):
        (item,) = stored(server, "MENU.TXT", PROSE.replace("\n", ending).encode(encoding))
        assert item["text"] == PROSE


def test_html_gives_what_a_reader_sees(server):
    page = (
        '<!DOCTYPE html><meta charset="windows-1252"><title>Café</title><style>p {}</style>'
        "<h2>Hours</h2><p>Open <b>daily</b> &amp; late.<script>track()</script><ul><li>Tea<li>Cake</ul>"
    )
    (item,) = stored(server, "saved-page.txt", page.encode("cp1252"))
    assert (item["title"], item["text"]) == ("Café", "## Hours\n\nOpen daily & late.\n\nTea\nCake")
    assert item["metadata"]["_file"] == {
        "name": "saved-page.txt",
        "type": "text/html",
        "title": "Café",
        "kind": "document",
    }


def test_docx_keeps_headings_and_tables(server):
    document, file = docx.Document(), io.BytesIO()
    document.add_heading("Parts", 2)
    document.add_paragraph("Order early.")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Gasket", "4"), strict=True):
        cell.text = text
    document.save(file)
    (item,) = stored(server, "no-extension", file.getvalue())
    assert item["text"] == "## Parts\n\nOrder early.\n\n| Gasket | 4 |"


def test_a_pdf_hit_leads_to_its_page(server):
    server.upload("c", "manual.pdf", files.text_pdf("Unpacking the pump", "", "Replacing the gasket"))
    (hit,) = server.search("c", "gasket", mode="vector", limit=1)
    assert (hit["span"], hit["text"], hit["modality"]) == ({"page": 3}, "Replacing the gasket", "text")
    assert server.get(hit["thumbnail_url"]).headers["content-type"] == "image/jpeg"


def test_a_scanned_page_is_its_picture(server):
    scan = files.saved(files.photo(), "PDF", save_all=True, append_images=[files.photo("coffee.jpg")])
    (item,) = stored(server, "scan.pdf", scan)
    assert [(p["modality"], p["span"]) for p in item["parts"]] == [
        ("image", {"page": 1}),
        ("image", {"page": 2}),
    ]
    assert server.embedder.inputs[-1].segments[0].budget == 280


TABLES = {
    "plain.csv": b'sku,note,price,new,zip\nA1,"Red, large",2.5,true,01234\nB2,Caf\xc3\xa9,1200,false,99501\n',
    "excel.CSV": "Stock;;;;\r\n\r\nsku;note;price;new;zip\r\nA1;Red, large;2,5;TRUE;01234\r\n"
    "B2;Café;1.200;FALSE;99501\r\n".encode("cp1252"),
    "unicode.tsv": "sku\tnote\tprice\tnew\tzip\nA1\tRed, large\t2.5\ttrue\t01234\n"
    "B2\tCafé\t1200\tfalse\t99501\n".encode("utf-16"),
    "rows.jsonl": b'{"sku":"A1","note":"Red, large","price":2.5,"new":true,"zip":"01234"}\r\n\r\n'
    b'{"sku":"B2","note":"Caf\\u00e9","price":1200,"new":false,"zip":"99501"}',
}


@pytest.mark.parametrize("filename", TABLES)
def test_a_table_is_one_item_a_row_with_typed_metadata(server, filename):
    rows = stored(server, filename, TABLES[filename], text_field="note", id_field="sku")
    assert [row["metadata"].pop("_file")["row"] for row in rows] == [1, 2]
    assert [(row["id"], row["text"], row["metadata"]) for row in rows] == [
        ("A1", "Red, large", {"price": 2.5, "new": True, "zip": "01234"}),
        ("B2", "Café", {"price": 1200, "new": False, "zip": "99501"}),
    ]


def test_dates_become_iso_only_where_their_order_is_certain(server):
    table = b"```csv\ntext,sure,unsure,n\na,01/02/2024,01/02/2024,1\nb,31/01/2024,03/04/2024,#DIV/0!\n```\n"
    first, second = (row["metadata"] for row in stored(server, "dates.csv", table))
    assert (first["sure"], first["unsure"], first["n"]) == ("2024-02-01", "01/02/2024", 1)
    assert "n" not in second


BAD_FILES = {
    "empty.txt": (b"", "empty"),
    "cut.txt": ("naïve café résumé déjà vu é".encode()[:-1], "cut off"),
    "program.exe": (b"MZ\x90\0\x03\0\0\0" * 50, "not text"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
    "cut.docx": (b"PK\x03\x04" + bytes(60), "cut off"),
    "cut.pdf": (files.text_pdf("Words")[:200], "cut off"),
    "blank.pdf": (files.text_pdf(""), "blank"),
    "unclear.csv": (b"text;weight\nbolt;1.234\n", "either decimals or thousands"),
    "ragged.csv": (b"text,n\na,1\nb,2\nc, d,3\n", "Line 4"),
    "cut.jsonl": (b'{"text": "a"}\n{"text": "b', "Line 2"),
    "cut.jpg": (files.saved(files.photo(), "JPEG")[:2000], "cut off"),
    "cut.wav": (files.recording(files.tones(440))[:9000], "cut off"),
    "cut.mp4": (files.clip("mp4", [files.photo()] * 3)[:3000], "cut off"),
}


@pytest.mark.parametrize("filename", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(server, filename):
    content, cause = BAD_FILES[filename]
    error = server.refused(400, "POST", "/collections/c/add", files={"file": (filename, content)})
    assert error["message"].startswith(f"{filename}: ")
    assert cause in error["message"]
    assert server.ok("GET", "/collections") == {"collections": []}
