"""Changes a stored item's metadata and words, in one transaction."""

import asyncio
import time
from collections.abc import Container

from app.ingest.corrections import Correction, correct
from app.models.inference.model import space_of
from app.search import items
from app.service import Service
from index.errors import Changed, NotFound
from index.records import catalog, edits
from index.records.snapshot import read_items
from index.records.types import Corrections, Item, Metadata

_PATIENCE_SECONDS = 3


async def patch(
    service: Service,
    name: str,
    item_id: str,
    values: Metadata | None,
    correction: Correction,
    versions: Container[str] | None,
) -> Item:
    """Applies new metadata and a correction to an item, and returns it. If `versions` is given, its version must be among
    them.

    Waits briefly for new text to be embedded, so that the next search usually finds it.
    """
    embedder = None if correction == Correction() else (await service.model.ready()).embedder

    def commit() -> Item:
        with service.store.change() as change:
            collection = catalog.get(change.db, name)
            key = change.items(collection).view.key(item_id)
            before = read_items(change.db, [key])[key]
            if versions is not None and before.version not in versions:
                raise Changed("The item has changed since it was read. Get it again, and repeat your change.")
            edit = edits.current(change.db, before)
            if values is not None:
                items.patch_metadata(change, collection, key, values, service.limits)
            if embedder:
                catalog.check_space(collection, space_of(embedder.info))
                item = read_items(change.db, [key])[key]
                correct(change, embedder, service.limits, collection, key, item, correction)
            after = read_items(change.db, [key])[key]
            if edit:
                words = Corrections(text=correction.text) if edit.row else after.annotations.edits
                edits.record(change.db, before, edit, correction.title, values or {}, words)
            return after

    item = await service.pools.writes.run(commit)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while embedder and item.status == "pending" and time.monotonic() < deadline:
        await asyncio.sleep(0.03)
        try:
            item = await service.pools.transfers.run(items.one, service, name, item_id)
        except NotFound:
            break
    return item
