"""Sends files as jobs, and follows them. The next batch uploads while the last one is embedded."""

import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from app.cli.remote import Refused, Remote, route
from index.errors import CrossfindError

_BATCH_FILES, _BATCH_BYTES = 32, 32 << 20
_JOBS_AHEAD = 2
_POLL_SECONDS = 0.25
# A multipart header cannot carry these unchanged. The id keeps the true name.
_UNSAFE = re.compile(r'["\\\x00-\x1f]|%(?=22|0[AD])', re.IGNORECASE)


@dataclass
class Upload:
    path: Path
    size: int
    entry: dict[str, Any]  # Its id and metadata.
    is_table: bool
    stored: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def filename(self) -> str:
        return _UNSAFE.sub("_", self.entry["id"].rpartition("/")[2]).strip()


def _batches(uploads: Sequence[Upload], most: int) -> Iterator[list[Upload]]:
    """A table goes alone, so that every id in its job is one of its rows."""
    batch: list[Upload] = []
    for upload in uploads:
        full = len(batch) == most or sum(held.size for held in batch) + upload.size > _BATCH_BYTES
        if batch and (full or upload.is_table or batch[0].is_table):
            yield batch
            batch = []
        batch.append(upload)
    if batch:
        yield batch


class Uploader:
    def __init__(self, remote: Remote, name: str, on_progress: Callable[[float], None]) -> None:
        """`on_progress` gets the number of files done, with a fraction for those under way."""
        self._remote = remote
        self._name = name
        self._on_progress = on_progress
        self._running: deque[tuple[str, list[Upload]]] = deque()
        self._done = 0

    def send(self, uploads: Sequence[Upload], most_files: int) -> None:
        """Fills in each upload's `stored` and `errors`."""
        try:
            for batch in _batches(uploads, min(most_files, _BATCH_FILES)):
                self._start(batch)
                while len(self._running) >= _JOBS_AHEAD:
                    self._await_oldest()
            while self._running:
                self._await_oldest()
        except (KeyboardInterrupt, SystemExit):
            for job, _ in self._running:
                with suppress(CrossfindError):
                    self._remote.call("DELETE", f"/jobs/{job}")
            raise

    def _start(self, batch: list[Upload]) -> None:
        try:
            with ExitStack() as stack:
                files = [("file", (u.filename, stack.enter_context(u.path.open("rb")))) for u in batch]
                entries = json.dumps([upload.entry | {"filename": upload.filename} for upload in batch])
                path = route(self._name, "add?wait=false")
                job = self._remote.call("POST", path, files=files, data={"items": entries})["job"]
        except (Refused, OSError) as error:
            if isinstance(error, Refused) and error.status not in (400, 413):
                raise
            if len(batch) == 1:
                batch[0].errors.append(error.message if isinstance(error, Refused) else f"{error.strerror}.")
                self._done += 1
            for upload in batch if len(batch) > 1 else ():
                self._start([upload])
        else:
            self._running.append((job, batch))

    def _await_oldest(self) -> None:
        job_id, batch = self._running[0]
        while (job := self._remote.call("GET", f"/jobs/{job_id}"))["status"] in ("queued", "running"):
            self._on_progress(self._done + len(batch) * job["done"] / max(1, job["total"]))
            time.sleep(_POLL_SECONDS)
        if job["status"] != "done":
            cause = job["error"] or "It was cancelled on the server."
            raise CrossfindError(f"Job {job_id} stopped. {cause} Run this again to go on.")
        for failure in job["failed"]:
            upload = batch[failure["index"]]
            upload.errors.append(failure["message"].removeprefix(f"{upload.filename}: "))
        for upload in batch:
            upload.stored = [i for i in job["ids"] if upload.is_table or i == upload.entry["id"]]
        self._running.popleft()
        self._done += len(batch)
        self._on_progress(self._done)
