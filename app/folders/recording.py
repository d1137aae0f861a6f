"""Stores what a scan has found: new names, changes, moves and removals. It opens no file."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from app.folders import placing
from app.folders.access import Access
from app.folders.moves import Move
from app.ingest.kept_metadata import own_metadata
from app.spool import Spool
from index import annotations, catalog, file_items, files, folders, kept_edits
from index.change import Change
from index.files import File, State, Version, id_of
from index.filters import metadata
from index.queue import FolderQueue
from index.reading import items_by_id, read_items
from index.records import Edits, Item, Modality
from index.storage.database import Connection

# The ranks of unopened files: possible copies of a file that is about to go, recent changes, and the rest.
URGENT, RECENT, BACKLOG = 0, 10, 20
_CHEAP_FIRST: tuple[Modality, ...] = ("text", "image", "audio", "video")
_ITEMS_AT_ONCE = 256
_COPIES_TRIED = 16


def ranked(file: File, urgency: int) -> File:
    return file._replace(rank=urgency + _CHEAP_FIRST.index(placing.likely_modality(file.path)))


def job_of(file: File) -> int:
    return (FolderQueue.BACKLOG if file.rank >= BACKLOG else FolderQueue.RECENT).job(file.folder)


def adopt(change: Change, folder: folders.Folder) -> None:
    """Lists what `crossfind add` has stored of a new folder, so that the first scan finds it changed or gone."""
    db = change.db
    if collection := catalog.find(db, folder.collection):
        inside = [each.path for each in folders.every(db, folder.collection) if each.key != folder.key]
        ids = file_items.file_ids_under(db, collection.key, id_of(folder.path))
        files.put(db, _as_files(db, collection.key, folder.key, ids, tuple(f"{path}/" for path in inside)))


def _as_files(
    db: Connection, collection: int, folder: int, file_ids: Iterable[str], watched: tuple[str, ...]
) -> list[File]:
    found = []
    for file_id in file_ids:
        # An escape may stand for a byte or for itself. Such a file is adopted when a scan meets it.
        if "\\" in file_id or "\0" in file_id or file_id.startswith(watched):
            continue
        item = file_items.first_of(db, collection, file_id)
        media = item.source.media if item and not item.source.inside else ()
        size, sha256 = next(((medium.size, medium.sha256) for medium in media), (0, None))
        found.append(File(None, folder, file_id, Version(size, 0, 0, 0), state=State.STORED, sha256=sha256))
    return found


def store_unopened(access: Access, unopened: Sequence[File]) -> None:
    """Each is found by its name from now on, unless it has items already."""
    with access.change() as change:
        writer = access.writer(change)
        files.put(change.db, unopened)
        by_job: dict[int, list[Item]] = {}
        for file in unopened:
            if not file_items.keys_of(change.db, writer.view.collection.key, id_of(file.path)):
                by_job.setdefault(job_of(file), []).append(
                    placing.name_only(access.folder, file, unopened=True)
                )
        for job, items in by_job.items():
            writer.put(items, job)


def store_moves(access: Access, moves: Sequence[tuple[Move, File]]) -> None:
    """Each with its file as it is now. The items keep their parts, vectors and metadata."""
    with access.service.staging() as staging, access.change() as change:
        db, writer = change.db, access.writer(change)
        collection, moved = writer.view.collection.key, Spool[Item](staging)
        leaving: list[int] = []
        for move, file in moves:
            former_id = id_of(move.source.path)
            keys = file_items.keys_of(db, collection, former_id)
            for first in range(0, len(keys), _ITEMS_AT_ONCE):
                items = map(writer.view.whole_item, keys[first : first + _ITEMS_AT_ONCE])
                moved.append([placing.placed(item, access.folder, file, former_id) for item in items])
            leaving += keys + file_items.keys_of(db, collection, id_of(file.path))
        writer.remove(leaving)
        files.remove(db, (move.source for move, _ in moves))
        files.put(db, (file for _, file in moves))
        job, batch = job_of(moves[0][1]), list[Item]()
        for items_of_file in moved:
            if len(batch := batch + items_of_file) >= _ITEMS_AT_ONCE:
                writer.put(batch, job)
                batch = []
        writer.put(batch, job)


def later_copies(db: Connection, file: File) -> list[File]:
    """Where a file that has gone may have moved to, if it did not keep its inode."""
    copies = files.with_hash(db, file.sha256, _COPIES_TRIED) if file.sha256 else []
    return [c for c in copies if c.listed > file.listed and c.state is State.STORED and c.path != file.path]


def hurry_copies(access: Access, gone: Iterable[File], folder_keys: Container[int]) -> bool:
    """Puts first the unopened files, in these folders, that may be later copies. Returns whether there are any."""
    earliest: dict[int, int] = {}
    for file in (file for file in gone if file.sha256):
        earliest[file.version.size] = min(file.listed, earliest.get(file.version.size, file.listed))

    def copies(db: Connection) -> Iterator[File]:
        for size, listed in earliest.items():
            yield from (file for file in files.unopened_since(db, size, listed) if file.folder in folder_keys)

    with access.read() as db:
        ranks = {file.rank for file in copies(db)}
    if any(rank >= RECENT for rank in ranks):
        with access.change(grows=False) as change:
            files.put(change.db, [ranked(file, URGENT) for file in copies(change.db)])
    return bool(ranks)


def store_removals(access: Access, gone: Sequence[File], ignored: Container[int | None]) -> None:
    """`ignored` has the keys of those that a pattern leaves out. They may come back, and then want their edits."""
    with access.change(grows=False) as change:
        writer, leaving = access.writer(change), []
        for file in gone:
            keys = file_items.keys_of(change.db, writer.view.collection.key, id_of(file.path))
            leaving += keys
            if file.key in ignored:
                kept_edits.set_aside(change.db, file, keys, corrections=True)
            if copies := later_copies(change.db, file):
                _hand_on_metadata(change, keys, file, copies)
        writer.remove(leaving)
        files.remove(change.db, gone)


def _hand_on_metadata(change: Change, keys: list[int], file: File, copies: list[File]) -> None:
    """To the copy of the same name, or else the latest. What the user has set on that copy wins."""
    db = change.db
    heir = max(copies, key=lambda copy: placing.name_of(copy.path) == placing.name_of(file.path))
    name = next(folder.collection for folder in folders.every(db) if folder.key == heir.folder)
    writer = change.items(catalog.get(db, name))
    for first in range(0, len(keys), _ITEMS_AT_ONCE):
        for former_key, item in read_items(db, keys[first : first + _ITEMS_AT_ONCE], text=False).items():
            is_row, edits = item.row_number is not None, annotations.read(db, former_key).edits
            if not (own := (item.patch if is_row else own_metadata(item)) or {}) and edits == Edits():
                continue
            heir_id = placing.renamed(item.id, id_of(file.path), id_of(heir.path))
            for key, new in items_by_id(db, writer.view.collection.key, [heir_id]).values():
                if is_row:
                    patch = metadata.composed(own, new.patch or {})
                    new = replace(new, metadata=metadata.merged(new.metadata, patch), patch=patch)
                writer.set_metadata(key, new.metadata if is_row else own | new.metadata, new.patch)
                if edits != Edits() and (found := annotations.read(db, key)).edits == Edits():
                    annotations.write(db, key, structs.replace(found, edits=edits))
                    annotations.queue_revision(db, writer.view.collection.key, key)
