"""Makes the unread items of what a client sent or a watcher found: one item, or one for each row and each member of a file."""

import hashlib
import math
import mimetypes
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec
from msgspec import structs

from app.ingest.unpacker import Unpacked, Unpacker, is_skipped
from app.media import formats, secret_files, text
from app.media.formats.archives import Bomb
from app.models.inference.content import Attachment, arranged
from app.runtime.blobs import Blob
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging
from app.runtime.validation import check_id, check_metadata
from index.contract import about_of
from index.errors import InvalidInput, TooLarge, Unsupported, located, naming
from index.records.inputs import CHARACTERS_PER_TOKEN, USUAL_TOKENS, Content
from index.records.types import Annotations, Corrections, Item, Medium, Metadata, Origin, Part, TimedText
from index.vectors import Floats, to_bytes

_UNKNOWN_TYPE = "application/octet-stream"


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
    skipped: str | None = None  # Why the file cannot be read, if only its name is to be stored.
    include_secrets: bool = False  # Whether the secrets among its members are read.
    chunking: tuple[int, int] | None = None  # A file's own passage size and overlap.
    # Tests whether an archive's member is stored already; see `Unpacker`.
    is_stored: Callable[[str, str, Metadata], bool] | None = None

    @property
    def is_name_only(self) -> bool:
        return bool(self.withheld or self.skipped)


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


def items_of(
    submitted: Submitted, staging: Staging, limits: Limits, *, keeps_members: bool = True
) -> Iterator[Item]:
    """Yields the unread items of a submission: a single item, or one for each row of a table and member of an archive."""
    _check_combination(submitted)
    if submitted.file is not None:
        with naming(submitted.filename):
            for item in _file_items(submitted, staging, limits, keeps_members=keeps_members):
                yield (
                    _with_chunking(item, submitted.chunking)
                    if submitted.chunking and item.origin.is_file
                    else item
                )
        return
    arranged(submitted.text, submitted.media)
    media, expected_parts = [], len(submitted.text or "") // (CHARACTERS_PER_TOKEN * USUAL_TOKENS["text"])
    for attachment in submitted.media:
        with located(attachment.param):
            staged = staging.add(attachment.blob)
            facts = formats.medium_facts(staged.path, attachment.field, limits)
        media.append(Medium(attachment.field, staged.sha256, facts.type, staged.size))
        expected_parts += facts.expected_parts
    check_segments(submitted.segments, media)
    vector = submitted.vector
    origin = Origin(tuple(media), segments=tuple(submitted.segments), given_vector=vector is not None)
    content = Content(submitted.title, submitted.text, origin, None if vector is None else to_bytes(vector))
    item = new_item(submitted.id, content, submitted.metadata, limits, expected_parts)
    if vector is not None:
        item.parts = [Part("text", vector, submitted.text)]
    yield item


def _with_chunking(item: Item, chunking: tuple[int, int]) -> Item:
    digest = hashlib.sha256(f"{item.digest}{chunking}".encode()).hexdigest()
    return replace(item, digest=digest, origin=msgspec.structs.replace(item.origin, chunking=chunking))


def _check_combination(submitted: Submitted) -> None:
    if submitted.file is not None:
        if submitted.text is not None or submitted.media or submitted.vector is not None:
            raise InvalidInput("A file is an item by itself: leave out text, media and vector.", "file")
        if not submitted.filename:
            raise InvalidInput("A file needs its filename.", "filename")
        if len(submitted.filename.encode()) > 4096:
            raise TooLarge("A filename may have at most 4,096 bytes.", "filename")
    elif submitted.filename or submitted.text_field or submitted.id_field:
        raise InvalidInput("filename, text_field and id_field go with a file.", "file")
    elif submitted.vector is not None and submitted.media:
        raise InvalidInput("A vector may come with text, but not with media.", "vector")
    elif submitted.text is None and not submitted.media and submitted.vector is None:
        raise InvalidInput("An item needs text, image, audio, video, file or vector.")


def _file_items(
    submitted: Submitted, staging: Staging, limits: Limits, *, keeps_members: bool
) -> Iterator[Item]:
    assert submitted.file is not None and submitted.filename
    if submitted.is_name_only:
        yield _name_only(submitted, submitted.withheld, (), limits)
        return
    with located("file"):
        staged = submitted.file if isinstance(submitted.file, StagedFile) else staging.add(submitted.file)
        facts = formats.file_facts(staged.path, submitted.filename, limits)
    unpacker = Unpacker(
        staging,
        limits,
        staged.size,
        keeps=keeps_members,
        include_secrets=submitted.include_secrets,
        is_stored=submitted.is_stored if formats.family(facts.type) == "archive" else None,
    )
    has_readable, fault = formats.family(facts.type) != "archive", None
    for file in unpacker.files(Unpacked((), {}, staged, facts), submitted.filename):
        for item in (
            _member_items(submitted, file, limits, keeps=keeps_members)
            if file.inside
            else _items(submitted, file, limits)
        ):
            has_readable |= not item.origin.name_only or bool(item.origin.withheld)
            fault = fault or item.origin.refusal
            yield item
    if not (has_readable or unpacker.has_left_out):
        raise (
            InvalidInput(fault) if fault else Unsupported("It holds no file of a kind that crossfind reads.")
        )


def items_of_member(
    outer: Submitted, stored: Item, file: StagedFile, staging: Staging, limits: Limits
) -> Iterator[Item]:
    """Yields the unread items of an archive's member that is stored as the item `stored`, with the bytes `file`."""
    # A message's number in its mailbox is the only fact that a member has from its archive.
    about = {"message": stored.about["message"]} if "message" in stored.about else {}
    member = Unpacked(stored.origin.inside, about, file)
    unpacker = Unpacker(staging, limits, file.size, keeps=True, include_secrets=outer.include_secrets)
    with suppress(InvalidInput):
        member = replace(member, facts=formats.file_facts(file.path, member.name, limits))
    for each in unpacker.files(member, member.name) if member.facts else ():
        yield from _member_items(outer, each, limits, keeps=True)


def as_refused(item: Item, cause: str | None, *, keeps: bool = False) -> Item:
    """Returns a member's item reduced to its name, with no content.

    With a `cause`, the item counts as failed. With `keeps`, its bytes stay stored, unless they include a secret.
    """
    media = item.origin.media if keeps and not item.origin.has_secret else ()
    # With an unknown type, nothing tries to decode the bytes again.
    media = tuple(structs.replace(medium, type=_UNKNOWN_TYPE) for medium in media)
    origin = Origin(media, item.origin.filename, inside=item.origin.inside, name_only=True, refusal=cause)
    title = Corrections(item.annotations.edits.title)
    return Item(
        item.id, "", title.title or None, None, item.metadata, origin, annotations=Annotations(edits=title)
    )


def _name_only(submitted: Submitted, secret: str | None, inside: tuple[str, ...], limits: Limits) -> Item:
    """Returns the item of a secret or skipped file. It holds none of the file's content, and no reference to its bytes."""
    name = _as_typed(submitted.filename)
    about = about_of(submitted.metadata) | {"name": name, "type": _type_by_name(name)}
    about |= (
        {"withheld": secret, "skipped": secret_files.reason(secret)}
        if secret
        else {"skipped": submitted.skipped}
    )
    origin = Origin(filename=name, inside=inside, name_only=True, withheld=secret)
    named = new_item(submitted.id, Content(origin=origin), submitted.metadata | {"_file": about}, limits)
    return Item(named.id, "", submitted.title, metadata=named.metadata, origin=origin)


def _type_by_name(name: str) -> str:
    return mimetypes.guess_type(f"a.{name.rpartition('.')[2]}")[0] or _UNKNOWN_TYPE


def _member_items(outer: Submitted, member: Unpacked, limits: Limits, *, keeps: bool) -> Iterator[Item]:
    place = "#".join(member.inside)
    about = about_of(outer.metadata) | member.about | {"archive": _as_typed(outer.filename), "member": place}
    submitted = Submitted(
        None if outer.id is None else f"{outer.id}#{place}",
        metadata=outer.metadata | {"_file": about},
        filename=member.name,
    )
    if member.withheld:
        yield _name_only(submitted, member.withheld, member.inside, limits)
        return
    try:
        if member.fault:
            raise member.fault
        assert member.staged and member.facts
        if member.facts.type == "text/plain":
            # Raises unless this really is text, since any file with no known signature is given that type.
            text.TextFile(member.staged.path, limits)
        for item in _items(submitted, member, limits):
            yield replace(item, origin=structs.replace(item.origin, inside=member.inside))
    except Bomb:
        raise
    except InvalidInput as error:
        skips = is_skipped(error, member.name, None)
        about |= {"name": member.name, "type": _type_by_name(member.name)}
        about |= {"skipped": error.message} if skips else {}
        content = Content(origin=Origin(filename=member.name, inside=member.inside))
        holder, cause = member.archive or member, f"{member.name}: {error.message}"
        if member.archive and not holder.has_secret:
            about |= {"download": "archive"}
        elif keeps and holder.has_secret:
            cause += " Its bytes were not kept, as they are packed together with a secret."
        named = new_item(submitted.id, content, outer.metadata | {"_file": about}, limits)
        if holder.staged:
            media = (Medium("file", holder.staged.sha256, _UNKNOWN_TYPE, holder.staged.size),)
            named.origin = structs.replace(named.origin, media=media, has_secret=holder.has_secret)
        yield as_refused(named, None if skips else cause, keeps=keeps)


def _as_typed(name: str | None) -> str:
    """Normalises a name to NFC, as a user would type it. macOS stores an accented letter as two characters."""
    return unicodedata.normalize("NFC", name or "")


def _items(submitted: Submitted, file: Unpacked, limits: Limits) -> Iterator[Item]:
    assert file.staged and file.facts
    facts, staged = file.facts, file.staged
    about = about_of(submitted.metadata) | {"name": submitted.filename, "type": facts.type}
    about |= {"taken_at": facts.taken_at} if facts.taken_at else {}
    # A member's own facts, such as a message's sender, override those of the message that contains it.
    more = facts.about if file.inside else {name: v for name, v in facts.about.items() if name not in about}
    more = more | {"name": _as_typed(submitted.filename)}
    if formats.family(facts.type) != "table":
        media = (Medium("file", staged.sha256, facts.type, staged.size),)
        check_segments(submitted.segments, media)
        content = Content(
            submitted.title, origin=Origin(media, submitted.filename, tuple(submitted.segments))
        )
        values = submitted.metadata | {"_file": about}
        item = new_item(submitted.id, content, values, limits, facts.expected_parts)
        item.origin = structs.replace(item.origin, has_secret=file.has_secret)
        yield _with_facts(item, more, limits)
        return
    table = formats.table(staged.path, facts.type, limits, submitted.text_field, submitted.id_field)
    for row in table:
        place = str(row.number) if row.sheet is None else f"{row.sheet}!{row.number}"
        row_id = row.id if row.id is not None or submitted.id is None else f"{submitted.id}#{place}"
        own = {"row": row.number, "rows": len(table)} | ({} if row.sheet is None else {"sheet": row.sheet})
        values = row.values | submitted.metadata | {"_file": about | own}
        with naming(f"row {place}"):
            item = new_item(row_id, Content(submitted.title, row.text), values, limits)
        item.text_column = row.text_column
        yield item if more == {"name": submitted.filename} else _with_facts(item, more, limits)


def _with_facts(item: Item, facts: Metadata, limits: Limits) -> Item:
    """Adds `facts` to the item's `_file` metadata, unless the result would exceed the metadata limits.

    They are added after the item is made, so that they do not affect its default id.
    """
    with suppress(InvalidInput):
        item.metadata = check_metadata(item.metadata | {"_file": item.about | facts}, limits)
    return item
