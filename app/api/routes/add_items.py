"""Adding items, from JSON, from uploads or from an export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from litestar import Response, post
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery

from app.api import inputs, json_body, presenters, uploads
from app.api.access import FILTERS, Caller, may_write
from app.api.dependencies import Injected, only_declared_query, switches_in_any_case
from app.api.openapi import BINARY, Reads
from app.api.request import ApiRequest
from app.api.routes.uploads import sender
from app.api.schemas import AddReply, AddRequest, JobStarted, NewItem
from app.ingest.accept import Accepted, Deduplicator, Submission
from app.ingest.add import Added, add
from app.ingest.items import Submitted
from app.maintenance.importer import import_file
from app.media.secret_files import secret_in
from app.runtime import memory
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging
from app.service import Service
from app.settings import ServerSettings
from index.errors import InvalidInput, located, shown

_BODIES = Reads(AddRequest, {"multipart/form-data": uploads.FORM_SCHEMA, "application/x-ndjson": BINARY})


def _submitted(
    value: Any, upload: StagedFile | None, local_files: Path | None, include_secrets: bool
) -> Submitted:
    item = json_body.convert(value, NewItem)
    with located("file"):
        if upload and item.file is not None:
            raise InvalidInput("An uploaded file's entry has no `file` of its own.")
        file = upload if item.file is None else inputs.blob(item.file, local_files)
    filename, withheld = item.filename or (file.name if isinstance(file, Path) else None), item.withheld
    if (field := "withheld" if withheld else "skipped" if item.skipped else None) and file is None:
        raise InvalidInput(f"{field} goes with a file, which may be empty.", field)
    if item.from_folder and file is not None and not (withheld or include_secrets):
        withheld = secret_in(file.path if isinstance(file, StagedFile) else file, filename or "")
    return Submitted(
        None if item.id is None else str(item.id),
        item.title,
        item.text,
        item.metadata or {},
        inputs.attachments(item, local_files),
        file,
        filename,
        None if item.vector is None else inputs.unit_vector(item.vector),
        item.segments or (),
        item.text_field,
        item.id_field,
        None if item.keep_metadata_from is None else str(item.keep_metadata_from),
        keep_metadata=item.keep_metadata is not False,
        withheld=withheld,
        skipped=item.skipped,
        include_secrets=include_secrets,
    )


def _submission(
    value: Any, upload: StagedFile | None, local_files: Path | None, include_secrets: bool
) -> Submission:
    item_id = value.get("id") if isinstance(value, dict) else None
    parse = partial(_submitted, value, upload, local_files, include_secrets)
    return None if item_id is None else str(item_id)[:2048], parse


def _settled(
    deduplicator: Deduplicator, index: int, parse: Callable[[], Submitted | None]
) -> Submitted | None:
    submitted = parse()
    return submitted and deduplicator.settled(index, submitted)


def _uploaded_items(form: uploads.Form, limits: Limits) -> AddRequest:
    """One item for each file, in order. Files of one name take that name's descriptions in turn."""
    options = {name: value.decode(errors="replace") for name, value in form.fields.items() if name != "items"}
    with located("items"):
        descriptions = json_body.convert(
            json_body.decode(form.fields.get("items", b"[]"), limits), list[dict[str, Any]]
        )
    by_name: dict[str, list[dict[str, Any]]] = {}
    for description in reversed(descriptions):
        by_name.setdefault(str(description.get("filename")), []).append(description)
    on_error = options.pop("on_error", None)
    items = [options | {"filename": name} | (by_name.get(name) or [{}]).pop() for name, _ in form.files]
    if spare := next((name for name, left in by_name.items() if left), None):
        raise InvalidInput(
            f"items has an entry with the filename {shown(spare)}, but no such file came.", "items"
        )
    if not items:
        raise InvalidInput("A multipart add needs at least one field named `file`.", "file")
    return json_body.convert({"items": items, "on_error": on_error}, AddRequest)


async def _read_items(
    request: ApiRequest,
    settings: ServerSettings,
    staging: Staging,
    take: Callable[[str], StagedFile],
    include_secrets: bool,
) -> tuple[list[Submission], str | None]:
    """Returns the submitted items, and the body's `on_error`. `take` gives a file that was sent in pieces."""
    files: list[StagedFile | None]
    if request.content_type[0] == "multipart/form-data":
        form = await uploads.read_form(request, staging)
        data = await request.pools.transfers.run(_uploaded_items, form, settings.limits)
        files = [file for _, file in form.files]
    else:
        data = await request.read(AddRequest)
        if len(data.items) > settings.limits.items:
            raise InvalidInput(
                f"There are {len(data.items)} items, {settings.limits.over('items')}.", "items"
            )
        named = (item.get("upload") if isinstance(item, dict) else None for item in data.items)
        files = [
            await request.pools.transfers.run(take, each) if isinstance(each, str) else None for each in named
        ]
    submissions = [
        _submission(value, file, settings.local_files, include_secrets)
        for value, file in zip(data.items, files, strict=True)
    ]
    return submissions, data.on_error


@post(
    "/collections/{name:str}/add",
    status_code=200,
    guards=[may_write, only_declared_query, switches_in_any_case],
    responses={202: ResponseSpec(JobStarted, description="A job has started")},
    opt=FILTERS,
)
async def add_items(
    request: Annotated[ApiRequest, _BODIES],
    collection: Injected[str],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    caller: Injected[Caller],
    wait: FromQuery[bool] = True,
    on_error: FromQuery[Literal["fail", "skip"]] = "fail",
    create: FromQuery[bool] = True,
    deduplicate: FromQuery[bool] = False,
    include_secrets: FromQuery[bool] = False,
) -> Response[AddReply | JobStarted]:
    """Add or replace items, and create the collection if it is missing. With wait=false, reply at once with a background job."""
    skip, deduplicator = False, Deduplicator(service, collection)
    with service.staging() as staging:
        if request.content_type[0] == "application/x-ndjson":
            caller.check_owner("import, as an export's vectors and hashes are taken on trust")
            if not wait:
                raise InvalidInput(
                    "An import embeds nothing, and does not run as a job. Leave out wait=false.", "wait"
                )
            if not create or deduplicate:
                raise InvalidInput(
                    "An import takes neither create nor deduplicate. Leave those parameters out."
                )
            lines = await uploads.spool_lines(request, service, staging)
            added = Added(*await service.pools.decoding.run(import_file, service, collection, lines, staging))
        else:
            take = partial(service.uploads.take, sender(caller, collection), staging=staging)
            submissions, on_error_in_body = await _read_items(
                request, settings, staging, take, include_secrets or service.include_secrets
            )
            if deduplicate:
                submissions = [
                    (i, partial(_settled, deduplicator, n, parse)) for n, (i, parse) in enumerate(submissions)
                ]
            skip = (on_error_in_body or on_error) == "skip"
            accepted = await service.pools.decoding.run(
                partial(Accepted, submissions, staging, service.limits, skip=skip or not wait)
            )
            # The submissions keep the request body in memory, and adding may take a long time.
            del submissions
            adding = add(service, collection, accepted, wait=wait, creates=create)
            added = await (request.unless_hung_up(adding) if wait else adding)
    if len(added.ids) > service.limits.items:  # A long table or an import, which leaves much freed memory.
        await service.pools.transfers.run(memory.trim)
    duplicates = deduplicator.duplicates if deduplicate else msgspec.UNSET
    if added.job:
        return Response(JobStarted(added.job.id, duplicates), status_code=202)
    counts = added.outcomes
    failed = presenters.failures(added.failed) if skip or added.failed else msgspec.UNSET
    return Response(
        AddReply(added.ids, counts["added"], counts["updated"], counts["unchanged"], failed, duplicates)
    )


ROUTES = (add_items,)
