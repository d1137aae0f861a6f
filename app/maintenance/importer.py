"""Imports an export. Parts that had no vector yet are queued for the worker; nothing else is embedded."""

import base64
import binascii
import mmap
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from app.maintenance.exporter import BASE64_BLOCK, FORMAT_VERSION, ExportedItem, ExportedPart, Header
from app.runtime.staging import Staging
from app.runtime.validation import check_id, check_metadata
from app.service import Service
from index.errors import Conflict, InvalidInput, TooLarge, located, shown
from index.filters import metadata
from index.queue import work_queue
from index.queue.work_queue import Requester
from index.records import catalog, edits, inputs, outdated_files, sources
from index.records.item_writer import ItemWriter, WriteOutcome
from index.records.outdated_files import Outdated
from index.records.types import BOX, Annotations, Item, Metadata, Part, box_of
from index.storage import format_2
from index.storage.originals import SHA256
from index.vectors import from_bytes

_ITEMS_AT_ONCE = 256
_TIME_SPAN_KEYS = ({"start_s", "end_s"},)
_IMAGE_SPAN_KEYS = ({"page"}, {"page", *BOX}, {"picture"}, {"picture", "slide"}, {"picture", "chapter"})
_TEXT_SPAN_KEYS = tuple({"start", "end", *unit} for unit in ([], ["slide"], ["chapter"], ["cell"]))
_SPAN_KEYS = {"text": (*_TEXT_SPAN_KEYS, *_IMAGE_SPAN_KEYS, *_TIME_SPAN_KEYS), "image": _IMAGE_SPAN_KEYS}
_MAPPED_BYTES = 8 << 20


def import_file(
    service: Service, name: str, path: Path, staging: Staging
) -> tuple[list[str], Counter[WriteOutcome]]:
    """Imports the whole export or, on any error, none of it. The file is read twice: first to check it, then to store it."""
    if not path.stat().st_size:
        raise InvalidInput("The import is empty. Send the output of GET /collections/{name}/export.")
    with path.open("rb") as file:
        # Not closed explicitly, since an exception in flight may hold a slice of the map. It is unmapped when the last slice
        # is freed.
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    header = _header(next(_lines(content, service), b""))
    ids: dict[str, None] = {}
    owners: set[str | None] = set()
    for item, _ in _items(content, header, service, staging):
        owners.add(item.source_id)
        if item.id in ids:
            raise InvalidInput(f"The id {shown(item.id)} is given twice.", f"items[{len(ids)}].id")
        ids[item.id] = None
    if len(ids) != header.count:
        raise InvalidInput(
            f"The header counts {header.count} items, but {len(ids)} follow. Was the export cut off?"
        )
    _check_files(header, owners, service)

    with service.store.change(staging.files) as change:
        collection = change.ensure(name, header.space, header.settings)
        if collection.item_count and not collection.settings.embeds_like(header.settings):
            raise Conflict(
                f"{name!r} embeds with other settings than the export. Import it elsewhere, or reindex."
            )
        if not collection.item_count:
            catalog.set_settings(change.db, collection, header.settings)
        writer = change.items(catalog.get(change.db, name))
        _store(writer, header, _items(content, header, service, None), owners)
    return list(ids), writer.outcomes


def _check_files(header: Header, owners: set[str | None], service: Service) -> None:
    if unlisted := owners - {None, *(file.id for file in header.files)}:
        raise InvalidInput(
            f"An item belongs to the file {shown(unlisted.pop())}, which the header does not list."
        )
    with located("files"):
        for file in header.files:
            if not SHA256.fullmatch(file.sha256 or "0" * 64):
                raise InvalidInput(f"{shown(file.sha256)} is not a SHA-256.")
            for edit in (file.edits.sent, *file.edits.edits):
                metadata.check_nesting(edit.metadata, service.limits.nesting)
                metadata.check_numbers(edit.metadata)


def _store(
    writer: ItemWriter, header: Header, items: Iterator[tuple[Item, Metadata | None]], owners: set[str | None]
) -> None:
    """A file in the export replaces the stored file of its id, with all of its items and edits."""
    db, name = writer.db, writer.view.collection.name
    keys: dict[str | None, int] = {}
    for file in header.files:
        stored = sources.find(db, name, file.id)
        if file.id in owners:
            keys[file.id] = sources.put_upload(db, name, file.id, file.sha256)
            edits.store(db, keys[file.id], file.edits)
            outdated_files.mark(db, [keys[file.id]], Outdated.DUE if file.is_outdated else Outdated.NO)
        # The export has only this file's edits. If the file is present in the collection, it keeps its own edits.
        elif not stored or stored.missing_since:
            edits.store(db, key := sources.put_upload(db, name, file.id, file.sha256), file.edits)
            keys[file.id] = key
    sources.mark_missing(db, [key for file_id, key in keys.items() if file_id not in owners])
    lost = {item for key in keys.values() for item in sources.item_keys(db, key)}
    imported, patches = list[int](), dict[int, Metadata]()
    while batch := list(islice(items, _ITEMS_AT_ONCE)):
        for item, _ in batch:
            item.source = keys.get(item.source_id)
            if not item.origin.given_vector or not item.is_embedded:
                inputs.hash_inputs(header.space, header.settings, item)
        written = writer.put([item for item, _ in batch], Requester(), unread_replaces=True)
        imported += [key for key, _ in written.values()]
        patches |= {written[item.id].key: patch for item, patch in batch if patch}
    writer.remove(list(lost.difference(imported)), replaced=True)
    if header.crossfind_export < 3:
        format_2.assign_sources(db, name, imported, patches)
    if not header.has_facts:
        work_queue.queue_facts(db, writer.view.collection.key, sources.items_of_files(db, imported))


def longest_line(service: Service) -> int:
    """Returns the longest line allowed in an import: the largest file that can be added, as base64, with room for its parts."""
    return service.limits.file_bytes * 3 // 2


def _lines(content: mmap.mmap, service: Service) -> Iterator[memoryview]:
    start = released = 3 if content[:3] == b"\xef\xbb\xbf" else 0
    while start < len(content):
        end = content.find(b"\n", start)
        end = len(content) if end < 0 else end
        if end - start > longest_line(service):
            raise TooLarge(f"A line has {end - start:,} bytes, {service.limits.over('file_bytes')}.")
        if end - start > 1:
            yield memoryview(content)[start:end]
        start = end + 1
        # Release the pages already read, which would otherwise count as this process's memory.
        if start - released > _MAPPED_BYTES:
            content.madvise(mmap.MADV_DONTNEED)
            released = start


def _header(line: bytes | memoryview) -> Header:
    try:
        version = msgspec.json.decode(line, type=dict[str, msgspec.Raw])["crossfind_export"]
        if (number := msgspec.json.decode(version, type=int)) > FORMAT_VERSION:
            raise InvalidInput(f"The export has format {number}, from a newer crossfind. Upgrade crossfind.")
        header = msgspec.json.decode(line, type=Header)
    except (ValueError, KeyError, RecursionError) as error:
        raise InvalidInput(
            "The first line is not the header of an export. To add rows of JSON Lines, upload them as a file."
        ) from error
    sizes, settings = header.space.dimensions, header.settings.changed({})
    sound = (
        sizes
        and list(sizes) == sorted(set(sizes))
        and sizes[0] > 0
        and set(settings.dimensions) <= set(sizes)
    )
    if not sound or (settings.chunk_tokens or 32) < 32:
        raise InvalidInput("The export's header has impossible dimensions or settings.")
    return header


def _items(
    content: mmap.mmap, header: Header, service: Service, staging: Staging | None
) -> Iterator[tuple[Item, Metadata | None]]:
    """Yields each item with its row patch, which only format 2 has. With `staging`, the media are unpacked too."""
    for number, text in enumerate(islice(_lines(content, service), 1, None)):
        with located(f"items[{number}]"):
            try:
                line = msgspec.json.decode(text, type=ExportedItem)
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"Line {number + 2} is not an exported item: {error}.") from error
            parts = [_part(part, header.space.width, len(line.origin.media)) for part in line.parts]
            has_content = line.text is not None or line.origin.media or line.origin.name_only
            if not parts and (header.crossfind_export == 1 or not has_content):
                raise InvalidInput("An item needs at least one part.", "parts")
            if staging:
                _unpack_media(line, staging)
                check_id(line.id, service.limits)
                check_metadata(line.metadata, service.limits)
                check_metadata(line.patch or {}, service.limits)
            # An item whose media file is missing is imported as if its original was not kept, and adding the file repairs it.
            # The same goes for an item from a watched folder, until that folder is watched on this server.
            kept = line.origin.kept and not line.missing
            origin = msgspec.structs.replace(
                line.origin, kept=kept, in_place=False, unopened=None, archive=None
            )
            item = Item(
                line.id,
                line.digest,
                line.title,
                line.text,
                line.metadata,
                origin,
                parts or None,
                annotations=line.annotations or Annotations(),
                source_id=line.file,
            )
            yield item, line.patch


def _part(exported: ExportedPart, width: int, media: int) -> Part:
    vector, span = from_bytes(exported.vector, width), exported.span
    if vector is None and exported.vector is not None:
        raise InvalidInput(f"A part's vector must have {width} values, and length 1.", "parts")
    span_keys = _SPAN_KEYS.get(exported.modality, _TIME_SPAN_KEYS)
    if exported.medium not in (None, *range(media)) or (span is not None and set(span) not in span_keys):
        raise InvalidInput("A part's span or medium is not one that crossfind writes.", "parts")
    if (box := box_of(span)) and not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
        raise InvalidInput("A figure lies outside its page.", "parts")
    return Part(
        exported.modality,
        vector,
        exported.text,
        span,
        exported.medium,
        None,
        exported.text_source,
        exported.is_repeat,
        exported.heading,
    )


def _unpack_media(line: ExportedItem, staging: Staging) -> None:
    for sha256 in (medium.sha256 for medium in line.origin.media):
        if not SHA256.fullmatch(sha256):
            raise InvalidInput(f"{shown(sha256)} is not a SHA-256.", "source")
        is_expected = sha256 in line.media or (line.origin.kept and sha256 not in line.missing)
        if is_expected and sha256 not in staging.files:
            encoded = memoryview(line.media.get(sha256, b'""'))[1:-1]
            starts = range(0, len(encoded), BASE64_BLOCK)
            try:
                whole = (
                    staging.add_blocks(
                        base64.b64decode(encoded[at : at + BASE64_BLOCK]) for at in starts
                    ).sha256
                    == sha256
                )
            except binascii.Error:
                whole = False
            if not whole:
                raise InvalidInput(f"The bytes of {sha256} are missing, or do not match that hash.", "media")
