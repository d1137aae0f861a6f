"""Writes a collection out as NDJSON: a header, then one item a line with its parts, vectors and media."""

import base64
from collections.abc import Generator, Iterator
from typing import Any

import msgspec

from app.service import Service
from index.contract import Modality, id_of
from index.queue import work_queue
from index.records import edits, folders, outdated_files, sources
from index.records.edits import FileEdits
from index.records.snapshot import View
from index.records.types import Annotations, Origin, Settings, Space, Span, Stage, TextSource
from index.storage import originals
from index.vectors import Ints, to_bytes

FORMAT_VERSION = 3
# A multiple of both 3 and 4, so a block is whole base64 groups when encoding or decoding.
BASE64_BLOCK = 3 << 18


class ExportedFile(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    sha256: str | None = None
    missing_since: float | None = None
    edits: FileEdits = FileEdits()
    is_outdated: bool = False  # Whether its reader has improved since it was read.


class Header(msgspec.Struct, omit_defaults=True):
    crossfind_export: int
    name: str
    count: int
    space: Space
    settings: Settings
    missing: list[str] = []  # The ids of the items that lack a media file.
    folders: list[str] = []  # The watched folders. Their files' bytes are not in the export.
    files: list[ExportedFile] = []
    # Whether its files' headers were read for people, cameras and sidecars. If not, an import has them read again.
    has_facts: bool = False


class ExportedPart(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    modality: Modality
    vector: bytes | None = None
    text: str | None = None
    span: Span | None = None
    medium: int | None = None
    text_source: TextSource | None = None
    is_repeat: bool = False
    heading: tuple[str, ...] | None = None


class ExportedItem(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    digest: str
    metadata: dict[str, Any]
    origin: Origin = msgspec.field(name="source")
    parts: list[ExportedPart]  # Empty while the item is unread.
    title: str | None = None
    text: str | None = None
    file: str | None = None  # The id of the item's source, among the header's `files`.
    patch: dict[str, Any] | None = None  # Only in format 2: what the user changed in a table's row.
    missing: list[str] = []  # The hashes of the media files that the data folder had lost.
    annotations: Annotations | None = None
    media: dict[str, msgspec.Raw] = {}  # Base64 by hash. Raw, so that a large one is never copied.


def _files(view: View, keys: Ints) -> Iterator[ExportedFile]:
    """A key with a filter gets no edit that might belong to an item outside that filter."""
    reached = set(keys.tolist()) if view.reach else None
    for source in sources.every(view.db, view.collection.name):
        own = edits.load(view.db, source.key)
        if reached is not None:
            if reached.isdisjoint(items := sources.item_keys(view.db, source.key)):
                continue
            applied = tuple(edit for edit in own.edits if not edit.waiting_since)
            own = FileEdits(own.sent, applied) if reached.issuperset(items) else FileEdits()
        is_outdated = bool(outdated_files.state_of(view.db, source.key))
        yield ExportedFile(source.id, source.sha256, source.missing_since, own, is_outdated)


def export_lines(service: Service, name: str) -> Generator[bytes, None, None]:
    """Yields the export of one snapshot, in blocks. A missing media file is listed as missing, and the export continues."""
    stored = service.store.originals.path
    with service.store.originals.pinned(), service.view(name) as view:
        collection, keys = view.collection, view.matching_items(None)
        held = originals.in_collection(view.db, collection.key)
        damaged = list(dict.fromkeys(item_id for item_id, sha256 in held if not stored(sha256).exists()))
        header = Header(
            FORMAT_VERSION,
            name,
            len(keys),
            collection.space,
            collection.settings,
            list(filter(view.keys(damaged).__contains__, damaged)),
            [] if view.reach else [id_of(folder.path) for folder in folders.every(view.db, name)],
            list(_files(view, keys)),
            all(each.collection != collection.key for each in work_queue.queues(view.db, [Stage.FACTS])),
        )
        yield msgspec.json.encode(header) + b"\n"
        for key in keys.tolist():
            item = view.whole_item(key)
            hashes = sorted(originals.held_by(view.db, key)) if item.origin.media else []
            missing = [sha256 for sha256 in hashes if not stored(sha256).exists()]
            parts = [
                ExportedPart(
                    p.modality,
                    None if p.vector is None else to_bytes(p.vector),
                    p.text,
                    p.span,
                    p.medium,
                    p.text_source,
                    p.is_repeat,
                    p.heading,
                )
                for p in item.parts or ()
            ]
            line = msgspec.json.encode(
                ExportedItem(
                    item.id,
                    item.digest,
                    item.metadata,
                    item.origin,
                    parts,
                    item.title,
                    item.text,
                    item.source_id,
                    None,
                    missing,
                    None if item.annotations == Annotations() else item.annotations,
                )
            )
            if not (present := [sha256 for sha256 in hashes if sha256 not in missing]):
                yield line + b"\n"
                continue
            yield line[:-1] + b',"media":{'
            for number, sha256 in enumerate(present):
                yield b'%s"%s":"' % (b"," * bool(number), sha256.encode())
                with stored(sha256).open("rb") as file:
                    while block := file.read(BASE64_BLOCK):
                        yield base64.b64encode(block)
                yield b'"'
            yield b"}}\n"
