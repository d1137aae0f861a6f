"""Reads a file of any format, through the table in `known`. Importing this loads no decoding library."""

from collections.abc import Iterator
from pathlib import Path

from app.limits import Limits
from app.media import text
from app.media.formats import containers, known
from app.media.reader import Decoder, Facts, Section, Table

_MEDIA = ("image", "audio", "video")
TABLE_SUFFIXES = tuple(suffix for row in known.FORMATS if row.family == "table" for suffix in row.suffixes)
MEDIA_SUFFIXES = tuple(suffix for row in known.FORMATS if row.family in _MEDIA for suffix in row.suffixes)


def supported_type(path: Path, filename: str) -> str:
    """Refuses a file in no format that is read, without reading it through."""
    found = known.by_content(path, filename)
    if not found.signature and not found.member:
        text.check_start(path)
    return found.type


def file_facts(path: Path, filename: str, limits: Limits) -> Facts:
    """Of an uploaded file. Refuses what its header shows to be bad, or over a limit."""
    found = _by_tracks(path, known.by_content(path, filename))
    return found.reader.facts(path, found.type, limits)


def medium_facts(path: Path, field: str, limits: Limits) -> Facts:
    """Of a file that came as an `image`, `audio` or `video`."""
    found = known.expect(path, field)
    if field == "audio" and found.sound_type:
        found = known.by_type(found.sound_type)
    return found.reader.facts(path, found.type, limits)


def medium_field(path: Path) -> str | None:
    """Whether a file is an `image`, `audio` or `video`."""
    family = _by_tracks(path, known.by_signature(path)).family
    return family if family in _MEDIA else None


def sections(path: Path, media_type: str, limits: Limits) -> Iterator[Section]:
    return known.by_type(media_type).reader.sections(path, limits)


def decoder(path: Path, media_type: str, limits: Limits) -> Decoder:
    return known.by_type(media_type).reader.decoder(path, limits)


def table(path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None) -> Table:
    """Raises every fault of the file. With no `text_field`, the text is the column named text, or the whole row."""
    return known.by_type(media_type).reader.table(path, media_type, limits, text_field, id_field)


def is_table(media_type: str) -> bool:
    return _family(media_type) == "table"


def has_pictures(media_type: str) -> bool:
    return _family(media_type) in ("image", "video", "pages")


def is_inert(media_type: str) -> bool:
    """Whether it is safe to serve under its own type."""
    return media_type in known.BY_TYPE and known.BY_TYPE[media_type].is_inert


def _family(media_type: str) -> known.Family | None:
    return known.BY_TYPE[media_type].family if media_type in known.BY_TYPE else None


def _by_tracks(path: Path, found: known.Format) -> known.Format:
    if found.sound_type and not containers.tracks(path).has_video:
        return known.by_type(found.sound_type)
    return found
