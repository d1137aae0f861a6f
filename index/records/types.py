"""What the index stores. Structs are written as JSON, so their field names are part of the format."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, structs

from index.contract import Modality, about_of
from index.errors import InvalidInput
from index.vectors import Floats

ItemStatus = Literal["pending", "ready", "failed"]
FileKind = Literal[
    "photo", "screenshot", "scan", "video", "recording", "document", "table", "slides",
    "mail", "chat", "event", "contact", "note", "code", "other",
]  # fmt: skip
FILE_KINDS: tuple[FileKind, ...] = get_args(FileKind)  # Stored by position.
TextSource = Literal["ocr", "speech", "user"]
Metadata = dict[str, Any]
Span = dict[str, int | float]
BOX = ("left", "top", "right", "bottom")  # The fields of a figure's span, as fractions of its page.
# The field of `_file` that stores the user's correction of the date. It is shown as `date`, and so can be taken back.
USER_DATE = "user_date"
# How the error of OCR's work starts while the work waits for a program or a language to be installed.
AWAITS_INSTALL = "Some lines seem to be in a script that needs Tesseract."
PASSAGE_TOKENS = 512  # Unless a collection sets `chunk_tokens`.

_DEFAULT_ID = re.compile("[0-9a-f]{64}")
_FUNNEL_DIMENSIONS = 256
_SEARCHED_FACTS = (
    *("title", "subject", "caption", "tags", "place", "album"),
    *("author", "sender", "recipients", "sheet", "member", "archive", "companion_words"),
)
_LEADING: tuple[Modality, ...] = ("video", "image", "audio")


def box_of(span: Span | None) -> tuple[float, ...]:
    return tuple(span[side] for side in BOX) if span and BOX[0] in span else ()


def is_figure(span: Span | None) -> bool:
    """Whether the span is that of a picture within a document: a box on a PDF's page, or a numbered picture of another file."""
    return bool(span and (BOX[0] in span or "picture" in span))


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
        """The dimensions of the graph from which a search takes its shortlist."""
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
    chunk_overlap_tokens: int | None = None

    @property
    def chunking(self) -> tuple[int | None, int | None]:
        return self.chunk_tokens, self.chunk_overlap_tokens

    def changed(self, changes: dict[str, Any]) -> "Settings":
        new = structs.replace(self, **changes)
        if not 0 <= 2 * (new.chunk_overlap_tokens or 0) <= (size := new.chunk_tokens or PASSAGE_TOKENS):
            message = f"chunk_overlap_tokens may be at most half of a passage's {size} tokens."
            raise InvalidInput(message, "chunk_overlap_tokens")
        return new

    def within(self, space: Space) -> "Settings":
        return self.changed(
            {"dimensions": tuple(size for size in self.dimensions if size in space.dimensions)}
        )

    def embeds_like(self, other: "Settings") -> bool:
        return (self.image_tokens, self.chunking) == (other.image_tokens, other.chunking)


@dataclass(frozen=True)
class Collection:
    key: int
    name: str
    is_shadow: bool  # Whether it holds the new parts of a reindex, for the collection of the same name.
    generation: str  # Random, so that another collection's graph file is never mistaken for this one's.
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
    """The user's corrections. A field that is None leaves the extracted words unchanged."""

    title: str | None = None
    text: str | None = None  # The text of a document that has no pages.
    pages: dict[int, str] = {}  # By page number. A picture counts as page 1.
    segments: tuple[TimedText, ...] | None = None


class Annotations(Struct, frozen=True, omit_defaults=True):
    """Words that reading an item's content again would not give."""

    # A subtitle file's cues, for its recording. This field must be first, because SQL matches the start of the JSON.
    cues: tuple[TimedText, ...] = ()
    subtitles: tuple[TimedText, ...] = ()  # A recording's subtitles, from the file beside it.
    pictures: dict[str, str] = {}  # What OCR has read at each position, or "".
    screens: tuple[TimedText, ...] = ()  # What OCR has read in a video's frames.
    watched_s: float = (
        0  # The seconds of the video that OCR has read so far, and 0 again once it has read them all.
    )
    # The next two are keyed by a picture's position, or by "screens".
    ocr_revisions: dict[
        str, int
    ] = {}  # The revision of OCR that read it. Releases before the first recorded none.
    obstacles: dict[str, str] = {}  # Why OCR left some of its lines unread.
    speech: tuple[TimedText, ...] = ()
    heard_s: float = 0  # The seconds transcribed so far, until `is_heard` is set.
    is_heard: bool = False
    edits: Corrections = Corrections()


class Origin(Struct, frozen=True, omit_defaults=True):
    """What an item was made from, besides its text."""

    media: tuple[Medium, ...] = ()
    filename: str | None = None
    segments: tuple[TimedText, ...] = ()
    given_vector: bool = False
    kept: bool = True  # Whether the media's bytes stay stored once the item is embedded.
    # The fields below are not part of the digest.
    inside: tuple[str, ...] = ()  # The names of the members that enclose a member, then its own name.
    refusal: str | None = None  # Why a member cannot be read.
    archive: str | None = None  # The SHA-256 of the watched file that a member lies in.
    # The names of the folders that contain a watched file, from the watched folder down.
    folders: str | None = None
    in_place: bool = False  # Whether its bytes are read from its folder.
    name_only: bool = False
    # For a file that is not opened yet: the modality that its name suggests.
    unopened: Modality | None = None
    # The kind of secret that it holds, because of which only its name is indexed.
    withheld: str | None = None
    has_secret: bool = False  # For a message: whether its bytes include a withheld attachment.
    # A file's own passage size and overlap, in place of its collection's. The digest is salted with it.
    chunking: tuple[int, int] | None = None

    @property
    def is_served(self) -> bool:
        return (self.kept or self.in_place) and not self.has_secret

    @property
    def is_file(self) -> bool:
        """Whether it is a file whose content is read. An unreadable member is not, as its bytes are kept only to be served."""
        return not self.name_only and any(medium.field == "file" for medium in self.media)


class Stage(IntEnum):
    """The kinds of work in the queue."""

    READ = 1  # The part is a placeholder for the parts of an item that is still unread.
    EMBED = 2
    # The part is the placeholder of a watched file that is known only by its name so far. The folder's watcher opens it.
    OPEN = 3
    OCR = 4
    SPEECH = 5
    REVISE = 6  # Applies subtitles or edits that came from another item. This needs no model.
    FACTS = 7  # Derives the facts of an item that an earlier release stored. This needs no model either.


PART_STAGES = (Stage.READ, Stage.EMBED, Stage.OPEN)  # An item is ready once it has no work in these.
ANNOTATION_STAGES = (Stage.REVISE, Stage.OCR, Stage.SPEECH)


@dataclass
class Part:
    modality: Modality
    vector: Floats | None = None
    text: str | None = None
    span: Span | None = None
    medium: int | None = None  # An index into the origin's media.
    input: bytes | None = None  # The hash of the model's input. None if the client sent the vector.
    text_source: TextSource | None = None  # Where the text came from, if not from the content itself.
    # Whether it is a derived passage, which exists only to embed another part's words.
    is_repeat: bool = False
    # Only in source code: the names of the definitions that it lies in, outermost first. They are embedded as its title.
    heading: tuple[str, ...] | None = None


def is_telling(part: Part) -> bool:
    """Whether its span is worth showing even if it is its item's only part."""
    units = {"slide", "chapter", "cell", "start_s", "picture"} if part.modality == "text" else {"picture"}
    return not units.isdisjoint(part.span or ())


@dataclass
class Item:
    id: str
    digest: str  # A hash of the content and title. While it is unchanged, the item needs no new parts.
    title: str | None = None
    text: str | None = None
    metadata: Metadata = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)
    parts: list[Part] | None = None  # None means unread in a write, and not requested in a read.
    part_count: int = 0  # In a write of an unread item, a guess.
    status: ItemStatus = "ready"
    error: str | None = None
    # A read loads them only if it also loads the text.
    annotations: Annotations = field(default_factory=Annotations)
    annotation_error: str | None = None
    source: int | None = None  # The key of the file that owns it. A note has none.
    source_id: str | None = None  # Only in a read, as is `version`.
    version: str = ""  # Changes with its content, its metadata and the user's corrections.
    # Only in a write: the version that the stored item with this id must have, or "" if there must be no such item.
    expected_version: str | None = None
    text_column: int | None = None  # Only for a new row: the number of cells before its text column.
    # What index/facts has derived, to be laid over `_file`. A write ignores it, and derives it again.
    facts: Metadata = field(default_factory=dict, compare=False)

    @property
    def about(self) -> Metadata:
        return about_of(self.metadata)

    @property
    def shown_metadata(self) -> Metadata:
        """The metadata as it is shown, filtered and searched."""
        if not self.facts:
            return self.metadata
        about = self.about | self.facts
        about.pop(USER_DATE, None)
        return self.metadata | {"_file": about}

    @property
    def path(self) -> str:
        """The path inside its archive, or else as much of its file's path as the client gave."""
        about = self.about
        for fact in ("member", "path"):
            if (path := about.get(fact)) and isinstance(path, str):
                return unicodedata.normalize(
                    "NFC", path
                )  # macOS stores an accented letter as two characters.
        name = sent if isinstance(sent := about.get("name"), str) else self.origin.filename or ""
        if (folder := about.get("folder")) and isinstance(folder, str):
            return f"{folder}/{name}"
        return self.id if self.id.endswith(f"/{name}") else name

    @property
    def has_own_text(self) -> bool:
        """Whether its client sent the text, or several media that make one part."""
        media = self.origin.media
        if self.origin.is_file or self.origin.name_only:
            return False
        return not media or bool(self.text) or (len(media) > 1 and self.part_count == 1)

    @property
    def heading(self) -> str:
        """The item's names and searchable file facts, which keyword search indexes with every one of its parts."""
        names = [self.title, self.origin.filename, self.origin.folders]
        about = self.about | self.facts
        for fact in filter(None, map(about.get, _SEARCHED_FACTS)) if about else ():
            names += fact.values() if isinstance(fact, dict) else fact if isinstance(fact, list) else [fact]
        heading = " ".join(dict.fromkeys(name for name in names if name and isinstance(name, str)))
        if "people" not in about and "companions" not in about:
            return heading
        # A message's people are already there, as its sender and recipients.
        more = strings_in([about.get("people"), about.get("companions")])
        return " ".join([heading, *(name for name in more if name not in heading)])

    @property
    def modality(self) -> Modality:
        modalities = {medium.modality for medium in self.origin.media}
        return next(
            (leading for leading in _LEADING if leading in modalities), self.origin.unopened or "text"
        )

    @property
    def row_number(self) -> int | None:
        """The row's number if the item is a row of a table, and otherwise None."""
        number = None if self.origin.media or self.origin.name_only else self.about.get("row")
        return number if type(number) is int else None  # Any client may have written `_file`.

    @property
    def is_embedded(self) -> bool:
        return self.parts is not None and all(part.vector is not None for part in self.parts)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings_in(inner)


def own_metadata(item: Item) -> Metadata:
    return {name: value for name, value in item.metadata.items() if name != "_file"}


def is_default_id(item_id: str) -> bool:
    """Whether the id looks like a SHA-256 hash, as do the ids generated for items that are added without one."""
    return bool(_DEFAULT_ID.fullmatch(item_id))


def same_metadata(one: Metadata, other: Metadata) -> bool:
    """Compares metadata as JSON, because Python's == treats True and 1 as equal."""
    return msgspec.json.encode(one, order="sorted") == msgspec.json.encode(other, order="sorted")


def has_same_corrections(stored: Item, item: Item) -> bool:
    """Whether writing `item` would leave the stored corrections unchanged. Only a file's item brings its own corrections."""
    return not item.origin.filename or stored.annotations.edits == item.annotations.edits
