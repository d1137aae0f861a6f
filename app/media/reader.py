"""What the reader of a format provides, and what it finds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from app.runtime.limits import Limits
from index.errors import InvalidInput

if TYPE_CHECKING:
    from PIL import Image

    from index.records.types import Metadata, Modality, Span, TimedText
    from index.vectors import Floats

T = TypeVar("T")

SAMPLE_RATE = 16_000
WINDOW_SECONDS, WINDOW_STEP_SECONDS = 11.2, 9.0


@dataclass(frozen=True)
class Facts:
    """What a file's header tells."""

    type: str
    taken_at: str | None
    modality: Modality  # Of the parts expected.
    expected_parts: int  # A guess, at least 1.
    about: Metadata = field(default_factory=dict)  # More for `_file`, as `tags.cleaned` gives it.


@dataclass(frozen=True)
class Section:
    """A document, page, picture, window or scene. It holds no pixels or samples."""

    modality: Modality
    text: str | None = None
    span: Span | None = None
    title: str | None = None  # A document's own.
    segments: tuple[TimedText, ...] = ()  # Of subtitles.


@dataclass(frozen=True)
class Row:
    number: int  # From 1: in a sheet, the number beside it, and otherwise among the rows of data.
    id: str | None
    text: str
    values: dict[str, Any]
    sheet: str | None = None
    text_column: int | None = None  # How many of `values` stand before the column that `text` is from.


@dataclass(frozen=True)
class Member:
    """A file inside an archive, a mailbox or a message."""

    name: str  # With its folders there. Two may have the same.
    blocks: Callable[[], Iterator[bytes]]  # Its bytes, until the next member is asked for.
    about: Metadata = field(default_factory=dict)  # For `_file`.


class Table(Protocol):
    """Each iteration reads the file again, so the file must outlive the table."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Row]: ...


class Decoder(Protocol):
    """One open file, for one thread at a time. Spans may come in any order; ascending takes linear time."""

    def picture(self, span: Span | None) -> Image.Image:
        """With no span, the first page or frame."""

    def from_picture(self, span: Span | None, function: Callable[[Image.Image], T]) -> T:
        """Calls `function` where the picture is decoded, so that only its result comes back. It must pickle."""

    def sound(self, span: Span | None) -> Floats:
        """With no span, the first window."""

    def close(self) -> None: ...


class EmptyDecoder:
    """A format's decoder overrides what the format has."""

    def picture(self, span: Span | None) -> Image.Image:
        raise InvalidInput("The file has no pictures.")

    def from_picture(self, span: Span | None, function: Callable[[Image.Image], T]) -> T:
        return function(self.picture(span))

    def sound(self, span: Span | None) -> Floats:
        raise InvalidInput("The file has no sound track.")

    def close(self) -> None:
        """Most decoders hold nothing open."""


class Reader:
    """A format's file subclasses this, overrides what the format has, and names an instance READER."""

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        raise NotImplementedError

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        raise NotImplementedError

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return EmptyDecoder()

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        """One page or frame, quickly. It need be no larger than `pixels`."""
        raise InvalidInput("The file has no pictures.")

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        raise InvalidInput("The file is no table.")

    def sizes(self, path: Path, limits: Limits) -> Iterator[int]:
        """What the members declare, as far as that is quicker to learn than to unpack them."""
        return iter(())

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        """A lone file that was compressed is named after `filename`."""
        return iter(())


def time_span(start_s: float, end_s: float) -> Span:
    return {"start_s": round(start_s, 3), "end_s": round(end_s, 3)}
