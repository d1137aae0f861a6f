"""Opens sound and video containers through PyAV, and finds moments in their streams."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from app.media import tags, text
from app.media.child import note_progress
from app.media.formats.detection import by_signature
from app.runtime.blobs import Blob, checked
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge

if TYPE_CHECKING:
    from av.container import InputContainer

# Broadcast containers. They declare no length, and may begin in mid-frame or jump in time.
STREAMS = ("mpegts", "mpeg")
# The containers whose sound tracks may belong together. A broadcast's further tracks are other languages or programmes.
WITH_TRACKS = ("mov", "matroska", "avi")
_MOST_SOUND_TRACKS = 8
_APPLE = "com.apple.quicktime."
_SAMSUNG_OFFSET = "com.samsung.android.utc_offset"
_POSITION = re.compile(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)(?!\d)")
# What Western words seldom have in Latin-1: two accented letters in a row, or control codes.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{2}|[\x80-\x9f]")

T = TypeVar("T")


@dataclass(frozen=True)
class Tracks:
    has_sound: bool
    has_video: bool
    seconds: float | None  # A live recording declares none.
    taken_at: str | None
    about: dict[str, Any]


@contextmanager
def container(blob: Blob) -> Iterator["InputContainer"]:
    import av

    found = by_signature(blob)
    # From version 19 on, PyAV has no such option, and always keeps a tag's invalid bytes as surrogates.
    is_strict = int(av.__version__.partition(".")[0]) < 19
    options: dict[str, Any] = {"metadata_errors": "surrogateescape"} if is_strict else {}
    with checked(blob) as file:
        try:
            with av.open(file, "r", format=found.demuxer, **options) as source:
                yield source
        except (av.FFmpegError, EOFError, ValueError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InvalidInput(f"The {found.type} file is damaged, cut off or encrypted: {cause}.") from error


def video_stream(source: "InputContainer") -> Any:
    """Returns the first real video stream, or None. FFmpeg also lists cover art as a video stream."""
    import av

    return next(
        (s for s in source.streams.video if not s.disposition & av.stream.Disposition.attached_pic), None
    )


def sound_streams(source: "InputContainer") -> list[Any]:
    """Returns the sound tracks that belong together, such as a screen recorder's speakers and microphone.

    A track in another language than the first, or a commentary, is played instead of the first, and would talk over it.
    """
    import av

    kinds = av.stream.Disposition
    alternative = kinds.dub | kinds.comment | kinds.visual_impaired | kinds.hearing_impaired
    first = source.streams.audio[:1]
    others = source.streams.audio[1:] if source.format.name.partition(",")[0] in WITH_TRACKS else ()
    return [
        *first,
        *(
            each
            for each in others
            if each.codec_context is not None
            and not each.disposition & alternative
            and (each.language or "und") in ("und", first[0].language)
        ),
    ][:_MOST_SOUND_TRACKS]


def declared_seconds(source: "InputContainer", stream: Any = None) -> float | None:
    if stream is not None and stream.duration:
        return float(stream.duration * stream.time_base)
    # The container's length is that of its longest stream, so it is not used for one stream among several.
    return source.duration / 1e6 if source.duration and (stream is None or len(source.streams) == 1) else None


def tracks(blob: Blob) -> Tracks:
    with container(blob) as source:
        found = _tags(source)
        has_sound, has_video = bool(source.streams.audio), video_stream(source) is not None
        about = _about(found) | ({"sound_tracks": count} if (count := len(sound_streams(source))) > 1 else {})
        return Tracks(has_sound, has_video, declared_seconds(source), _taken_at(found), about)


def _tags(source: "InputContainer") -> dict[str, str]:
    """Returns the container's tags. Ogg keeps its tags on the audio stream."""
    holders: list[Any] = [*source.streams.audio[: source.format.name == "ogg"], source]
    found = {
        name.lower().removeprefix(_APPLE): value for each in holders for name, value in each.metadata.items()
    }
    old = {
        name: written
        for name, value in found.items()
        if (written := _in_code_page(value, source.format.name))
    }
    # The tags are judged together, because one is too short to tell its code page.
    together = b"\n".join(old.values())
    encoding = text.encoding_of(together) if _NOT_WESTERN.search(together) else "cp1252"
    return found | {name: written.decode(encoding, "replace") for name, written in old.items()}


def _in_code_page(value: str, container_name: str) -> bytes | None:
    """Returns a tag's bytes if they may be in an old code page.

    FFmpeg passes on the bytes of tags that declare no encoding. Old taggers declare Latin-1 in ID3, whatever they write.
    """
    if re.search("[\udc80-\udcff]", value):
        return value.encode(errors="surrogateescape")
    is_latin_1 = container_name in ("mp3", "aac") and not value.isascii() and max(value) <= "\xff"
    return value.encode("latin-1") if is_latin_1 else None


def _taken_at(found: dict[str, str]) -> str | None:
    """A camera's or a person's date outranks `creation_time`, which is in UTC and is reset when a video is converted."""
    stated = tags.moment(found.get("creationdate")) or tags.moment(found.get("date"))
    # A device whose clock was never set writes the start of 1904 or 1970.
    stated = None if stated and stated.startswith(("1904-01-01T", "1970-01-01T")) else stated
    with suppress(KeyError, ValueError, OverflowError):
        # Newer versions of FFmpeg join a repeated tag's values with semicolons, where older ones kept the last.
        created = datetime.fromisoformat(found["creation_time"].rpartition(";")[2])
        with suppress(KeyError, ValueError):
            zone = datetime.strptime(found[_SAMSUNG_OFFSET].strip("\0 "), "%z").tzinfo
            created = created.astimezone(zone) if created.tzinfo else created
        # `creation_time` is still used if it only adds detail to the stated date.
        if created.year > 1970 and (written := created.isoformat(timespec="seconds")).startswith(
            stated or ""
        ):
            return written
    return stated


def _about(found: dict[str, str]) -> dict[str, Any]:
    about = tags.cleaned(
        title=found.get("title"),
        author=found.get("artist") or found.get("author") or found.get("album_artist"),
        album=found.get("album"),
        caption=found.get("description") or found.get("comment"),
        date=tags.moment(found.get("date")),
        tags=tags.split_tags(found.get("genre")) + tags.split_tags(found.get("keywords")),
        camera=tags.camera(
            found.get("make") or found.get("com.android.manufacturer"),
            found.get("model") or found.get("com.android.model"),
        ),
        content_id=found.get("content.identifier"),
    )
    degrees = _POSITION.match(found.get("location.iso6709") or found.get("location") or "")
    return about | (tags.position(float(degrees[1]), float(degrees[2])) if degrees else {})


def check_whole(blob: Blob) -> None:
    """Raises if the file is cut off, which FFmpeg would not report. It reads the packets without decoding them."""
    with container(blob) as source:
        if source.format.name in STREAMS:
            return
        declared, reached = declared_seconds(source), 0.0
        for packet in source.demux():
            note_progress()
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    check_complete(reached, declared)


def check_complete(seconds: float, declared: float | None) -> None:
    # Some shortfall is allowed, because headers round the length and encoders add padding.
    if declared and seconds < declared - max(0.25, min(2.0, 0.05 * declared)):
        raise InvalidInput(f"The file is cut off: it declares {declared:.1f} s and holds {seconds:.1f} s.")


def check_length(seconds: float | None, limits: Limits) -> None:
    if seconds and seconds > limits.media_seconds:
        raise TooLarge(f"It lasts {seconds:,.0f} s or more, {limits.over('media_seconds')}.")


class Cursor(Generic[T]):
    """Looks up values by time. `start` opens a stream of (seconds, value) in ascending order, which is reopened to go back."""

    def __init__(self, start: Callable[[], Generator[tuple[float, T], None, None]]) -> None:
        self._start = start
        self._stream: Generator[tuple[float, T], None, None] | None = None
        self._current: tuple[float, T] | None = None
        self._asked = 0.0

    def at(self, seconds: float) -> T | None:
        """The first value at or after a moment."""
        if self._stream is None or self._current is None or seconds < self._asked:
            self.close()
            self._stream = self._start()
        self._asked = seconds
        while self._current is None or self._current[0] < seconds:
            self._current = None  # A stream that fails or ends is begun again next time.
            self._current = next(self._stream, None)
            if self._current is None:
                return None
        return self._current[1]

    def close(self) -> None:
        stream, self._stream, self._current = self._stream, None, None
        if stream:
            stream.close()
