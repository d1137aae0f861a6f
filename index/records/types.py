"""What the index stores. Structs are written as JSON, so their field names are part of the format."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, structs

from index.vectors import Floats

Modality = Literal["text", "image", "audio", "video"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)  # Stored by position.
ItemStatus = Literal["pending", "ready", "failed"]
TextSource = Literal["ocr", "speech", "user"]
Metadata = dict[str, Any]
Span = dict[str, int | float]
BOX = ("left", "top", "right", "bottom")  # In a figure's span, as shares of its page.

_DEFAULT_ID = re.compile("[0-9a-f]{64}")
_FUNNEL_DIMENSIONS = 256
_SEARCHED_FACTS = (
    *("title", "subject", "caption", "tags", "place", "album"),
    *("author", "sender", "recipients", "sheet", "member", "archive"),
)
_LEADING: tuple[Modality, ...] = ("video", "image", "audio")


def box_of(span: Span | None) -> tuple[float, ...]:
    return tuple(span[side] for side in BOX) if span and BOX[0] in span else ()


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
    ocr: bool = True
    transcribe: bool = True
    language: str | None = None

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


class Corrections(Struct, frozen=True, omit_defaults=True):
    """The user's own words. None leaves those that were found."""

    title: str | None = None
    text: str | None = None  # Of a document that has no pages.
    pages: dict[int, str] = {}  # A picture is its own page 1.
    segments: tuple[TimedText, ...] | None = None


class Annotations(Struct, frozen=True, omit_defaults=True):
    """Words that reading an item's content again would not give."""

    cues: tuple[TimedText, ...] = ()  # Of a subtitle file, for its recording. First, so that SQL can tell.
    subtitles: tuple[TimedText, ...] = ()  # Of a recording, from the file beside it.
    pictures: dict[str, str] = {}  # What OCR has read at each position, or "".
    speech: tuple[TimedText, ...] = ()
    heard_s: float = 0  # How far the transcript has come, until `is_heard`.
    is_heard: bool = False
    edits: Corrections = Corrections()


class Origin(Struct, frozen=True, omit_defaults=True):
    """What an item was made from, besides its text."""

    media: tuple[Medium, ...] = ()
    filename: str | None = None
    segments: tuple[TimedText, ...] = ()
    given_vector: bool = False
    kept: bool = True  # Whether the media's bytes stay stored once the item is embedded.
    # The rest is no part of a digest.
    inside: tuple[str, ...] = ()  # Of a member: its name, after those of the members that it lies in.
    refusal: str | None = None  # Why a member cannot be read.
    archive: str | None = None  # The SHA-256 of the watched file that a member lies in.
    folders: str | None = None  # The names of those that a watched file lies in, from the watched one down.
    in_place: bool = False  # Whether its bytes are read from its folder.
    name_only: bool = False
    unopened: Modality | None = None  # While it waits to be opened, what its name suggests.
    withheld: str | None = None  # The kind of secret for which it is found by its name only.
    has_secret: bool = False  # Of a message: whether its bytes include a withheld attachment.

    @property
    def is_served(self) -> bool:
        return (self.kept or self.in_place) and not self.has_secret

    @property
    def is_file(self) -> bool:
        """Whether it is a file that is read. A member that cannot be read has its bytes only to give them back."""
        return not self.name_only and any(medium.field == "file" for medium in self.media)


class Stage(IntEnum):
    """What a part waits for. A part that failed stores its stage negated."""

    DONE = 0
    READ = 1  # It is a placeholder, which stands for the parts of an item that is still unread.
    EMBED = 2
    OPEN = (
        3  # It is the placeholder of a watched file that is known by its name so far. Its watcher does this.
    )


@dataclass
class Part:
    modality: Modality
    vector: Floats | None = None
    text: str | None = None
    span: Span | None = None
    medium: int | None = None  # Its number among the origin's media.
    input: bytes | None = None  # The hash of what the model gets. A client's own vector has none.
    text_source: TextSource | None = None  # Of words that are not the content's own.
    is_repeat: bool = False  # Whether it is only here to give another part's words a vector.


def is_telling(part: Part) -> bool:
    """Whether its span is worth showing even if it is its item's only part."""
    return part.modality == "text" and not {"slide", "chapter", "cell", "start_s"}.isdisjoint(part.span or ())


@dataclass
class Item:
    id: str
    digest: str  # Of the content and title: equal digests need no new parts.
    title: str | None = None
    text: str | None = None
    metadata: Metadata = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    parts: list[Part] | None = None  # None in a write: unread. None in a read: not asked for.
    part_count: int = 0  # In a write of an unread item, a guess.
    status: ItemStatus = "ready"
    error: str | None = None
    annotations: Annotations = field(default_factory=Annotations)  # In a read, only with its text.
    annotation_error: str | None = None
    source: int | None = None  # The key of the file that owns it. A note has none.
    source_id: str | None = None  # Only in a read, as is `version`.
    version: str = ""  # Changes with its content, its metadata and the user's corrections.
    # Only in a write: the version that it must find under its id, or "" for no item.
    expected_version: str | None = None
    text_column: int | None = None  # Only for a new row: how many cells stand before its text.

    @property
    def about(self) -> Metadata:
        return about_of(self.metadata)

    @property
    def has_own_text(self) -> bool:
        """Whether its client sent the text, or several media that make one part."""
        media = self.origin.media
        if self.origin.is_file or self.origin.name_only:
            return False
        return not media or bool(self.text) or (len(media) > 1 and self.part_count == 1)

    @property
    def heading(self) -> str:
        """What keywords find every one of its parts by."""
        names = [self.title, self.origin.filename, self.origin.folders]
        for fact in filter(None, map(self.about.get, _SEARCHED_FACTS)) if self.about else ():
            names += fact.values() if isinstance(fact, dict) else fact if isinstance(fact, list) else [fact]
        return " ".join(dict.fromkeys(name for name in names if name and isinstance(name, str)))

    @property
    def modality(self) -> Modality:
        modalities = {medium.modality for medium in self.origin.media}
        return next(
            (leading for leading in _LEADING if leading in modalities), self.origin.unopened or "text"
        )

    @property
    def row_number(self) -> int | None:
        """Set if it is a row of a table."""
        number = None if self.origin.media or self.origin.name_only else self.about.get("row")
        return number if type(number) is int else None  # Any client may have written `_file`.

    @property
    def is_embedded(self) -> bool:
        return self.parts is not None and all(part.vector is not None for part in self.parts)


def about_of(metadata: Metadata) -> Metadata:
    """Any client may have written `_file`."""
    return about if isinstance(about := metadata.get("_file"), dict) else {}


def own_metadata(item: Item) -> Metadata:
    return {name: value for name, value in item.metadata.items() if name != "_file"}


def is_default_id(item_id: str) -> bool:
    """Whether it looks like a hash, as the id of something that was added with none does."""
    return bool(_DEFAULT_ID.fullmatch(item_id))


def same_metadata(one: Metadata, other: Metadata) -> bool:
    """Stricter than ==, for which true is 1."""
    return msgspec.json.encode(one, order="sorted") == msgspec.json.encode(other, order="sorted")


def has_same_corrections(stored: Item, item: Item) -> bool:
    """Only a file's item is written with its corrections. Any other keeps those that are stored."""
    return not item.origin.filename or stored.annotations.edits == item.annotations.edits
