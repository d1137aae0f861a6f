"""An export is NDJSON: a header, then one item a line with its parts, vectors and media."""

from typing import Any

import msgspec

from index.records.edits import FileEdits
from index.records.types import Annotations, Modality, Origin, Settings, Space, Span, TextSource

FORMAT_VERSION = 3
# A multiple of both 3 and 4, so a block is whole base64 groups when encoding or decoding.
BASE64_BLOCK = 3 << 18


class ExportedFile(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    sha256: str | None = None
    missing_since: float | None = None
    edits: FileEdits = FileEdits()


class Header(msgspec.Struct, omit_defaults=True):
    crossfind_export: int
    name: str
    count: int
    space: Space
    settings: Settings
    missing: list[str] = []  # The ids of the items that lack a media file.
    folders: list[str] = []  # The watched folders. Their files' bytes are not in the export.
    files: list[ExportedFile] = []


class ExportedPart(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    modality: Modality
    vector: bytes | None = None
    text: str | None = None
    span: Span | None = None
    medium: int | None = None
    text_source: TextSource | None = None
    is_repeat: bool = False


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
