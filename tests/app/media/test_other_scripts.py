"""Names, tags and words in other scripts and old code pages."""

import io
import struct
import zipfile
import zlib

import pytest

from tests import files
from tests.app.media.stored import first_hit, stored, text_of


def old_zip(names, extra=b""):
    """zipfile writes only ASCII and UTF-8, so each name replaces a placeholder of its length."""
    file, placeholders = io.BytesIO(), [chr(ord("A") + n) * len(name) for n, name in enumerate(names)]
    with zipfile.ZipFile(file, "w") as zipped:
        for number, placeholder in enumerate(placeholders):
            member = zipfile.ZipInfo(placeholder)
            member.extra = extra
            zipped.writestr(member, f"Paper number {number}")
    content = file.getvalue()
    for placeholder, name in zip(placeholders, names, strict=True):
        content = content.replace(placeholder.encode(), name)
    return content


NAMES = [
    ("cp866", ["Договор аренды.txt", "Счета/вода.txt"]),
    ("cp932", ["請求書.txt", "旅行の予定.txt"]),
    ("gbk", ["新建文件夹/合同文件.txt"]),
    ("cp852", ["Faktura za říjen.txt", "Záruční list.txt"]),
    ("cp850", ["Férias em São João.txt"]),
    ("cp437", ["Niño.txt"]),
    ("utf-8", ["Grüße.txt"]),
]


@pytest.mark.parametrize(("encoding", "names"), NAMES)
def test_a_zip_from_windows_keeps_its_names(server, encoding, names):
    items = stored(server, "a.zip", old_zip([name.encode(encoding) for name in names]))
    assert [item["metadata"]["_file"]["member"] for item in items] == names


def test_a_zips_unicode_field_outranks_its_name(server):
    field = struct.pack("<BI", 1, zlib.crc32(b"____.txt")) + "ផែនទី.txt".encode()
    (item,) = stored(server, "a.zip", old_zip([b"____.txt"], struct.pack("<HH", 0x7075, len(field)) + field))
    assert item["metadata"]["_file"]["name"] == "ផែនទី.txt"


def tagged_mp3(title, artist):
    frames = b"".join(
        name + struct.pack(">IHB", len(value) + 1, 0, 0) + value
        for name, value in ((b"TIT2", title), (b"TPE1", artist))
    )
    sound = files.recording(files.tones(440), kind="MP3")
    return b"ID3\3\0\0" + struct.pack(">I", len(frames)) + frames + sound


TAGS = [
    ("cp1251", "Зимняя дорога", "Детский хор"),
    ("cp1253", "Το τραγούδι της θάλασσας", "Χορωδία"),
    ("gbk", "春天的故事", "学校合唱团"),
    ("utf-8", "Für Elise", "Klavier"),
    ("latin-1", "Jóga", "Björk"),
    ("latin-1", "Canção do mar", "Coração"),
]


@pytest.mark.parametrize(("encoding", "title", "artist"), TAGS)
def test_an_old_mp3_keeps_its_tags(server, encoding, title, artist):
    (item,) = stored(server, "a.mp3", tagged_mp3(title.encode(encoding), artist.encode(encoding)))
    assert (item["metadata"]["_file"]["title"], item["metadata"]["_file"]["author"]) == (title, artist)


FOUND_BY = [
    ("يك كتاب روي ميز است", "یک"),
    ("کتاب‌ها روی میز هستند", "کتابها"),
    ("کتاب‌ها روی میز هستند", "كتاب"),
    ("رقم الطلب ٥٩٣١", "5931"),
    ("Order 5931 is late", "۵۹۳۱"),
    ("مبلغ ۱٬۲۵۰٬۰۰۰ ریال", "1250000"),
    ("تلفن ۰۹۱۲ ۳۴۵ ۶۷۸۹", "09123456789"),
    ("बिल संख्या ४०७", "407"),
    ("שָׂדֶה יָרֹק", "שדה"),
    ("בְּרֵאשִׁ֖ית בָּרָ֣א", "ברא"),
    ("שכחתי את המפתח", "מפתח"),
    ("וכשהרכבת הגיעה", "רכבת"),
    ("נפגשנו בספרייה", "הספרייה"),
    ("ספרייה חדשה", "לספרייה"),
]


@pytest.mark.parametrize(("text", "query"), FOUND_BY)
def test_a_word_is_found_however_it_is_typed(server, text, query):
    server.add("c", {"id": "wanted", "text": text}, {"id": "other", "text": "מחר ירד גשם هوا سرد شد 12"})
    assert [hit["id"] for hit in server.search("c", query, mode="keyword")] == ["wanted"]
    assert "\u200c" in text or first_hit(server, query)["highlights"]


def test_a_hebrew_noun_does_not_lose_its_first_letter(server):
    server.add("c", {"id": "hotel", "text": "מלון בעיר"}, {"id": "other", "text": "לון בבית"})
    assert [hit["id"] for hit in server.search("c", "מלון", mode="keyword")] == ["hotel"]


def test_a_code_page_is_told_after_a_long_start_in_ascii(server):
    server.upload("c", "a.txt", b"Nothing new. " * 25_000 + "The café sent its bill.".encode("cp1252"))
    assert "café sent" in first_hit(server, "bill")["text"]


def test_a_dos_text_in_russian(server):
    text = "Ключи от гаража лежат в верхнем ящике комода, рядом с документами на машину."
    assert text_of(server, "a.txt", text.encode("cp866")) == text
