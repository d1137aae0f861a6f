"""What the index stores. Structs are written as JSON, so their field names are part of the format."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from index.vectors import Floats

Modality = Literal["text", "image", "audio", "video"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)  # Stored by position.
Metadata = dict[str, Any]
Span = dict[str, int | float]

_FUNNEL_DIMENSIONS = 256


class Space(Struct, frozen=True):
    """Vectors can be compared only within one space."""

    model: str
    revision: str
    query_prompt: str
    document_prompt: str
    dimensions: tuple[int, ...]

    @property
    def width(self) -> int:
        return self.dimensions[-1]

    @property
    def funnel(self) -> int:
        """The width of the graph that makes shortlists."""
        return next((size for size in self.dimensions if size >= _FUNNEL_DIMENSIONS), self.width)

    def __str__(self) -> str:
        return f"{self.model} ({self.revision[:10]})"


class Settings(Struct, frozen=True):
    dimensions: tuple[int, ...] = ()  # Graphs to keep besides the funnel's.
    image_tokens: int | None = None
    chunk_tokens: int | None = None
    keep_originals: bool = True

    def changed(self, changes: dict[str, Any]) -> "Settings":
        return structs.replace(self, **changes)

    def within(self, space: Space) -> "Settings":
        return self.changed(
            {"dimensions": tuple(size for size in self.dimensions if size in space.dimensions)}
        )

    def embeds_like(self, other: "Settings") -> bool:
        return (self.image_tokens, self.chunk_tokens) == (other.image_tokens, other.chunk_tokens)


@dataclass(frozen=True)
class Collection:
    key: int
    name: str
    generation: str  # Random, so that no other collection's graph file can pass for this one's.
    space: Space
    settings: Settings
    item_count: int
    part_count: int
    version: int  # Counts the changes to its set of parts.

    @property
    def graph_dimensions(self) -> set[int]:
        return {self.space.funnel, *self.settings.dimensions}


class Medium(Struct, frozen=True):
    field: Literal["image", "audio", "video", "file"]
    sha256: str
    type: str
    size: int


class TimedText(Struct, frozen=True, forbid_unknown_fields=True):
    start_s: float
    end_s: float
    text: str


class Source(Struct, frozen=True, omit_defaults=True):
    """What an item was made from, besides its text."""

    media: tuple[Medium, ...] = ()
    filename: str | None = None
    segments: tuple[TimedText, ...] = ()
    given_vector: bool = False
    kept: bool = True  # Whether the media's bytes are stored.


@dataclass
class Part:
    modality: Modality
    vector: Floats
    text: str | None = None
    span: Span | None = None
    medium: int | None = None  # Its place in the source's media.


@dataclass
class Item:
    id: str
    digest: str  # Of the content and title: equal digests need no new vectors.
    title: str | None = None
    text: str | None = None
    metadata: Metadata = field(default_factory=dict)
    source: Source = field(default_factory=Source)
    parts: list[Part] | None = None  # In a write, None keeps the stored parts; in a read, not asked for.
    part_count: int = 0

    @property
    def heading(self) -> str:
        """What keywords find every one of its parts by."""
        return " ".join(filter(None, (self.title, self.source.filename)))
