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

_HEAD, _CHAT_HEAD = 2048, 1 << 14
_LEAD_IN = 1 << 16
_LARGEST_TAKEOUT = 1 << 18  # A shared photo's record includes its comments.
_SIGNATURES = [(re.compile(row.signature, re.DOTALL), row) for row in FORMATS if row.signature is not None]
_OPENINGS = [(re.compile(row.opening, re.DOTALL), row) for row in FORMATS if row.opening is not None]
_MEMBERS = [(re.compile(row.member), row) for row in FORMATS if row.member]
_STREAMS = [(re.compile(row.stream, re.IGNORECASE), row) for row in FORMATS if row.stream]
_UNREAD_BY_SUFFIX = {
    suffix: row for row in FORMATS if row.refusal and not row.is_text for suffix in row.suffixes
}
# The start of an event or of a card, but not of the assistant's card that vCard 2.1 nests after AGENT.
_ENTRY_START = re.compile(
    rb"(?im)^(?<!AGENT:\n)(?<!AGENT:\r\n)(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?BEGIN:V(EVENT|TODO|JOURNAL|CARD)"
)
_TELEGRAM_FIELDS = re.compile(
    rb'"((personal|bot)_chat|(private|public)_(group|supergroup|channel)|saved_messages|date_unixtime)"'
    rb'|"(personal_information|(left_)?chats)": ?\{|"about":.*Telegram'
)
_TELEGRAM_MESSAGE = re.compile(rb'"messages": ?\[\s*\{[^{}]{0,300}"date": ?"\d{4}-\d\d-\d\dT')
# A chat begins with a date, whose digits may be in another script.
_CHAT_START = re.compile(rb"\s*[^A-Za-z\n]{0,24}?[./-][^A-Za-z\n]{1,8}[./-]")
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
    suffix = PurePosixPath(filename).suffix.lower()
    if found is known.ZIP:
        with checked(blob) as file:
            found = _holding(_MEMBERS, packages.zip_names(file)) or found
    elif found is known.OLE:
        with checked(blob) as file:
            found = _holding(_STREAMS, packages.ole_names(file)) or _UNREAD_BY_SUFFIX.get(suffix, found)
        # Excel encrypts a workbook that is only protected against changes, with a standard password that the reader tries.
        if found is known.ENCRYPTED and suffix in (*known.XLSX.suffixes, ".xltx", ".xltm"):
            found = known.XLSX
    elif found is known.TEXT:
        found = _of_text(blob, filename, suffix)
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


def _holding(patterns: Iterable[tuple[re.Pattern[str], Format]], names: list[str]) -> Format | None:
    return next((row for pattern, row in patterns if any(map(pattern.fullmatch, names))), None)


def _of_text(blob: Blob, filename: str, suffix: str) -> Format:
    with opened(blob) as file:
        start = file.read(_CHAT_HEAD)
    is_binary = b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff"))
    if is_binary and suffix in _UNREAD_BY_SUFFIX:
        return _UNREAD_BY_SUFFIX[suffix]
    head = _as_ascii(start[:_HEAD]).lstrip(b"\xef\xbb\xbf\xff\xfe")
    named = next((row for row in FORMATS if row.is_text and suffix in row.suffixes), known.TEXT)
    found = _first_match(_OPENINGS, head) or named
    if suffix in (".xls", ".xlsx") and found.type in ("text/html", "text/plain"):
        if not head.lstrip().startswith(b"<"):
            return known.CSV
        is_other_xml = head.lstrip().startswith(b"<?xml") and not re.search(rb"(?i)<(table|html)", head)
        return found if is_other_xml else known.HTML_SHEET
    if found in (known.EVENT, known.CONTACT) and _has_in_order(blob, _ENTRY_START, _ENTRY_START):
        return known.CALENDAR if found is known.EVENT else known.ADDRESS_BOOK
    if found in (known.JSON, known.TEXT) and head.lstrip().startswith(b"{"):
        if is_takeout(blob):
            return known.TAKEOUT
        if _TELEGRAM_FIELDS.search(head) and _has_in_order(blob, _TELEGRAM_MESSAGE):
            return known.TELEGRAM
    if found is known.TEXT and suffix != ".log" and _CHAT_START.match(head):
        from app.media.formats.chats import whatsapp

        # The cut falls between two lines, so that it splits no character.
        lines = start if len(start) < _CHAT_HEAD else start[: start.rfind(b"\n")]
        return known.WHATSAPP if whatsapp.is_export(text.decoded(lines), filename) else found
    return found


def _as_ascii(content: bytes) -> bytes:
    """Makes the ASCII in a text readable by a pattern, whatever the encoding and the line ends."""
    content = content.replace(b"\0", b"")
    return content if b"\n" in content else content.replace(b"\r", b"\n")


def _has_in_order(blob: Blob, *patterns: re.Pattern[bytes]) -> bool:
    """Whether the patterns match one after another. The file is read only as far as that takes."""
    wanted, rest = list(patterns), b""
    with opened(blob) as file:
        while wanted and (block := file.read(_LEAD_IN)):
            rest = rest[-_HEAD:] + _as_ascii(block)
            while wanted and (found := wanted[0].search(rest)):
                wanted, rest = wanted[1:], rest[found.end() :]
    return not wanted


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
