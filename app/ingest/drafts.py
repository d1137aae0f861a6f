"""An item that has been checked, and is ready to be embedded."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from app.inference.content import Attachment, arranged
from app.limits import Limits
from app.media import formats, kinds
from app.staging import StagedFile, Staging
from index.errors import InvalidInput, TooLarge, located, shown
from index.filters import metadata
from index.records import Item, Medium, Metadata, Source, TimedText
from index.vectors import Floats


class Body(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that decides an item's vectors. A job stores it, so its field names are part of the format."""

    title: str | None = None
    text: str | None = None
    source: Source = Source()
    vector: bytes | None = None

    def digest(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self)).hexdigest()


@dataclass(frozen=True)
class Draft:
    id: str
    body: Body
    metadata: Metadata
    index: int = 0  # In the request.
    digest: str = ""

    @classmethod
    def of_stored(cls, item: Item) -> "Draft":
        from_file = any(medium.field == "file" for medium in item.source.media)
        body = Body(item.title, None if from_file else item.text, item.source)
        return cls(item.id, body, item.metadata, digest=item.digest)


@dataclass(frozen=True)
class Submitted:
    """An item as the client gave it."""

    id: str | None = None
    title: str | None = None
    text: str | None = None
    metadata: Metadata = field(default_factory=dict)
    media: Sequence[Attachment] = ()
    file: kinds.Blob | StagedFile | None = None
    filename: str | None = None
    vector: Floats | None = None
    segments: Sequence[TimedText] = ()
    text_field: str | None = None
    id_field: str | None = None


@contextmanager
def naming(filename: str | None) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        if filename:
            error.message = f"{filename}: {error.message}"
        raise


def check_id(item_id: str, limits: Limits) -> str:
    if (size := len(item_id.encode())) > limits.id_bytes:
        raise InvalidInput(f"The id has {size} bytes, {limits.over('id_bytes')}.", "id")
    return item_id


def check_metadata(values: Metadata, limits: Limits) -> Metadata:
    with located("metadata"):
        metadata.check_nesting(values, limits.nesting)
        if (size := len(msgspec.json.encode(values))) > limits.metadata_bytes:
            raise InvalidInput(f"The metadata has {size} bytes, {limits.over('metadata_bytes')}.")
        metadata.rows(values)
    return values


def drafts_of(given: Submitted, index: int, staging: Staging, limits: Limits) -> list[Draft]:
    """One draft, or one for each row of a table."""
    _check_combination(given)
    if given.file is not None:
        with naming(given.filename):
            return [
                _draft(item_id, body, values, index, limits)
                for item_id, body, values in _file(given, staging, limits)
            ]
    arranged(given.text, given.media)
    media = []
    for attachment in given.media:
        with located(attachment.param):
            staged = staging.add(attachment.blob)
            media_type = formats.medium_facts(staged.path, attachment.field, limits).type
        media.append(Medium(attachment.field, staged.sha256, media_type, staged.size))
    _check_segments(given.segments, media)
    vector = None if given.vector is None else given.vector.astype("<f4", copy=False).tobytes()
    source = Source(tuple(media), segments=tuple(given.segments), given_vector=vector is not None)
    return [_draft(given.id, Body(given.title, given.text, source, vector), given.metadata, index, limits)]


def _draft(item_id: str | None, body: Body, values: Metadata, index: int, limits: Limits) -> Draft:
    check_metadata(values, limits)
    digest = body.digest()
    if item_id is None:
        item_id = hashlib.sha256(digest.encode() + msgspec.json.encode(values, order="sorted")).hexdigest()
    return Draft(check_id(item_id, limits), body, values, index, digest)


def _check_combination(given: Submitted) -> None:
    if given.file is not None:
        if given.text is not None or given.media or given.vector is not None:
            raise InvalidInput("A file is an item by itself: leave out text, media and vector.", "file")
        if not given.filename:
            raise InvalidInput("A file needs its filename.", "filename")
        if len(given.filename.encode()) > 4096:
            raise TooLarge("A filename may have 4,096 bytes.", "filename")
    elif given.filename or given.text_field or given.id_field:
        raise InvalidInput("filename, text_field and id_field go with a file.", "file")
    elif given.vector is not None and given.media:
        raise InvalidInput("A vector may come with text, but not with media.", "vector")
    elif given.text is None and not given.media and given.vector is None:
        raise InvalidInput("An item needs text, image, audio, video, file or vector.")


def _check_segments(segments: Sequence[TimedText], media: Sequence[Medium]) -> None:
    if segments and sum(medium.type.startswith(("audio/", "video/")) for medium in media) != 1:
        raise InvalidInput("segments go with exactly one recording or video.", "segments")
    for number, segment in enumerate(segments):
        if not 0 <= segment.start_s <= segment.end_s < math.inf:
            raise InvalidInput("A segment needs 0 <= start_s <= end_s.", f"segments[{number}]")


def _file(given: Submitted, staging: Staging, limits: Limits) -> Iterator[tuple[str | None, Body, Metadata]]:
    assert given.file is not None and given.filename
    with located("file"):
        staged = given.file if isinstance(given.file, StagedFile) else staging.add(given.file)
        facts = _file_facts(staged, given.filename, limits)
    if isinstance(clients_facts := given.metadata.get("_file"), dict):
        facts = clients_facts | facts
    if formats.is_table(facts["type"]):
        rows = formats.table(staged.path, facts["type"], limits, given.text_field, given.id_field)
        for row in rows:
            row_id = row.id if row.id is not None or given.id is None else f"{given.id}#{row.number}"
            values = row.values | given.metadata | {"_file": facts | {"row": row.number, "rows": len(rows)}}
            with naming(f"row {row.number}"):
                check_metadata(values, limits)
            yield row_id, Body(given.title, row.text), values
        return
    media = (Medium("file", staged.sha256, facts["type"], staged.size),)
    _check_segments(given.segments, media)
    body = Body(given.title, source=Source(media, given.filename, tuple(given.segments)))
    yield given.id, body, given.metadata | {"_file": facts}


def _file_facts(staged: StagedFile, filename: str, limits: Limits) -> Metadata:
    facts = formats.file_facts(staged.path, filename, limits)
    media_type, taken_at = facts.type, facts.taken_at
    return {"name": filename, "type": media_type} | ({"taken_at": taken_at} if taken_at else {})


def without_repeats(drafts: Sequence[Draft], named: set[int]) -> list[Draft]:
    """An id that a client gave twice is a fault. Equal items with no id are simply one item."""
    first: dict[str, Draft] = {}
    for draft in drafts:
        earlier = first.setdefault(draft.id, draft)
        if earlier is not draft and {earlier.index, draft.index} & named:
            message = f"The id {shown(draft.id)} is given twice, by items {earlier.index} and {draft.index}."
            raise InvalidInput(message, f"items[{draft.index}].id")
    return list(first.values())
