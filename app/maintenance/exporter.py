"""Writes a collection out, with its vectors and media."""

import base64
from collections.abc import Generator

import msgspec

from app.maintenance.export_format import (
    BASE64_BLOCK,
    FORMAT_VERSION,
    ExportedFile,
    ExportedItem,
    ExportedPart,
    Header,
)
from app.service import Service
from index.records import edits, folders, sources, watched_files
from index.records.types import Annotations
from index.storage import originals
from index.vectors import to_bytes


def export_lines(service: Service, name: str) -> Generator[bytes, None, None]:
    """Yields the export of one snapshot, in blocks. A missing media file is listed as missing, and the export continues."""
    stored = service.store.originals.path
    with service.store.originals.pinned(), service.store.view(name) as view:
        collection = view.collection
        held = originals.in_collection(view.db, collection.key)
        damaged = list(dict.fromkeys(item_id for item_id, sha256 in held if not stored(sha256).exists()))
        watched = [watched_files.id_of(folder.path) for folder in folders.every(view.db, name)]
        header = Header(
            FORMAT_VERSION,
            name,
            collection.item_count,
            collection.space,
            collection.settings,
            damaged,
            watched,
            [
                ExportedFile(each.id, each.sha256, each.missing_since, edits.load(view.db, each.key))
                for each in sources.every(view.db, name)
            ],
        )
        yield msgspec.json.encode(header) + b"\n"
        for key in view.matching_items(None).tolist():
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
