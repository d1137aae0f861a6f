"""Takes an export back in. What had no vector yet is queued; nothing else is embedded."""

import base64
import binascii
import mmap
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from app.service import Service
from app.staging import Staging
from app.upkeep.export_format import BASE64_BLOCK, FORMAT_VERSION, ExportedItem, ExportedPart, Header
from app.validation import check_id, check_metadata
from index import catalog, inputs
from index.errors import Conflict, InvalidInput, TooLarge, located, shown
from index.records import BOX, Annotations, Item, Part, box_of
from index.storage.originals import SHA256
from index.vectors import from_bytes
from index.writing import Outcome

_ITEMS_AT_ONCE = 256
_TIME_SPAN_KEYS = ({"start_s", "end_s"},)
_PAGE_SPAN_KEYS = ({"page"}, {"page", *BOX})
_TEXT_SPAN_KEYS = tuple({"start", "end", *unit} for unit in ([], ["slide"], ["chapter"], ["cell"]))
_SPAN_KEYS = {"text": (*_TEXT_SPAN_KEYS, *_PAGE_SPAN_KEYS, *_TIME_SPAN_KEYS), "image": _PAGE_SPAN_KEYS}
_MAPPED_BYTES = 8 << 20


def import_file(
    service: Service, name: str, path: Path, staging: Staging
) -> tuple[list[str], Counter[Outcome]]:
    """All or nothing. The file is read twice: to check it, and to store it."""
    if not path.stat().st_size:
        raise InvalidInput("The import is empty. Send the output of GET /collections/{name}/export.")
    with path.open("rb") as file:
        # Unmapped when the last slice of it goes, which an exception in flight may hold.
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    header = _header(next(_lines(content, service), b""))
    ids: dict[str, None] = {}
    for item in _items(content, header, service, staging):
        if item.id in ids:
            raise InvalidInput(f"The id {shown(item.id)} is given twice.", f"items[{len(ids)}].id")
        ids[item.id] = None
    if len(ids) != header.count:
        raise InvalidInput(
            f"The header counts {header.count} items, but {len(ids)} follow. Was the export cut off?"
        )

    with service.store.change(staging.files) as change:
        collection = change.ensure(name, header.space, header.settings)
        if collection.item_count and not collection.settings.embeds_like(header.settings):
            raise Conflict(
                f"{name!r} embeds with other settings than the export. Import it elsewhere, or reindex."
            )
        if not collection.item_count:
            catalog.set_settings(change.db, collection, header.settings)
        writer, items = change.items(catalog.get(change.db, name)), _items(content, header, service, None)
        while batch := list(islice(items, _ITEMS_AT_ONCE)):
            for item in batch:
                if not item.source.given_vector or not item.is_embedded:
                    inputs.hash_inputs(header.space, header.settings, item)
            writer.put(batch, job=0, unread_replaces=True)
    return list(ids), writer.outcomes


def longest_line(service: Service) -> int:
    """The largest file that can be added, as base64, with room for its parts."""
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
        if start - released > _MAPPED_BYTES:  # Pages once read would count as this process's memory.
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
    sizes, settings = header.space.dimensions, header.settings
    sound = (
        sizes
        and list(sizes) == sorted(set(sizes))
        and sizes[0] > 0
        and set(settings.dimensions) <= set(sizes)
    )
    if not sound or (settings.chunk_tokens or 32) < 32:
        raise InvalidInput("The export's header has impossible dimensions or settings.")
    return header


def _items(content: mmap.mmap, header: Header, service: Service, staging: Staging | None) -> Iterator[Item]:
    """With `staging`, the media are unpacked too."""
    for number, text in enumerate(islice(_lines(content, service), 1, None)):
        with located(f"items[{number}]"):
            try:
                line = msgspec.json.decode(text, type=ExportedItem)
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"Line {number + 2} is not an exported item: {error}.") from error
            parts = [_part(part, header.space.width, len(line.source.media)) for part in line.parts]
            has_content = line.text is not None or line.source.media or line.source.name_only
            if not parts and (header.crossfind_export == 1 or not has_content):
                raise InvalidInput("An item needs at least one part.", "parts")
            if staging:
                _unpack_media(line, staging)
                check_id(line.id, service.limits)
                check_metadata(line.metadata, service.limits)
                check_metadata(line.patch or {}, service.limits)
            # Without its file it is like an item whose original was not kept, and adding the file mends it.
            # So is one from a watched folder, until that is watched here.
            kept = line.source.kept and not line.missing
            source = msgspec.structs.replace(
                line.source, kept=kept, in_place=False, unopened=None, archive=None
            )
            yield Item(
                line.id,
                line.digest,
                line.title,
                line.text,
                line.metadata,
                source,
                parts or None,
                patch=line.patch,
                annotations=line.annotations or Annotations(),
            )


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
    )


def _unpack_media(line: ExportedItem, staging: Staging) -> None:
    for sha256 in (medium.sha256 for medium in line.source.media):
        if not SHA256.fullmatch(sha256):
            raise InvalidInput(f"{shown(sha256)} is not a SHA-256.", "source")
        is_expected = sha256 in line.media or (line.source.kept and sha256 not in line.missing)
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
