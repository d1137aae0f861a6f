"""Writes a verified backup into a folder each night, and deletes the oldest."""

import hashlib
import logging
import os
import re
import threading
from contextlib import closing, suppress
from datetime import datetime, timedelta
from pathlib import Path

from index.errors import CrossfindError, SetupError
from index.storage import backups, durable
from index.store import Store

log = logging.getLogger(__name__)

_HOUR = 3  # Local time.
_LOOK_SECONDS = 60  # The clock may jump, as on a Raspberry Pi at each start, so no sleep is longer.
_RETRY = timedelta(minutes=15)
_LONGEST_RUN = timedelta(hours=20)
_TIME = "%Y-%m-%d-%H%M%S"
# A file in the data folder, which holds the path of the folder that was last backed up to.
_LAST_FOLDER = "backup-dir"


class _Stopped(Exception):
    pass


class NightlyBackup:
    """Runs the nightly backup. Only its own thread touches the backup folder, which may be on a mount that hangs."""

    def __init__(self, store: Store, folder: Path, keep: int) -> None:
        self._store, self._folder, self._keep = store, folder, keep
        # Identifies this data folder in the backups' names, so that they are never deleted by another server, or by this
        # server when it runs on an empty data folder.
        self._owner = hashlib.sha256(store.signing_secret).hexdigest()[:8]
        self.newest: datetime | None = None
        self._failure: str | None = None
        self._busy_since: datetime | None = None
        self._failed_at = datetime.min
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="backup", daemon=True)

    @property
    def failure(self) -> str | None:
        """Why the last attempt failed."""
        since = self._busy_since
        is_stuck = since and datetime.now() - since > _LONGEST_RUN
        return (
            f"The backup into {self._folder} has not ended. Its drive may hang."
            if is_stuck
            else self._failure
        )

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(10)

    def run_if_due(self, now: datetime) -> None:
        """Writes a backup if there is none since the last scheduled hour, so a night that the machine was off is made up at
        once.
        """
        night = now.replace(hour=_HOUR, minute=0, second=0, microsecond=0)
        night -= timedelta(days=night > now)
        if (self.newest and night <= self.newest <= now) or self._failed_at <= now < self._failed_at + _RETRY:
            return
        self._busy_since = now
        try:
            self._make_folder()
            self.newest = max((time for time in self._saved() if time <= now), default=None)
            if not self.newest or self.newest < night:
                self._write(now.replace(microsecond=0))
            self._failure = None
        except _Stopped:
            pass
        except Exception as error:
            if not isinstance(error, CrossfindError | OSError):
                log.exception("The nightly backup met an internal error")
            cause = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            self._failure, self._failed_at = f"The backup into {self._folder} failed: {cause}", now
            log.warning("The nightly backup failed, and will be tried again. `crossfind status` says why.")
        finally:
            self._busy_since = None

    def _run(self) -> None:
        self.run_if_due(datetime.now())
        while not self._stopping.wait(_LOOK_SECONDS):
            self.run_if_due(datetime.now())

    def _make_folder(self) -> None:
        """Creates the backup folder, unless it has been used before.

        If a used folder is missing, its drive is probably not mounted, and the backup would fill the disk under the mount
        point.
        """
        with suppress(FileNotFoundError):
            was_used = (self._store.folder / _LAST_FOLDER).read_bytes() == os.fsencode(self._folder)
            if was_used and not self._folder.is_dir():
                raise SetupError("The folder has gone. Mount its drive, or make the folder again.")
        durable.make_folder(self._folder)

    def _saved(self) -> dict[datetime, Path]:
        saved = {}
        for path in self._folder.iterdir():
            if named := re.fullmatch(rf"crossfind-backup-([\d-]+)-{self._owner}\.tar", path.name):
                with suppress(ValueError):
                    saved[datetime.strptime(named[1], _TIME)] = path
        return saved

    def _write(self, now: datetime) -> None:
        unfinished = (
            self._folder / f".crossfind-backup-{self._owner}.unfinished"
        )  # A fixed name, so that killed runs leave at most one such file.
        try:
            unfinished.touch(0o600)
            blocks = backups.backup_blocks(self._store, check=True)
            with unfinished.open("wb") as file, closing(blocks):
                for block in blocks:
                    if self._stopping.is_set():
                        raise _Stopped
                    file.write(block)
            durable.sync(unfinished)
            backups.verify(unfinished)
            durable.publish(unfinished, self._folder / f"crossfind-backup-{now:{_TIME}}-{self._owner}.tar")
        finally:
            unfinished.unlink(missing_ok=True)
        self.newest = now
        log.info("Wrote and verified the nightly backup")
        others = sorted((time, path) for time, path in self._saved().items() if time != now)
        for _, path in others[: max(0, len(others) + 1 - self._keep)]:
            path.unlink()
        (self._store.folder / _LAST_FOLDER).write_bytes(os.fsencode(self._folder))
