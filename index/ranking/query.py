"""What a search asks for, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, get_args

from index.contract import Modality, ReadingKind
from index.filters import conditions
from index.filters.facets import Facet
from index.hnsw.nearest import Plan
from index.ranking.fact_columns import FactColumns
from index.ranking.hints import Hints
from index.records.snapshot import View
from index.records.types import Item, Part
from index.vectors import Floats

Mode = Literal["vector", "keyword", "hybrid", "auto"]
Signals = dict[str, float]  # The components of a score, which add up to it.


class Sort(NamedTuple):
    field: str
    is_descending: bool


READING_KINDS: frozenset[ReadingKind] = frozenset(get_args(ReadingKind))


class Reading(NamedTuple):
    """One thing that was understood from a query's words."""

    kind: ReadingKind
    text: str  # The words that were read, as they were typed.
    value: Any  # As the reply shows it.


class Level(NamedTuple):
    """How one modality's vectors are scored for a text query."""

    centring: float  # The fraction of the typical query vector that is first subtracted from the query.
    fair: float  # The score of a fair match.


class Calibration(NamedTuple):
    """One model's constants for putting the cosines of all modalities on one scale."""

    typical: Floats  # The mean vector of queries.
    levels: tuple[Level, ...]  # In the order of the modalities.
    fair_for_picture: float  # The cosine of a fair match, of any modality, with a picture.


@dataclass(frozen=True)
class Query:
    vector: Floats | None = None
    text: str = ""
    mode: Mode = "vector"
    limit: int = 10
    offset: int = 0
    filter: conditions.Filter | None = None
    ids: Sequence[str] | None = None  # The only items to search.
    modalities: Sequence[Modality] | None = None
    dimensions: int | None = None
    exact: bool = False
    min_similarity: float | None = None
    min_relevance: float = 0
    min_match_relevance: float = 0  # The floor for the matches that `sort` orders and `facets` counts.
    per_item: int | None = None
    per_modality: int | None = None
    per_file: int | None = None
    group_by: str | None = None
    per_group: int = 1
    operators: bool = False  # Whether `auto` takes quoted words as a requirement.
    ignored: frozenset[ReadingKind] = frozenset()
    time_zone: tzinfo | None = None  # For relative dates. None is the server's.
    liked: int | None = None  # In a search for similar items: the example item's key. That item is left out.
    excluded: Sequence[str] = ()  # Phrases. An item that has one is left out.
    is_of_words: bool = True  # Whether the vector was embedded from a text query.
    is_of_picture: bool = False  # Whether the vector is of one picture alone.
    calibration: Calibration | None = None
    hints: Hints | None = None
    facts: FactColumns | None = None
    rerank: bool = False
    sort: Sort | None = None
    facets: Sequence[str] = ()
    context: int = 0
    with_vectors: bool = True  # Whether the hits' parts include their vectors.


@dataclass(slots=True)
class Candidate:
    view: View
    row: int
    score: float
    similarity: float | None = None
    signals: Signals = field(default_factory=dict)
    relevance: float | None = None

    @property
    def item(self) -> int:
        return int(self.view.parts.items[self.row])

    def rescore(self, signal: str, score: float) -> None:
        self.signals[signal] = self.signals.get(signal, 0) + score - self.score
        self.score = score


@dataclass
class Hit:
    candidate: Candidate
    item: Item  # Without its text.
    number: int
    part: Part
    # The collection and id of each copy of this hit.
    copies: list[tuple[str, str]] = field(default_factory=list)
    # The collection and id of each near-duplicate and companion that was folded into this hit.
    similar: list[tuple[str, str]] = field(default_factory=list)
    rerank_score: float | None = None
    heading: list[str] | None = None
    highlights: list[tuple[int, int]] | None = None
    context: str | None = None

    @property
    def collection(self) -> str:
        return self.candidate.view.collection.name

    @property
    def score(self) -> float:
        return self.candidate.score

    @property
    def similarity(self) -> float | None:
        return self.candidate.similarity


@dataclass
class Page:
    hits: list[Hit]
    plan: Plan
    left_out: bool = False  # Whether the hits end here only because the rest are too weak.
    facets: dict[str, list[Facet]] = field(default_factory=dict)
    understood: list[Reading] = field(default_factory=list)
    truncated: bool = False  # Whether only the best of the matches were sorted or counted.
    absent_fields: list[str] = field(default_factory=list)  # Those that the query names, and no item has.
