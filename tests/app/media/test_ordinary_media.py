"""PDFs, photos and recordings, as people's devices really save them."""

import io
import re
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from app.media.places import place_at
from tests import documents, files
from tests.app.media.stored import first_hit, refusal, stored, text_of

PROSE = "The garden was surveyed in spring and again in autumn. " * 5
TEX = b"/Encoding<</Differences[1/dieresis/cedilla/tilde]>>"
LAM_ALEF = b"/ToUnicode 4 0 R"


def shown(operators):
    return b"BT /F1 12 Tf 14 TL 40 600 Td %s ET " % operators


PDFS = {
    "Bücher, ação": files.text_pdf(
        "", drawing=shown(rb"[(B)-110(\1)443(ucher, a)-80(\2)413(c)-110(\3)443(ao)]TJ"), font=TEX
    ),
    "A well-known path, a well-known gateway": files.text_pdf(
        "", drawing=shown(b"(A well-known path, a well-)Tj (known gate-)' (way)'")
    ),
    "Name\nCanvas bag": files.text_pdf(
        "Name",
        notes=b"<</Subtype/Widget/FT/Tx/T(a)/V(Canvas bag)/Rect[9 9 99 29]>>",
        catalog=b"/AcroForm<</Fields[]>>",
    ),
    "Agenda\nNow upstairs": files.text_pdf(
        "Agenda", notes=b"<</Subtype/FreeText/Contents(Now upstairs)/Rect[9 9 99 29]>>"
    ),
    "Delivered": b"\r\nHTTP debris\r\n" + files.text_pdf("Delivered"),
}


@pytest.mark.parametrize("wanted", PDFS)
def test_a_pdf_gives_what_a_reader_sees(server, wanted):
    assert text_of(server, "a.pdf", PDFS[wanted]) == wanted


def test_an_arabic_ligature_keeps_the_order_of_its_letters(server):
    table = b"""/CIDInit /ProcSet findresource begin begincmap 1 begincodespacerange <00> <ff> endcodespacerange
        3 beginbfchar <61> <0645> <62> <06440627> <63> <0633> endbfchar endcmap end"""
    pdf = files.text_pdf("", "abc", font=LAM_ALEF)
    empty = b"BT /F1 12 Tf 40 700 Td () Tj ET"
    pdf = pdf.replace(
        b"<</Length %d>>stream\n%s" % (len(empty), empty), b"<</Length %d>>stream\n%s" % (len(table), table)
    )
    assert text_of(server, "a.pdf", pdf) == "\u0633\u0644\u0627\u0645"


def test_a_text_about_pdf_stays_text(server):
    assert text_of(server, "a.txt", b"They start with %PDF-1.7") == "They start with %PDF-1.7"


def test_figures_are_pictures_and_icons_and_tables_are_not(server):
    def picture(x, y, side, colour):
        return b"q %d 0 0 %d %d %d cm BI /W 1 /H 1 /BPC 8 /CS /RGB /F /AHx ID %s> EI Q " % (
            side,
            side,
            x,
            y,
            colour,
        )

    bars = b"0 0 1 rg " + b"".join(b"%d 100 14 %d re f " % (60 + 16 * n, 30 + 9 * n) for n in range(10))
    grid = b"".join(b"300 %d 200 0.5 re f " % (100 + 12 * n) for n in range(12))
    drawing = picture(306, 396, 153, b"ff0000") + picture(20, 760, 20, b"00ff00") + bars + grid
    (item,) = stored(
        server,
        "a.pdf",
        files.text_pdf(PROSE, PROSE * 2, drawing=drawing, info=b"/Title(Survey)/Author(Allotment society)"),
    )
    assert [(part["modality"], part["span"]["page"]) for part in item["parts"]] == [
        ("text", 1),
        ("text", 2),
        ("image", 2),
        ("image", 2),
    ]
    red = item["parts"][2]
    assert (red["span"], red["box"]) == ({"page": 2}, pytest.approx([0.5, 0.307, 0.75, 0.5], abs=0.002))
    seen = next(
        i.segments[0].pixels
        for i in server.embedder.inputs
        if not isinstance(i.segments[0], str) and i.segments[0].pixels.getpixel((50, 50))[1] == 0
    )
    for image in (seen, Image.open(io.BytesIO(server.get(red["thumbnail_url"]).content))):
        assert np.asarray(image).mean(axis=(0, 1)) == pytest.approx([255, 0, 0], abs=8)
    assert first_hit(server, "allotment", filter={"_file.title": "Survey"})


def jpeg(exif_fields=None, gps=None, **options):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(exif_fields or {})
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(gps or {})
    exif[ExifTags.Base.ImageDescription] = options.pop("caption", "OLYMPUS DIGITAL CAMERA  ")
    return files.saved(files.photo(), "JPEG", exif=exif, **options)


XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:e="http://ns.adobe.com/exif/1.0/"
e:DateTimeOriginal="2019-03-02T08:15:00.25+01:00" e:GPSLatitude="33,51.6S" e:GPSLongitude="151,12.6E"><dc:subject><rdf:Bag>
<rdf:li>fête</rdf:li><rdf:li>harbour</rdf:li></rdf:Bag></dc:subject></rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def with_iptc(**numbered):
    records = b"".join(b"\x1c\2" + struct.pack(">BH", int(n[1:]), len(v)) + v for n, v in numbered.items())
    segment = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + struct.pack(">I", len(records)) + records
    return b"\xff\xd8\xff\xed" + struct.pack(">H", len(segment) + 2) + segment + jpeg()[2:]


SIDES = b'e:GPSLatitude="38,42.6" e:GPSLatitudeRef="N" e:GPSLongitude="9.14" e:GPSLongitudeRef="West"'
SYDNEY = {"city": "Sydney", "region": "New South Wales", "country": "Australia", "country_code": "AU"}
LISBON = {"city": "Lisbon", "region": "Lisbon", "country": "Portugal", "country_code": "PT"}
SOUND = files.tones(330, seconds=2, rate=48_000)
FACTS = {
    "gps": (
        jpeg(gps={1: "N", 2: (38.0, 42.0, 36.0), 3: "W", 4: (9.0, 8.0, 24.0)}),
        {"lat": 38.71, "lon": -9.14, "place": LISBON},
    ),
    "sides in fields of their own": (
        jpeg(xmp=re.sub(rb"e:Date.*E\"", SIDES, XMP)),
        {"lat": 38.71, "lon": -9.14, "place": LISBON, "tags": ["fête", "harbour"]},
    ),
    "no fix": (jpeg(gps={1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)}), {}),
    "caption": (jpeg(caption="Première neige".encode()), {"caption": "Première neige"}),
    "dashes": (jpeg({36867: "2018/11/30 07:00:09"}), {"taken_at": "2018-11-30T07:00:09"}),
    "xmp": (
        jpeg(xmp=XMP),
        {
            "taken_at": "2019-03-02T08:15:00+01:00",
            "tags": ["fête", "harbour"],
            "lat": -33.86,
            "lon": 151.21,
            "place": SYDNEY,
        },
    ),
    "iptc": (
        with_iptc(_25=b"regatta", _120=b"First across", _80=b"Club"),
        {"tags": ["regatta"], "caption": "First across", "author": "Club"},
    ),
    "mp3": (
        files.clip(
            "mp3",
            samples=SOUND,
            audio="mp3",
            tags={"title": "Reel", "artist": "Ceilidh band", "genre": "Folk"},
        ),
        {"title": "Reel", "author": "Ceilidh band", "tags": ["Folk"]},
    ),
    "video": (
        files.clip("mp4", [files.photo()], tags={"location": "+38.7100-009.1400/"}),
        {"lat": 38.71, "lon": -9.14, "place": LISBON, "duration_s": 1},
    ),
    "raw": (
        documents.camera_raw(files.saved(files.photo(), "JPEG"), (160, 120)),
        {"taken_at": "2022-08-14T11:02:03", "camera": "Cam"},
    ),
}


@pytest.mark.parametrize("kind", FACTS)
def test_what_a_file_says_of_itself_is_kept_and_found(server, kind):
    content, wanted = FACTS[kind]
    (item,) = stored(server, "a", content)
    assert {
        name: value
        for name, value in item["metadata"]["_file"].items()
        if name not in ("name", "type", "kind", "date", "date_source")
    } == wanted
    for words in filter(
        None, (wanted.get("place", {}).get("country"), wanted.get("caption"), *wanted.get("tags", ()))
    ):
        assert first_hit(server, words)["id"] == item["id"]


def test_a_place_is_the_city_rather_than_its_quarter():
    cities = [
        place_at(*at)["city"]
        for at in ((48.8584, 2.2945), (51.5033, -0.1195), (48.8049, 2.1204), (-16.8, -179.99))
    ]
    assert (cities[:3], place_at(30, -40)) == (["Paris", "London", "Versailles"], None)


def test_a_raw_file_is_its_preview_upright(server):
    preview = files.photo(size=(400, 300))
    (item,) = stored(
        server, "a.dng", documents.camera_raw(files.saved(preview, "JPEG"), preview.size, orientation=6)
    )
    seen = server.embedder.inputs[-1].segments[0].pixels
    assert np.abs(np.asarray(seen, float) - preview.rotate(-90, expand=True)).mean() < 6
    assert (item["metadata"]["_file"]["type"], server.get(item["thumbnail_url"]).status_code) == (
        "image/x-raw",
        200,
    )


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(server, options):
    whole = files.saved(files.photo(), "JPEG", **options)
    stored(server, "a.jpg", whole[:-2])
    assert server.embedder.inputs[-1].segments[0].pixels.tobytes() == Image.open(io.BytesIO(whole)).tobytes()
    assert "cut off" in refusal(server, "a.jpg", whole[: len(whole) // 2])


PICTURES = [files.photo(), files.photo("coffee.jpg")]
TONE = files.tones(440, seconds=7)
RECORDINGS = {
    "tagged.flac": (b"ID3\3\0\0\0\0\0\x10" + bytes(16) + files.recording(TONE, kind="FLAC"), "audio/flac", 7),
    "chained.ogg": (
        files.recording(TONE, kind="OGG") + files.recording(TONE / 2, kind="OGG"),
        "audio/ogg",
        14,
    ),
    "late.mp3": (bytes(700) + files.recording(np.tile(TONE, 2), kind="MP3")[500:], "audio/mpeg", 14),
    "late.mkv": (files.clip("matroska", PICTURES * 7, SOUND, delay=12), "video/x-matroska", 14),
    "a.ts": (files.clip("mpegts", PICTURES, SOUND), "video/mp2t", 2),
    "mid-packet.ts": (
        files.clip("mpegts", PICTURES, SOUND)[-100:] + files.clip("mpegts", PICTURES, SOUND),
        "video/mp2t",
        2,
    ),
    "a.wmv": (files.clip("asf", PICTURES, SOUND, video="wmv2", audio="wmav2"), "video/x-ms-wmv", 2),
    "a.wma": (files.clip("asf", samples=np.tile(SOUND, 7), audio="wmav2"), "audio/x-ms-wma", 14),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_is_read_to_its_end(server, name):
    content, media_type, seconds = RECORDINGS[name]
    (item,) = stored(server, "a", content)
    last = item["parts"][-1]
    heard = next(
        len(i.segments[0].samples) for i in server.embedder.inputs[::-1] if hasattr(i.segments[0], "samples")
    )
    end_s = last["span"]["end_s"] if last["span"] else heard / 16_000
    assert (item["media"][0]["type"], last["modality"], end_s) == (
        media_type,
        "audio",
        pytest.approx(seconds, abs=0.5),
    )
    assert "video" not in media_type or server.get(item["thumbnail_url"]).status_code == 200


@pytest.mark.parametrize(("right", "share"), [(-1, 1), (1, 1), (0, 0.5)])
def test_a_channel_that_is_wired_the_wrong_way_does_not_cancel_the_other(server, right, share):
    stored(server, "a.wav", files.recording(np.stack([TONE, right * TONE], axis=1), subtype="FLOAT"))
    assert np.allclose(server.embedder.inputs[-1].segments[0].samples, share * TONE)
