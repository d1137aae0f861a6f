"""Adding items, from JSON, from uploads or from an export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from litestar import Response, post
from litestar.params import FromPath

from app.api import bodies, inputs, parsing, presenting, schemas, uploads
from app.api.context import Call, context, may_write
from app.api.schemas import AddRequest, NewItem
from app.ingest import adding
from app.ingest.drafts import Submitted
from app.limits import Limits
from app.staging import StagedFile, Staging
from app.threads import DECODING, TRANSFERS
from app.upkeep import transfer
from index.catalog import check_name
from index.errors import InvalidInput, located, shown

_Readers = list[tuple[str | None, Callable[[], Submitted]]]


def _submitted(value: Any, upload: StagedFile | None, local_files: Path | None) -> Submitted:
    given = parsing.convert(value, NewItem)
    with located("file"):
        if upload and given.file is not None:
            raise InvalidInput("An uploaded file's entry has no `file` of its own.")
        file = upload if given.file is None else inputs.blob(given.file, local_files)
    return Submitted(
        None if given.id is None else str(given.id),
        given.title,
        given.text,
        given.metadata or {},
        inputs.attachments(given, local_files),
        file,
        given.filename or (file.name if isinstance(file, Path) else None),
        None if given.vector is None else inputs.unit_vector(given.vector),
        given.segments or (),
        given.text_field,
        given.id_field,
    )


def _reader(
    value: Any, upload: StagedFile | None, local_files: Path | None
) -> tuple[str | None, Callable[[], Submitted]]:
    item_id = value.get("id") if isinstance(value, dict) else None
    return None if item_id is None else str(item_id)[:2048], partial(_submitted, value, upload, local_files)


def _uploaded_items(form: uploads.Form, limits: Limits) -> AddRequest:
    """One entry for each file, in order. Files of one name take that name's entries in turn."""
    options = {name: value.decode(errors="replace") for name, value in form.fields.items() if name != "items"}
    with located("items"):
        entries = parsing.convert(
            parsing.decode(form.fields.get("items", b"[]"), limits), list[dict[str, Any]]
        )
    by_name: dict[str, list[dict[str, Any]]] = {}
    for entry in reversed(entries):
        by_name.setdefault(str(entry.get("filename")), []).append(entry)
    on_error = options.pop("on_error", None)
    items = [options | {"filename": name} | (by_name.get(name) or [{}]).pop() for name, _ in form.files]
    if spare := next((name for name, left in by_name.items() if left), None):
        raise InvalidInput(
            f"items has an entry with the filename {shown(spare)}, but no such file came.", "items"
        )
    if not items:
        raise InvalidInput("A multipart add needs at least one field named `file`.", "file")
    return parsing.convert({"items": items, "on_error": on_error}, AddRequest)


async def _read_items(request: Call, staging: Staging) -> tuple[_Readers, bool]:
    """The items, and whether bad ones are to be skipped."""
    settings = context(request).settings
    files: list[StagedFile | None]
    if request.content_type[0] == "multipart/form-data":
        form = await uploads.read_form(request, staging)
        given = await TRANSFERS.run(_uploaded_items, form, settings.limits)
        files = [file for _, file in form.files]
    else:
        given = await bodies.read(request, AddRequest)
        if len(given.items) > settings.limits.items:
            raise InvalidInput(
                f"There are {len(given.items)} items, {settings.limits.over('items')}.", "items"
            )
        files = [None] * len(given.items)
    readers = [
        _reader(value, file, settings.local_files) for value, file in zip(given.items, files, strict=True)
    ]
    return readers, (given.on_error or request.query_params.get("on_error")) == "skip"


def _waits(request: Call) -> bool:
    for name, value in request.query_params.items():
        if value.lower() not in {"wait": ("true", "false", "1", "0"), "on_error": ("fail", "skip")}.get(
            name, ()
        ):
            raise InvalidInput("The query takes wait=true or false, and on_error=fail or skip.", name[:100])
    return request.query_params.get("wait", "true").lower() in ("true", "1")


@post(
    "/collections/{name:str}/add",
    status_code=200,
    guards=[may_write],
    opt={
        "body": AddRequest,
        "reply": schemas.AddReply,
        "uploads": True,
        "query": {"wait": {"type": "boolean"}},
    },
)
async def add(request: Call, name: FromPath[str]) -> Response[Any]:
    """Add or replace items, creating the collection if need be. With wait=false, start a job."""
    shared, waits, skip = context(request), _waits(request), False
    service = shared.service
    check_name(name)
    with service.staging() as staging:
        if request.content_type[0] == "application/x-ndjson":
            if not waits:
                raise InvalidInput("An import embeds nothing, and does not run as a job.", "wait")
            lines = await uploads.spool_lines(request, staging)
            added = await DECODING.run(transfer.import_file, service, name, lines, staging)
        else:
            readers, skip = await _read_items(request, staging)
            checked = await DECODING.run(
                partial(adding.check_items, service, readers, staging, skip=skip or not waits)
            )
            del readers  # They hold the body, and the rest may take long.
            if not waits:
                job = await shared.jobs.submit_add(name, checked, staging)
                return Response(schemas.JobStarted(job.id), status_code=202)
            added = await bodies.unless_hung_up(
                request, adding.add(service, name, checked, staging, skip=skip)
            )
    counts = added.outcomes
    failed = presenting.failures(added.failed) if skip else msgspec.UNSET
    return Response(
        schemas.AddReply(added.ids, counts["added"], counts["updated"], counts["unchanged"], failed)
    )


ROUTES = (add,)
