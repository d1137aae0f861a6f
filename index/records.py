"""What the index stores. Structs are written as JSON, so their field names are part of the format."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from index.vectors import Floats

Modality = Literal["text", "image", "audio", "video"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)  # Stored by position.
ItemStatus = Literal["pending", "ready", "failed"]
Metadata = dict[str, Any]
Span = dict[str, int | float]

_FUNNEL_DIMENSIONS = 256
_LEADING: tuple[Modality, ...] = ("video", "image", "audio")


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
    vector_count: int
    version: int  # Counts the changes to its parts.

    @property
    def graph_dimensions(self) -> set[int]:
        return {self.space.funnel, *self.settings.dimensions}


class Medium(Struct, frozen=True):
    field: Literal["image", "audio", "video", "file"]
    sha256: str
    type: str
    size: int

    @property
    def modality(self) -> Modality:
        """A document counts as text."""
        return next((modality for modality in _LEADING if self.type.startswith(f"{modality}/")), "text")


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
    kept: bool = True  # Whether the media's bytes stay stored once the item is embedded.
    # The rest is for watched files, and is no part of a digest.
    folders: str | None = None  # The names of those that it lies in, from the watched one down.
    in_place: bool = False  # Whether its bytes are read from its folder.
    name_only: bool = False
    unopened: Modality | None = None  # While it waits to be opened, what its name suggests.

    @property
    def is_served(self) -> bool:
        return self.kept or self.in_place

    @property
    def is_file(self) -> bool:
        return any(medium.field == "file" for medium in self.media)


class Stage(IntEnum):
    """What a part waits for. A part that failed stores its stage negated."""

    DONE = 0
    READ = 1  # It is a stub, which stands for the parts of an item that is still unread.
    EMBED = 2
    OPEN = 3  # It is the stub of a watched file that is known by its name so far. Its watcher does this.


@dataclass
class Part:
    modality: Modality
    vector: Floats | None = None
    text: str | None = None
    span: Span | None = None
    medium: int | None = None  # Its number among the source's media.
    input: bytes | None = None  # The hash of what the model gets. A client's own vector has none.


@dataclass
class Item:
    id: str
    digest: str  # Of the content and title: equal digests need no new parts.
    title: str | None = None
    text: str | None = None
    metadata: Metadata = field(default_factory=dict)
    source: Source = field(default_factory=Source)
    parts: list[Part] | None = None  # None in a write: unread. None in a read: not asked for.
    part_count: int = 0  # In a write of an unread item, a guess.
    status: ItemStatus = "ready"
    error: str | None = None
    patch: Metadata | None = None  # What the user changed in a table's row, to outlive the row.

    @property
    def heading(self) -> str:
        """What keywords find every one of its parts by."""
        return " ".join(filter(None, (self.title, self.source.filename, self.source.folders)))

    @property
    def modality(self) -> Modality:
        modalities = {medium.modality for medium in self.source.media}
        return next(
            (leading for leading in _LEADING if leading in modalities), self.source.unopened or "text"
        )

    @property
    def row_number(self) -> int | None:
        """Set if it is a row of a table."""
        about = self.metadata.get("_file")
        return about.get("row") if isinstance(about, dict) and not self.source.media else None

    @property
    def is_embedded(self) -> bool:
        return self.parts is not None and all(part.vector is not None for part in self.parts)
