"""The wire format of searches and samples."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from app.api.schemas import Count, Filter, Id, InputObject, Modalities, PartInfo, PartNumber, Strict, Vector
from index.contract import ReadingKind

FieldName = Annotated[str, Meta(min_length=1, max_length=1024)]
Ignore = bool | ReadingKind | list[ReadingKind] | None
TimeZone = Annotated[str, Meta(max_length=100, description="An IANA name, such as Europe/Paris.")] | None


class Like(Strict):
    id: Id
    part: PartNumber | None = None
    collection: str | None = None


class SortOrder(Strict):
    field: FieldName
    order: Literal["asc", "desc"] | None = None


class SearchRequest(Strict):
    query: str | InputObject | None = None
    vector: Vector = None
    like: Id | Like | None = None
    file: (
        Annotated[
            str,
            Meta(description="Base64, a data URL, or a path on the server that --allow-local-files allows."),
        ]
        | None
    ) = None
    filename: str | None = None
    limit: Count | None = None
    filter: Filter = None
    ids: Annotated[list[Id], Meta(description="Search only these items.")] | None = None
    modality: Modalities = None
    dimensions: Count | None = None
    exact: bool | None = None
    mode: Literal["vector", "keyword", "hybrid", "auto"] | None = None
    min_relevance: Annotated[float, Meta(ge=0, le=1)] | None = None
    min_similarity: Annotated[float, Meta(ge=-1, le=1)] | None = None
    per_item: Count | None = None
    per_file: Count | None = None
    per_modality: Count | None = None
    group_by: (
        Annotated[
            FieldName,
            Meta(
                description="A metadata field to group the hits by. Each of its values gets at most per_group hits."
            ),
        ]
        | None
    ) = None
    per_group: Count | None = None
    include_vectors: bool | None = None
    rerank: bool | None = None
    offset: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    sort: SortOrder | None = None
    facets: Annotated[list[FieldName], Meta(max_length=20)] | None = None
    context: Annotated[int, Meta(ge=0, le=20)] | None = None
    fields: Annotated[list[str], Meta(min_length=1, max_length=100)] | None = None
    explain: bool | None = None
    operators: (
        Annotated[
            bool,
            Meta(
                description="Let -word leave out the items that have that word, and mark as weak the hits that lack a quoted phrase."
            ),
        ]
        | None
    ) = None
    ignore: Ignore = None
    time_zone: TimeZone = None


class WideSearchRequest(SearchRequest):
    collections: Annotated[list[str], Meta(min_length=1)] | None = None


class Copy(Struct):
    collection: str
    id: str


class SearchHit(PartInfo, kw_only=True):
    id: str
    collection: str
    score: float
    similarity: float | None
    title: str | None
    metadata: dict[str, Any]
    relevance: float | UnsetType = UNSET
    weak: bool | UnsetType = UNSET
    rerank_score: float | UnsetType = UNSET
    heading: list[str] | UnsetType = UNSET
    highlights: list[tuple[int, int]] | UnsetType = UNSET
    context: str | UnsetType | None = UNSET
    copies: list[Copy] | UnsetType = UNSET
    similar: list[Copy] | UnsetType = UNSET
    explain: dict[str, float] | UnsetType = UNSET
    vector: list[float] | UnsetType = UNSET


class FacetValue(Struct):
    value: bool | int | float | str
    count: int


class Understood(Struct):
    kind: ReadingKind
    text: str
    value: Any


class SearchReply(Struct):
    results: list[SearchHit]
    plan: str
    timings: dict[str, float]
    vector: list[float] | UnsetType = UNSET
    left_out: bool | UnsetType = UNSET
    understood: list[Understood] | UnsetType = UNSET
    facets: dict[str, list[FacetValue]] | UnsetType = UNSET
    truncated: bool | UnsetType = UNSET
    sampled: bool | UnsetType = UNSET
    hint: str | UnsetType = UNSET


class BatchRequest(Strict):
    searches: Annotated[list[SearchRequest], Meta(min_length=1, max_length=100)]


class BatchReply(Struct):
    searches: list[SearchReply]


class SampleRequest(Strict):
    limit: Count | None = None
    filter: Filter = None
    modality: Modalities = None


class SampleReply(Struct):
    results: list[SearchHit]
