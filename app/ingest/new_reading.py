"""Reads a stored file again from the same bytes, and works out which of its items have to change."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from app.ingest import locations
from app.ingest.fact_review import news
from app.ingest.items import Submitted, as_refused, items_of, items_of_member
from app.ingest.read import ItemReader
from app.ingest.versions import NewVersion, holders_of
from app.media import formats, pipe_tables
from app.runtime.spool import Spool
from app.runtime.staging import StagedFile, Staging
from app.service import Service
from index.errors import InvalidInput
from index.ranking.headings import code_blocks
from index.records import edits, folders, outdated_files, sources, watched_files
from index.records.outdated_files import Outdated
from index.records.snapshot import read_items, read_parts
from index.records.types import Collection, Item, Part, is_default_id, own_metadata, same_metadata
from index.records.watched_files import State

_Member = tuple[str, ...]  # As in `Origin.inside`.
_Place = tuple[_Member, str | None, int | None]  # An item's member, sheet and row.

_ITEMS_AT_ONCE = 200
# The fields of `_file` that come from the client or the folder, and not from the file's bytes.
_GIVEN_FACTS = ("path", "folder", "size", "modified_at", "sha256", "text_field", "id_field")


class NotYet(Exception):
    """The file cannot be read again just now."""


class NewReading:
    """What the user has deleted stays deleted, what could be read stays readable, and a withheld secret stays withheld."""

    def __init__(self, service: Service, collection: Collection, source: int) -> None:
        self._service, self._collection = service, collection
        self.outcome = Outdated.NO  # The file's state once the changed items are stored.
        self._stored: dict[_Place, _Stored] = {}
        self._paths: dict[str, Path] = {}  # Of the stored files that are being read, by hash.
        self._with_bytes: dict[_Member, Item] = {}
        self._rows_left, self._rows_declared = Counter[_Member](), dict[_Member, object]()
        with service.store.database.read() as db:
            self.fingerprint = outdated_files.fingerprint(db, source)
            if self.fingerprint is None:
                raise NotYet
            self._source, self._first = sources.get(db, source), sources.first_item(db, source)
            self.file = next(iter(watched_files.by_keys(db, [source])), None)
            self._folders = {folder.key: folder for folder in folders.every(db, collection.name)}
            keys = sources.item_keys(db, source)
            for key, item in zip(keys, edits.items_of(db, keys, text=False), strict=True):
                self._note(key, item)
            self.version = NewVersion.of_stored(db, source)
        if self.file and self.file.state is not State.STORED:
            raise NotYet
        self.spared = {each.key for each in self._stored.values()}  # The stored items that stay.

    def _note(self, key: int, item: Item) -> None:
        inside = item.origin.inside
        if item.status == "pending":
            raise NotYet
        is_read = item.origin.is_file and item.status == "ready"
        self._stored[_place(item)] = _Stored(key, item.origin.media[0].type if is_read else None)
        if item.row_number is not None:
            self._rows_left[inside] += 1
            self._rows_declared[inside] = item.about.get("rows")
        # The bytes of a member that could not even be unpacked are those of its whole archive.
        elif item.origin.media and item.about.get("download") != "archive":
            self._with_bytes[inside] = item

    def locate(self, staging: Staging, sha256: str) -> Path:
        return self._paths.get(sha256) or staging.locate(sha256)

    def changed_items(self, reader: ItemReader, staging: Staging) -> Spool[Item]:
        """Returns the items to store. There are none if the file reads as before, or if one of the user's edits would be lost."""
        changed, wanted, places = Spool[Item](staging), Spool[Item](staging), set[_Place]()
        # If rows have been deleted, a new row cannot be told from a deleted one, so that table is left as it is.
        pruned = {member for member, count in self._rows_left.items() if count != self._rows_declared[member]}
        unread = (item for item in self._unread_items(staging) if item.origin.inside not in pruned)

        def each_changed() -> Iterator[Item]:
            for item in self.version.edited(unread, staging):
                places.add(_place(item))
                if new := self._if_changed(reader, item):
                    yield new

        _fill(changed, each_changed())
        if not changed:
            return changed
        had, has = (
            _with_holders(self._stored),
            _with_holders([*places, *((member, None, None) for member in pruned)]),
        )
        opened = self._opened_anew(had, has, places)

        def is_wanted(item: Item) -> bool:
            holder = next(each for each in holders_of(item.origin.inside) if each in had)
            return holder == item.origin.inside or holder in opened

        _fill(wanted, filter(is_wanted, chain.from_iterable(changed)))
        written = {_place(item) for item in chain.from_iterable(wanted)}
        # A stored item goes only if other items take its place.
        successors, absent = _with_holders(written), self._stored.keys() - places
        gone = {
            place
            for place in absent
            if place[0] not in pruned
            and self._was_read_again(place[0], has)
            and next(each for each in holders_of(place[0]) if each in has) in successors
        }
        self.version.keep_edits({place[0] for place in absent - gone})
        if self.version.loses_edits:
            self.outcome = Outdated.HOLDS_EDITS
            return Spool[Item](staging)
        self.spared -= {self._stored[place].key for place in (gone | written) & self._stored.keys()}
        return wanted

    def _was_read_again(self, member: _Member, has: set[_Member]) -> bool:
        return any(
            holder in has and (self.file or holder in self._with_bytes) for holder in holders_of(member)
        )

    def _opened_anew(self, had: set[_Member], has: set[_Member], places: set[_Place]) -> set[_Member]:
        """Returns the files whose new members are new to the reader. Any other file's are members that the user has deleted."""
        with_members = {member[:-1] for member in had if member}
        return {member[:-1] for member in had - has if self._was_read_again(member[:-1], has)} | {
            member
            for (member, sheet, row), stored in self._stored.items()
            if row is None
            and member not in with_members
            and ((member, sheet, row) not in places or formats.family(stored.type or "") != "mail")
        }

    def _unread_items(self, staging: Staging) -> Iterator[Item]:
        if not (first := self._first):
            return
        service, own = self._service, self._with_bytes.get(())
        given = {name: first.about[name] for name in _GIVEN_FACTS if name in first.about}
        columns = {
            name: given[name] for name in ("text_field", "id_field") if isinstance(given.get(name), str)
        }
        submitted = Submitted(
            self._source.id,
            title=self.version.sent_title if own else None,
            metadata={"_file": given},
            filename=locations.name_of(self.file.path) if self.file else first.origin.filename,
            text_field=columns.get("text_field"),
            id_field=columns.get("id_field"),
            chunking=next((each.origin.chunking for each in self._with_bytes.values()), None),
            include_secrets=service.include_secrets,
        )
        if own:
            if file := self._bytes_of(own):
                yield from items_of(
                    replace(submitted, file=file), staging, service.limits, keeps_members=not self.file
                )
        elif self.file and self.file.sha256 and not (first.origin.name_only and not first.origin.inside):
            file = StagedFile(service.locate(self.file.sha256), self.file.sha256, self.file.version.size)
            yield from items_of(replace(submitted, file=file), staging, service.limits, keeps_members=False)
        else:  # An uploaded archive is not kept, but its members are.
            for inside, member in self._with_bytes.items():
                is_outermost = self._with_bytes.keys().isdisjoint(holders_of(inside[:-1]))
                if is_outermost and (file := self._bytes_of(member)):
                    outer = replace(submitted, filename=str(member.about.get("archive", "")))
                    yield from items_of_member(outer, member, file, staging, service.limits)

    def _bytes_of(self, item: Item) -> StagedFile | None:
        """Returns the item's file, or None if it is not stored or would read as before."""
        (medium,) = item.origin.media
        if medium.modality == "image" and item.status == "ready":
            return None
        if not (path := self._service.locate(medium.sha256)).exists():
            self.outcome = Outdated.LACKS_BYTES if medium.modality == "text" else self.outcome
            return None
        self._paths[medium.sha256] = path
        return StagedFile(path, medium.sha256, medium.size)

    def _if_changed(self, reader: ItemReader, item: Item) -> Item | None:
        """Returns the item, read into its parts, unless the stored item is as good."""
        before = self._stored_item(item)
        if before and (before.origin.withheld or item.origin.name_only):
            return None
        item = self._in_place_of(before, item)
        if item.origin.name_only:
            return item
        if before and item.row_number is not None:
            if before.digest == item.digest and same_metadata(own_metadata(before), own_metadata(item)):
                return None
        elif before and before.status == "ready" and item.modality != "text":
            if not before.origin.name_only and "sound_tracks" not in item.about:
                return None
            item.annotations = structs.replace(item.annotations, speech=(), heard_s=0, is_heard=False)
        if reader.text_only and before and any(part.modality != "text" for part in before.parts or ()):
            raise NotYet  # A server without the vision tower would drop the file's pictures.
        try:
            item = reader.read(item)
        except InvalidInput as error:
            is_new_member = not before and item.origin.inside
            return as_refused(item, error.message, keeps=item.origin.kept) if is_new_member else None
        return None if before and item.origin.is_file and _reads_alike(before, item) else item

    def _stored_item(self, item: Item) -> Item | None:
        if not (stored := self._stored.get(_place(item))):
            return None
        with self._service.store.database.read() as db:
            if not (before := read_items(db, [stored.key]).get(stored.key)):
                raise NotYet
            if item.row_number is None:  # A row is compared by its digest.
                before.parts = read_parts(db, self._collection.key, stored.key, vectors=False)
        return before

    def _in_place_of(self, before: Item | None, item: Item) -> Item:
        """Gives the item what its bytes do not tell: its location, its id, its client's metadata and the words of OCR."""
        if self.file:
            item = locations.placed(item, self._folders[self.file.folder], self.file)
        elif item.origin.media:
            is_kept = before.origin.kept if before else self._collection.settings.keep_originals
            is_kept &= bool(before) or not item.origin.has_secret
            item = replace(item, origin=structs.replace(item.origin, kept=is_kept))
        if not before:
            return item
        item = replace(item, id=before.id if is_default_id(before.id) else item.id)
        if not (before.origin.is_file and item.origin.is_file):
            return item
        about = before.about | news(before, item.about, ()) | {"type": item.origin.media[0].type}
        found = structs.replace(before.annotations, edits=item.annotations.edits, cues=())
        return replace(item, metadata=before.metadata | {"_file": about}, annotations=found)


class _Stored(NamedTuple):
    key: int
    type: str | None  # None for a row, and for a file that could not be read.


def _place(item: Item) -> _Place:
    sheet = item.about.get("sheet") if item.row_number is not None else None
    return item.origin.inside, None if sheet is None else str(sheet), item.row_number


def _with_holders(places: Iterable[_Place]) -> set[_Member]:
    return {holder for member in {place[0] for place in places} for holder in holders_of(member)}


def _fill(spool: Spool[Item], items: Iterator[Item]) -> None:
    while batch := list(islice(items, _ITEMS_AT_ONCE)):
        spool.append(batch)


def _reads_alike(before: Item, item: Item) -> bool:
    """Other white space, or other cuts between the passages of the same prose, are not worth embedding again."""

    def content(parts: Iterable[Part]) -> list[object]:
        return [
            (
                part.modality,
                (part.span or {}).get("page"),
                (part.text or "").split(),
                part.heading,
                part.modality != "text" and part.span,
            )
            for part in parts
        ]

    old, new = before.parts or [], item.parts or []
    is_same_kind = (before.origin.media, before.origin.has_secret) == (
        item.origin.media,
        item.origin.has_secret,
    )
    if not is_same_kind or (before.status, before.title, "text") != ("ready", item.title, item.modality):
        return False
    if item.text and before.text == item.text and _is_prose(item.text, new):
        old, new = ([part for part in parts if part.modality != "text"] for parts in (old, new))
    return content(old) == content(new)


def _is_prose(text: str, parts: list[Part]) -> bool:
    has_code = any(part.heading is not None for part in parts) or any(code_blocks(text))
    return not has_code and not any(pipe_tables.find(text))
