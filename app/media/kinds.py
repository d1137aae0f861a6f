"""Tells what a file is from its bytes."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from index.errors import InvalidInput

Blob = bytes | Path
Family = Literal["image", "audio", "video", "pdf", "zip", "text"]


@dataclass(frozen=True)
class Kind:
    family: Family
    type: str
    demuxer: str | None = None  # Named, so that FFmpeg never guesses a format that follows links.


TEXT = Kind("text", "text/plain")

_SIGNATURES = [
    (re.compile(pattern, re.DOTALL), kind)
    for pattern, kind in {
        rb"\xff\xd8\xff": Kind("image", "image/jpeg"),
        rb"\x89PNG": Kind("image", "image/png"),
        rb"GIF8[79]a": Kind("image", "image/gif"),
        rb"RIFF....WEBP": Kind("image", "image/webp"),
        rb"II[*+]\0|MM\0[*+]": Kind("image", "image/tiff"),
        rb"BM.{13}\0\0\0": Kind("image", "image/bmp"),
        rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])": Kind("image", "image/avif"),
        rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)": Kind("image", "image/heic"),
        rb"(RIF[FX]|RF64)....WAVE": Kind("audio", "audio/wav", "wav"),
        rb"FORM....AIF[FC]": Kind("audio", "audio/aiff", "aiff"),
        rb"fLaC[\0\x80]": Kind("audio", "audio/flac", "flac"),
        rb"OggS\0": Kind("audio", "audio/ogg", "ogg"),
        rb"\xff[\xf0\xf1\xf8\xf9]": Kind("audio", "audio/aac", "aac"),
        rb"ID3[\x02-\x04]|\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]": Kind("audio", "audio/mpeg", "mp3"),
        rb"....ftypM4[AB] ": Kind("audio", "audio/mp4", "mov"),
        rb"....ftypqt  |\0...(moov|mdat|wide|free)": Kind("video", "video/quicktime", "mov"),
        rb"\0...ftyp": Kind("video", "video/mp4", "mov"),
        rb"\x1a\x45\xdf\xa3": Kind("video", "video/webm", "matroska"),
        rb"RIFF....AVI ": Kind("video", "video/x-msvideo", "avi"),
        rb"(\xef\xbb\xbf)?\s*%PDF-\d": Kind("pdf", "application/pdf"),
        rb"PK\x03\x04": Kind("zip", "application/zip"),
    }.items()
]
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def opened(blob: Blob) -> BinaryIO:
    return io.BytesIO(blob) if isinstance(blob, bytes) else blob.open("rb")


def size_of(blob: Blob) -> int:
    return len(blob) if isinstance(blob, bytes) else blob.stat().st_size


def kind_of(blob: Blob) -> Kind:
    """Whatever has no signature is taken for text. A "video" container may hold only sound."""
    with opened(blob) as file:
        head = file.read(64)
    if not head:
        raise InvalidInput("The file is empty.")
    if head.startswith(_OLD_OFFICE):
        raise InvalidInput("It is an encrypted or old-style Office file. Save it as DOCX, with no password.")
    return next((kind for signature, kind in _SIGNATURES if signature.match(head)), TEXT)


def expect(blob: Blob, field: str) -> Kind:
    """The kind of a blob that was given as an `image`, `audio` or `video`."""
    kind = kind_of(blob)
    if kind.family == field or (field, kind.family) == ("audio", "video"):
        return kind
    formats = {
        "image": "JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF or HEIC",
        "audio": "WAV, FLAC, MP3, Ogg, Opus, M4A or WebM",
        "video": "MP4, MOV or WebM",
    }
    found = "in no known format" if kind is TEXT else kind.type
    raise InvalidInput(f"The {field} must be {formats[field]}, but the bytes are {found}.")
