"""A picture's date, position, camera, people, caption and tags, from XMP, IPTC and EXIF, in that order of precedence."""

import re
import struct
from collections import defaultdict
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin

from app.media import tags, text
from app.media.formats import xmp
from app.media.formats.xmp import Found
from index.records.types import Metadata

_IPTC = {5: "title", 25: "tags", 80: "author", 120: "caption"}
_CAMERAS_CAPTION = re.compile(r"(?i)([\w ]*digital camera\w*|sony dsc|default|dcim.*|exif_jpeg\w*)?[\s\0]*")
_APPLE_NOTE, _APPLE_DIRECTORY, _APPLE_CONTENT_ID, _ASCII = b"Apple iOS\0", 14, 0x11, 2


def date_and_facts(image: Image.Image, exif: Image.Exif | None = None) -> tuple[str | None, Metadata]:
    """Returns when a picture was taken, and its metadata.

    `exif` is for a RAW file's preview that has none of its own. Malformed tags are ignored, as cameras write many.
    """
    found: Found = defaultdict(list)
    position: Metadata = {}
    with suppress(Exception):
        found = xmp.read(_bytes(image.info["xmp"]))
    with suppress(Exception):
        _read_iptc(IptcImagePlugin.getiptcinfo(image) or {}, found)  # type: ignore[arg-type]
    # Pillow would decode a whole PNG to look for EXIF that is not in its header.
    if exif or image.format != "PNG" or "exif" in image.info:
        with suppress(Exception):
            exif = exif or image.getexif()
            _read_exif(exif, found)
        with suppress(Exception):
            position = _exif_position(exif.get_ifd(ExifTags.IFD.GPSInfo) if exif else {})
    taken_at, about = summary(found)
    return taken_at, about | position


def summary(found: Found) -> tuple[str | None, Metadata]:
    """Chooses the date and the facts among the texts that were found."""

    def first(name: str) -> str | None:
        return next(filter(str.strip, found[name]), None)

    about = tags.cleaned(
        title=first("title"),
        caption=next((each for each in found["caption"] if not _CAMERAS_CAPTION.fullmatch(each)), None),
        author=first("author"),
        tags=found["tags"],
        people=found["people"],
        camera=tags.camera(first("make"), first("model")),
        content_id=first("content_id"),
    )
    if any(comment.endswith("Screenshot") for comment in found["comment"]):  # As Apple's systems write it.
        about["screenshot"] = True
    with suppress(ValueError, IndexError):
        about |= tags.position(
            *(_xmp_degrees(found[axis][0], first(f"{axis}_side")) for axis in ("lat", "lon"))
        )
    return _taken_at(found), about


def _taken_at(found: Found) -> str | None:
    """The camera's own date outranks an editor's, and both outrank the date of digitising."""
    taken = list(filter(None, map(tags.moment, found["shot"] + found["original"] + found["created"])))
    dates = taken + list(filter(None, map(tags.moment, found["digitised"])))
    if not dates:
        return None
    # Only a person writes a year or a month alone, and does so to correct the date that a scanner wrote.
    partial = (date for date in taken if len(date) < len("1974-08-01") and not dates[0].startswith(date))
    # Another field may give the same time with its offset from UTC.
    with_offset = (date for date in dates if "T" in dates[0] and date[:-6] == dates[0])
    return next(partial, None) or next(with_offset, dates[0])


def _read_iptc(records: dict[tuple[int, int], Any], found: Found) -> None:
    for number, name in _IPTC.items():
        values = records.get((2, number)) or []
        found[name] += map(text.decoded, values if isinstance(values, list) else [values])
    if day := records.get((2, 55)):
        written = (day + b" " + records.get((2, 60), b"")).decode()
        dashed = re.sub(r"^(\d{4})(\d\d)", r"\1-\2-", written)
        found["created"].append(re.sub(r" (\d\d)(\d\d)", r" \1:\2:", dashed))


def _read_exif(exif: Image.Exif, found: Found) -> None:
    names, details = ExifTags.Base, exif.get_ifd(ExifTags.IFD.Exif)

    def written(tag: int) -> str:
        return text.decoded(_bytes(details.get(tag) or exif.get(tag) or "").strip(b"\0 "))

    def from_windows(tag: int) -> str:
        return bytes(exif.get(tag, b"")).decode("utf-16-le", "replace").strip("\0")

    found["shot"].append(written(names.DateTimeOriginal) + written(names.OffsetTimeOriginal))
    found["digitised"].append(written(names.DateTimeDigitized) + written(names.OffsetTimeDigitized))
    found["make"].append(written(names.Make))
    found["model"].append(written(names.Model))
    found["content_id"].append(_apple_content_id(details.get(names.MakerNote)))
    found["title"].append(from_windows(names.XPTitle))
    found["caption"] += [written(names.ImageDescription), from_windows(names.XPComment)]
    found["author"] += [written(names.Artist), from_windows(names.XPAuthor)]
    found["tags"] += tags.split_tags(from_windows(names.XPKeywords))
    found["comment"].append(_bytes(details.get(names.UserComment) or "").strip(b"\0 ").decode("latin-1"))


def _apple_content_id(note: object) -> str:
    """Returns the identifier that a Live Photo shares with its video, or "".

    Apple's maker note is a header and a TIFF directory, whose offsets count from the note's start. Pillow does not parse it.
    """
    if isinstance(note, bytes) and note.startswith(_APPLE_NOTE):
        order = "<" if note[_APPLE_DIRECTORY - 2 : _APPLE_DIRECTORY] == b"II" else ">"
        with suppress(struct.error):
            (count,) = struct.unpack_from(f"{order}H", note, _APPLE_DIRECTORY)
            entries = note[_APPLE_DIRECTORY + 2 :][: 12 * count]
            for tag, kind, length, offset in struct.iter_unpack(f"{order}HHII", entries):
                if (tag, kind) == (_APPLE_CONTENT_ID, _ASCII) and length > 4:
                    return note[offset : offset + length].decode("ascii", "ignore")
    return ""


def _bytes(value: bytes | str) -> bytes:
    """Returns a value's original bytes. Pillow decodes EXIF texts as Latin-1, whatever their encoding."""
    return value if isinstance(value, bytes) else value.encode("latin-1", "replace")


def _degrees(parts: Any, side: str) -> float:
    return float(sum(float(part) / 60**place for place, part in enumerate(parts))) * (
        -1 if side in "SW" else 1
    )


def _xmp_degrees(written: str, stated_side: str | None) -> float:
    """Parses an XMP coordinate, such as 38,42.5N or -87.6233, into degrees. Some programs give the side in a field of its own."""
    written = written.strip().upper()
    side = (
        written[-1]
        if written[-1].isalpha()
        else "S"
        if written[0] == "-"
        else (stated_side or "N").strip().upper()[0]
    )
    parts = re.split("[, ]+", written.strip("NSEW+- "))
    return _degrees(parts, side)


def _exif_position(gps: dict[int, Any]) -> Metadata:
    names = ExifTags.GPS
    return tags.position(
        _degrees(gps[names.GPSLatitude], gps.get(names.GPSLatitudeRef, "N").upper()[:1] or "N"),
        _degrees(gps[names.GPSLongitude], gps.get(names.GPSLongitudeRef, "E").upper()[:1] or "E"),
    )
