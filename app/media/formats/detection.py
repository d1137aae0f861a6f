"""Finds a file's row in the table of formats."""

import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import msgspec

from app.media import text
from app.media.formats import known, packages
from app.media.formats.known import FORMATS, Format
from app.runtime.blobs import Blob, checked, opened, size_of
from index.errors import InvalidInput, Unsupported

_HEAD = 2048
_LEAD_IN = 1 << 16
_LARGEST_TAKEOUT = 1 << 18  # A shared photo's record includes its comments.
_SIGNATURES = [(re.compile(row.signature, re.DOTALL), row) for row in FORMATS if row.signature is not None]
_OPENINGS = [(re.compile(row.opening, re.DOTALL), row) for row in FORMATS if row.opening is not None]
_NAMES_BY_FIELD = {
    "image": "JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF, HEIC or camera RAW",
    "audio": "WAV, FLAC, MP3, Ogg, Opus, M4A, WMA or WebM",
    "video": "MP4, MOV, MKV, WebM, WMV or MPEG",
}
_MAKE, _SUB_DIRECTORIES, _DNG_VERSION = 271, 330, 50706  # TIFF's tags.
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef]")
_MP3_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}


def by_signature(blob: Blob) -> Format:
    """Detects the format from the first bytes, and assumes text if no signature matches.

    A video container may hold only sound.
    """
    with opened(blob) as file:
        if not (head := file.read(_HEAD)):
            raise Unsupported("The file is empty.")
        found = _signed(head)
        if found.type == "image/tiff" and _is_raw(file, head):
            return known.RAW
        if head.startswith(b"ID3") and found is known.MP3:
            return _after_id3(file, head)
        if found is known.TEXT and _is_late_pdf(file, head, size_of(blob)):
            return known.PDF
        return known.MP3 if found is known.TEXT and b"\0" in head and _is_late_mp3(file) else found


def by_content(blob: Blob, filename: str, signed: Format | None = None) -> Format:
    """Refines the signature's format by the names inside a ZIP or OLE file, or by a text's start and then its suffix."""
    found = signed or by_signature(blob)
    if found is known.ZIP or found is known.OLE:
        with checked(blob) as file:
            names = packages.zip_names(file) if found is known.ZIP else packages.ole_names(file)
        found = next((row for row in FORMATS if _has_member(row, names)), found)
    elif found is known.TEXT:
        with opened(blob) as file:
            head = file.read(_HEAD).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        suffix = PurePosixPath(filename).suffix.lower()
        named = next((row for row in FORMATS if row.is_text and suffix in row.suffixes), found)
        found = _first_match(_OPENINGS, head) or named
        if suffix in (".xls", ".xlsx") and found.type in ("text/html", "text/plain"):
            return known.HTML_SHEET if head.lstrip().startswith(b"<") else known.CSV
        if found in (known.JSON, known.TEXT) and head.lstrip().startswith(b"{") and is_takeout(blob):
            return known.TAKEOUT
    if found.refusal:
        raise Unsupported(found.refusal)
    return found


def expect(blob: Blob, field: str) -> Format:
    """Returns the format of a blob that was sent as an `image`, `audio` or `video`. Raises if it is of another kind."""
    found = by_signature(blob)
    if found.family == field or (field == "audio" and found.sound_type):
        return found
    name = "in no known format" if found is known.TEXT or found.refusal else found.type
    raise InvalidInput(f"The {field} must be {_NAMES_BY_FIELD[field]}, but the bytes are {name}.")


def _signed(head: bytes) -> Format:
    return _first_match(_SIGNATURES, head) or known.TEXT


def _first_match(patterns: Iterable[tuple[re.Pattern[bytes], Format]], head: bytes) -> Format | None:
    return next((row for pattern, row in patterns if pattern.match(head)), None)


def _has_member(row: Format, names: Iterable[str]) -> bool:
    return row.member is not None and any(map(re.compile(row.member).fullmatch, names))


def is_takeout(blob: Blob) -> bool:
    """Whether a text is Google Takeout's record of one photo. An album's record has a `date` and no `photoTakenTime`."""
    with opened(blob) as file:
        content = file.read(_LARGEST_TAKEOUT + 1)
    if len(content) <= _LARGEST_TAKEOUT and b'"photoTakenTime"' in content.replace(b"\0", b""):
        with suppress(msgspec.DecodeError, RecursionError):
            record = msgspec.json.decode(text.normalised(text.decoded(content)), type=dict[str, Any])
            return "title" in record and isinstance(record.get("photoTakenTime"), dict)
    return False


def _is_raw(file: BinaryIO, head: bytes) -> bool:
    """Whether a TIFF is a camera RAW file. Most cameras write a thumbnail first, with the sensor's values in a subdirectory."""
    order = "<" if head.startswith(b"II") else ">"
    with suppress(struct.error):
        file.seek(struct.unpack_from(order + "I", head, 4)[0])
        (count,) = struct.unpack(order + "H", file.read(2))
        tags = {tag for (tag,) in struct.iter_unpack(order + "H10x", file.read(12 * count))}
        return b"*" in head[2:4] and (_DNG_VERSION in tags or {_MAKE, _SUB_DIRECTORIES} <= tags)
    return False


def _after_id3(file: BinaryIO, head: bytes) -> Format:
    """Returns the format of what follows an ID3 tag. Taggers put ID3 tags before FLAC and AAC too, not only before MP3."""
    file.seek(10 + sum((byte & 127) << 7 * place for place, byte in enumerate(reversed(head[6:10]))))
    found = _signed(file.read(64))
    return found if found.demuxer in ("flac", "aac") else known.MP3


def _is_late_pdf(file: BinaryIO, head: bytes, size: int) -> bool:
    """Whether the file is a PDF with other bytes before its header. A text may quote the header, so the end is checked too."""
    if not re.search(rb"%PDF-\d", head[:1024]):
        return False
    file.seek(max(0, size - 1024))
    return re.search(rb"startxref\s+\d+\s+%%EOF", file.read()) is not None


def _is_late_mp3(file: BinaryIO) -> bool:
    """Whether the file is an MP3 with other bytes before its sound: four frames in a row must be found near the start."""
    file.seek(0)
    start = file.read(_LEAD_IN).lstrip(b"\0") + file.read(8192)
    for first in _MP3_FRAME.finditer(start, 0, 4096):
        position, frames = first.start(), 0
        while frames < 4 and (frame := _MP3_FRAME.match(start, position)):
            position, frames = position + _mp3_frame_bytes(frame[0]), frames + 1
        if frames == 4:
            return True
    return False


def _mp3_frame_bytes(header: bytes) -> int:
    version = header[1] >> 3 & 3  # 3 is MPEG-1, 2 is MPEG-2, and 0 is MPEG-2.5.
    rate = (44100, 48000, 32000, 1)[header[2] >> 2 & 3] >> (3 - version if version else 2) or 1
    kilobits = _MP3_KILOBITS[version == 3][header[2] >> 4]
    return (144_000 if version == 3 else 72_000) * kilobits // rate + (header[2] >> 1 & 1)
