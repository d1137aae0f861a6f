"""/v1/files."""

import re
import secrets
import time
from typing import Annotated

from litestar import delete, get, post
from litestar.params import FromPath
from litestar.response import Stream

from app.api import uploads
from app.api.access import FILTERS, NARROWS, Caller, may_write
from app.api.compat.vector_stores import pagination
from app.api.compat.vector_stores.schemas import Deleted, FileObject, Listed
from app.api.dependencies import Injected
from app.api.errors import Forbidden
from app.api.openapi import BINARY, Reads
from app.api.request import ApiRequest
from app.api.routes.media import UNTRUSTED_HEADERS
from app.api.streams import streamed
from app.search.media import file_blocks
from app.service import Service
from index.change import Change
from index.errors import InvalidInput, shown
from index.records import removal
from index.vector_stores import files, stores
from index.vector_stores.files import File

_PURPOSES = ("assistants", "user_data", "vision")
_FIELDS = ("file", "purpose", "expires_after[anchor]", "expires_after[seconds]")
_FORM = {
    "type": "object",
    "required": ["file", "purpose"],
    "properties": {"file": BINARY, "purpose": {"enum": list(_PURPOSES)}},
}
_LONGEST_NAME = 4096
_LIFETIMES = range(3600, 30 * 24 * 3600 + 1)  # In seconds, as OpenAI allows.


def _shown(file: File) -> FileObject:
    return FileObject(
        file.id,
        file.filename,
        file.purpose,
        file.size,
        int(file.created),
        int(file.expires_at) if file.expires_at else None,
    )


def _lifetime(form: uploads.Form) -> int | None:
    """Returns the seconds of `expires_after`."""
    anchor, seconds = (
        bytes(form.fields.get(f"expires_after[{name}]", b"")) for name in ("anchor", "seconds")
    )
    if not (anchor or seconds):
        return None
    if anchor != b"created_at" or not (re.fullmatch(rb"\d{1,9}", seconds) and int(seconds) in _LIFETIMES):
        message = "expires_after takes the anchor created_at, and from 3,600 to 2,592,000 seconds."
        raise InvalidInput(message, "expires_after")
    return int(seconds)


def _get(service: Service, caller: Caller, file_id: str) -> File:
    with service.store.database.read() as db:
        return files.get(db, file_id, caller.key)


@post("/v1/files", status_code=200, guards=[may_write], opt=NARROWS | FILTERS)
async def upload_file(
    request: Annotated[ApiRequest, Reads(None, {"multipart/form-data": _FORM})],
    service: Injected[Service],
    caller: Injected[Caller],
) -> FileObject:
    """Upload a file, which can then be put into vector stores."""
    if request.content_type[0] != "multipart/form-data":
        raise InvalidInput("Send the file as multipart/form-data, with the fields file and purpose.", "file")
    with service.staging() as staging:
        form = await uploads.read_form(request, staging, _FIELDS)
        now, lifetime = time.time(), _lifetime(form)
        if (purpose := form.fields.get("purpose", b"").decode(errors="replace")) not in _PURPOSES:
            message = f"The purpose {shown(purpose)} is not supported. Give one of: {', '.join(_PURPOSES)}."
            raise InvalidInput(message, "purpose")
        if len(form.files) != 1 or not 0 < len(form.files[0][0].encode()) <= _LONGEST_NAME:
            raise InvalidInput("Send one field named `file`, with a file name.", "file")
        (filename, staged), uploader = form.files[0], caller.key.id if caller.key else None
        file = File(
            f"file-{secrets.token_hex(12)}",
            filename,
            purpose,
            staged.size,
            staged.sha256,
            uploader,
            now,
            lifetime and now + lifetime,
        )

        def keep() -> None:
            with service.store.change(staging.files) as change:
                files.add(change, file)

        await service.pools.writes.run(keep)
    return _shown(file)


@get("/v1/files", opt=NARROWS | FILTERS)
async def list_files(request: ApiRequest, service: Injected[Service], caller: Injected[Caller]) -> Listed:
    """List the uploaded files. The query parameters are `purpose`, `limit`, `order` and `after`."""
    asked = pagination.asked(request, pagination.FilePaging)

    def listed() -> Listed:
        with service.store.database.read() as db:
            found = {
                each.id: each for each in files.every(db, caller.key) if asked.purpose in (None, each.purpose)
            }
        times = {name: file.created for name, file in found.items()}
        return pagination.page(request, asked, times, lambda name: _shown(found[name]))

    return await service.pools.transfers.run(listed)


@get("/v1/files/{file:str}", opt=NARROWS | FILTERS)
async def get_file(file: FromPath[str], service: Injected[Service], caller: Injected[Caller]) -> FileObject:
    """Describe an uploaded file."""
    return _shown(await service.pools.transfers.run(_get, service, caller, file))


@get("/v1/files/{file:str}/content", opt=NARROWS | FILTERS, media_type="application/octet-stream")
async def file_content(file: FromPath[str], service: Injected[Service], caller: Injected[Caller]) -> Stream:
    """Download an uploaded file."""
    found = await service.pools.transfers.run(_get, service, caller, file)
    blocks = file_blocks(service.store.originals.path(found.sha256), 0, found.size)
    headers = UNTRUSTED_HEADERS | {"content-length": str(found.size), "cache-control": "no-store"}
    return await streamed(service.pools.transfers, blocks, "application/octet-stream", headers)


@delete("/v1/files/{file:str}", status_code=200, guards=[may_write], opt=NARROWS | FILTERS)
async def delete_file(file: FromPath[str], service: Injected[Service], caller: Injected[Caller]) -> Deleted:
    """Delete an uploaded file, and remove it from every vector store that the caller's key can open."""

    def remove(change: Change) -> None:
        found = files.get(change.db, file, caller.key)
        if caller.key and found.uploader != caller.key.id:
            raise Forbidden(
                "Another key uploaded this file, so this key cannot delete it. You can still remove it from your own vector store.",
                "file_id",
            )
        for name in filter(caller.reaches, files.stores_with(change.db, file)):
            if stores.is_reached(view := change.view(name, service.reach), file):
                stores.remove_file(change, view.collection, file)
        files.remove(change, found)

    await service.pools.writes.run(removal.even_if_full, service.store, remove)
    return Deleted(file, "file")


ROUTES = (upload_file, list_files, get_file, file_content, delete_file)
