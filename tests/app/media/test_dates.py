"""The dates and identifiers that cameras, scanners and programs write into files."""

import io
import struct
import zlib

import av
import pytest
from PIL import ExifTags, Image

from app.media import formats, tags
from app.runtime.limits import Limits
from tests import documents, files
from tests.app.media.test_ordinary_media import jpeg, with_iptc
from tests.app.media.test_sidecars import packet

ORIGINAL, DIGITISED, OFFSET_DIGITISED, MAKER_NOTE = 36867, 36868, 36882, 37500
SCANNED = {ORIGINAL: "2019:03:02 08:15:00"}
LIVE_PHOTO = "0A1B2C3D-0000-4000-8000-123456789ABC"


@pytest.fixture
def facts_of(tmp_path):
    def read(content):
        (tmp_path / "a").write_bytes(content)
        facts = formats.file_facts(tmp_path / "a", "a", Limits())
        return facts.about | {"taken_at": facts.taken_at}

    return read


def created(date):
    return packet(attributes=f'photoshop:DateCreated="{date}"')


def png_with(kind, content, *, is_late=False):
    png = files.saved(files.photo(), "PNG")
    chunk = struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
    at = -12 if is_late else 33
    return png[:at] + chunk + png[at:]


def raw_profile(name):
    return b"Raw profile type %s\0\0" % name + zlib.compress(
        b"\nexif\n%8d\n%s\n" % (len(EXIF), EXIF.hex("\n", -36).encode())
    )


def video(**written):
    """Its tags are QuickTime's keys, as a phone writes them."""
    file = io.BytesIO()
    with av.open(file, "w", "mov", options={"movflags": "use_metadata_tags"}) as output:
        output.metadata.update({name.replace("__", "."): value for name, value in written.items()})
        stream = output.add_stream("libx264", 4, width=160, height=120)
        for frame in (av.VideoFrame.from_image(files.photo()), None):
            output.mux(stream.encode(frame))
    return file.getvalue()


def converted(date):
    return files.clip("mov", [files.photo()], tags={"date": date, "creation_time": "2023-01-05T10:00:00Z"})


EXIF = Image.open(io.BytesIO(jpeg(SCANNED))).info["exif"]
NIGHT = "2024-07-05T04:30:00Z"
TAKEN = {
    "a year over a scanner's date": (jpeg(SCANNED, xmp=created("1974")), "1974"),
    "a month over digitising": (jpeg({DIGITISED: SCANNED[ORIGINAL]}, xmp=created("1974-08")), "1974-08"),
    "the camera's day within the year": (jpeg(SCANNED, xmp=created("2019")), "2019-03-02T08:15:00"),
    "an offset from XMP": (jpeg(SCANNED, xmp=created("2019-03-02T08:15+09:00")), "2019-03-02T08:15:00+09:00"),
    "IPTC's unknown day": (with_iptc(_55=b"19740800"), "1974-08"),
    "OffsetTimeDigitized": (
        jpeg({DIGITISED: SCANNED[ORIGINAL], OFFSET_DIGITISED: "-05:00"}),
        "2019-03-02T08:15:00-05:00",
    ),
    "a PNG's raw profile": (png_with(b"zTXt", raw_profile(b"exif")), "2019-03-02T08:15:00"),
    "a PNG's late APP1": (png_with(b"zTXt", raw_profile(b"APP1"), is_late=True), "2019-03-02T08:15:00"),
    "a PNG's late EXIF": (png_with(b"eXIf", EXIF[6:], is_late=True), "2019-03-02T08:15:00"),
    "a PNG's late XMP": (
        png_with(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + created("1974"), is_late=True),
        "1974",
    ),
    "a PNG's damaged EXIF": (png_with(b"eXIf", b"MM\0*\xff", is_late=True), None),
    "Samsung's offset": (
        video(creation_time=NIGHT, com__samsung__android__utc_offset="-0700"),
        "2024-07-04T21:30:00-07:00",
    ),
    "a video's position": (
        video(creation_time=NIGHT, location="+34.0500-118.2400/"),
        "2024-07-04T21:30:00-07:00",
    ),
    "a video in UTC": (video(creation_time=NIGHT), "2024-07-05T04:30:00+00:00"),
    "QuickTime's day": (converted("2010-02-12T13:27:14-0800"), "2010-02-12T13:27:14-08:00"),
    "QuickTime's year": (converted("1987"), "1987"),
    "the time within QuickTime's year": (converted("2023"), "2023-01-05T10:00:00+00:00"),
}


@pytest.mark.parametrize("case", TAKEN)
def test_when_it_was_taken(facts_of, case):
    assert facts_of(TAKEN[case][0])["taken_at"] == TAKEN[case][1]


def test_only_what_is_known_of_a_date_is_kept():
    written = [
        "1974:00:00 00:00:00",
        "1974:08:  ",
        "0000:00:00 00:00:00",
        "    :  :  ",
        "1974-13",
        "19740",
        "1974 or so",
    ]
    assert list(map(tags.moment, written)) == ["1974", "1974-08", None, None, None, None, None]


def test_a_live_photo_and_its_video_share_an_identifier(facts_of):
    entries = struct.pack(">HHII", 1, 9, 1, 14) + struct.pack(">HHII", 0x11, 2, 37, 44)
    note = b"Apple iOS\0\0\1MM\0\2" + entries + bytes(4) + LIVE_PHOTO.encode() + b"\0"
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "Apple", ExifTags.Base.Model: "iPhone 12"})
    exif.get_ifd(ExifTags.IFD.Exif)[MAKER_NOTE] = note
    keys = {"content.identifier": LIVE_PHOTO, "make": "Apple", "model": "iPhone 12"}
    movie = facts_of(video(**{f"com.apple.quicktime.{name}": value for name, value in keys.items()}))
    for facts in (facts_of(files.saved(files.photo(), "JPEG", exif=exif)), movie):
        assert (facts["content_id"], facts["camera"]) == (LIVE_PHOTO, "Apple iPhone 12")
    assert movie["duration_s"] == 0.25
    assert "content_id" not in facts_of(jpeg({MAKER_NOTE: note[:30]}))


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        (b"D:20230301233000-05'00'", "2023-03-01T23:30:00-05:00"),
        (b"D:20230301233000Z", "2023-03-01T23:30:00+00:00"),
        (b"D:20230301233000Z00'00'", "2023-03-01T23:30:00+00:00"),
        (b"20230301", "2023-03-01"),
        (b"D:202303", "2023-03"),
        (b"D:00000000000000", None),
        (b"last week", None),
    ],
)
def test_when_a_pdf_was_created(facts_of, written, wanted):
    assert facts_of(files.text_pdf("One", info=b"/CreationDate(%s)" % written)).get("created_at") == wanted


def test_when_an_office_file_was_created(facts_of):
    core = b'<p xmlns:t="http://purl.org/dc/terms/"><t:created>2021-06-01T09:00:00Z</t:created></p>'
    package = documents.zipped({"word/document.xml": b"<a/>", "docProps/core.xml": core})
    assert facts_of(package)["created_at"] == "2021-06-01T09:00:00+00:00"
