"""The wire format. A null is the same as leaving a field out, so every optional field may be None."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from app.models.embedder.options import Vocabulary
from index.contract import Modality
from index.records.types import ItemStatus, TextSource, TimedText

Count = Annotated[int, Meta(ge=1, le=2**31)]
PartNumber = Annotated[int, Meta(ge=0, le=2**31)]
Id = str | int
Media = (
    Annotated[
        str, Meta(description="Base64, a data URL, or a path on the server that --allow-local-files allows.")
    ]
    | list[str]
    | None
)
Vector = Annotated[list[float], Meta(description="Floats, or base64 of little-endian float32.")] | str | None
Modalities = Modality | Annotated[list[Modality], Meta(min_length=1)] | None
Filter = (
    Annotated[
        dict[str, Any], Meta(description='Conditions on metadata fields, such as {"year": {"$gte": 2020}}.')
    ]
    | None
)
_LANGUAGE = "^([A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,2})?$"


class Strict(Struct, forbid_unknown_fields=True):
    pass


class InputObject(Strict):
    """Gives one vector. <|image|>, <|audio|> and <|video|> in the text place the media."""

    text: str | None = None
    image: Media = None
    audio: Media = None
    video: Media = None
    content: list[dict[str, Any] | str] | str | None = None


class Message(Struct):
    role: str
    content: list[dict[str, Any] | str] | str


class EmbeddingsRequest(Struct):
    input: Annotated[
        Any,
        Meta(
            extra_json_schema={
                "description": "A string, an input object, token ids, a conversation, or a list of those.",
                "examples": ["a cat on a sofa", [{"text": "Our cat", "image": "data:image/jpeg;base64,..."}]],
            }
        ),
    ] = None
    messages: (
        Annotated[
            list[Any], Meta(description="In place of `input`: one conversation, which gives one vector.")
        ]
        | None
    ) = None
    model: str | None = None
    input_type: str | None = None
    prompt_name: str | None = None
    dimensions: Count | None = None
    encoding_format: Literal["float", "base64", "bytes", "bytes_only"] | None = None
    embed_dtype: Literal["float32", "float16", "bfloat16", "fp8_e4m3", "fp8_e5m2"] | None = None
    endianness: Literal["native", "big", "little"] | None = None
    image_tokens: Count | None = None
    truncate_prompt_tokens: int | None = None
    truncation_side: Literal["left", "right"] | None = None
    token_vocabulary: Vocabulary | None = None


class Embedding(Struct):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class Usage(Struct):
    prompt_tokens: int
    total_tokens: int


class EmbeddingsReply(Struct):
    object: Literal["list"]
    model: str
    data: list[Embedding]
    usage: Usage
    id: str
    created: int


class CollectionSettings(Strict):
    dimensions: list[Count] | None = None
    image_tokens: Count | None = None
    chunk_tokens: Annotated[int, Meta(ge=32, le=8192)] | None = None
    chunk_overlap_tokens: Annotated[int, Meta(ge=0, le=4096)] | None = None
    keep_originals: bool | None = None
    ocr: bool | None = None
    transcribe: bool | None = None
    language: (
        Annotated[
            str,
            Meta(
                pattern=_LANGUAGE,
                description='The language to expect in speech, as a code such as de. "" removes the setting.',
            ),
        ]
        | None
    ) = None


class IndexInfo(Struct):
    dimensions: int
    count: int
    bytes: int
    status: str


class PendingWork(Struct):
    """Items to read, and parts to embed or annotate."""

    read: int
    embed: int
    annotate: int
    eta_s: float | None
    paused: str | None


class CollectionInfo(Struct):
    name: str
    count: int
    parts: int
    modalities: dict[str, int]
    model: str
    revision: str
    dimensions: list[int]
    image_tokens: int | None
    chunk_tokens: int | None
    chunk_overlap_tokens: int | None
    keep_originals: bool
    ocr: bool
    transcribe: bool
    language: str | None
    indexes: list[IndexInfo]
    pending: PendingWork
    failed: int


class CollectionList(Struct):
    collections: list[CollectionInfo]


class NewFolder(Strict):
    path: Annotated[str, Meta(max_length=4096)]
    exclude: Annotated[list[Annotated[str, Meta(max_length=1024)]], Meta(max_length=1000)] | None = None


class MovedFolder(Strict):
    path: Annotated[str, Meta(max_length=4096)]


class ScanRequest(Strict):
    confirm_removals: bool | None = None


class FolderProblem(Struct):
    path: str
    message: str


class FolderInfo(Struct):
    id: str
    path: str
    exclude: list[str]
    status: Literal["scanning", "ready", "unavailable"]
    cause: str | None
    files: int
    unopened: int
    skipped: int
    failed: int
    held: int
    problems: list[FolderProblem]
    skips: list[FolderProblem]
    from_flag: bool


class FolderList(Struct):
    folders: list[FolderInfo]


class NewItem(Strict):
    id: Id | None = None
    title: str | None = None
    text: str | None = None
    image: Media = None
    audio: Media = None
    video: Media = None
    file: str | None = None
    upload: Annotated[
        str | None, Meta(description="In place of `file`: the id of a file that was sent in pieces.")
    ] = None
    filename: str | None = None
    vector: Vector = None
    metadata: dict[str, Any] | None = None
    segments: list[TimedText] | None = None
    text_field: str | None = None
    id_field: str | None = None
    keep_metadata_from: Id | None = None
    keep_metadata: bool | None = None
    from_folder: Annotated[
        bool,
        Meta(
            description="The file came from a folder, and was not chosen by name. If it holds secrets, only its name is stored."
        ),
    ] = False
    withheld: Annotated[
        Literal["private_key", "env_file", "credentials", "passwords"] | None,
        Meta(
            description="The kind of secret that the client found in the file. Only the file's name is stored."
        ),
    ] = None
    skipped: Annotated[
        Annotated[str, Meta(min_length=1, max_length=2000)] | None,
        Meta(description="Why the client could not read the file. Only the file's name is stored."),
    ] = None


class AddRequest(Strict):
    # Each is converted on its own, so that a bad one can be skipped.
    items: Annotated[
        list[Any], Meta(min_length=1, extra_json_schema={"items": {"$ref": "#/components/schemas/NewItem"}})
    ]
    on_error: Literal["fail", "skip"] | None = None


class FailedItem(Struct):
    index: int
    id: str | None
    message: str


class AddReply(Struct):
    ids: list[str]
    added: int
    updated: int
    unchanged: int
    failed: list[FailedItem] | UnsetType = UNSET
    duplicates: list[int] | UnsetType = UNSET


class PartInfo(Struct, kw_only=True):
    part: int
    modality: Modality
    text: str | None
    span: dict[str, int | float | str] | None
    text_source: TextSource | None = None
    box: list[float] | UnsetType = UNSET
    media_url: str | None = None
    media_type: str | None = None
    thumbnail_url: str | None = None


class Access(Struct):
    write: bool
    owner: bool
    locked: bool
    collections: list[str] | UnsetType = UNSET
    filter: dict[str, Any] | UnsetType = UNSET


class GetRequest(Strict):
    ids: list[Id] | None = None
    files: list[Id] | None = None
    filter: Filter = None
    limit: Count | None = None
    cursor: Annotated[str, Meta(pattern="^[0-9]{1,18}$")] | None = None
    parts: tuple[Annotated[int, Meta(ge=-(2**31), le=2**31)], PartNumber] | None = None
    page: (
        Annotated[Count, Meta(description="Give only the text and the parts of this page or slide.")] | None
    ) = None
    include_text: bool | None = None
    status: ItemStatus | None = None
    name: str | None = None
    order: Literal["oldest", "newest", "name"] | None = None


class MediumInfo(Struct):
    type: str
    size: int
    sha256: str
    media_url: str | None


class ItemInfo(Struct):
    id: str
    title: str | None
    text: str | None
    metadata: dict[str, Any]
    modality: Modality
    part_count: int
    media: list[MediumInfo]
    media_url: str | None
    thumbnail_url: str | None
    status: ItemStatus
    error: str | None
    version: str
    file: str | None
    annotation_error: str | UnsetType = UNSET
    segments: list[TimedText] | UnsetType = UNSET
    parts: list[PartInfo] | UnsetType = UNSET


class GetReply(Struct):
    items: list[ItemInfo]
    total: int
    next_cursor: str | None


class DeleteRequest(Strict):
    ids: list[Id] | None = None
    files: list[Id] | None = None
    filter: Filter = None


class DeleteReply(Struct):
    deleted: int


_Tags = Annotated[list[Annotated[str, Meta(min_length=1, max_length=200)]], Meta(max_length=100)] | None


class UpdateRequest(DeleteRequest):
    metadata: dict[str, Any] | None = None
    add_tags: _Tags = None
    remove_tags: _Tags = None
    date: str | UnsetType | None = UNSET


class UpdateReply(Struct):
    updated: int


class PatchRequest(Strict):
    metadata: dict[str, Any] | None = None
    title: str | None = None
    text: str | None = None
    page: Count | None = None
    segments: list[TimedText] | None = None
    date: str | UnsetType | None = UNSET


class ForgetReply(Struct):
    forgotten: int


class RetryReply(Struct):
    retried: int


class JobStarted(Struct):
    job: str
    duplicates: list[int] | UnsetType = UNSET


class JobInfo(Struct):
    id: str
    kind: str
    collection: str
    status: str
    created_at: str
    done: int
    total: int
    error: str | None
    failed: list[FailedItem]
    eta_s: float | None
    paused: str | None
    ids: list[str] | UnsetType = UNSET


class JobList(Struct):
    jobs: list[JobInfo]


class ErrorDetail(Struct):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(Struct):
    error: ErrorDetail
