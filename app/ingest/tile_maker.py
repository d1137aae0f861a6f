"""Makes the tiles that embedding has not left behind: those of videos and PDFs, and of files that were imported or restored."""

import logging
import time
from contextlib import suppress

from app.ingest.progress import Progress
from app.media import formats
from app.runtime.shifts import Interrupted
from app.search import media
from app.service import Service
from index.background import BackgroundTask
from index.records import catalog

log = logging.getLogger(__name__)

_STEP_SECONDS = 1
_REST_SECONDS = 0.5
_NICENESS = 10
_NEW_FILES = """SELECT parts.key, json_extract(origin, '$.media[0].sha256'), json_extract(origin, '$.media[0].type')
    FROM parts CROSS JOIN items ON items.key = parts.item WHERE parts.key > ? AND number = 0 AND instr(origin, '"media":')"""


class TileMaker(BackgroundTask):
    """Works only while nothing waits to be read or embedded. Until then, a tile is made when the page asks for it."""

    def __init__(self, service: Service, progress: Progress) -> None:
        self._service, self._store, self._progress = service, service.store, progress
        self._newest_part = 0  # Of the files that have been looked at.
        self._waiting: list[str] = []  # Hashes, with the newest last.
        self._has_cleared = False
        super().__init__("Making tiles", self._step, niceness=_NICENESS)

    def _step(self) -> float:
        # The worker calls `poke` when a pause ends, and when its own work changes.
        with suppress(Interrupted), self._service.pause.shift.entered():
            if not self._is_indexing():
                self._look()
                self._make_some()
        return 0 if self._waiting and not self._is_indexing() else _REST_SECONDS

    def _is_indexing(self) -> bool:
        with self._store.database.read() as db:
            outlook = self._progress.at(db)
            return any(outlook.is_busy(each.name) for each in catalog.every(db))

    def _look(self) -> None:
        with self._store.database.read() as db:
            files = db.execute(_NEW_FILES, (self._newest_part,)).fetchall()
        self._newest_part = max((part for part, _, _ in files), default=self._newest_part)
        wanted = [sha256 for _, sha256, media_type in files if sha256 and formats.has_pictures(media_type)]
        tiles = self._store.tiles
        if not self._has_cleared:  # A crash may have come between a delete and the removal of its tiles.
            self._store.release_thumbnails(tiles.stored().difference(wanted if tiles.are_kept else ()))
            self._has_cleared = True
        self._waiting += [sha256 for sha256 in wanted if tiles.are_kept and not tiles.has(sha256)]

    def _make_some(self) -> None:
        deadline = time.monotonic() + _STEP_SECONDS
        while self._waiting and time.monotonic() < deadline and not self.stopping.is_set():
            try:
                media.tile(self._service, self._waiting[-1])
            except Exception as error:  # The page reports the cause if it ever asks for this tile.
                log.debug("A tile was not made: %s", type(error).__name__)
            self._waiting.pop()
        if self._waiting:
            self.poke()
