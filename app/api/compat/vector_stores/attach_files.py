"""Puts uploaded files into a store, as one job."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from app.api.access import Caller
from app.api.compat.vector_stores.schemas import NewStoreFile, sizes_of
from app.ingest.accept import Accepted
from app.ingest.add import add
from app.ingest.items import Submitted
from app.media import formats
from app.runtime.staging import StagedFile
from app.service import Service
from index.errors import InvalidInput, Unsupported, shown
from index.records import catalog
from index.vector_stores import files, stores
from index.vector_stores.files import File
from index.vector_stores.stores import FileOutcome, StoreFile


class Attachment(NamedTuple):
    file: File
    attributes: dict[str, Any]
    chunking: tuple[int, int] | None


def check_attributes(attributes: dict[str, Any] | None) -> dict[str, Any]:
    """Refuses attribute names that start with `$` or belong to `_file`. Attributes become metadata, where those are reserved."""
    for name in attributes or ():
        if name.startswith("$") or name.partition(".")[0] == "_file":
            raise InvalidInput(f"An attribute cannot be called {shown(name)}.", "attributes")
    return attributes or {}


async def attachments(service: Service, caller: Caller, wanted: Sequence[NewStoreFile]) -> list[Attachment]:
    def look() -> list[Attachment]:
        with service.store.database.read() as db:
            found = [
                Attachment(
                    files.get(db, each.file_id, caller.key),
                    check_attributes(each.attributes),
                    sizes_of(each.chunking_strategy),
                )
                for each in wanted
            ]
        if len({each.file.id for each in found}) < len(found):
            raise InvalidInput("A file is given twice.", "file_ids")
        return found

    return await service.pools.transfers.run(look)


def _submitted(service: Service, attachment: Attachment) -> Submitted:
    file = attachment.file
    staged = StagedFile(service.store.originals.path(file.sha256), file.sha256, file.size)
    if not staged.path.exists():
        raise InvalidInput("The file has been deleted.")
    # Without this check, an executable would be stored, and would then fail when read as text.
    formats.supported_type(staged.path, file.filename)
    return Submitted(
        file.id,
        metadata=attachment.attributes,
        chunking=attachment.chunking,
        file=staged,
        filename=file.filename,
        include_secrets=service.include_secrets,
    )


def _outcome(service: Service, file: File) -> FileOutcome:
    """Returns OpenAI's error code for a file that could not be added."""
    try:
        formats.supported_type(service.store.originals.path(file.sha256), file.filename)
    except (InvalidInput, OSError) as error:
        return "unsupported_file" if isinstance(error, Unsupported) else "invalid_file"
    return "invalid_file"


async def attach(
    service: Service, name: str, attached: Sequence[Attachment], batch: stores.Batch | None
) -> None:
    """Adds the files to the store as one job. An unreadable file is recorded as failed, and the other files are still added."""
    submissions = [(each.file.id, partial(_submitted, service, each)) for each in attached]
    with service.store.originals.pinned(), service.staging() as staging:
        accepted = await service.pools.decoding.run(
            partial(Accepted, submissions, staging, service.limits, skip=True)
        )
        added = await add(service, name, accepted, wait=False, creates=False)
    errors, now = {failure.index: failure.message for failure in added.failed}, time.time()
    outcomes = {
        index: await service.pools.decoding.run(_outcome, service, attached[index].file) for index in errors
    }

    def record() -> None:
        with service.store.change() as change:
            catalog.get(change.db, name)
            stores.mark_active(change.db, name, now)
            if batch:
                stores.put_batch(change.db, batch)
            rows = [
                StoreFile(file.id, file.size, own, now + n / 1e6, outcomes.get(n), errors.get(n))
                for n, (file, own, _) in enumerate(attached)
            ]
            stores.put_files(change.db, name, rows, batch.id if batch else None)

    await service.pools.writes.run(record)
