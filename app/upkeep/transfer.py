"""Export and import, as NDJSON: a header, then one item a line with its parts, vectors and media."""

import base64
import binascii
import mmap
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from app.ingest.adding import Added
from app.ingest.drafts import check_id, check_metadata
from app.service import Service
from app.staging import Staging
from index import catalog
from index.errors import Conflict, InvalidInput, TooLarge, located, shown
from index.records import Item, Modality, Part, Settings, Source, Space, Span
from index.storage.originals import SHA256

FORMAT_VERSION = 1
_BLOCK = 3 << 18  # Whole base64 groups, whether it counts bytes or characters.
_ITEMS_AT_ONCE = 256
_SPAN_KEYS = ({"start", "end"}, {"page"}, {"start_s", "end_s"})


class _Header(msgspec.Struct):
    crossfind_export: int
    name: str
    count: int
    space: Space
    settings: Settings


class _Part(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    modality: Modality
    vector: bytes
    text: str | None = None
    span: Span | None = None
    medium: int | None = None


class _Line(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    digest: str
    metadata: dict[str, Any]
    source: Source
    parts: list[_Part]
    title: str | None = None
    text: str | None = None
    media: dict[str, msgspec.Raw] = {}  # Base64 by hash. Raw, so that a large one is never copied.


def export_lines(service: Service, name: str) -> Generator[bytes, None, None]:
    """One snapshot, in blocks. The first is the header."""
    with service.store.originals.pinned(), service.store.view(name) as view:
        collection = view.collection
        yield (
            msgspec.json.encode(
                _Header(FORMAT_VERSION, name, collection.item_count, collection.space, collection.settings)
            )
            + b"\n"
        )
        for item in view.whole_items(view.matching_items(None).tolist()):
            parts = [
                _Part(p.modality, p.vector.tobytes(), p.text, p.span, p.medium) for p in item.parts or ()
            ]
            line = msgspec.json.encode(
                _Line(item.id, item.digest, item.metadata, item.source, parts, item.title, item.text)
            )
            if not item.source.media or not item.source.kept:
                yield line + b"\n"
                continue
            yield line[:-1] + b',"media":{'
            for number, sha256 in enumerate(dict.fromkeys(medium.sha256 for medium in item.source.media)):
                yield b'%s"%s":"' % (b"," * bool(number), sha256.encode())
                with service.locate(sha256).open("rb") as file:
                    while block := file.read(_BLOCK):
                        yield base64.b64encode(block)
                yield b'"'
            yield b"}}\n"


def import_file(service: Service, name: str, path: Path, staging: Staging) -> Added:
    """All or nothing, with no embedding. The file is read twice: to check it, and to store it."""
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
        edit, items = change.edit(collection), _items(content, header, service, None)
        while batch := list(islice(items, _ITEMS_AT_ONCE)):
            edit.put(batch)
        change.supersede_jobs(name, list(ids))
    return Added(list(ids), edit.outcomes, [])


def _lines(content: mmap.mmap, service: Service) -> Iterator[memoryview]:
    start = 3 if content[:3] == b"\xef\xbb\xbf" else 0
    while start < len(content):
        end = content.find(b"\n", start)
        end = len(content) if end < 0 else end
        if end - start > longest_line(service):
            raise TooLarge(f"A line has {end - start:,} bytes, {service.limits.over('file_bytes')}.")
        if end - start > 1:
            yield memoryview(content)[start:end]
        start = end + 1


def longest_line(service: Service) -> int:
    """The largest file that can be added, as base64, with room for its parts."""
    return service.limits.file_bytes * 3 // 2


def _header(line: bytes | memoryview) -> _Header:
    try:
        version = msgspec.json.decode(line, type=dict[str, msgspec.Raw])["crossfind_export"]
        if (number := msgspec.json.decode(version, type=int)) > FORMAT_VERSION:
            raise InvalidInput(f"The export has format {number}, from a newer crossfind. Upgrade crossfind.")
        header = msgspec.json.decode(line, type=_Header)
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


def _items(content: mmap.mmap, header: _Header, service: Service, staging: Staging | None) -> Iterator[Item]:
    """With `staging`, the media are unpacked too."""
    for number, text in enumerate(islice(_lines(content, service), 1, None)):
        with located(f"items[{number}]"):
            try:
                line = msgspec.json.decode(text, type=_Line)
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"Line {number + 2} is not an exported item: {error}.") from error
            parts = [_part(part, header.space.width, len(line.source.media)) for part in line.parts]
            if not parts:
                raise InvalidInput("An item needs at least one part.", "parts")
            if staging:
                _unpack_media(line, staging)
            values = check_metadata(line.metadata, service.limits)
            yield Item(
                check_id(line.id, service.limits),
                line.digest,
                line.title,
                line.text,
                values,
                line.source,
                parts,
            )


def _part(given: _Part, width: int, media: int) -> Part:
    vector = np.frombuffer(given.vector, "<f4") if len(given.vector) == 4 * width else np.zeros(1, np.float32)
    with np.errstate(all="ignore"):
        if not abs(np.linalg.norm(vector) - 1) < 1e-3:
            raise InvalidInput(f"A part's vector must have {width} values, and length 1.", "parts")
    span = given.span
    if given.medium not in (None, *range(media)) or (span is not None and set(span) not in _SPAN_KEYS):
        raise InvalidInput("A part's span or medium is not one that crossfind writes.", "parts")
    return Part(given.modality, vector, given.text, span, given.medium)


def _unpack_media(line: _Line, staging: Staging) -> None:
    for medium in line.source.media:
        if not SHA256.fullmatch(medium.sha256):
            raise InvalidInput(f"{shown(medium.sha256)} is not a SHA-256.", "source")
        if line.source.kept and medium.sha256 not in staging.files:
            encoded = memoryview(line.media.get(medium.sha256, b'""'))[1:-1]
            blocks = (base64.b64decode(encoded[at : at + _BLOCK]) for at in range(0, len(encoded), _BLOCK))
            try:
                whole = staging.add_blocks(blocks).sha256 == medium.sha256
            except binascii.Error:
                whole = False
            if not whole:
                raise InvalidInput(
                    f"The bytes of {medium.sha256} are missing, or do not match that hash.", "media"
                )
