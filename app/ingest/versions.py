"""A new version of a file, uploaded or watched: its items take the user's edits, and then replace the old items."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from typing import NamedTuple, Self

from msgspec import structs

from app.ingest.accept import SentFile
from app.runtime.spool import Spool
from app.runtime.staging import Staging
from index.contract import id_of
from index.records import catalog, edits, outdated_files, row_keys, sources
from index.records.edits import Edit, FileEdits
from index.records.hidden_versions import Undo
from index.records.outdated_files import Outdated
from index.records.row_keys import RowKey
from index.records.snapshot import items_by_id
from index.records.types import Item, is_default_id, own_metadata, same_metadata
from index.records.watched_files import File
from index.storage.database import Connection

_ROWS_AT_ONCE = 1000

_Member = tuple[str, ...]  # As in `Origin.inside`.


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


class _EarlierReading:
    """The stored items of a file whose bytes have not changed, but which an improved reader may give other names and cells."""

    def __init__(self, db: Connection, source: int | None, *, is_certain: bool) -> None:
        """Unless it `is_certain` that the bytes are the same, only members are followed, by their own hashes."""
        self._hashes: dict[_Member, str | None] = {}
        self._row_counts: dict[_Member, object] = {}
        self._members: dict[str | None, list[_Member]] = defaultdict(list)
        for item in edits.items_of(db, sources.item_keys(db, source) if source else [], text=False):
            if item.row_number is None:
                self._hashes[item.origin.inside] = _sha256_of(item)
                self._members[_sha256_of(item)].append(item.origin.inside)
            elif is_certain:
                self._row_counts[item.origin.inside] = item.about.get("rows")

    def had_own_item(self, member: _Member) -> bool:
        return member in self._hashes

    def had_rows(self, member: _Member) -> bool:
        return member in self._row_counts

    def former_names(self, item: Item) -> list[_Member]:
        """Returns the stored members that have the bytes of this one, if none has its name."""
        sha256, inside = _sha256_of(item), item.origin.inside
        return self._members.get(sha256, []) if sha256 and inside not in self._hashes else []

    def same_rows(
        self, member: _Member, keys: dict[int, RowKey], rows: _Sheet, added: Collection[str]
    ) -> dict[int, RowKey]:
        """Finds rows by their position, which is safe only because the bytes are the same."""
        if not keys or not isinstance(before := self._row_counts.get(member), int):
            return {}
        # A sheet numbers its own rows. In other tables, a first row that was taken for a header shifts the rest.
        shift = next(iter(rows)).about["rows"] - before if rows.name is None else 0
        wanted = {key.number + shift: number for number, key in keys.items() if key.sheet == rows.name}
        columns = row_keys.unique_columns(rows, added)
        return {
            wanted[row.row_number]: row_keys.key_of(row, columns, added)
            for row in rows
            if row.row_number in wanted
        }


def holders_of(member: _Member) -> list[_Member]:
    """Returns the member itself, and then each file that it lies in."""
    return [member[:depth] for depth in range(len(member), -1, -1)]


def _sha256_of(item: Item) -> str | None:
    return next((medium.sha256 for medium in item.origin.media), None)


class NewVersion:
    """Pass the file's items through `edited` before they are read, and then give the version to a `Commit`."""

    def __init__(
        self,
        db: Connection,
        look_up: Callable[[Connection], _Inheritance],
        upload: SentFile | None,
        *,
        reads_again: bool = False,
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
        self._by_table: dict[_Member, list[int]] = defaultdict(list)
        for number, edit in enumerate(self._edits):
            self._by_table[edit.member] += [number] * bool(edit.row)
        # The file and its members, except for tables and archives.
        self._with_own_item: set[_Member] = set()
        self._loses_corrections = False
        # Whether its items replace the stored ones even where the bytes are the same, because a reader has improved.
        source = self._found.source
        self.reads_again = reads_again or bool(
            upload and outdated_files.state_of(db, source) is Outdated.LACKS_BYTES
        )
        # Earlier releases stored an uploaded archive without its hash.
        stored = sources.get(db, source) if upload and source else None
        is_same = reads_again or bool(upload and stored and stored.sha256 == upload.sha256)
        may_be_same = is_same or bool(stored and not stored.sha256)
        self._earlier = _EarlierReading(
            db, source if self._edits and may_be_same else None, is_certain=is_same
        )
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

    @classmethod
    def of_stored(cls, db: Connection, source: int) -> Self:
        """Starts a new reading of a stored file's bytes."""

        def look_up(db: Connection) -> _Inheritance:
            return _Inheritance(source, own := edits.load(db, source), own)

        return cls(db, look_up, None, reads_again=True)

    @property
    def sent_title(self) -> str | None:
        return self._sent.title

    @property
    def loses_edits(self) -> bool:
        """Whether an edit that applied to the stored items applies to none of this version's."""
        return self._loses_corrections or any(
            edit.waiting_since is None and number not in self._shown
            for number, edit in enumerate(self._edits)
        )

    def keep_edits(self, members: Container[_Member] | None = None) -> None:
        """Keeps the edits in force whose stored items stay without passing through `edited`: those of `members`, or all."""
        self._shown.update(
            number
            for number, edit in enumerate(self._edits)
            if not edit.waiting_since and (members is None or edit.member in members)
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
            self._with_own_item |= set() if is_table else {member}
            if is_table and self._by_table[member]:
                yield from self._edited_rows(member, some, staging)
            else:
                yield from (self._applied(item, None if is_table else self._edit_of(item)) for item in some)

    def _edit_of(self, item: Item) -> int | None:
        """Returns the index of a member's edit. The edit follows a member whose name is now read differently."""
        member = item.origin.inside
        for former in self._earlier.former_names(item):
            if member not in self._by_member and former in self._by_member:
                self._by_member[member] = number = self._by_member.pop(former)
                self._edits[number] = structs.replace(self._edits[number], member=member)
        return self._by_member.get(member)

    def _edited_rows(self, member: _Member, rows: Iterator[Item], staging: Staging) -> Iterator[Item]:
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
            found = row_keys.match(own, _Sheet(spool, sheet), added) if own else {}
            left = {n: key for n, key in own.items() if n not in found and not self._edits[n].waiting_since}
            taken = {key.number for key in found.values()}
            by_position = self._earlier.same_rows(member, left, _Sheet(spool, sheet), added)
            found |= {number: key for number, key in by_position.items() if key.number not in taken}
            for number, key in found.items():
                edit = self._edits[number].given_columns(columns)
                # The row's text may read differently now, but it is still the text that was corrected.
                is_same = self._earlier.had_rows(member) or row_keys.is_renamed(own[number], key)
                words = edit.corrections.get(own[number].text) if is_same else None
                corrections = edit.corrections | ({key.text: words} if words else {})
                self._edits[number] = structs.replace(edit, row=key, corrections=corrections)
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
        inside = item.origin.inside
        for holder in holders_of(inside):
            if holder not in self._with_own_item and (whole := self._by_member.get(holder)) is not None:
                self._shown.add(whole)
                self._loses_corrections |= self._earlier.had_own_item(holder) and bool(
                    self._edits[whole].corrections
                )
                edit = edit.over(structs.replace(self._edits[whole], corrections={}))
        if edit.title is None and item.title is None and not (() in self._with_own_item and inside):
            edit = structs.replace(edit, title=self._defaults.title)
        item = replace(item, metadata=self._defaults.metadata | item.metadata)
        return item if edit.is_empty else edits.applied(item, edit)

    def _drop_corrections(self, member: _Member) -> None:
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
        if self._upload and self.reads_again:
            outdated_files.mark(db, [source], Outdated.NO)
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
