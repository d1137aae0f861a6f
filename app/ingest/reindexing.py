"""Embeds a collection again into a hidden twin, which takes its name once it lacks nothing."""

from contextlib import aclosing
from dataclasses import replace

from app.inference.model import space_of
from app.ingest.building import Builder, Progress
from app.ingest.drafts import Draft
from app.service import Service
from app.threads import TRANSFERS, WRITES
from index import catalog, jobs
from index.errors import Conflict, shown
from index.jobs import Job
from index.reading import read_items
from index.records import Collection, Item, Space
from index.storage.database import Connection, scalar
from index.store import Change, Store

_ITEMS_AT_ONCE = 128
_UNMATCHED = """FROM items AS own WHERE collection = ?1 AND NOT EXISTS
    (SELECT 1 FROM items WHERE collection = ?2 AND id = own.id AND digest = own.digest)"""


def record(store: Store, name: str, space: Space, changes: dict[str, object]) -> Job:
    with store.change() as change:
        collection = catalog.get(change.db, name)
        if running := [
            job for job in jobs.active(change.db) if (job.kind, job.collection) == ("reindex", name)
        ]:
            raise Conflict(f"{name!r} is being reindexed by job {running[0].id}. Wait for it, or cancel it.")
        settings = collection.settings.within(space).changed(changes)
        return jobs.create(change.db, "reindex", name, collection.part_count, settings)


async def run(service: Service, job: Job) -> None:
    """Writes go on meanwhile, so this repeats until no item is missing from the twin."""
    scheduler = await service.model.ready()
    store, space = service.store, space_of(scheduler.embedder.info)
    after = 0
    while twin := await WRITES.run(_twin, store, job, space):
        drafts, copies, after = await TRANSFERS.run(_missing, store, job, twin, after)
        await WRITES.run(_commit, store, job, copies, Progress())
        with store.database.read() as db:
            known = jobs.remembered_vectors(db, job)
        builder = Builder(scheduler, twin.settings, service.limits, service.locate, known)
        try:
            async with aclosing(builder.build((draft, False) for draft in drafts)) as building:
                async for progress in building:
                    await WRITES.run(_commit, store, job, [], progress)
        except FileNotFoundError:
            if (await TRANSFERS.run(_missing, store, job, twin, 0))[0][:1] == drafts[:1]:
                raise  # Otherwise its item was deleted meanwhile.
        if not after:
            await TRANSFERS.run(store.graphs.follow, twin.key, 2**62)
            await WRITES.run(_swap_if_whole, store, job)


def _twin(store: Store, job: Job, space: Space) -> Collection | None:
    """None once the job has ended."""
    name = catalog.shadow_name(job.collection)
    with store.change() as change:
        if not jobs.get(change.db, job.id).active:
            return None
        if (begun := catalog.find(change.db, name)) and begun.space != space:
            change.drop(begun)  # The server came back with yet another model.
        return change.ensure(name, space, jobs.settings(change.db, job).within(space))


def _missing(store: Store, job: Job, twin: Collection, after: int) -> tuple[list[Draft], list[Item], int]:
    """Items to embed, items to copy, and the key to go on from, which is 0 at the end."""
    with store.view(job.collection) as view:
        sql = f"SELECT key {_UNMATCHED} AND key > ?3 ORDER BY key LIMIT {_ITEMS_AT_ONCE}"
        sql = sql.replace("AS own", "AS own NOT INDEXED")
        keys = [key for (key,) in view.db.execute(sql, (view.collection.key, twin.key, after))]
        drafts, copies = [], []
        for key, item in read_items(view.db, keys).items():
            has_content = item.source.kept and not item.source.given_vector
            if not has_content and view.collection.space == twin.space:
                copies.append(replace(item, parts=view.parts_of(key)))
            elif has_content or (item.source.given_vector and item.text):
                drafts.append(Draft.of_stored(item))
            else:
                raise Conflict(
                    f"Item {shown(item.id)} cannot be embedded by the new model: it is a bare vector, or its "
                    "original was not kept. Delete such items, reindex, and add them again."
                )
    return drafts, copies, keys[-1] if len(keys) == _ITEMS_AT_ONCE else 0


def _both(db: Connection, job: Job) -> tuple[Collection, Collection] | None:
    if not jobs.get(db, job.id).active:
        return None
    return catalog.get(db, job.collection), catalog.get(db, catalog.shadow_name(job.collection))


def _commit(store: Store, job: Job, copies: list[Item], progress: Progress) -> None:
    with store.change() as change:
        if not (both := _both(change.db, job)):
            return
        original, twin = both
        items = list(copies)
        for built in progress.finished:
            if not isinstance(built.outcome, Item):
                raise Conflict(f"Item {shown(built.draft.id)} cannot be embedded: {built.outcome.message}")
            items.append(built.outcome)
        sql = "SELECT part_count FROM items WHERE collection = ? AND id = ? AND digest = ?"
        old_parts = [scalar(change.db, sql, original.key, item.id, item.digest) for item in items]
        items = [
            item for item, parts in zip(items, old_parts, strict=True) if parts
        ]  # The rest have gone since.
        change.edit(twin).put(items)
        current, new_parts = jobs.get(change.db, job.id), sum(len(item.parts or ()) for item in items)
        done = current.done + new_parts
        jobs.set_progress(
            change.db, job, done, max(done, current.total + new_parts - sum(filter(None, old_parts)))
        )
        if progress.finished:
            jobs.forget_vectors(change.db, job)
        jobs.remember_vectors(change.db, job, progress.unfinished)


def _swap_if_whole(store: Store, job: Job) -> None:
    with store.change() as change:
        both = _both(change.db, job)
        if not both or scalar(change.db, f"SELECT 1 {_UNMATCHED}", both[0].key, both[1].key):
            return
        original, twin = both
        _bring_up_to_date(change, original, twin)
        change.drop(original)
        catalog.rename(change.db, twin, job.collection)
        done = jobs.get(change.db, job.id).done
        jobs.set_progress(change.db, job, done, done)
        change.finish_job(job, "done")


def _bring_up_to_date(change: Change, original: Collection, twin: Collection) -> None:
    """Deletions and changes of metadata that came after an item was embedded."""
    edit = change.edit(twin)
    edit.remove(
        [key for (key,) in change.db.execute(f"SELECT key {_UNMATCHED}", (twin.key, original.key)).fetchall()]
    )
    changed = change.db.execute(
        "SELECT new.key, old.key FROM items AS new JOIN items AS old USING (id)"
        " WHERE new.collection = ? AND old.collection = ? AND new.metadata != old.metadata",
        (twin.key, original.key),
    )
    for new_key, old_key in changed.fetchall():
        edit.set_metadata(new_key, read_items(change.db, [old_key], text=False)[old_key].metadata)
