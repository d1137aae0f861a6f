"""A picture's date, position, caption and tags, from XMP, IPTC and EXIF, in that order of precedence."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin

from app.media import tags, text
from app.media.formats.packages import parsed
from index.records.types import Metadata

_Found = dict[str, list[str]]

_XMP = {
    "title": "title",
    "description": "caption",
    "subject": "tags",
    "creator": "author",
    "DateTimeOriginal": "taken",
    "DateCreated": "taken",
    "CreateDate": "digitised",
    "GPSLatitude": "lat",
    "GPSLongitude": "lon",
}
_XMP_SPACES = re.compile(
    r"\{http://(purl\.org/dc/elements/1\.1|ns\.adobe\.com/(exif|photoshop|xap)/1\.0)/\}(\w+)"
)
_IPTC = {5: "title", 25: "tags", 80: "author", 120: "caption"}
_CAMERAS_CAPTION = re.compile(r"(?i)([\w ]*digital camera\w*|sony dsc|default|dcim.*|exif_jpeg\w*)?[\s\0]*")


def date_and_facts(image: Image.Image, exif: Image.Exif | None = None) -> tuple[str | None, Metadata]:
    """Returns when a picture was taken, and its metadata.

    `exif` is for a RAW file's preview that has none of its own. Malformed tags are ignored, as cameras write many.
    """
    found: _Found = defaultdict(list)
    about: Metadata = {}
    with suppress(Exception):
        _read_xmp(image.info["xmp"], found)
    with suppress(Exception):
        _read_iptc(IptcImagePlugin.getiptcinfo(image) or {}, found)  # type: ignore[arg-type]
    with suppress(Exception):
        about = tags.position(_xmp_degrees(found["lat"][0]), _xmp_degrees(found["lon"][0]))
    # Pillow would decode a whole PNG to look for EXIF that is not in its header.
    if exif or image.format != "PNG" or "exif" in image.info:
        with suppress(Exception):
            exif = exif or image.getexif()
            _read_exif(exif, found)
        with suppress(Exception):
            about = _exif_position(exif.get_ifd(ExifTags.IFD.GPSInfo) if exif else {}) or about
    first = {name: next(filter(str.strip, found[name]), None) for name in ("title", "caption", "author")}
    taken_at = next(filter(None, map(tags.moment, found["taken"] + found["digitised"])), None)
    return taken_at, tags.cleaned(**first, tags=found["tags"]) | about


def _read_xmp(packet: bytes | str, found: _Found) -> None:
    for description in parsed(_bytes(packet).strip(b"\0 \r\n")).iterfind(".//{*}RDF/{*}Description"):
        values = [(name, [value]) for name, value in description.attrib.items()]
        values += [
            (each.tag, [t for t in each.itertext() if t.strip()]) for each in description.iterfind("*")
        ]
        for name, texts in values:
            if (known := _XMP_SPACES.fullmatch(name)) and known[3] in _XMP:
                found[_XMP[known[3]]] += texts


def _read_iptc(records: dict[tuple[int, int], Any], found: _Found) -> None:
    for number, name in _IPTC.items():
        values = records.get((2, number)) or []
        found[name] += map(text.decoded, values if isinstance(values, list) else [values])
    if day := records.get((2, 55)):
        written = (day + b" " + records.get((2, 60), b"")).decode()
        dashed = re.sub(r"^(\d{4})(\d\d)", r"\1-\2-", written)
        found["digitised"].append(re.sub(r" (\d\d)(\d\d)", r" \1:\2:", dashed))


def _read_exif(exif: Image.Exif, found: _Found) -> None:
    names, details = ExifTags.Base, exif.get_ifd(ExifTags.IFD.Exif)

    def written(tag: int) -> str:
        return text.decoded(_bytes(details.get(tag) or exif.get(tag) or "").strip(b"\0 "))

    def from_windows(tag: int) -> str:
        return bytes(exif.get(tag, b"")).decode("utf-16-le", "replace").strip("\0")

    # The camera's own date outranks an editor's.
    found["taken"].insert(0, written(names.DateTimeOriginal) + written(names.OffsetTimeOriginal))
    found["digitised"].append(written(names.DateTimeDigitized))
    found["title"].append(from_windows(names.XPTitle))
    found["caption"] += [written(names.ImageDescription), from_windows(names.XPComment)]
    found["caption"] = [caption for caption in found["caption"] if not _CAMERAS_CAPTION.fullmatch(caption)]
    found["author"] += [written(names.Artist), from_windows(names.XPAuthor)]
    found["tags"] += tags.split_tags(from_windows(names.XPKeywords))


def _bytes(value: bytes | str) -> bytes:
    """Returns a value's original bytes. Pillow decodes EXIF texts as Latin-1, whatever their encoding."""
    return value if isinstance(value, bytes) else value.encode("latin-1", "replace")


def _degrees(parts: Any, side: str) -> float:
    return float(sum(float(part) / 60**place for place, part in enumerate(parts))) * (
        -1 if side in "SW" else 1
    )


def _xmp_degrees(written: str) -> float:
    """Parses an XMP coordinate, such as 38,42.5N, into degrees."""
    side = written[-1].upper() if written[-1].isalpha() else "N"
    return _degrees(written.rstrip("NSEWnsew").split(","), side)


def _exif_position(gps: dict[int, Any]) -> Metadata:
    names = ExifTags.GPS
    return tags.position(
        _degrees(gps[names.GPSLatitude], gps.get(names.GPSLatitudeRef, "N").upper()[:1] or "N"),
        _degrees(gps[names.GPSLongitude], gps.get(names.GPSLongitudeRef, "E").upper()[:1] or "E"),
    )
