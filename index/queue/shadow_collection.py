"""A reindex builds each item's new parts in a hidden shadow collection. One transaction then swaps them for the old parts."""

from dataclasses import replace

from index.change import Change
from index.errors import Conflict, shown
from index.keywords import fts
from index.queue import jobs, work_queue
from index.queue.jobs import Failure, Job
from index.queue.work_queue import Lane, Requester
from index.ranking.part_table import read_hidden_items
from index.records import catalog, inputs, watched_files
from index.records.snapshot import OF_PARTS, read_items, read_parts
from index.records.types import Collection, Item, Settings, Space, Stage
from index.storage import originals
from index.storage.database import Connection, integers, scalar

_ITEMS_AT_ONCE = 1000
_KEPT_AS_IT_WAS = "The watched file had changed or gone, so it was not read again. It is still found by its earlier contents."


class NoContent(Conflict):
    """An item cannot be embedded by the new model, and its only vectors would be lost."""

    def __init__(self, job_id: str, item_id: str) -> None:
        super().__init__(
            f"Item {shown(item_id)} cannot be embedded by the new model: it is a bare vector, or its "
            "original was not kept. Delete such items, reindex, and add them again."
        )
        self.job_id = job_id


def start(change: Change, name: str, space: Space, changes: dict[str, object], *, text_only: bool) -> Job:
    collection = catalog.get(change.db, name)
    if running := jobs.reindex_of(change.db, name):
        raise Conflict(f"{name!r} is being reindexed by job {running.id}. Wait for it, or cancel it.")
    discard_shadow(change, name)
    job = change.start_job(
        "reindex", name, collection.settings.within(space).changed(changes), text_only=text_only
    )
    advance(change, job, space)
    return job


def is_due(db: Connection, job: Job) -> bool:
    """Whether the reindex can advance: it has not begun yet, or only the switch to the new parts is left."""
    if not (shadow := catalog.shadow(db, job.collection)):
        return True
    # Watched files that are still unopened are opened after the switch.
    left = [q for q in work_queue.queues(db) if q.collection == shadow.key and q.stage is not Stage.OPEN]
    if any(each.requester.lane != Lane.MISSING for each in left):
        return False
    # An unreachable file delays the switch only if the switch would cost it passages, or vectors that are still valid.
    sql = f"""SELECT 1 FROM queue CROSS JOIN parts AS old INDEXED BY parts_by_item
        ON old.item = queue.item AND old.collection = ? AND old.number IS NOT NULL
        WHERE queue.collection = ? AND error IS NULL AND stage IN ({Stage.READ:d}, {Stage.EMBED:d})
        AND (stage = {Stage.READ:d} OR (old.vector IS NOT NULL AND ?))"""
    served = catalog.get(db, job.collection)
    return not left or not scalar(db, sql, served.key, shadow.key, served.space == shadow.space)


def advance(change: Change, job: Job, space: Space) -> None:
    db = change.db
    if job.id not in {each.id for each in jobs.open_jobs(db, "reindex")} or not is_due(db, job):
        return
    if shadow := catalog.shadow(db, job.collection):
        _switch(change, job, shadow)
    else:
        settings = jobs.settings(db, job).within(space)
        queue_missing(change, job, catalog.create(db, job.collection, space, settings, is_shadow=True))


def queue_missing(change: Change, job: Job, shadow: Collection) -> None:
    """Gives a placeholder to each item that has no parts in the shadow collection."""
    sql = """SELECT key FROM items WHERE collection = ? AND NOT EXISTS
        (SELECT 1 FROM parts INDEXED BY parts_by_item WHERE item = items.key AND collection = ?) ORDER BY key"""
    collection = catalog.get(change.db, job.collection)
    keys = [key for (key,) in change.db.execute(sql, (collection.key, shadow.key))]
    for first in range(0, len(keys), _ITEMS_AT_ONCE):
        change.parts(shadow).add(
            read_items(change.db, keys[first : first + _ITEMS_AT_ONCE], text=False), Requester(job.key)
        )


def without_content(db: Connection, shadow: Collection, key: int, item: Item) -> Item | None:
    """For an item that cannot be read again, returns the item with its current parts. For any other item, returns None."""
    served, origin = catalog.get(db, shadow.name), item.origin
    is_same_space = served.space == shadow.space
    if origin.given_vector:
        can_be_read = bool(item.text) and not is_same_space
    else:
        can_be_read = origin.in_place or originals.held_by(db, key) >= {m.sha256 for m in origin.media}
    if can_be_read or not item.part_count:
        return None
    if not is_same_space and (job := jobs.reindex_of(db, served.name)):
        raise NoContent(job.id, item.id)
    return _with_served_parts(db, shadow, key)


def _with_served_parts(db: Connection, shadow: Collection, key: int) -> Item:
    """Returns the item with its current parts, including their vectors if the shadow collection has the same space."""
    served = catalog.get(db, shadow.name)
    item = read_items(db, [key])[key]
    item.parts = read_parts(db, served.key, key, vectors=served.space == shadow.space) or None
    former = [part.input for part in item.parts or ()]
    inputs.hash_inputs(shadow.space, shadow.settings, item)
    for part, input_hash in zip(item.parts or (), former, strict=True):
        # The vector was made with the old settings, so it keeps its old input hash.
        if part.vector is not None:
            part.input = input_hash
    return item


def keep_served_parts(change: Change, shadow: Collection, key: int, message: str) -> None:
    """Copies the current parts of an item that could not be reindexed into the shadow collection.

    The job lists the item as a failure, but the item itself is marked as failed only if it lacks vectors.
    """
    shadow = catalog.current(change.db, shadow)
    item = _with_served_parts(change.db, shadow, key)
    change.parts(shadow).replace({key: item}, Requester())
    change.fail(shadow, key, message)
    if job := jobs.reindex_of(change.db, shadow.name):
        jobs.add_failures(change.db, job, [Failure(0, item.id, message)])


def carry_over(change: Change, shadow: Collection, key: int, folder: int) -> bool:
    """Copies an item's current parts into the shadow collection, when its watched file has changed or gone.

    Returns False if the item has no parts. The reindex cannot wait for such a file: it may never stop changing, and under a
    new model its watcher pauses until the switch. Pictures and sounds that need new vectors get them if the file comes back.
    """
    shadow = catalog.current(change.db, shadow)
    item = _with_served_parts(change.db, shadow, key)
    if not item.parts or not (job := jobs.reindex_of(change.db, shadow.name)):
        return False
    needs_file = any(part.vector is None and part.modality != "text" for part in item.parts)
    change.parts(shadow).replace(
        {key: item}, Requester(0, folder, Lane.MISSING) if needs_file else Requester(job.key)
    )
    jobs.add_failures(change.db, job, [Failure(0, item.id, _KEPT_AS_IT_WAS)])
    return True


def discard_shadow(change: Change, name: str) -> None:
    if shadow := catalog.shadow(change.db, name):
        change.effects.touched_items.extend(
            work_queue.unfinished_items(change.db, shadow.key, failed=False).tolist()
        )
        change.drop(shadow)


def _switch(change: Change, job: Job, shadow: Collection) -> None:
    """Replaces the collection's parts with the shadow collection's. Items, metadata and originals are unchanged."""
    db, collection = change.db, catalog.get(change.db, job.collection)
    sql = f"SELECT group_concat(DISTINCT item) FROM queue WHERE collection = ? AND {OF_PARTS}"
    change.effects.touched_items.extend(integers(scalar(db, sql, collection.key)).tolist())
    catalog.remove_parts(db, collection)
    fts.rename_table(db, shadow.key, collection.key)
    for table in ("parts", "queue"):
        db.execute(f"UPDATE {table} SET collection = ? WHERE collection = ?", (collection.key, shadow.key))
    taken = "generation, space, settings, vector_count, version, needs_scrub"
    db.execute(
        f"UPDATE collections SET ({taken}) = (SELECT {taken} FROM collections WHERE key = ?) WHERE key = ?",
        (shadow.key, collection.key),
    )
    db.execute("DELETE FROM collections WHERE key = ?", (shadow.key,))
    change.dropped.append(collection)
    # Registering a writer makes the store update the new generation's graphs after the commit.
    writer = change.parts(replace(shadow, key=collection.key, is_shadow=False))
    writer.set_hidden(read_hidden_items(db, collection.key), True)
    # Failed files have new placeholders, which wait for the files to be opened again.
    watched_files.reopen_failed(db, collection.name)
    # Annotation is queued afresh, as there may be new pictures.
    off = Settings(ocr=False, transcribe=False)
    change.effects.touched_items.extend(
        work_queue.follow_settings(db, collection.key, collection.settings, off)
    )
    work_queue.follow_settings(db, collection.key, off, shadow.settings)
    # A file's date and kind depend on its parts.
    sql = """SELECT key FROM items WHERE collection = ? AND instr(origin, '"field":"file"') ORDER BY key"""
    work_queue.queue_facts(db, collection.key, [key for (key,) in db.execute(sql, (collection.key,))])
    jobs.finish(db, job, "done")
