"""A new version of a file, uploaded or watched: its items take the user's edits, and then replace the old items."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from typing import NamedTuple, Self

from msgspec import structs

from app.ingest.accept import SentFile
from app.runtime.spool import Spool
from app.runtime.staging import Staging
from index.records import catalog, edits, row_keys, sources
from index.records.edits import Edit, FileEdits
from index.records.hidden_versions import Undo
from index.records.snapshot import items_by_id
from index.records.types import Item, is_default_id, own_metadata, same_metadata
from index.records.watched_files import File, id_of
from index.storage.database import Connection

_ROWS_AT_ONCE = 1000


class _Inheritance(NamedTuple):
    """The stored sources and edits that a new version starts from."""

    source: int | None  # The key of the file's own record, if it has one.
    own: FileEdits
    inherited: FileEdits
    former: int | None = None  # The key of another source whose edits this file takes over.


@dataclass(frozen=True)
class _Sheet:
    """The rows of one sheet. They can be iterated more than once."""

    rows: Spool[Item]
    name: object

    def __iter__(self) -> Iterator[Item]:
        return (row for row in chain.from_iterable(self.rows) if row.about.get("sheet") == self.name)


class NewVersion:
    """Pass the file's items through `edited` before they are read, and then give the version to a `Commit`."""

    def __init__(
        self, db: Connection, look_up: Callable[[Connection], _Inheritance], upload: SentFile | None
    ) -> None:
        self._look_up, self._upload = look_up, upload
        self._found = look_up(db)
        inherited = self._found.inherited
        self._sent = self._defaults = inherited.sent
        self._edits = list(inherited.edits)
        if upload:
            self._take_sent(upload)
        self._shown: set[int] = set()  # The indexes in `_edits` of the edits applied to this version's items.
        self._edited_ids: set[str] = set()
        self._by_member = {edit.member: n for n, edit in enumerate(self._edits) if not edit.row}
        self._by_table: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for number, edit in enumerate(self._edits):
            self._by_table[edit.member] += [number] * bool(edit.row)
        self._has_own_item = False
        # If set, the keys of the only stored items that this version may remove.
        self.replaces: list[int] | None = None
        self.source = self._found.source  # The key of the file's record. A new file gets one in `store`.
        # Whether it replaces an earlier version of the file, or any other stored item.
        self.is_replacement = self.source is not None

    @classmethod
    def of_upload(cls, db: Connection, collection: str, upload: SentFile) -> Self:
        return cls(db, partial(_inheritance_of_upload, collection=collection, upload=upload), upload)

    @classmethod
    def of_watched(cls, db: Connection, collection: str, file: File, *, is_new: bool) -> Self:
        """Starts a version of a watched file. If it `is_new` at its path, it takes the edits of a missing file with its bytes."""
        return cls(
            db, partial(_inheritance_of_watched, collection=collection, file=file, is_new=is_new), None
        )

    @property
    def former(self) -> int | None:
        """The key of another source whose edits this version takes over."""
        return self._found.former

    @property
    def has_waiting_edits(self) -> bool:
        return self._found.inherited != self._found.own or any(edit.waiting_since for edit in self._edits)

    def is_current(self, db: Connection) -> bool:
        """False if the user has edited the file since this version was begun."""
        return self._look_up(db) == self._found

    def _take_sent(self, upload: SentFile) -> None:
        """Merges the title and metadata sent with the upload into the stored edits.

        A value that differs from what was sent last time overrides the user's edit. A value that is only repeated does not.
        """
        before, sent = self._sent, upload.sent
        self._defaults = before if upload.keep_metadata_from is not None else Edit()
        title = self._defaults.title if sent.title is None else sent.title
        self._sent = Edit(title=title, metadata=self._defaults.metadata | sent.metadata)
        if not upload.is_named:
            return
        new = {
            name
            for name, value in sent.metadata.items()
            if name not in before.metadata or not same_metadata({name: value}, {name: before.metadata[name]})
        }
        for number, edit in enumerate(self._edits):
            if not edit.row:
                is_retitled = not edit.member and sent.title not in (None, before.title)
                values = {name: value for name, value in edit.metadata.items() if name not in new}
                self._edits[number] = structs.replace(
                    edit, title=None if is_retitled else edit.title, metadata=values
                )

    def edited(self, items: Iterable[Item], staging: Staging) -> Iterator[Item]:
        """Yields the items with the user's edits applied.

        Each member is yielded before the next is asked for, because a watched archive keeps only one member unpacked at a
        time.
        """
        if not self._edits and self._defaults.is_empty:
            yield from items
            return
        for (member, is_table), some in groupby(items, lambda i: (i.origin.inside, i.row_number is not None)):
            self._has_own_item |= not member and not is_table
            if is_table and self._by_table[member]:
                yield from self._edited_rows(member, some, staging)
            else:
                yield from (
                    self._applied(item, None if is_table else self._by_member.get(member)) for item in some
                )

    def _edited_rows(self, member: tuple[str, ...], rows: Iterator[Item], staging: Staging) -> Iterator[Item]:
        # `sheets` has each sheet's column names.
        spool, sheets = Spool[Item](staging), defaultdict[object, set[str]](set)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            spool.append(batch)
            for row in batch:
                sheets[row.about.get("sheet")].update(row.metadata)
        keys = {number: key for number in self._by_table[member] if (key := self._edits[number].row)}
        added, by_place = self._upload.sent.metadata if self._upload else {}, {}
        for sheet, columns in sheets.items():
            # Edits whose sheet no longer exists are tried on every sheet, since that sheet may have been renamed.
            own = {
                number: key for number, key in keys.items() if key.sheet == sheet or key.sheet not in sheets
            }
            for number, key in row_keys.match(own, _Sheet(spool, sheet), added).items() if own else ():
                self._edits[number] = structs.replace(self._edits[number].given_columns(columns), row=key)
                by_place[sheet, key.number] = number
                del keys[number]
        for row in chain.from_iterable(spool):
            yield self._applied(row, by_place.get((row.about.get("sheet"), row.row_number or 0)))

    def _applied(self, item: Item, number: int | None) -> Item:
        if item.origin.withheld:
            self._drop_corrections(item.origin.inside)
        edit = Edit() if number is None else self._edits[number]
        if number is not None:
            self._shown.add(number)
            self._edited_ids.add(item.id)
        # A table or an archive has no item of its own, so each of its items shows the edits of the whole file.
        if not self._has_own_item and (whole := self._by_member.get(())) is not None:
            self._shown.add(whole)
            edit = edit.over(structs.replace(self._edits[whole], corrections={}))
        if edit.title is None and item.title is None and not (self._has_own_item and item.origin.inside):
            edit = structs.replace(edit, title=self._defaults.title)
        item = replace(item, metadata=self._defaults.metadata | item.metadata)
        return item if edit.is_empty else edits.applied(item, edit)

    def _drop_corrections(self, member: tuple[str, ...]) -> None:
        """Drops the corrections of a withheld member and of all inside it, since corrected text would still reveal the secret."""
        for number, edit in enumerate(self._edits):
            if edit.member[: len(member)] == member:
                self._edits[number] = structs.replace(edit, corrections={})

    def owns(self, stored: Item) -> bool:
        return stored.source is not None and stored.source == self._found.source

    def may_take(self, db: Connection, stored: Item, item: Item) -> bool:
        """Whether `item` may replace `stored`, which has the same id but does not belong to this file."""
        if stored.source is None or stored.source == self._found.former:
            return True
        other = sources.get(db, stored.source)
        # An earlier release stored this source without its hash.
        if other.sha256 is None and not other.is_watched:
            return True
        assert self._upload
        if not self._upload.has_id_column:
            return self._upload.is_named
        # If neither table was given an id, rows sent under the same file name count as additions or changes to the stored
        # table.
        is_same_name = all(stored.about.get(fact) == item.about.get(fact) for fact in ("name", "folder"))
        return not self._upload.is_named and is_default_id(other.id) and is_same_name

    def taken_over(self, db: Connection, stored: Item, item: Item) -> Item:
        """Returns `item` with the edit of `stored` applied. `stored` is another file's item, which `item` replaces."""
        self.is_replacement = True
        edit = None if stored.source is None or item.id in self._edited_ids else edits.of_item(db, stored)
        if edit is None or (edit.row is None) != (item.row_number is None):
            return item
        row = edit.row and row_keys.key_of(item, (), self._sent.metadata)
        self._shown.add(len(self._edits))
        self._edits.append(
            structs.replace(edit.given_columns(item.metadata), member=item.origin.inside, row=row)
        )
        return edits.applied(item, self._edits[-1])

    def undo(self, db: Connection) -> Undo | None:
        """Returns what a cancel needs to go back to the stored version, or None if there is none to go back to.

        A moved file never goes back, because another upload may have taken its old place, and then only it holds its edits.
        """
        stored = sources.get(db, self._found.source) if self._found.source else None
        is_same = stored is not None and self._upload is not None and stored.sha256 == self._upload.sha256
        is_moved = self._found.former not in (None, self._found.source)
        if not self.is_replacement or is_same or is_moved or not (self._upload and self._upload.sha256):
            return None
        return Undo(stored.sha256 if stored else None, self._found.own)

    def store(self, db: Connection, collection: str) -> int:
        """Writes the source and its edits, and returns the source's key."""
        found = self._found
        if self._upload:
            source = sources.put_upload(db, collection, self._upload.id, self._upload.sha256)
        else:
            assert found.source
            source = found.source
            sources.remove(db, filter(None, [found.former]))
        now = (
            structs.replace(edit, waiting_since=None) if number in self._shown else edit.waiting()
            for number, edit in enumerate(self._edits)
        )
        if (own := FileEdits(self._sent, tuple(now))) != found.own:
            edits.store(db, source, own)
        self.source = source
        return source


def _inheritance_of_upload(db: Connection, collection: str, upload: SentFile) -> _Inheritance:
    source = sources.find(db, collection, upload.id)
    key, own = (source.key, edits.load(db, source.key)) if source else (None, FileEdits())
    if (former_id := upload.keep_metadata_from) is not None:
        if former := sources.find(db, collection, former_id):
            return _Inheritance(key, own, edits.load(db, former.key), former.key)
        stored = catalog.find(db, collection)
        for _, item in items_by_id(db, stored.key, [former_id]).values() if stored else ():
            return _Inheritance(key, own, FileEdits(as_sent(item)))
    return _Inheritance(key, own, own if upload.keep_metadata else FileEdits())


def _inheritance_of_watched(db: Connection, collection: str, file: File, is_new: bool) -> _Inheritance:
    assert file.key
    own = edits.load(db, file.key)
    # Edits that wait at the file's own path take priority over those of a missing file with the same bytes.
    is_returning = any(edit.waiting_since for edit in own.edits)
    sha256 = file.sha256 if is_new and not is_returning else None
    if sha256 and (missing := sources.missing_with(db, collection, sha256, id_of(file.path))):
        return _Inheritance(file.key, own, own.over(edits.load(db, missing.key)), missing.key)
    return _Inheritance(file.key, own, own)


def as_sent(item: Item) -> Edit:
    """Returns an item's title and metadata as an edit, for a file that replaces the item to inherit."""
    title = item.annotations.edits.title
    return Edit(
        title=item.title if title is None and not item.origin.is_file else title, metadata=own_metadata(item)
    )
