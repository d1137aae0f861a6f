"""The user's titles, tags and corrections of a file. They are the only data that cannot be made again.

Items display the edits, but items are recreated from each version of a file. So the edits are stored on the source.
"""

import time
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import msgspec
from msgspec import Struct, structs

from index.errors import InvalidInput
from index.filters import metadata
from index.records import row_keys, sources
from index.records.catalog import as_json
from index.records.inputs import Content
from index.records.row_keys import RowKey
from index.records.snapshot import read_items
from index.records.types import Annotations, Corrections, Item, Metadata
from index.storage.database import LISTED, Connection, insert, listed, scalar

_ITEMS_AT_ONCE = 1000


class Edit(Struct, frozen=True, omit_defaults=True):
    """What the user has changed in a file, or in one of its members or rows."""

    member: tuple[str, ...] = ()  # As in `Origin.inside`.
    row: RowKey | None = None
    title: str | None = None  # "" removes the title.
    metadata: Metadata = {}  # A JSON merge patch, so a null removes a field.
    corrections: dict[str, Corrections] = {}  # Keyed by the hash of the content that was corrected.
    waiting_since: float | None = None  # Set while the edit applies to no stored item.
    # Fields of a migrated row that may have come from the user or from the table. The columns of the table's next version
    # decide which.
    unsure: Metadata = {}

    @property
    def place(self) -> str:
        return _place(self.member, *((self.row.sheet, self.row.number) if self.row else (None, None)))

    @property
    def is_empty(self) -> bool:
        return self.title is None and not (self.metadata or self.corrections or self.unsure)

    def over(self, earlier: "Edit") -> "Edit":
        return structs.replace(
            self,
            title=earlier.title if self.title is None else self.title,
            metadata=metadata.composed(earlier.metadata, self.metadata),
            corrections=earlier.corrections | self.corrections,
            unsure=earlier.unsure | self.unsure,
        )

    def given_columns(self, columns: Container[str]) -> "Edit":
        own = {name: value for name, value in self.unsure.items() if name not in columns}
        return structs.replace(self, metadata=metadata.composed(own, self.metadata), unsure={})

    def waiting(self) -> "Edit":
        return structs.replace(self, waiting_since=self.waiting_since or time.time())


class FileEdits(Struct, frozen=True, omit_defaults=True):
    sent: Edit = Edit()  # The title and metadata that came with the upload.
    edits: tuple[Edit, ...] = ()

    def over(self, earlier: "FileEdits") -> "FileEdits":
        """Merges these edits over another source's, for a file that is the successor of both sources.

        The earlier source's edits are marked as waiting until the file is read again.
        """
        merged = {edit.member: edit.waiting() for edit in earlier.edits if not edit.row}
        for edit in (edit for edit in self.edits if not edit.row):
            merged[edit.member] = edit.over(merged[edit.member]).waiting() if edit.member in merged else edit
        rows = [edit for edit in self.edits if edit.row] + [
            edit.waiting() for edit in earlier.edits if edit.row
        ]
        return FileEdits(self.sent.over(earlier.sent), (*merged.values(), *rows))


def _place(member: Sequence[str], sheet: object, number: object) -> str:
    return as_json([member, sheet, number])


def _place_of(item: Item) -> str:
    is_row = item.row_number is not None
    return _place(item.origin.inside, item.about.get("sheet") if is_row else None, item.row_number)


def _would_move(item: Item, patch: Metadata) -> bool:
    """Whether merging `patch` into the item's metadata would change its sheet or row number."""
    if "_file" not in patch:
        return False
    return _place_of(replace(item, metadata=metadata.merged(item.metadata, patch))) != _place_of(item)


def load(db: Connection, source: int) -> FileEdits:
    sent = scalar(db, "SELECT sent FROM sources WHERE key = ?", source)
    rows = db.execute("SELECT edit, waiting_since FROM edits WHERE source = ? ORDER BY rowid", (source,))
    found = (
        structs.replace(msgspec.json.decode(edit, type=Edit), waiting_since=since) for edit, since in rows
    )
    return FileEdits(msgspec.json.decode(sent, type=Edit) if sent else Edit(), tuple(found))


def store(db: Connection, source: int, own: FileEdits) -> None:
    db.execute(
        "UPDATE sources SET sent = ? WHERE key = ?",
        (None if own.sent.is_empty else as_json(own.sent), source),
    )
    db.execute("DELETE FROM edits WHERE source = ?", (source,))
    insert(db, "INSERT INTO edits", (_row(source, edit) for edit in own.edits if not edit.is_empty))


def _row(source: int, edit: Edit) -> tuple[object, ...]:
    return source, edit.place, edit.waiting_since, as_json(structs.replace(edit, waiting_since=None))


def _shown_by(db: Connection, item: Item) -> tuple[int, Edit] | None:
    """Returns the rowid and the edit that apply to the item, or None.

    For a table's row, a waiting edit is ignored, because it belongs to another row that was once at this position.
    """
    sql = "SELECT rowid, edit FROM edits WHERE source = ? AND place = ? AND (+waiting_since IS NULL OR ?)"
    row = db.execute(sql, (item.source, _place_of(item), item.row_number is None)).fetchone()
    return (row[0], msgspec.json.decode(row[1], type=Edit)) if row else None


def of_item(db: Connection, item: Item) -> Edit | None:
    return found[1] if (found := _shown_by(db, item)) else None


def edited_facts(db: Connection, item: Item) -> set[str] | None:
    """Returns the fields of `_file` that the user has set or removed. None means that the user has replaced all of `_file`."""
    sql = "SELECT edit FROM edits WHERE source = ? AND place IN (?, ?)"
    rows = db.execute(sql, (item.source, _place_of(item), Edit().place))
    patches = [msgspec.json.decode(edit, type=Edit).metadata.get("_file", {}) for (edit,) in rows]
    return set[str]().union(*patches) if all(isinstance(patch, dict) for patch in patches) else None


def current(db: Connection, item: Item) -> Edit | None:
    """Returns the item's stored edit, or a blank one. `item` must include its text, and not be changed yet.

    Returns None for a note, which has no source and is edited directly.
    """
    return None if item.source is None else of_item(db, item) or _blank(db, item.source, item)


def record(
    db: Connection, item: Item, edit: Edit, title: str | None, values: Metadata, words: Corrections
) -> None:
    """Adds a change to the item's `current` edit. `item` is the item before the change, and `words` are all its corrections."""
    assert item.source
    sources.discard_kept_versions(db, [item.source])
    if _would_move(item, values):
        raise InvalidInput(
            "A row's _file.row and _file.sheet come from its table, and cannot be changed.", "metadata"
        )
    content, words = _content_of(item, edit.row), structs.replace(words, title=None)
    corrections = {content: words} if content and words != Corrections() else {}
    row = _row(item.source, Edit(edit.member, edit.row, title, values, corrections).over(edit))
    if stored := _shown_by(db, item):
        db.execute("UPDATE edits SET edit = ? WHERE rowid = ?", (row[-1], stored[0]))
    else:
        db.execute("INSERT INTO edits VALUES (?, ?, ?, ?)", row)


def _blank(db: Connection, source: int, item: Item) -> Edit:
    """Returns an empty edit that identifies the item, as the basis for its first edit."""
    if item.row_number is None:
        return Edit(item.origin.inside)
    sql = "SELECT edit FROM edits WHERE source = ? AND place = ?"
    shared = [
        scalar(db, "SELECT sent FROM sources WHERE key = ?", source),
        scalar(db, sql, source, Edit().place),
    ]
    added = {name for edit in filter(None, shared) for name in msgspec.json.decode(edit, type=Edit).metadata}
    # Any edited row of the sheet records which columns are unique, so only the sheet's first edit has to read all rows.
    sheet = _place_of(item).rpartition(",")[0]
    sql = "SELECT edit FROM edits WHERE source = ? AND place BETWEEN ?2 || ',0' AND ?2 || ',:' AND +waiting_since IS NULL"
    if (sibling := scalar(db, sql, source, sheet)) and (key := msgspec.json.decode(sibling, type=Edit).row):
        columns = list(key.cells)
    else:
        rows = (row for row in items_of(db, sources.item_keys(db, source)) if row.row_number is not None)
        columns = row_keys.unique_columns(
            (row for row in rows if _place_of(row).startswith(f"{sheet},")), added
        )
    return Edit(item.origin.inside, row_keys.key_of(item, columns, added))


def items_of(db: Connection, keys: Sequence[int], *, text: bool = True) -> Iterator[Item]:
    """Yields the items in the order of `keys`, reading them in batches."""
    left = iter(keys)
    while some := list(islice(left, _ITEMS_AT_ONCE)):
        yield from map(read_items(db, some, text=text).__getitem__, some)


def _content_of(item: Item, row: RowKey | None) -> str | None:
    return row.text if row else next((medium.sha256 for medium in item.origin.media), None)


def applied(item: Item, edit: Edit) -> Item:
    """Returns the unread item with the user's edit applied."""
    # An edit of `_file` may date from before the file was a table. It must not change a row's sheet or number.
    kept = {"_file": item.about} if _would_move(item, edit.metadata) else {}
    item = replace(item, metadata=metadata.merged(item.metadata, edit.metadata) | kept)
    words = edit.corrections.get(_content_of(item, edit.row) or "", Corrections())
    title = item.title if edit.title is None else edit.title or None
    if item.origin.is_file:
        return replace(item, annotations=Annotations(edits=structs.replace(words, title=edit.title)))
    if item.origin.name_only:
        return replace(item, title=title, annotations=Annotations(edits=Corrections(edit.title)))
    text = item.text if words.text is None else words.text
    return replace(item, title=title, text=text, digest=Content(title, text).digest())


def erase(db: Connection, items: Sequence[int]) -> None:
    """Erases the edits of items that the user is about to delete."""
    sql = f"SELECT key FROM items WHERE key IN {LISTED} AND EXISTS (SELECT 1 FROM edits WHERE source = items.source)"
    edited = [key for (key,) in db.execute(sql, (listed(items),))]
    for item in items_of(db, edited, text=False):
        if found := _shown_by(db, item):
            db.execute("DELETE FROM edits WHERE rowid = ?", found[:1])
