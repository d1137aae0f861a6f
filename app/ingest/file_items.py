"""Makes the unread items of a file: one, or one for each row and each member."""

import mimetypes
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from app.ingest.submitted import Submitted, check_segments, new_item
from app.ingest.unpacker import Unpacked, Unpacker, is_skipped
from app.media import formats, secret_files, text
from app.media.formats.archives import Bomb
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging
from app.runtime.validation import check_metadata
from index.errors import InvalidInput, Unsupported, located, naming
from index.records.inputs import Content
from index.records.types import Annotations, Corrections, Item, Medium, Metadata, Origin, about_of

_UNKNOWN_TYPE = "application/octet-stream"


def file_items(
    submitted: Submitted, staging: Staging, limits: Limits, *, keeps_members: bool
) -> Iterator[Item]:
    assert submitted.file is not None and submitted.filename
    if submitted.withheld:
        yield _withheld(submitted, submitted.withheld, (), limits)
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


def _withheld(submitted: Submitted, kind: str, inside: tuple[str, ...], limits: Limits) -> Item:
    """Returns the name-only item of a secret file. It holds none of the file's content, and no reference to its bytes."""
    name = _as_typed(submitted.filename)
    about = about_of(submitted.metadata) | {"name": name, "type": _type_by_name(name)}
    about |= {"withheld": kind, "skipped": secret_files.reason(kind)}
    origin = Origin(filename=name, inside=inside, name_only=True, withheld=kind)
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
        yield _withheld(submitted, member.withheld, member.inside, limits)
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
