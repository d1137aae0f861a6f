"""Sends files as jobs, without waiting for any to be embedded."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from app.cli.remote import Refused, Remote, route
from app.media.formats import TABLE_SUFFIXES
from app.sync.comparison import Upload
from index.contract import ERRORS_KEPT
from index.errors import CrossfindError

_BATCH_FILES, _BATCH_BYTES = 128, 128 << 20
# A multipart header cannot carry these characters unchanged, so they are replaced in the filename. The id keeps the true name.
_UNSAFE = re.compile(r'["\\\x00-\x1f]|%(?=22|0[AD])', re.IGNORECASE)

Group = list[Upload]  # Files that must go in one request.


class _FileOpenedOnRead:
    """A file that is open only while it is read, because a request may have more files than a process can hold open."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: BinaryIO | None = None

    def read(self, size: int) -> bytes:
        self._file = self._file or Path(self._path).open("rb")  # noqa: SIM115
        if not (block := self._file.read(size)):
            self.close()
        return block

    def close(self) -> None:
        if self._file:
            self._file.close()


def _filename(file_id: str) -> str:
    return _UNSAFE.sub("_", file_id.rpartition("/")[2]).strip()


def is_table(file_id: str) -> bool:
    return file_id.lower().endswith(TABLE_SUFFIXES)


def _item(file: Upload) -> dict[str, Any]:
    columns = {"text_field": file.text_field, "id_field": file.id_field} if is_table(file.id) else {}
    facts = {"path": file.id, "folder": file.id.rpartition("/")[0] or "/", "sha256": file.sha256, **columns}
    facts |= {"moved_from": file.moved_from} if file.moved_from else {}
    return {
        "id": file.id,
        "filename": _filename(file.id),
        "metadata": {"_file": facts},
        "keep_metadata_from": file.keep_metadata_from,
        "keep_metadata": file.keep_metadata_from is not None,
        **columns,
        **({"withheld": file.withheld} if file.withheld else {}),
    }


def _batches(groups: Iterable[Group], most_files: int) -> Iterator[list[Group]]:
    """Packs groups into requests.

    A table with an `id_field` is sent alone, as its row ids might repeat another file's, and one request cannot have an id
    twice.
    """
    batch: list[Group] = []
    count = size = 0
    for group in groups:
        group_size = sum(file.size or 0 for file in group)
        is_full = count + len(group) > most_files or size + group_size > _BATCH_BYTES
        if batch and (
            is_full
            or group[0].id_field
            or batch[0][0].id_field
            or group[0].include_secrets != batch[0][0].include_secrets
        ):
            yield batch
            batch, count, size = [], 0, 0
        batch.append(group)
        count, size = count + len(group), size + group_size
    if batch:
        yield batch


class Uploader:
    def __init__(self, remote: Remote, name: str, paths: dict[str, str], on_sent: Callable[[], None]) -> None:
        """`paths` is keyed by id. `on_sent` is called for each file once the server has stored or refused it."""
        self._remote, self._name, self._paths, self._on_sent = remote, name, paths, on_sent
        self.open_jobs: dict[str, list[Upload]] = {}
        self.errors: dict[str, list[str]] = {}  # By file id.

    def set_errors(self, file_id: str, messages: Sequence[str], count: int) -> None:
        """Keeps the first few messages. `count` is the total number of failures, which for a table may be large."""
        kept = [message.removeprefix(f"{_filename(file_id)}: ") for message in messages[:ERRORS_KEPT]]
        more = count - len(kept)
        self.errors[file_id] = kept + [f"{more:,} more of its rows failed."] * (more > 0)

    def send(self, groups: Iterable[Group], most_files: int) -> None:
        for batch in _batches(groups, min(most_files, _BATCH_FILES)):
            self._send(batch)

    def send_names(self, reasons: dict[str, str], most_files: int) -> None:
        """Stores files that cannot be read by their names alone. `reasons` is keyed by id."""
        items = (
            _item(Upload(file_id, keep_metadata_from=file_id)) | {"file": "", "skipped": reason[:2000]}
            for file_id, reason in reasons.items()
        )
        while some := list(islice(items, min(most_files, _BATCH_FILES))):
            self._remote.call("POST", route(self._name, "add"), {"items": some, "on_error": "skip"})

    def check_job(self, job_id: str) -> dict[str, Any] | None:
        """Copies the job's failures into `errors`. Returns the job if it is still open, and otherwise None."""
        # The server forgets old finished jobs. The outcome of such a job is read from its items later.
        job: dict[str, Any] | None = self._remote.find("GET", f"/jobs/{job_id}?ids=false")
        messages: dict[int, list[str]] = {}
        for failure in job["failed"] if job else ():
            messages.setdefault(failure["index"], []).append(failure["message"])
        for index, its_messages in messages.items():
            self.set_errors(self.open_jobs[job_id][index].id, its_messages, len(its_messages))
        if job and job["status"] in ("queued", "running"):
            return job
        if job and job["status"] != "done":
            cause = job["error"] or "It was cancelled on the server."
            raise CrossfindError(f"Job {job_id} stopped. {cause} Run this again to go on.")
        del self.open_jobs[job_id]
        return None

    def _send(self, batch: list[Group]) -> None:
        files = [file for group in batch for file in group]
        try:
            job_id = self._post(files)
        except (Refused, OSError) as error:
            if isinstance(error, Refused) and error.status not in (400, 413):
                raise
            if len(batch) > 1:
                for group in batch:
                    self._send([group])
                return
            for file in files:
                self.errors[file.id] = [error.message if isinstance(error, Refused) else f"{error.strerror}."]
        else:
            self.open_jobs[job_id] = files
            self.check_job(job_id)
        for _ in files:
            self._on_sent()

    def _post(self, files: list[Upload]) -> str:
        with ExitStack() as stack:
            fields = []
            for file in files:
                content = stack.enter_context(closing(_FileOpenedOnRead(self._paths[file.id])))
                fields.append(("file", (_filename(file.id), b"" if file.withheld else content)))
            query = "wait=false" + "&include_secrets=true" * all(file.include_secrets for file in files)
            path, items = route(self._name, f"add?{query}"), json.dumps(list(map(_item, files)))
            return str(self._remote.call("POST", path, files=fields, data={"items": items})["job"])
