"""Reads a file of any format, through the table in `known`. Importing this loads no decoding library."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from app.media import child, text
from app.media.formats import containers, detection, isolated, known
from app.media.isolation import ChildPool
from app.media.reader import Decoder, Facts, Member, Reader, Section, Table
from app.runtime.blobs import size_of
from app.runtime.limits import Limits

if TYPE_CHECKING:
    from index.vectors import Floats

_MEDIA = ("image", "audio", "video")
TABLE_SUFFIXES = tuple(suffix for row in known.FORMATS if row.family == "table" for suffix in row.suffixes)
MEDIA_SUFFIXES = tuple(suffix for row in known.FORMATS if row.family in _MEDIA for suffix in row.suffixes)
# A file with one of these suffixes is expected to be readable. If it is not, it is reported as failed rather than skipped.
PROMISING_SUFFIXES = tuple(
    suffix for row in known.BY_TYPE.values() if not row.is_text for suffix in row.suffixes
)
# These children inherit speech recognition's lowest priority. Their time limit is long, since on a busy machine a long wait
# is no sign of a hang.
_listeners = ChildPool(children=1, memory_bytes=isolated.MEMORY_BYTES, cpu_seconds=1800)


def supported_type(path: Path, filename: str) -> str:
    """Returns the file's media type, without reading the whole file. Raises if the format is not supported."""
    found = _by_content(path, filename)
    if found is known.TEXT:
        text.check_start(path)
    return found.type


def file_facts(path: Path, filename: str, limits: Limits) -> Facts:
    """Returns the facts in an uploaded file's header. Raises if the header shows that the file is bad or over a limit."""
    found = _by_tracks(path, _by_content(path, filename))
    facts = reader(found.type).facts(path, found.type, limits)
    if "lat" not in facts.about:
        return facts
    from app.media.places import local_time, place_at

    position = facts.about["lat"], facts.about["lon"]
    # Takeout and video containers keep times in UTC, wherever the camera was.
    if facts.taken_at and (found is known.TAKEOUT or found.family in ("audio", "video")):
        facts = replace(facts, taken_at=local_time(facts.taken_at, *position))
    place = place_at(*position)
    return replace(facts, about=facts.about | {"place": place}) if place else facts


def medium_facts(path: Path, field: str, limits: Limits) -> Facts:
    """Returns the facts of a file that was sent in the field `image`, `audio` or `video`."""
    found = detection.expect(path, field)
    media_type = found.sound_type if field == "audio" and found.sound_type else found.type
    return reader(media_type).facts(path, media_type, limits)


def medium_field(path: Path) -> str | None:
    """Returns "image", "audio" or "video", according to the file's content, or None for any other file."""
    family = _by_tracks(path, detection.by_signature(path)).family
    return family if family in _MEDIA else None


def reader(media_type: str) -> Reader:
    found = known.by_type(media_type)
    return isolated.IsolatedReader(media_type) if found.is_native else found.reader


def sections(path: Path, media_type: str, limits: Limits) -> Iterator[Section]:
    return reader(media_type).sections(path, limits)


def decoder(path: Path, media_type: str, limits: Limits) -> Decoder:
    return reader(media_type).decoder(path, limits)


def samples(path: Path, rate: int, limits: Limits) -> Generator["Floats", None, None]:
    """A file's sound track, in mono, block by block."""
    with isolated.blaming_the_file():
        yield from _listeners.stream(_samples, path.absolute(), rate, limits)


def table(path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None) -> Table:
    """Opens a table, and raises here if any part of the file is faulty.

    With no `text_field`, a row's text is the column named "text", or else the whole row.
    """
    return reader(media_type).table(path, media_type, limits, text_field, id_field)


def member_sizes(path: Path, media_type: str, limits: Limits) -> Iterator[int]:
    return reader(media_type).sizes(path, limits)


def members(
    path: Path, media_type: str, filename: str, limits: Limits, first: str | None = None
) -> Iterator[Member]:
    """Yields an archive's members, each under a unique and stable name. Members before the one named `first` are skipped."""
    listing = partial(_members, path.absolute(), media_type, filename, limits, first)
    if not known.by_type(media_type).is_native:
        return listing()
    return isolated.members(listing, size_of(path), limits)


def family(media_type: str) -> known.Family | None:
    return known.BY_TYPE[media_type].family if media_type in known.BY_TYPE else None


def has_pictures(media_type: str) -> bool:
    return family(media_type) in ("image", "video", "pages")


def is_inert(media_type: str) -> bool:
    """Whether a file of this type is safe to serve under its own media type, because a browser runs nothing in it."""
    return media_type in known.BY_TYPE and not known.BY_TYPE[media_type].is_text


def _members(
    path: Path, media_type: str, filename: str, limits: Limits, first: str | None
) -> Iterator[Member]:
    from app.media.member_names import well_named

    for member in well_named(known.by_type(media_type).reader.members(path, filename, limits)):
        child.note_progress()
        if first in (None, member.name):
            first = None
            yield member


def _samples(path: Path, rate: int, limits: Limits) -> Iterator["Floats"]:
    from app.media.formats import audio

    return audio.samples(path, rate, limits)


def _by_content(path: Path, filename: str) -> known.Format:
    """Detects the format. A ZIP or OLE directory is read in a child process, as a crafted one can take any amount of memory."""
    if (signed := detection.by_signature(path)) in (known.ZIP, known.OLE):
        return known.by_type(isolated.run(detection.by_content, path.absolute(), filename).type)
    return detection.by_content(path, filename, signed)


def _by_tracks(path: Path, found: known.Format) -> known.Format:
    if found.sound_type and not isolated.run(containers.tracks, path.absolute()).has_video:
        return known.by_type(found.sound_type)
    return found
