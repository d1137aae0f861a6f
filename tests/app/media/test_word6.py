import io
import struct

import pytest

from app.media.formats.documents import properties
from index.errors import InvalidInput
from tests import documents
from tests.app.media.opened import text

IN_TABLE = b"\0\0\x18\1"
TEXT_OFFSET = 768


def row_end(*edges):
    packed = struct.pack(f"<B{len(edges)}h", len(edges) - 1, *edges)
    return b"\7", b"", IN_TABLE + b"\x19\1\xbe" + struct.pack("<H", len(packed) + 1) + packed


def page(ends, properties, is_of_paragraphs):
    """A page of formatting: the runs' bounds, where each has its properties, and those from the middle on."""
    head, tail = struct.pack(f"<{len(ends) + 1}I", TEXT_OFFSET, *ends), b""
    for each in properties:
        head += bytes([(256 + len(tail)) // 2]) + bytes(6 * is_of_paragraphs)
        tail += (
            bytes([(len(each) + 1) // 2 if is_of_paragraphs else len(each)]) + each + bytes(3 - len(each) % 2)
        )
    return (head.ljust(256, b"\0") + tail).ljust(511, b"\0") + bytes([len(ends)])


def word6(runs, *, fonts=(("Times", 0),), language=0x409, header=b"", flags=0, is_mac=False):
    """Each run is its bytes, and then optionally the properties of its characters and of its paragraph."""
    runs = [(*run, b"", b"")[:3] for run in runs]
    body = b"".join(run[0] for run in runs)
    ends = [TEXT_OFFSET + sum(len(run[0]) for run in runs[: n + 1]) for n in range(len(runs))]
    start = bytearray(TEXT_OFFSET)
    struct.pack_into(
        "<HH2xH2xH8xH2xII",
        start,
        0,
        0xA5DC,
        104,
        language,
        flags,
        256 * is_mac,
        TEXT_OFFSET,
        ends[-1] + len(header),
    )
    struct.pack_into("<3I", start, 0x34, len(body), 0, len(header))
    font_table = b"\0\0" + b"".join(
        bytes([len(n) + 6, 0, 0, 0, charset, 0]) + n.encode() + b"\0" for n, charset in fonts
    )
    tables = b""
    for entry, table in (
        (0xB8, struct.pack("<IIH", 0, 0, 3)),
        (0xC0, struct.pack("<IIH", 0, 0, 4)),
        (0xD0, font_table),
    ):
        struct.pack_into("<II", start, entry, 2560 + len(tables), len(table))
        tables += table
    pages = page(ends, [run[1] for run in runs], False) + page(ends, [run[2] for run in runs], True)
    return documents.ole({"WordDocument": (bytes(start) + body + header).ljust(1536, b"\0") + pages + tables})


def test_each_font_has_its_code_page():
    fonts = [("Times", 0), ("Arial", 204), ("Times CE", 0), ("Symbol", 2), ("Mincho", 128)]
    words = [
        "Café ".encode("cp1252"),
        "Дом ".encode("cp1251"),
        "Łódź ".encode("cp1250"),
        b"m",
        " 東京".encode("cp932"),
    ]
    runs = [(word, bytes([93, number, 0])) for number, word in enumerate(words)]
    assert text(word6([*runs, (b"\r",)], fonts=fonts)) == "Café Дом Łódź μ 東京"


@pytest.mark.parametrize(
    ("words", "encoding", "settings"),
    [("Αθήνα", "cp1253", {"language": 0x408}), ("Été", "mac_roman", {"is_mac": True})],
)
def test_a_font_with_no_code_page_has_the_files(words, encoding, settings):
    assert text(word6([(f"{words}\r".encode(encoding),)], **settings)) == words


def test_headings_fields_tables_and_headers():
    runs = [
        (b"Rent\r", b"", b"\1\0"),
        (b"Due 2\x1e6 \x13 DATE \x14May\x15",),
        (b" or never", b"\x41\1"),
        (b"\r",),
        (b"Item\7In\7Out\7", b"", IN_TABLE),
        row_end(0, 900, 1800, 2700),
        (b"Seeds\7\0074\7", b"", IN_TABLE),
        row_end(0, 900, 1800, 2700),
        (b"Total\0074\7", b"", IN_TABLE),
        row_end(0, 1800, 2700),
        (b"\r",),
    ]
    assert text(word6(runs, header=b"Society\rSociety\r")).split("\n\n") == [
        "# Rent",
        "Due 2-6 May",
        "| Item | In | Out |\n| --- | --- | --- |\n| Seeds | | 4 |\n| Total | | 4 |",
        "Society",
    ]


def test_an_encrypted_file_is_refused():
    with pytest.raises(InvalidInput, match="encrypted"):
        text(word6([(b"Secret\r",)], flags=0x100))


def test_a_damaged_property_costs_neither_time_nor_the_other_properties():
    title, endless_list = (
        struct.pack("<II4s", 30, 4, "Дом".encode("cp1251")),
        struct.pack("<II", 0x1000, 0xFFFFFFFF),
    )
    listing = struct.pack("<8I", 0, 3, 1, 32, 2, 40, 4, 52) + struct.pack("<II", 2, 1251)
    summary = struct.pack("<44xI", 48) + listing + title + endless_list
    assert properties.of_file(io.BytesIO(documents.ole({"\5SummaryInformation": summary}))) == {
        "title": "Дом"
    }
