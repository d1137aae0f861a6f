"""The request and reply schemas."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from app.api.schemas import Strict
from index.errors import InvalidInput
from index.vector_stores.stores import Status

_Name = Annotated[str, Meta(min_length=1, max_length=64)]
_Text = Annotated[str, Meta(max_length=512)]
Attributes = Annotated[dict[_Name, _Text | int | float | bool], Meta(max_length=16)]
Labels = Annotated[dict[_Name, _Text], Meta(max_length=16)]
FileIds = Annotated[list[str], Meta(max_length=2000)]


class StaticSizes(Strict):
    max_chunk_size_tokens: Annotated[int, Meta(ge=100, le=4096)]
    chunk_overlap_tokens: Annotated[int, Meta(ge=0)]


class Chunking(Strict, omit_defaults=True):
    type: Literal["auto", "static"]
    static: StaticSizes | None = None


def sizes_of(strategy: Chunking | None) -> tuple[int, int] | None:
    """Returns a static strategy's passage size and overlap."""
    if strategy and (strategy.type == "static") != bool(strategy.static):
        raise InvalidInput(
            'A chunking_strategy of the type "static" needs its sizes in `static`. For any other type, leave `static` out.',
            "chunking_strategy",
        )
    if not (strategy and (sizes := strategy.static)):
        return None
    if 2 * sizes.chunk_overlap_tokens > sizes.max_chunk_size_tokens:
        raise InvalidInput(
            "In a chunking_strategy, the overlap may be at most half of max_chunk_size_tokens.",
            "chunking_strategy",
        )
    return sizes.max_chunk_size_tokens, sizes.chunk_overlap_tokens


class StoreExpiry(Strict):
    anchor: Literal["last_active_at"]
    days: Annotated[int, Meta(ge=1, le=365)]


class NewStore(Strict):
    name: Annotated[str, Meta(max_length=256)] | None = None
    description: _Text | None = None
    metadata: Labels | None = None
    file_ids: FileIds | None = None
    chunking_strategy: Chunking | None = None
    expires_after: StoreExpiry | None = None


class StoreChanges(Strict):
    name: Annotated[str, Meta(max_length=256)] | None = None
    metadata: Labels | UnsetType | None = UNSET
    expires_after: StoreExpiry | UnsetType | None = UNSET


class NewStoreFile(Strict):
    file_id: str
    attributes: Attributes | None = None
    chunking_strategy: Chunking | None = None


class StoreFileChanges(Strict):
    attributes: Attributes | None


class NewBatch(Strict):
    file_ids: FileIds | None = None
    files: Annotated[list[NewStoreFile], Meta(max_length=2000)] | None = None
    attributes: Attributes | None = None
    chunking_strategy: Chunking | None = None


class RankingOptions(Strict):
    ranker: Literal["none", "auto", "default-2024-11-15"] | None = None
    score_threshold: Annotated[float, Meta(ge=0, le=1)] | None = None


class StoreSearch(Strict):
    query: str | Annotated[list[str], Meta(min_length=1, max_length=10)]
    filters: dict[str, Any] | None = None
    max_num_results: Annotated[int, Meta(ge=1, le=50)] | None = None
    ranking_options: RankingOptions | None = None
    rewrite_query: bool | None = None


class FileObject(Struct):
    id: str
    filename: str
    purpose: str
    bytes: int
    created_at: int
    expires_at: int | None
    status: str = "processed"
    object: str = "file"


class FileCounts(Struct):
    in_progress: int
    completed: int
    failed: int
    cancelled: int
    total: int


class StoreObject(Struct):
    id: str
    name: str
    description: str | None
    metadata: dict[str, str]
    status: str
    file_counts: FileCounts
    usage_bytes: int
    created_at: int
    last_active_at: int | None
    expires_after: StoreExpiry | None
    expires_at: int | None
    object: str = "vector_store"


class LastError(Struct):
    code: str
    message: str


class StoreFileObject(Struct):
    id: str
    vector_store_id: str
    status: Status
    last_error: LastError | None
    attributes: dict[str, Any]
    usage_bytes: int
    created_at: int
    chunking_strategy: dict[str, Any]
    object: str = "vector_store.file"


class BatchObject(Struct):
    id: str
    vector_store_id: str
    status: str
    file_counts: FileCounts
    created_at: int
    object: str = "vector_store.files_batch"


class Deleted(Struct):
    id: str
    object: str
    deleted: bool = True


class Listed(Struct):
    data: list[Any]
    first_id: str | None
    last_id: str | None
    has_more: bool
    object: str = "list"


class TextContent(Struct):
    text: str
    type: str = "text"


class StoreHit(Struct):
    file_id: str
    filename: str
    score: float
    attributes: dict[str, Any]
    content: list[TextContent]


class StoreHits(Struct):
    search_query: list[str]
    data: list[StoreHit]
    has_more: bool = False
    next_page: str | None = None
    object: str = "vector_store.search_results.page"


class ContentPage(Struct):
    data: list[TextContent]
    has_more: bool = False
    next_page: str | None = None
    object: str = "vector_store.file_content.page"
