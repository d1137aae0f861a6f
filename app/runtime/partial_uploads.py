"""Files that are uploaded in pieces, so that a lost connection costs only the last piece."""

import hashlib
import threading
import time
from contextlib import suppress
from pathlib import Path

from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging
from index.errors import Busy, Conflict, NotFound, TooLarge
from index.storage.database import needing_space

_KEPT_SECONDS = 24 * 3600
_MOST_OF_ONE_SENDER = 100


class PartialUploads:
    """An upload is known by its sender and by an id that the sender chose. The methods block."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self._folder, self._limits = folder, limits
        self._lock = threading.Lock()

    def size(self, sender: str, upload_id: str) -> int:
        with suppress(FileNotFoundError):
            return self._path(sender, upload_id).stat().st_size
        return 0

    def append(self, sender: str, upload_id: str, offset: int, piece: bytes) -> int:
        """Returns the upload's new size."""
        path = self._path(sender, upload_id)
        with self._lock:
            if offset != (size := self.size(sender, upload_id)):
                raise Conflict(
                    f"The server has {size} bytes of this upload. Send the rest, with that number as `offset`.",
                    "offset",
                )
            if size + len(piece) > self._limits.file_bytes:
                path.unlink(missing_ok=True)
                raise TooLarge(
                    f"The file has {size + len(piece):,} bytes or more, {self._limits.over('file_bytes')}."
                )
            if not size and len(list(path.parent.glob("*"))) >= _MOST_OF_ONE_SENDER:
                raise Busy(
                    f"{_MOST_OF_ONE_SENDER} uploads are unfinished, which is the limit. Finish or delete some."
                )
            with needing_space():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as file:
                    file.write(piece)
        return size + len(piece)

    def discard(self, sender: str, upload_id: str) -> bool:
        with self._lock, suppress(FileNotFoundError):
            self._path(sender, upload_id).unlink()
            return True
        return False

    def discard_abandoned(self) -> None:
        with self._lock:
            for path in self._folder.glob("*/*"):
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    path.unlink()

    def take(self, sender: str, upload_id: str, staging: Staging) -> StagedFile:
        """Moves the upload into a request's staging area, which ends the upload."""
        try:
            with self._lock:
                path = self._path(sender, upload_id).rename(staging.new_path())
        except FileNotFoundError:
            raise NotFound(
                "There is no such upload. An upload ends when it is added, after a day, or when the server restarts.",
                "upload",
                "upload_not_found",
            ) from None
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return StagedFile(staging.files.setdefault(sha256, path), sha256, path.stat().st_size)

    def _path(self, sender: str, upload_id: str) -> Path:
        return self._folder.joinpath(
            *(hashlib.sha256(each.encode()).hexdigest() for each in (sender, upload_id))
        )
