"""What is sent and received. docs/api.md describes each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, overload

Json = dict[str, Any]
Modality = Literal["text", "image", "audio", "video"]
ReadingKind = Literal["date", "kind", "place", "person", "order", "exclude"]
Medium = bytes | Path | str  # A string is base64, a data URL, or a path on the server.
T = TypeVar("T")


class NewItem(TypedDict, total=False):
    id: str
    title: str
    text: str
    metadata: Json
    image: Medium | Sequence[Medium]
    audio: Medium | Sequence[Medium]
    video: Medium | Sequence[Medium]
    file: Medium
    filename: str
    vector: Sequence[float]
    segments: Sequence[Json]
    text_field: str
    id_field: str
    keep_metadata: bool
    keep_metadata_from: str


class SearchOptions(TypedDict, total=False):
    mode: Literal["auto", "vector", "keyword", "hybrid"]
    vector: Sequence[float]
    like: str
    limit: int
    offset: int
    filter: Json | None
    ids: Sequence[str]
    group_by: str
    per_group: int
    modality: Modality | Sequence[Modality]
    min_relevance: float
    min_similarity: float
    per_item: int
    per_file: int
    per_modality: int
    operators: bool
    ignore: bool | Sequence[ReadingKind]
    time_zone: str
    rerank: bool
    sort: Mapping[str, str]
    facets: Sequence[str]
    context: int
    explain: bool
    dimensions: int
    exact: bool
    include_vectors: bool


class AskOptions(TypedDict, total=False):
    filter: Json | None
    ids: Sequence[str]
    ignore: bool | Sequence[ReadingKind]
    time_zone: str


def parsed(kind: type[T], value: Json) -> T:
    """Builds the dataclass from a reply. Ignores unknown fields, which a newer server may send."""
    return kind(**{each.name: value[each.name] for each in fields(kind) if each.name in value})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Failure:
    index: int
    id: str | None
    message: str


@dataclass(frozen=True)
class Added:
    ids: list[str]
    added: int
    updated: int
    unchanged: int
    failed: list[Failure]


@dataclass(frozen=True)
class Job:
    id: str
    collection: str
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    done: int
    total: int
    eta_s: float | None
    paused: str | None
    error: str | None
    failed: list[Failure]
    ids: list[str] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "running")


@dataclass(frozen=True)
class Collection:
    name: str
    count: int
    parts: int
    modalities: dict[Modality, int]
    model: str
    pending: Json
    failed: int


@dataclass(frozen=True)
class Item:
    id: str
    title: str | None
    text: str | None
    metadata: Json
    modality: Modality
    part_count: int
    status: Literal["pending", "ready", "failed"]
    error: str | None
    media_url: str | None
    thumbnail_url: str | None
    version: str | None = None
    file: str | None = None


@dataclass(frozen=True)
class Hit:
    id: str
    collection: str
    part: int
    score: float
    similarity: float | None
    modality: Modality
    title: str | None
    text: str | None
    span: Json | None
    metadata: Json
    media_url: str | None = None
    thumbnail_url: str | None = None
    text_source: str | None = None
    relevance: float | None = None
    rerank_score: float | None = None
    heading: list[str] = field(default_factory=list)
    highlights: list[list[int]] = field(default_factory=list)
    context: str | None = None
    copies: list[dict[str, str]] = field(default_factory=list)
    explain: dict[str, float] | None = None
    vector: list[float] | None = None
    weak: bool = False
    similar: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Hits(Sequence[Hit]):
    results: list[Hit]
    left_out: bool = False
    facets: dict[str, list[Json]] = field(default_factory=dict)
    truncated: bool = False
    vector: list[float] | None = None
    understood: list[Json] = field(default_factory=list)
    hint: str | None = None

    def __len__(self) -> int:
        return len(self.results)

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self.results[index]


@dataclass(frozen=True)
class Citation:
    n: int
    id: str
    collection: str
    part: int
    source: str
    span: Json | None
    text: str
    url: str


@dataclass(frozen=True)
class Answer:
    answer: str
    kind: Literal["model", "quotations", "nothing"]
    citations: list[Citation]
    hits: list[Hit]
    understood: list[Json] = field(default_factory=list)
    hint: str | None = None
