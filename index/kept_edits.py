"""The user's titles, tags and corrections of watched items that are out of the index: ignored, or withheld as secret."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
from msgspec import Struct

from index import annotations
from index.catalog import as_json
from index.files import File, id_of
from index.filters import metadata
from index.inputs import Content
from index.reading import read_items
from index.records import Annotations, Edits, Item, Metadata
from index.storage.database import Connection

_ITEMS_AT_ONCE = 256


class _Entry(Struct, frozen=True, omit_defaults=True):
    metadata: Metadata  # For a table's row, the user's patch.
    edits: Edits
    sha256: str | None  # Of the file.
    row: str | None = None  # A hash of a row's text.


def _row_hash(row: Item) -> str:
    """It is short, so that it tells rows apart but does not give away a password among the cells."""
    return hashlib.sha256((row.text or "").encode()).hexdigest()[:6]


def set_aside(db: Connection, file: File, keys: Sequence[int], *, corrections: bool) -> None:
    """Keeps the edits of these items of the file, which are about to be removed."""
    for first in range(0, len(keys), _ITEMS_AT_ONCE):
        for key, item in read_items(db, keys[first : first + _ITEMS_AT_ONCE], text=False).items():
            is_row = item.row_number is not None
            own = {name: value for name, value in item.metadata.items() if name != "_file"}
            own, edits = (
                (item.patch or {}, Edits(item.title)) if is_row else (own, annotations.read(db, key).edits)
            )
            edits = edits if corrections else Edits(edits.title)
            if own or edits != Edits():
                row = _row_hash(read_items(db, [key])[key]) if is_row else None
                values = file.folder, id_of(file.path), item.id, as_json(_Entry(own, edits, file.sha256, row))
                db.execute("INSERT OR REPLACE INTO kept_edits VALUES (?, ?, ?, ?)", values)


def remove(db: Connection, file: File, item_ids: Iterable[str]) -> None:
    rows = ((file.folder, id_of(file.path), item_id) for item_id in item_ids)
    db.executemany("DELETE FROM kept_edits WHERE (folder, file, item) = (?, ?, ?)", rows)


class KeptEdits:
    """Those of one file, to be given to its new items."""

    def __init__(self, db: Connection, file: File) -> None:
        sql = "SELECT item, edits FROM kept_edits WHERE (folder, file) = (?, ?)"
        rows = db.execute(sql, (file.folder, id_of(file.path)))
        self._entries = {item_id: msgspec.json.decode(entry, type=_Entry) for item_id, entry in rows}
        self._sha256 = file.sha256
        # Rows shift when a table is edited, so then they are known by their text.
        self._shifted = {
            entry.row: item_id
            for item_id, entry in self._entries.items()
            if entry.row and entry.sha256 != file.sha256
        }
        self.used: set[str] = set()  # To be removed when the items are stored.

    def restored(self, item: Item) -> Item:
        """For an unread item."""
        if not self._entries:
            return item
        if item.row_number is not None:
            return self._restored_row(item)
        if not (entry := self._entries.get(item.id)) or entry.row:
            return item
        self.used.add(item.id)
        item = replace(item, metadata=entry.metadata | item.metadata)
        if item.annotations.edits != Edits():
            return item
        # A document's corrected text would hide its new one.
        is_outdated = item.source.name_only or (item.modality == "text" and entry.sha256 != self._sha256)
        edits = Edits(entry.edits.title) if is_outdated else entry.edits
        title = edits.title or None if item.source.name_only else item.title
        return replace(item, title=title, annotations=Annotations(edits=edits))

    def _restored_row(self, row: Item) -> Item:
        same = self._entries.get(row.id)
        is_same = same and same.row and same.sha256 == self._sha256
        if not (item_id := row.id if is_same else self._shifted.pop(_row_hash(row), None)):
            return row
        self.used.add(item_id)
        patch, title = self._entries[item_id].metadata, self._entries[item_id].edits.title
        row = replace(row, title=title, digest=Content(title, row.text).digest()) if title else row
        return replace(row, metadata=metadata.merged(row.metadata, patch), patch=patch or None)
