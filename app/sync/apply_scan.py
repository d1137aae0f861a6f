"""Stores what a scan has found: new names, changes, moves and removals. It opens no file."""

from collections.abc import Container, Iterable, Iterator, Sequence

from app.ingest import locations
from app.ingest.versions import as_sent
from app.runtime.spool import Spool
from app.runtime.staging import Staging
from app.sync.context import FolderContext
from app.sync.moves import Move
from index.change import Change
from index.contract import Modality, id_of
from index.queue import work_queue
from index.queue.work_queue import Lane, Requester
from index.records import catalog, edits, folders, removal, sources, watched_files
from index.records.edits import FileEdits
from index.records.file_versions import Version
from index.records.folders import Folder
from index.records.snapshot import items_by_id
from index.records.types import Item
from index.records.watched_files import File, State
from index.storage.database import Connection

# Base ranks of unopened files, lowest opened first: possible copies of a file that is about to be removed, recent changes,
# and all other files.
URGENT, RECENT, BACKLOG = 0, 10, 20
_CHEAP_FIRST: tuple[Modality, ...] = ("text", "image", "audio", "video")
_ITEMS_AT_ONCE = 256


def ranked(file: File, urgency: int) -> File:
    return file._replace(rank=urgency + _CHEAP_FIRST.index(locations.likely_modality(file.path)))


def requester_of(file: File) -> Requester:
    return Requester(folder=file.folder, lane=Lane.BACKLOG if file.rank >= BACKLOG else Lane.RECENT)


def adopt(change: Change, folder: Folder) -> None:
    """Registers the files that `crossfind add` has already stored from a newly watched folder as its watched files.

    The first scan then finds each of them changed or gone.
    """
    found = []
    for source in sources.uploads_under(change.db, folder.collection, id_of(folder.path)):
        # A backslash in an id may be literal or escape a byte, so the path is unknown. Such a file is adopted when a scan
        # finds it.
        if "\\" not in source.id and "\0" not in source.id:
            item = sources.first_item(change.db, source.key)
            media = item.origin.media if item and not item.origin.inside else ()
            size, sha256 = next(((medium.size, medium.sha256) for medium in media), (0, None))
            found.append(
                File(source.key, folder.key, source.id, Version(size, 0, 0, 0), 0, 0, State.STORED, 0, sha256)
            )
    watched_files.update(change.db, found)


def store_unopened(context: FolderContext, unopened: Sequence[File]) -> None:
    """Records files as waiting to be opened. Each file with no items gets a placeholder, so that its name can be found."""
    with context.change() as change:
        db, writer = change.db, context.writer(change)
        stored = watched_files.put(db, context.folder.collection, unopened)
        new = {id_of(file.path): file for file in stored if not sources.has_items(db, file.key or 0)}
        for file_id, (key, note) in items_by_id(db, writer.view.collection.key, list(new)).items():
            # The file will replace the item that was added under its path, and takes that item's title and tags.
            source = new.pop(file_id).key or 0
            edits.store(db, source, edits.load(db, source).over(FileEdits(as_sent(note))))
            writer.set_source(key, note, source)
        by_lane: dict[Requester, list[Item]] = {}
        for file in new.values():
            by_lane.setdefault(requester_of(file), []).append(
                locations.name_only(context.folder, file, unopened=True)
            )
        for requester, items in by_lane.items():
            writer.put(items, requester)


def store_moves(context: FolderContext, moves: Sequence[tuple[Move, File]]) -> None:
    """Stores moves in one transaction. Each move is paired with the file's new record."""
    with context.service.staging() as staging, context.change() as change:
        _move(change, staging, context.folder, [(move.source, file) for move, file in moves])


def move_folder(change: Change, staging: Staging, before: Folder, after: Folder) -> None:
    def moved(file: File) -> File:
        path = after.path.rstrip("/") + file.path[len(before.path.rstrip("/")) :]
        return file._replace(path=path, mount=file.mount and file.mount + len(path) - len(file.path))

    folders.update(change.db, after)
    if pairs := [(file, moved(file)) for file in watched_files.in_folder(change.db, before.key)]:
        _move(change, staging, after, pairs)


def _move(change: Change, staging: Staging, folder: Folder, pairs: Sequence[tuple[File, File]]) -> None:
    """Moves files, given as pairs of their old and new records. Their items keep their parts, vectors and edits."""
    db, writer = change.db, change.items(catalog.get(change.db, folder.collection))
    moving = {file.key for _, file in pairs}
    moved, leaving, arrived = Spool[Item](staging), list[int](), list[File]()
    replaced: list[int] = []
    lacking_facts: list[int] = []  # The files whose headers are still to be read again.
    for before, file in pairs:
        assert file.key
        keys = sources.item_keys(db, file.key)
        for first in range(0, len(keys), _ITEMS_AT_ONCE):
            items = map(writer.view.whole_item, keys[first : first + _ITEMS_AT_ONCE])
            moved.append([locations.placed(item, folder, file, id_of(before.path)) for item in items])
        leaving += keys
        lacking_facts += [file.key] * bool(work_queue.awaiting_facts(db, keys))
        # Editors save by moving a file over another, so the edits at the target path are kept. The moved file's own edits
        # take priority.
        if (other := sources.find(db, folder.collection, id_of(file.path))) and other.key not in moving:
            leaving += sources.item_keys(db, other.key)
            replaced.append(other.key)
            if (theirs := edits.load(db, other.key)) != FileEdits():
                edits.store(db, file.key, edits.load(db, file.key).over(theirs))
                file = file._replace(state=State.UNOPENED)
        arrived.append(file)
    writer.remove(leaving, replaced=True)
    sources.remove(db, replaced)
    watched_files.update(db, arrived)
    requester, batch = requester_of(pairs[0][1]), list[Item]()
    for items_of_file in moved:
        if len(batch := batch + items_of_file) >= _ITEMS_AT_ONCE:
            writer.put(batch, requester, unread_replaces=True)
            batch = []
    writer.put(batch, requester, unread_replaces=True)
    for source in lacking_facts:
        work_queue.queue_facts(db, writer.view.collection.key, sources.item_keys(db, source))


def hurry_copies(context: FolderContext, gone: Iterable[File], folder_keys: Container[int]) -> bool:
    """Makes urgent the unopened files in `folder_keys` that may be later copies of the `gone` files. Returns whether any
    exist.
    """
    earliest: dict[int, int] = {}
    for file in (file for file in gone if file.sha256):
        earliest[file.version.size] = min(file.listed, earliest.get(file.version.size, file.listed))

    def copies(db: Connection) -> Iterator[File]:
        for size, listed in earliest.items():
            yield from (
                file for file in watched_files.unopened_since(db, size, listed) if file.folder in folder_keys
            )

    with context.read() as db:
        ranks = {file.rank for file in copies(db)}
    if any(rank >= RECENT for rank in ranks):
        with context.change(grows=False) as change:
            watched_files.update(change.db, [ranked(file, URGENT) for file in copies(change.db)])
    return bool(ranks)


def store_removals(context: FolderContext, gone: Sequence[File]) -> None:
    with context.change(grows=False) as change:
        removal.remove_watched(change, context.folder.collection, gone)
