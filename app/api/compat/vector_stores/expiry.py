"""Removes what has expired: uploaded files, and the files in stores that were made with `expires_after`."""

import asyncio
import logging
import time
from contextlib import suppress

from app.service import Service
from index.change import Change
from index.errors import DiskFull
from index.records import catalog, removal
from index.store import Store
from index.vector_stores import files, stores

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 60


def expire(store: Store, now: float) -> None:
    """A store that was not made with an expiry loses nothing, and no store loses items that came by another API."""

    def remove(change: Change) -> None:
        db = change.db
        leaving = stores.expired_files(db, now)
        for file in files.expired(db, now):
            names = files.stores_with(db, file.id)
            leaving += [(name, file.id) for name in names if stores.description(db, name).is_temporary]
            files.remove(change, file)
        for name, file_id in leaving:
            stores.remove_file(change, catalog.get(db, name), file_id)

    with store.database.read() as db:
        is_due = stores.expired_files(db, now) or files.expired(db, now)
    if is_due:
        removal.even_if_full(store, remove)


async def keep_expiring(service: Service) -> None:
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            await service.pools.writes.run(expire, service.store, time.time())
        except Exception as error:
            log.warning("Expired files could not be removed: %s", error)


async def note_use(service: Service, name: str) -> None:
    """Puts off a store's expiry. It writes at most once a minute, so that searches seldom wait for the disk."""
    now = time.time()

    def is_due() -> bool:
        with service.store.database.read() as db:
            own = stores.description(db, name)
        return own.expires_at is not None and now > (own.active_at or 0) + _SECONDS_BETWEEN_LOOKS

    def write() -> None:
        with suppress(DiskFull), service.store.change(grows=False, announce=False) as change:
            stores.mark_active(change.db, name, now)

    if await service.pools.reads.run(is_due):
        await service.pools.writes.run(write)
