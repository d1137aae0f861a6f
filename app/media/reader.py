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

    from index.contract import Modality
    from index.records.types import Metadata, Span, TimedText
    from index.vectors import Floats

T = TypeVar("T")

SAMPLE_RATE = 16_000
WINDOW_SECONDS, WINDOW_STEP_SECONDS = 11.2, 9.0


@dataclass(frozen=True)
class Facts:
    """What a file's header tells."""

    type: str
    taken_at: str | None
    modality: Modality  # The modality of the expected parts.
    expected_parts: int  # A guess, at least 1.
    # Further fields for the item's `_file` metadata, from `tags.cleaned`.
    about: Metadata = field(default_factory=dict)
    # Whether a file that is an item itself, such as a PDF, also has `members`. They are listed only if this is set.
    has_attachments: bool = False


@dataclass(frozen=True)
class Section:
    """A document, page, picture, window or scene. It holds no pixels or samples."""

    modality: Modality
    text: str | None = None
    span: Span | None = None
    title: str | None = None  # The title that the document itself declares.
    segments: tuple[TimedText, ...] = ()  # The timed cues, for subtitles.


@dataclass(frozen=True)
class Row:
    number: int  # Counted from 1: a sheet's own row number, or otherwise the position among the rows of data.
    id: str | None
    text: str
    values: dict[str, Any]
    sheet: str | None = None
    text_column: int | None = None  # How many of `values` stand before the column that `text` is from.


@dataclass(frozen=True)
class Member:
    """A file inside an archive, a mailbox or a message."""

    name: str  # Its path inside the archive. Two members may have the same name.
    # Yields the member's bytes. It is valid only until the next member is asked for.
    blocks: Callable[[], Iterator[bytes]]
    about: Metadata = field(default_factory=dict)  # Fields for the item's `_file` metadata.


class Table(Protocol):
    """Each iteration reads the file again, so the file must outlive the table."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Row]: ...


class Decoder(Protocol):
    """Decodes one open file, for one thread at a time.

    Spans may come in any order; in ascending order the total time is linear.
    """

    def picture(self, span: Span | None) -> Image.Image:
        """Returns the picture at `span`, or with no span, the first page or frame."""

    def from_picture(self, span: Span | None, function: Callable[[Image.Image], T]) -> T:
        """Calls `function` on the picture in the decoding process, so that only the result is sent back.

        `function` must pickle.
        """

    def sound(self, span: Span | None) -> Floats:
        """Returns the samples at `span`, or with no span, the first window."""

    def close(self) -> None: ...


class EmptyDecoder:
    """A decoder with no pictures and no sound. A format's decoder overrides the methods that the format supports."""

    def picture(self, span: Span | None) -> Image.Image:
        raise InvalidInput("The file has no pictures.")

    def from_picture(self, span: Span | None, function: Callable[[Image.Image], T]) -> T:
        return function(self.picture(span))

    def sound(self, span: Span | None) -> Floats:
        raise InvalidInput("The file has no sound track.")

    def close(self) -> None:
        """Most decoders hold nothing open."""


class Reader:
    """The base of all readers.

    A format's module subclasses it, overrides what the format supports, and names an instance READER.
    """

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        raise NotImplementedError

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        raise NotImplementedError

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return EmptyDecoder()

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        """Decodes one page or frame quickly. The picture need not be larger than `pixels`."""
        raise InvalidInput("The file has no pictures.")

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        raise InvalidInput("The file is not a table.")

    def sizes(self, path: Path, limits: Limits) -> Iterator[int]:
        """Yields the members' declared sizes, in formats where reading them is quicker than unpacking the members."""
        return iter(())

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        """Yields the files inside this one. A lone compressed file is named after `filename`."""
        return iter(())


def time_span(start_s: float, end_s: float) -> Span:
    return {"start_s": round(start_s, 3), "end_s": round(end_s, 3)}
