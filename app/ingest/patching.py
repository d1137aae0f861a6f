"""Changes a stored item's metadata and words, in one transaction."""

import asyncio
import time

from app.inference.model import space_of
from app.ingest.revising import Correction, correct
from app.retrieval import items
from app.service import Service
from app.threads import TRANSFERS, WRITES
from index import catalog
from index.errors import NotFound
from index.reading import read_items
from index.records import Item, Metadata

_PATIENCE_SECONDS = 3


async def patch(
    service: Service, name: str, item_id: str, values: Metadata | None, correction: Correction
) -> Item:
    """It waits a little for new words to be embedded, so that the next search usually finds them."""
    embedder = None if correction == Correction() else (await service.model.ready()).embedder

    def commit() -> Item:
        with service.store.change() as change:
            collection = catalog.get(change.db, name)
            key = change.items(collection).view.key(item_id)
            if values is not None:
                items.patch_metadata(change, collection, key, values, service.limits)
            if embedder:
                catalog.check_space(collection, space_of(embedder.info))
                item = read_items(change.db, [key])[key]
                correct(change, embedder, service.limits, collection, key, item, correction)
            return read_items(change.db, [key])[key]

    item = await WRITES.run(commit)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while embedder and item.status == "pending" and time.monotonic() < deadline:
        await asyncio.sleep(0.03)
        try:
            item = await TRANSFERS.run(items.one, service, name, item_id)
        except NotFound:
            break
    return item
