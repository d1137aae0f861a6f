"""Stores the watched files that have been opened, several in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from app.ingest import locations
from app.ingest.accept import RequestItem
from app.ingest.pipeline import Commit
from app.ingest.versions import NewVersion
from app.runtime.spool import Spool
from app.sync import apply_scan
from app.sync.context import FolderContext
from app.sync.secret_review import SecretReview
from index.change import Change
from index.contract import id_of
from index.errors import Stale
from index.records import sources, watched_files
from index.records.file_facts import UnchangedItems
from index.records.item_writer import ItemWriter
from index.records.snapshot import items_by_id
from index.records.types import Collection, Item
from index.records.watched_files import File, State


@dataclass
class OpenedFile:
    file: File  # With its new state.
    items: Spool[Item] | None = None  # None leaves the file's stored items in place.
    review: SecretReview | None = None  # Set if the file has not changed, but the rule on secrets has.
    version: NewVersion | None = None  # Set whenever `items` is.
    # The stored items that have not changed, and so are left out of `items`.
    unchanged: UnchangedItems = field(default_factory=UnchangedItems)


def store_opened(context: FolderContext, collection: Collection, opened: list[OpenedFile]) -> None:
    def writer_in(change: Change) -> ItemWriter:
        if change.ensure_like(collection.name, collection.space, collection.settings).key != collection.key:
            raise Stale
        return context.writer(change)

    @contextmanager
    def step() -> Iterator[ItemWriter]:
        with context.change() as change:
            yield writer_in(change)

    versions = {index: each.version for index, each in enumerate(opened) if each.version}
    counts = {index: len(each.items or ()) for index, each in enumerate(opened)}
    items = (
        RequestItem(index, item)
        for index, each in enumerate(opened)
        for batch in each.items or ()
        for item in batch
    )
    with context.service.store.drafting() as draft_keys:
        commit = Commit(
            versions, lambda i: apply_scan.requester_of(opened[i].file), draft_keys, unread_replaces=True
        )
        for _ in commit.steps(items, counts, step):
            pass
        with context.change() as change:
            writer, current = writer_in(change), dict(_still_current(change, opened))
            watched_files.update(change.db, [each.file for each in current.values()])
            for each in current.values():
                each.unchanged.store(writer.facts, change.effects)
                if each.version and each.review:
                    each.version.replaces = each.review.replaced_keys(change.db)
            commit.finish(
                writer, current, spared={key for each in current.values() for key in each.unchanged}
            )
            for each in current.values():
                if each.items is None and each.file.state is State.STORED and not each.review:
                    _refresh(context, change, each.file)
                elif each.file.error:
                    _fail_if_unopened(context, change, each.file.path, each.file.error)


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
        writer.put(
            [replace(item, parts=item.parts or None)], apply_scan.requester_of(file), unread_replaces=True
        )


def _still_current(change: Change, opened: list[OpenedFile]) -> Iterator[tuple[int, OpenedFile]]:
    """Yields the opened files that can still be stored, with their indexes. The others are left to be opened again.

    A file is left out if a scan has found it changed, moved or gone while it was being read, if the user has edited it
    meanwhile, or if another copy takes the same missing file's edits.
    """
    stored = {
        file.key: file for file in watched_files.by_keys(change.db, (each.file.key or 0 for each in opened))
    }
    continued: set[int | None] = set()
    for index, each in enumerate(opened):
        now, version = stored.get(each.file.key), each.version
        if not now or (now.path, now.listed) != (each.file.path, each.file.listed):
            continue
        if not version or (version.is_current(change.db) and (version.former or 0) not in continued):
            continued.add(version.former if version else None)
            yield index, each
