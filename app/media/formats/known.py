"""The table of formats, and how a file is matched to a row. A new format is a row here and a reader's file."""

import re
import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePosixPath
from typing import BinaryIO, Literal

from app.media.kinds import Blob, opened, watched
from app.media.reader import Reader
from index.errors import InvalidInput, Unsupported, shown

Family = Literal["image", "audio", "video", "pages", "document", "table"]


@dataclass(frozen=True)
class Format:
    type: str  # Stored, and part of an item's digest.
    family: Family
    module: str  # The reader's file in this folder, which is imported on first use.
    signature: bytes | None = None  # A pattern for the first bytes.
    member: str | None = None  # A pattern for a name inside a ZIP archive.
    opening: bytes | None = None  # A pattern for the start of a text, in any encoding.
    # They decide among texts alone, since bytes do not say CSV. A medium's mark a mistyped path in a query.
    suffixes: tuple[str, ...] = ()
    demuxer: str | None = None  # Named, so that FFmpeg never guesses a format that follows links.
    sound_type: str | None = None  # Of a video container that is read for its sound alone.
    is_inert: bool = True  # A browser runs nothing in it.
    refusal: str | None = None  # For a format that is recognised, but not read.

    @property
    def reader(self) -> Reader:
        reader: Reader = import_module(f"{__package__}.{self.module}").READER
        return reader


def _image(subtype: str, signature: bytes, *suffixes: str) -> Format:
    return Format(f"image/{subtype}", "image", "image", signature, suffixes=suffixes)


def _audio(subtype: str, signature: bytes | None, demuxer: str, *suffixes: str) -> Format:
    return Format(f"audio/{subtype}", "audio", "audio", signature, suffixes=suffixes, demuxer=demuxer)


def _video(subtype: str, signature: bytes, demuxer: str, sound_type: str, *suffixes: str) -> Format:
    return Format(
        f"video/{subtype}",
        "video",
        "video",
        signature,
        suffixes=suffixes,
        demuxer=demuxer,
        sound_type=sound_type,
    )


def _text(
    media_type: str, family: Family, module: str, *suffixes: str, opening: bytes | None = None
) -> Format:
    return Format(media_type, family, module, opening=opening, suffixes=suffixes, is_inert=False)


def _refused(
    media_type: str, refusal: str, signature: bytes | None = None, opening: bytes | None = None
) -> Format:
    return Format(
        media_type, "document", "plain", signature, opening=opening, is_inert=False, refusal=refusal
    )


WORD_MEMBERS = r"word/(document|footnotes|endnotes|header|footer)\d*\.xml"
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_HTML_OPENING = rb"(?i)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)[\s>]"
_TEXT = _text("text/plain", "document", "plain")
_ZIP = _refused(
    "application/zip",
    "It is a ZIP archive, but no DOCX. Unpack it, or export it as PDF or CSV.",
    rb"PK\x03\x04",
)
_OLD_OFFICE = _refused(
    "application/x-ole-storage",
    "It is an encrypted or old-style Office file. Save it as DOCX, with no password.",
    rb"\xd0\xcf\x11\xe0",
)

# The first row that matches wins.
FORMATS = (
    _OLD_OFFICE,
    _image("jpeg", rb"\xff\xd8\xff", ".jpg", ".jpeg"),
    _image("png", rb"\x89PNG", ".png"),
    _image("gif", rb"GIF8[79]a"),
    _image("webp", rb"RIFF....WEBP", ".webp"),
    _image("tiff", rb"II[*+]\0|MM\0[*+]"),
    _image("bmp", rb"BM.{13}\0\0\0"),
    _image("avif", rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])"),
    _image("heic", rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)", ".heic"),
    _audio("wav", rb"(RIF[FX]|RF64)....WAVE", "wav", ".wav"),
    _audio("aiff", rb"FORM....AIF[FC]", "aiff"),
    _audio("flac", rb"fLaC[\0\x80]", "flac", ".flac"),
    _audio("ogg", rb"OggS\0", "ogg"),
    _audio("aac", rb"\xff[\xf0\xf1\xf8\xf9]", "aac"),
    _audio("mpeg", rb"ID3[\x02-\x04]|\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]", "mp3", ".mp3"),
    _audio("mp4", rb"....ftypM4[AB] ", "mov", ".m4a"),
    _audio("webm", None, "matroska"),
    _audio("x-msvideo", None, "avi"),
    _video("quicktime", rb"....ftypqt  |\0...(moov|mdat|wide|free)", "mov", "audio/mp4"),
    _video("mp4", rb"\0...ftyp", "mov", "audio/mp4", ".mp4"),
    _video("webm", rb"\x1a\x45\xdf\xa3", "matroska", "audio/webm"),
    _video("x-msvideo", rb"RIFF....AVI ", "avi", "audio/x-msvideo"),
    Format("application/pdf", "pages", "pdf", rb"(\xef\xbb\xbf)?\s*%PDF-\d"),
    Format(_DOCX, "document", "docx", member=WORD_MEMBERS),
    _ZIP,
    _refused(
        "application/rtf", "It is an RTF file. Save it as DOCX, PDF or plain text.", opening=rb"\{\\rtf"
    ),
    _text("text/html", "document", "html", ".html", ".htm", ".xhtml", opening=_HTML_OPENING),
    _text("text/markdown", "document", "plain", ".md", ".markdown"),
    _text("text/csv", "table", "csv", ".csv"),
    _text("text/tab-separated-values", "table", "csv", ".tsv"),
    _text("application/jsonl", "table", "jsonl", ".jsonl", ".ndjson"),
    _TEXT,
)
BY_TYPE = {row.type: row for row in FORMATS if not row.refusal}

_NAMES_BY_FIELD = {
    "image": "JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF or HEIC",
    "audio": "WAV, FLAC, MP3, Ogg, Opus, M4A or WebM",
    "video": "MP4, MOV or WebM",
}


def by_type(media_type: str) -> Format:
    if media_type not in BY_TYPE:
        raise InvalidInput(f"Files of the type {shown(media_type)} cannot be read.")
    return BY_TYPE[media_type]


def by_signature(blob: Blob) -> Format:
    """Whatever has no signature is taken for text. A video container may hold only sound."""
    with opened(blob) as file:
        head = file.read(64)
    if not head:
        raise Unsupported("The file is empty.")
    found = next((row for row in FORMATS if _matches(row.signature, head)), _TEXT)
    if found is _OLD_OFFICE:
        raise Unsupported(str(found.refusal))
    return found


def by_content(blob: Blob, filename: str) -> Format:
    """Looks further than the signature: inside an archive, at the start of a text, and last at the name."""
    found = by_signature(blob)
    if found is _ZIP:
        with watched(blob) as file, archive(file) as members:
            names = members.namelist()
        rows = (row for row in FORMATS if row.member and any(re.fullmatch(row.member, n) for n in names))
        found = next(rows, _ZIP)
    elif found is _TEXT:
        with opened(blob) as file:
            head = file.read(2048).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        suffix = PurePosixPath(filename).suffix.lower()
        named = next((row for row in FORMATS if not row.signature and suffix in row.suffixes), _TEXT)
        found = next((row for row in FORMATS if _matches(row.opening, head)), named)
    if found.refusal:
        raise Unsupported(found.refusal)
    return found


def expect(blob: Blob, field: str) -> Format:
    """The format of a blob that came as an `image`, `audio` or `video`."""
    found = by_signature(blob)
    if found.family == field or (field == "audio" and found.sound_type):
        return found
    name = "in no known format" if found is _TEXT else found.type
    raise InvalidInput(f"The {field} must be {_NAMES_BY_FIELD[field]}, but the bytes are {name}.")


def archive(file: BinaryIO) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise InvalidInput("The ZIP or DOCX file is damaged or cut off.") from error


def _matches(pattern: bytes | None, head: bytes) -> bool:
    return pattern is not None and re.match(pattern, head, re.DOTALL) is not None
