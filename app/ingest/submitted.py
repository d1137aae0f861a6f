"""What a client sends for one item, and the item that it becomes."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from app.models.inference.content import Attachment
from app.runtime.blobs import Blob
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile
from app.runtime.validation import check_id, check_metadata
from index.errors import InvalidInput
from index.records.inputs import Content
from index.records.types import Item, Medium, Metadata, TimedText
from index.vectors import Floats


@dataclass(frozen=True)
class Submitted:
    """An item as the client sent it."""

    id: str | None = None
    title: str | None = None
    text: str | None = None
    metadata: Metadata = field(default_factory=dict)
    media: Sequence[Attachment] = ()
    file: Blob | StagedFile | None = None
    filename: str | None = None
    vector: Floats | None = None
    segments: Sequence[TimedText] = ()
    text_field: str | None = None
    id_field: str | None = None
    keep_metadata_from: str | None = None
    keep_metadata: bool = True  # Whether a file keeps the edits that are stored under its id.
    withheld: str | None = None  # The kind of secret that the file is, if it is not to be read.
    include_secrets: bool = False  # Whether the secrets among its members are read.
    # Tests whether an archive's member is stored already; see `Unpacker`.
    is_stored: Callable[[str, str, Metadata], bool] | None = None


def new_item(
    item_id: str | None, content: Content, values: Metadata, limits: Limits, expected_parts: int = 1
) -> Item:
    check_metadata(values, limits)
    digest = content.digest()
    if item_id is None:
        item_id = hashlib.sha256(digest.encode() + msgspec.json.encode(values, order="sorted")).hexdigest()
    check_id(item_id, limits)
    return Item(
        item_id, digest, content.title, content.text, values, content.origin, part_count=expected_parts
    )


def check_segments(segments: Sequence[TimedText], media: Sequence[Medium]) -> None:
    if segments and sum(medium.modality in ("audio", "video") for medium in media) != 1:
        raise InvalidInput("segments go with exactly one recording or video.", "segments")
    for number, segment in enumerate(segments):
        if not 0 <= segment.start_s <= segment.end_s < math.inf:
            raise InvalidInput("A segment needs 0 <= start_s <= end_s.", f"segments[{number}]")
