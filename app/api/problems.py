"""The problems that the server's owner has to fix, for /health, the metrics and `crossfind status`."""

import shutil
from collections.abc import Iterator
from typing import Literal, get_args

from msgspec import Struct

from app.api.access import Caller
from app.ingest.progress import Progress
from app.maintenance.nightly_backup import NightlyBackup
from app.sync.watchers import Watchers
from index.contract import id_of
from index.records import catalog
from index.store import Store

Kind = Literal["folder_unavailable", "files_missing", "queue_paused", "disk_full", "backup_failed"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Messages for a caller who is not allowed to learn the collection's name or the path.
_WITHOUT_DETAILS: dict[Kind, str] = {
    "folder_unavailable": "A watched folder is unavailable.",
    "files_missing": "Many files of a watched folder are missing.",
    "queue_paused": "Some indexing is paused.",
    "disk_full": "The data folder's disk is full.",
    "backup_failed": "The nightly backup failed.",
}
_LEAST_FREE_BYTES, _AMPLE_FREE_BYTES = 1 << 20, 64 << 20


class Problem(Struct, omit_defaults=True):
    kind: Kind
    message: str
    collection: str | None = None
    path: str | None = None


class Problems:
    """Lists the current problems. Its methods block, but never wait for a watched folder or for the backup folder."""

    def __init__(
        self, store: Store, watchers: Watchers, progress: Progress, backup: NightlyBackup | None
    ) -> None:
        self._store, self._watchers, self._progress = store, watchers, progress
        self.backup = backup

    def every(self) -> list[Problem]:
        problems = list(self._of_folders())
        with self._store.database.read() as db:
            outlook = self._progress.at(db)
            absences = {(folder.collection, cause) for folder, cause, _ in self._watchers.states()}
            for collection in catalog.every(db):
                name = collection.name
                problems += [
                    Problem("queue_paused", f"Indexing of {name} is paused. {cause}", name)
                    for cause in outlook.pause_causes(db, collection)
                    if (name, cause) not in absences
                ]
        disk = shutil.disk_usage(self._store.folder)
        if disk.free < max(_LEAST_FREE_BYTES, min(_AMPLE_FREE_BYTES, disk.total // 100)):
            message = f"The disk of {id_of(self._store.folder)} is full, with {disk.free >> 20} MB free. Free some space, or delete items."
            problems.append(Problem("disk_full", message))
        if self.backup and (failure := self.backup.failure):
            problems.append(Problem("backup_failed", id_of(failure)))
        return problems

    def shown_to(self, caller: Caller | None) -> list[Problem]:
        """Returns the problems that the caller may see. None is a caller with no valid key, who learns only their kinds."""
        shown: list[Problem] = []
        for problem in self.every():
            if caller and problem.collection and not caller.reaches(problem.collection):
                continue
            if not caller or caller.reach or (caller.key and not problem.collection):
                problem = Problem(problem.kind, _WITHOUT_DETAILS[problem.kind])
            shown += [problem] * (problem not in shown)
        return shown

    def _of_folders(self) -> Iterator[Problem]:
        for folder, cause, held in self._watchers.states():
            name, path = folder.collection, id_of(folder.path)
            if cause:
                yield Problem("folder_unavailable", f"{path} is unavailable. {cause}", name, path)
            elif held:
                message = (
                    f"{held:,} of the files in {path} are missing. Bring them back, or confirm their removal."
                )
                yield Problem("files_missing", message, name, path)
