"""A store's files, one at a time and in batches."""

import secrets
import time

from litestar import delete, get, post
from litestar.params import FromPath, JSONBody

from app.api.access import FILTERS, Caller, may_write
from app.api.compat.vector_stores import attach_files, pagination
from app.api.compat.vector_stores.schemas import (
    BatchObject,
    ContentPage,
    Deleted,
    LastError,
    Listed,
    NewBatch,
    NewStoreFile,
    StaticSizes,
    StoreFileChanges,
    StoreFileObject,
    TextContent,
)
from app.api.compat.vector_stores.stores import STORE, counted
from app.api.dependencies import Injected
from app.api.request import ApiRequest
from app.search import items
from app.service import Service
from index.change import Change
from index.errors import InvalidInput
from index.records import removal
from index.records.confinement import confined
from index.records.snapshot import View
from index.vector_stores import stores
from index.vector_stores.stores import StoreFile

_FILE, _BATCH = STORE + "/files/{file:str}", STORE + "/file_batches/{batch:str}"
_POLLED = {"openai-poll-after-ms": "250"}


def _shown(view: View, file: StoreFile) -> StoreFileObject:
    sizes = stores.chunking_of(view, file.id)
    chunking = {"type": "static", "static": StaticSizes(*sizes)} if sizes else {"type": "other"}
    code = "unsupported_file" if file.outcome == "unsupported_file" else "invalid_file"
    error, size = LastError(code, file.error) if file.error else None, 0 if file.outcome else file.size
    return StoreFileObject(
        file.id, view.collection.name, file.status, error, file.attributes, size, int(file.created), chunking
    )


def _read(service: Service, name: str, file_id: str) -> StoreFileObject:
    with service.view(name) as view:
        return _shown(view, stores.get_file(view, file_id))


def _listed(request: ApiRequest, service: Service, name: str, batch: str | None) -> Listed:
    asked = pagination.asked(request, pagination.StoreFilePaging)
    with service.view(name) as view:
        own = stores.files_in(view, batch and stores.batch(view, batch).id)
        found = {file.id: file for file in own if asked.filter in (None, file.status)}
        times = {file.id: file.created for file in found.values()}
        return pagination.page(request, asked, times, lambda file_id: _shown(view, found[file_id]))


def _read_batch(service: Service, name: str, batch_id: str) -> BatchObject:
    with service.view(name) as view:
        batch, counts = stores.batch(view, batch_id), counted(stores.files_in(view, batch_id))
    ended = "failed" if counts.total and counts.failed == counts.total else "completed"
    status = "cancelled" if batch.is_cancelled else "in_progress" if counts.in_progress else ended
    return BatchObject(batch.id, name, status, counts, int(batch.created))


@post(STORE + "/files", status_code=200, guards=[may_write], opt=FILTERS)
async def attach_file(
    collection: Injected[str],
    data: JSONBody[NewStoreFile],
    service: Injected[Service],
    caller: Injected[Caller],
) -> StoreFileObject:
    """Put an uploaded file into a vector store. The file's `attributes` become the metadata of its items."""
    await attach_files.attach(
        service, collection, await attach_files.attachments(service, caller, [data]), None
    )
    return await service.pools.transfers.run(_read, service, collection, data.file_id)


@get(STORE + "/files", opt=FILTERS)
async def list_store_files(
    request: ApiRequest, collection: Injected[str], service: Injected[Service]
) -> Listed:
    """List the files in a vector store. The query parameters are `filter`, `limit`, `order`, `after` and `before`."""
    return await service.pools.transfers.run(_listed, request, service, collection, None)


@get(_FILE, response_headers=_POLLED, opt=FILTERS)
async def get_store_file(
    collection: Injected[str], file: FromPath[str], service: Injected[Service]
) -> StoreFileObject:
    """Get the status of a file in a vector store."""
    return await service.pools.transfers.run(_read, service, collection, file)


@post(_FILE, status_code=200, guards=[may_write], opt=FILTERS)
async def change_store_file(
    collection: Injected[str],
    file: FromPath[str],
    data: JSONBody[StoreFileChanges],
    service: Injected[Service],
) -> StoreFileObject:
    """Replace the `attributes` of a file in a vector store."""
    attributes = attach_files.check_attributes(data.attributes)

    def write() -> None:
        with (
            service.store.change() as change,
            confined(service.store.database, change, collection, service.reach),
        ):
            view = change.view(collection, service.reach)
            stored, before = view.collection, stores.get_file(view, file)
            for key in stores.items_of_file(change.db, stored, file):
                items.patch_metadata(
                    change, stored, key, dict.fromkeys(before.attributes) | attributes, service.limits
                )
            error = before.error if before.outcome else None
            stores.put_files(change.db, collection, [before._replace(attributes=attributes, error=error)])

    await service.pools.writes.run(write)
    return await service.pools.transfers.run(_read, service, collection, file)


@delete(_FILE, status_code=200, guards=[may_write], opt=FILTERS)
async def detach_file(collection: Injected[str], file: FromPath[str], service: Injected[Service]) -> Deleted:
    """Remove a file from a vector store. The uploaded file stays under /v1/files."""

    def remove(change: Change) -> None:
        view = change.view(collection, service.reach)
        stores.remove_file(change, view.collection, stores.get_file(view, file).id)

    await service.pools.writes.run(removal.even_if_full, service.store, remove)
    return Deleted(file, "vector_store.file.deleted")


@get(_FILE + "/content", opt=FILTERS)
async def store_file_text(
    collection: Injected[str], file: FromPath[str], service: Injected[Service]
) -> ContentPage:
    """Get the text that was read from a file. The reply has one entry for each item that the file became."""

    def read() -> ContentPage:
        with service.view(collection) as view:
            keys = stores.items_of_file(view.db, view.collection, stores.get_file(view, file).id)
            return ContentPage(
                [TextContent(text) for key in keys if (text := items.whole_text(view, key).text)]
            )

    return await service.pools.transfers.run(read)


@post(STORE + "/file_batches", status_code=200, guards=[may_write], opt=FILTERS)
async def create_batch(
    collection: Injected[str], data: JSONBody[NewBatch], service: Injected[Service], caller: Injected[Caller]
) -> BatchObject:
    """Put several uploaded files into a vector store, as one batch."""
    if bool(data.files) == bool(data.file_ids):
        raise InvalidInput(
            "Give either `file_ids` or `files`, but not both. The top-level `attributes` apply to `file_ids`; each entry of `files` has its own.",
            "file_ids",
        )
    wanted = data.files or [
        NewStoreFile(file_id, data.attributes, data.chunking_strategy) for file_id in data.file_ids or ()
    ]
    batch = stores.Batch(f"vsfb_{secrets.token_hex(12)}", collection, time.time(), is_cancelled=False)
    await attach_files.attach(
        service, collection, await attach_files.attachments(service, caller, wanted), batch
    )
    return await service.pools.transfers.run(_read_batch, service, collection, batch.id)


@get(_BATCH, response_headers=_POLLED, opt=FILTERS)
async def get_batch(
    collection: Injected[str], batch: FromPath[str], service: Injected[Service]
) -> BatchObject:
    """Get the progress of a batch of files."""
    return await service.pools.transfers.run(_read_batch, service, collection, batch)


@get(_BATCH + "/files", opt=FILTERS)
async def list_batch_files(
    request: ApiRequest, collection: Injected[str], batch: FromPath[str], service: Injected[Service]
) -> Listed:
    """List a batch's files. The query parameters are `filter`, `limit`, `order`, `after` and `before`."""
    return await service.pools.transfers.run(_listed, request, service, collection, batch)


@post(_BATCH + "/cancel", status_code=200, guards=[may_write], opt=FILTERS)
async def cancel_batch(
    collection: Injected[str], batch: FromPath[str], service: Injected[Service]
) -> BatchObject:
    """Cancel a batch. Files that are not yet fully indexed are removed from the vector store."""

    def cancel(change: Change) -> None:
        view = change.view(collection, service.reach)
        stored, found = view.collection, stores.batch(view, batch)
        waiting = [each for each in stores.files_in(view, batch) if each.status == "in_progress"]
        for each in waiting:
            stores.remove_file(change, stored, each.id)
        cancelled = [each._replace(outcome="cancelled", error=None) for each in waiting]
        stores.put_files(change.db, collection, cancelled, batch)
        stores.put_batch(change.db, found._replace(is_cancelled=found.is_cancelled or bool(waiting)))

    await service.pools.writes.run(removal.even_if_full, service.store, cancel)
    return await service.pools.transfers.run(_read_batch, service, collection, batch)


ROUTES = (
    *(attach_file, list_store_files, get_store_file, change_store_file, detach_file, store_file_text),
    *(create_batch, get_batch, list_batch_files, cancel_batch),
)
