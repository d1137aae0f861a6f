"""The user's titles, tags and corrections of a file. They are the only data that cannot be made again.

Items show them, but items are made anew from each version of a file. So the edits themselves belong to the source.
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
    title: str | None = None  # "" takes a title away.
    metadata: Metadata = {}  # A merge patch, so a null takes a field away.
    corrections: dict[str, Corrections] = {}  # By the hash of the content that each corrected.
    waiting_since: float | None = None  # Set while no item shows it.
    # A migrated row's fields that may be the user's or its table's. The table's next version tells, by its columns.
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
        """For a file that continues two. The earlier one's edits wait until the file is read again."""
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
    """With its rowid. A row's edit that waits is that of another row, which once stood at this place."""
    sql = "SELECT rowid, edit FROM edits WHERE source = ? AND place = ? AND (+waiting_since IS NULL OR ?)"
    row = db.execute(sql, (item.source, _place_of(item), item.row_number is None)).fetchone()
    return (row[0], msgspec.json.decode(row[1], type=Edit)) if row else None


def of_item(db: Connection, item: Item) -> Edit | None:
    return found[1] if (found := _shown_by(db, item)) else None


def current(db: Connection, item: Item) -> Edit | None:
    """For an item with its text, before the user changes it. None for a note, which is its own record."""
    return None if item.source is None else of_item(db, item) or _blank(db, item.source, item)


def record(
    db: Connection, item: Item, edit: Edit, title: str | None, values: Metadata, words: Corrections
) -> None:
    """Adds a change to the item's `current` edit. `item` is as it was before, and `words` are all its corrections."""
    assert item.source
    if _place_of(replace(item, metadata=metadata.merged(item.metadata, values))) != _place_of(item):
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
    """The start of an item's first edit."""
    if item.row_number is None:
        return Edit(item.origin.inside)
    sql = "SELECT edit FROM edits WHERE source = ? AND place = ?"
    shared = [
        scalar(db, "SELECT sent FROM sources WHERE key = ?", source),
        scalar(db, sql, source, Edit().place),
    ]
    added = {name for edit in filter(None, shared) for name in msgspec.json.decode(edit, type=Edit).metadata}
    # Any edited row of the sheet tells which columns are unique. Only the first needs all rows read.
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
    """In that order, a batch at a time."""
    left = iter(keys)
    while some := list(islice(left, _ITEMS_AT_ONCE)):
        yield from map(read_items(db, some, text=text).__getitem__, some)


def _content_of(item: Item, row: RowKey | None) -> str | None:
    return row.text if row else next((medium.sha256 for medium in item.origin.media), None)


def applied(item: Item, edit: Edit) -> Item:
    """An unread item, as the user has edited it."""
    edited = replace(item, metadata=metadata.merged(item.metadata, edit.metadata))
    # An edit of `_file` may come from before the file was a table, and must not move a row.
    if _place_of(edited) != _place_of(item):
        edited.metadata["_file"] = item.about
    item = edited
    words = edit.corrections.get(_content_of(item, edit.row) or "", Corrections())
    title = item.title if edit.title is None else edit.title or None
    if item.origin.is_file:
        return replace(item, annotations=Annotations(edits=structs.replace(words, title=edit.title)))
    if item.origin.name_only:
        return replace(item, title=title, annotations=Annotations(edits=Corrections(edit.title)))
    text = item.text if words.text is None else words.text
    return replace(item, title=title, text=text, digest=Content(title, text).digest())


def erase(db: Connection, items: Sequence[int]) -> None:
    """The edits of items that the user is about to delete."""
    sql = f"SELECT key FROM items WHERE key IN {LISTED} AND EXISTS (SELECT 1 FROM edits WHERE source = items.source)"
    edited = [key for (key,) in db.execute(sql, (listed(items),))]
    for item in items_of(db, edited, text=False):
        if found := _shown_by(db, item):
            db.execute("DELETE FROM edits WHERE rowid = ?", found[:1])
