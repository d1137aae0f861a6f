"""Multipart and NDJSON bodies, streamed to the staging folder."""

from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from multipart import MultipartError, MultipartSegment, PushMultipartParser

from app.api.openapi import BINARY
from app.api.request import ApiRequest
from app.maintenance.importer import longest_line
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging, Upload
from app.service import Service
from index.errors import InvalidInput, TooLarge, nearest, shown
from index.storage.database import needing_space

_FIELDS = {
    "file": {"type": "array", "items": BINARY},
    "items": {"type": "string", "description": "JSON: a list of NewItem, matched by filename."},
    "on_error": {"enum": ["fail", "skip"]},
    "text_field": {"type": "string"},
    "id_field": {"type": "string"},
}
FORM_SCHEMA = {"type": "object", "required": ["file"], "properties": _FIELDS}
_BLOCK = 1 << 20


@dataclass
class Form:
    files: list[tuple[str, StagedFile]] = field(default_factory=list)
    fields: dict[str, bytearray] = field(default_factory=dict)


async def _blocks(request: ApiRequest) -> AsyncIterator[bytes]:
    """Yields the body in blocks larger than the socket's chunks, because handing each block to a thread has a cost."""
    held = bytearray()
    async for chunk in request.chunks():
        held += chunk
        if len(held) >= min(_BLOCK, request.limits.file_bytes):
            yield bytes(held)
            held.clear()
    if held:
        yield bytes(held)


class _FormReader:
    def __init__(
        self, boundary: str, names: Collection[str], staging: Staging, limits: Limits, open_files: ExitStack
    ) -> None:
        self.form = Form()
        self._names = names
        self.parser = PushMultipartParser(boundary, max_header_size=16384)
        self._staging, self._limits, self._open_files = staging, limits, open_files
        self._name = self._filename = ""
        self._upload: Upload | None = None

    def feed(self, block: bytes) -> None:
        for event in self.parser.parse(block):
            if isinstance(event, MultipartSegment):
                self._begin(event)
            elif self._upload and event is None:
                self.form.files.append((self._filename, self._upload.finish()))
            elif self._upload and event:
                self._upload.write(event)
            elif event:
                self.form.fields[self._name] += event
                if sum(map(len, self.form.fields.values())) > self._limits.json_bytes:
                    raise TooLarge(f"The form's fields are {self._limits.over('json_bytes')}.", self._name)

    def _begin(self, segment: MultipartSegment) -> None:
        self._name, self._filename, self._upload = segment.name or "", segment.filename or "", None
        if self._name not in self._names:
            raise InvalidInput(
                f"Unknown field {shown(self._name)}. Did you mean {nearest(self._name, self._names)!r}?",
                self._name[:100],
            )
        if self._name in self.form.fields:
            raise InvalidInput(f"The field {self._name!r} is given twice.", self._name)
        if self._name != "file":
            self.form.fields[self._name] = bytearray()
        elif len(self.form.files) == self._limits.items:
            raise InvalidInput(f"The files are {self._limits.over('items')}.", "file")
        else:
            self._upload = self._open_files.enter_context(Upload(self._staging))


async def read_form(request: ApiRequest, staging: Staging, names: Collection[str] = tuple(_FIELDS)) -> Form:
    try:
        with ExitStack() as open_files:
            boundary = request.content_type[1].get("boundary", "")
            reader = _FormReader(boundary, names, staging, request.limits, open_files)
            async for block in _blocks(request):
                await request.pools.transfers.run(reader.feed, block)
            reader.parser.close()
    except MultipartError as error:
        raise InvalidInput(f"The multipart body is malformed or cut off: {error}.") from error
    return reader.form


async def spool_lines(request: ApiRequest, service: Service, staging: Staging) -> Path:
    path, line_length = staging.new_path(), 0
    with needing_space(), path.open("wb") as file:
        async for block in _blocks(request):
            line_length = len(block) - block.rfind(b"\n") - 1 if b"\n" in block else line_length + len(block)
            if line_length > longest_line(service):
                raise TooLarge(f"A line is {service.limits.over('file_bytes')}.")
            await request.pools.transfers.run(file.write, block)
    return path
