"""Stores the watched files that have been opened, several in one transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from app.ingest import versions
from app.ingest.accept import RequestItem
from app.ingest.versions import NewVersion
from app.runtime.spool import Spool
from app.sync import apply_scan, locations
from app.sync.context import FolderContext
from app.sync.secret_review import SecretReview
from index.change import Change
from index.errors import Stale
from index.records import sources, watched_files
from index.records.file_facts import UnchangedItems
from index.records.snapshot import items_by_id
from index.records.types import Collection
from index.records.watched_files import File, State, id_of

_ITEMS_AT_ONCE = 1000


@dataclass
class OpenedFile:
    file: File  # With its new state.
    items: Spool[RequestItem] | None = None  # None leaves the file's stored items in place.
    review: SecretReview | None = None  # Set if the file has not changed, but the rule on secrets has.
    version: NewVersion | None = None  # Set whenever `items` is.
    # The stored items that have not changed, and so are left out of `items`.
    unchanged: UnchangedItems = field(default_factory=UnchangedItems)


def store_opened(context: FolderContext, collection: Collection, opened: list[OpenedFile]) -> None:
    with context.change() as change:
        if change.ensure_like(collection.name, collection.space, collection.settings).key != collection.key:
            raise Stale
        # A scan may have found a file changed, moved or gone while it was being read.
        current = {
            file.key: file
            for file in watched_files.by_keys(change.db, (each.file.key or 0 for each in opened))
        }
        opened = [
            each
            for each in opened
            if (now := current.get(each.file.key))
            and (now.path, now.listed) == (each.file.path, each.file.listed)
        ]
        opened = list(_still_current(change, opened))
        watched_files.update(change.db, [each.file for each in opened])
        _store_items(context, change, [each for each in opened if each.items is not None])
        for each in opened:
            if each.items is None and each.file.state is State.STORED and not each.review:
                _refresh(context, change, each.file)
            elif each.items is None and each.file.error:
                _fail_if_unopened(context, change, each.file.path, each.file.error)


def _store_items(context: FolderContext, change: Change, opened: list[OpenedFile]) -> None:
    writer = context.writer(change)
    for each in opened:
        each.unchanged.store(change.db, change.effects, writer.view.collection.key)
        if each.version and each.review:
            each.version.replaces = each.review.replaced_keys(change.db)

    def batches() -> Iterator[tuple[list[RequestItem], int]]:
        """Yields batches with their job. No batch repeats an id, even though rows of two tables may share one."""
        for job in {apply_scan.job_of(each.file) for each in opened}:
            gathered: dict[str, RequestItem] = {}
            for index, each in enumerate(opened):
                for batch in each.items or () if apply_scan.job_of(each.file) == job else ():
                    gathered |= {item.id: RequestItem(index, item) for _, item in batch}
                    if len(gathered) >= _ITEMS_AT_ONCE:
                        yield list(gathered.values()), job
                        gathered = {}
            yield list(gathered.values()), job

    new = {index: each.version for index, each in enumerate(opened) if each.version}
    spared = {key for each in opened for key in each.unchanged}
    for batch, written in versions.commit(writer, new, batches(), unread_replaces=True, spared=spared):
        for index, item in batch:
            if error := opened[index].file.error:
                change.fail(writer.view.collection, written[item.id].key, error)


def _fail_if_unopened(context: FolderContext, change: Change, path: str, error: str) -> None:
    """Marks the file's placeholder as failed, so that it no longer counts as pending work."""
    view = context.writer(change).view
    for key, item in items_by_id(change.db, view.collection.key, [id_of(path)]).values():
        if item.origin.unopened:
            change.fail(view.collection, key, error)


def _refresh(context: FolderContext, change: Change, file: File) -> None:
    """Updates the path, size and time on the items of a file whose bytes have not changed."""
    writer = context.writer(change)
    for key in sources.item_keys(change.db, file.key or 0):
        item = locations.placed(writer.view.whole_item(key), context.folder, file)
        writer.put([replace(item, parts=item.parts or None)], apply_scan.job_of(file), unread_replaces=True)


def _still_current(change: Change, opened: list[OpenedFile]) -> Iterator[OpenedFile]:
    """Yields the opened files that can still be stored. The others are left to be opened again.

    A file is left out if the user has edited it meanwhile, or if another copy takes the same missing file's edits.
    """
    continued: set[int | None] = set()
    for each in opened:
        if not each.version:
            yield each
        elif each.version.is_current(change.db) and (each.version.former or 0) not in continued:
            continued.add(each.version.former)
            yield each
