"""Delete, drop, unwatch and cancel. They work even on a full disk, because they are how the user frees space."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from index.change import Change
from index.errors import DiskFull
from index.filters.reach import Reach
from index.queue import jobs, shadow_collection
from index.records import catalog, confinement, edits, folders, hidden_versions, sources, watched_files
from index.records.folders import Folder
from index.records.item_selection import Selection
from index.records.keys import Key, forget_collection
from index.records.watched_files import File, State
from index.store import Store
from index.vector_stores import stores

_ITEMS_AT_ONCE = 256


@dataclass(frozen=True)
class _Removal:
    name: str  # Of the collection.
    keys: list[int]
    # Removes all the items at once, which is quicker, along with their collection or folder.
    whole: Callable[[Change], None] | None = None
    action: Literal["delete", "remove", "remove shadow parts"] = (
        "delete"  # Only a delete erases the items' edits.
    )

    def remove(self, change: Change, keys: list[int]) -> None:
        if not keys:
            return
        if self.action == "remove shadow parts":
            if shadow := catalog.shadow(change.db, self.name):
                change.parts(shadow).remove(keys)
            return
        writer = change.items(catalog.get(change.db, self.name))
        (writer.delete if self.action == "delete" else writer.remove)(keys)


def delete(store: Store, name: str, selection: Selection, reach: Reach | None = None) -> int:
    """Deletes the selected items, with the attachments of any message among them. Returns the number of deleted items."""

    def plan(change: Change) -> _Removal:
        view = change.view(name, reach)
        keys = sources.with_attachments(change.db, selection.keys(view).tolist())
        if reach and not confinement.are_within(change.db, view.collection, reach, keys):
            raise reach.refusal("One of these messages has an attachment outside this key's filter.")
        return _Removal(name, keys)

    return _run(store, plan)


def even_if_full(store: Store, write: Callable[[Change], object]) -> None:
    """Makes a small change that frees space. It uses the reserve only if it must, because filling that again takes long."""
    with suppress(DiskFull), store.change(grows=False) as change:
        write(change)
        return
    with store.using_reserve(), store.change(grows=False) as change:
        write(change)


def forget(store: Store, name: str) -> int:
    """Erases the edits that wait for missing files and rows, and returns the number of those files."""
    with store.using_reserve(), store.change(grows=False) as change:
        change.effects.erased = True
        return sources.forget(change.db, catalog.get(change.db, name).name)


def remove_watched(change: Change, name: str, gone: Sequence[File]) -> None:
    """Removes the items of watched files that have gone.

    A file's edits move to a later copy of the file if there is one. Otherwise they are kept in case the file comes back.
    """
    db, leaving, handed_on = change.db, {file.key or 0 for file in gone}, []
    if collection := catalog.find(db, name):
        change.items(collection).remove([key for source in leaving for key in sources.item_keys(db, source)])
    for file in gone:
        assert file.key
        copies = [copy for copy in watched_files.later_copies(db, file) if copy.key not in leaving]
        if copies and (own := edits.load(db, file.key)) != edits.FileEdits():
            heir = max(copies, key=lambda copy: sources.shared_ending(copy.path, file.path))
            assert heir.key
            edits.store(db, heir.key, edits.load(db, heir.key).over(own))
            # Marking the copy as unopened makes its watcher open it again and apply the edits.
            watched_files.update(db, [heir._replace(state=State.UNOPENED, rank=0)])
            handed_on.append(file.key)
    sources.remove(db, handed_on)
    sources.mark_missing(db, list(leaving))


def drop(store: Store, name: str, deleted_by: Key | None = None) -> int:
    """Removes a collection with its sources, jobs and watched folders. Returns the number of items that it had."""

    def plan(change: Change) -> _Removal:
        collection = catalog.get(change.db, name)
        for job in jobs.open_jobs(change.db):
            if job.collection == name:
                jobs.finish(change.db, job, "cancelled")

        def whole(change: Change) -> None:
            change.drop(collection)
            sources.remove_collection(change.db, name)
            stores.forget(change.db, name)
            jobs.forget_collection(change.db, name)
            forget_collection(change.db, name, deleted_by)
            for folder in folders.every(change.db, name):
                folders.remove(change.db, folder)

        return _Removal(name, change.parts(collection).view.matching_items(None).tolist(), whole)

    return _run(store, plan)


def unwatch(store: Store, folder: Folder) -> int:
    """Stops watching a folder and removes its items. Returns the number of those items."""

    def plan(change: Change) -> _Removal:
        gone = list(watched_files.in_folder(change.db, folder.key))
        keys = [key for file in gone for key in sources.item_keys(change.db, file.key or 0)]

        def whole(change: Change) -> None:
            remove_watched(change, folder.collection, gone)
            folders.remove(change.db, folder)

        return _Removal(folder.collection, keys, whole, "remove")

    return _run(store, plan)


def cancel(store: Store, job_id: str, status: jobs.Status = "cancelled", error: str | None = None) -> None:
    """Ends a job.

    An add's unfinished new items and files are removed, and the files that it was replacing get their old versions back. A
    reindex's new parts are discarded.
    """

    def plan(change: Change) -> _Removal:
        job = jobs.get(change.db, job_id)
        if job.is_open and (collection := catalog.find(change.db, job.collection)):
            hidden_versions.restore(change.items(collection), job.key)
        jobs.finish(change.db, job, status, error)
        if job.is_open and job.kind == "add":
            return _Removal(job.collection, jobs.unfinished_new_items(change.db, job))
        if job.is_open and (shadow := catalog.shadow(change.db, job.collection)):
            keys = change.parts(shadow).view.matching_items(None).tolist()
            discard = partial(shadow_collection.discard_shadow, name=job.collection)
            return _Removal(shadow.name, keys, discard, action="remove shadow parts")
        return _Removal(job.collection, [])

    _run(store, plan)


def _run(store: Store, plan: Callable[[Change], _Removal]) -> int:
    with suppress(DiskFull):
        with store.change(grows=False) as change:
            removal = plan(change)
            if removal.whole:
                removal.whole(change)
            else:
                removal.remove(change, removal.keys)
        return len(removal.keys)
    with store.using_reserve():
        with store.change(grows=False) as change:
            removal = plan(change)
        # An item too large to remove within the reserve is tried again after the others have freed some space.
        too_large = _remove_in_batches(store, removal, removal.keys)
        if _remove_in_batches(store, removal, too_large):
            raise DiskFull(
                "The disk is too full to remove the largest of these items. Delete smaller ones first."
            )
        if removal.whole:
            with store.change(grows=False) as change:
                removal.whole(change)
    return len(removal.keys)


def _remove_in_batches(store: Store, removal: _Removal, keys: list[int]) -> list[int]:
    """Removes items in batches as large as the free space allows, one transaction each.

    Returns the keys of the items that there was no room to remove, even one at a time.
    """
    too_large, done, size = [], 0, _ITEMS_AT_ONCE
    while batch := keys[done : done + size]:
        try:
            with store.change(grows=False) as change:
                removal.remove(change, batch)
            done, size = done + len(batch), 2 * len(batch)
        except DiskFull:
            if len(batch) == 1:
                too_large += batch
                done += 1
            size = max(1, len(batch) // 4)
        with suppress(DiskFull):
            store.database.empty_log()
            store.database.shrink()
    return too_large
