"""Gives their facts to the files that an earlier release stored, in the background. Nothing is embedded again."""

import logging
import re
import time
from collections.abc import Container
from contextlib import closing, suppress
from functools import partial
from itertools import islice

from app.ingest import faults
from app.ingest.progress import Progress
from app.media import formats
from app.media.in_place import Unavailable
from app.runtime.shifts import Interrupted
from app.runtime.validation import check_metadata
from app.service import Service
from index.background import BackgroundTask
from index.errors import DiskFull, InvalidInput
from index.facts.moments import parsed
from index.queue import work_queue
from index.queue.work_queue import Queue, Work
from index.records import catalog, edits
from index.records.snapshot import read_items
from index.records.types import Item, Metadata, Stage, strings_in

log = logging.getLogger(__name__)

_ITEMS_AT_ONCE = 500
_READING_SECONDS = 0.5  # After this long, a step stops reading and stores what it has read.
_SECONDS_BETWEEN_STEPS = 0.01  # Lets a waiting writer take the lock.
_SECONDS_AFTER_A_FAULT = 10
_NOT_ASCII = re.compile("[^!-~]")


class FactReview(BackgroundTask):
    def __init__(self, service: Service, progress: Progress) -> None:
        self._progress = progress
        self._service, self._store, self._tries = service, service.store, service.store.tries
        super().__init__("Deriving facts", self._step)

    def _step(self) -> float:
        # The worker calls `poke` when a pause ends.
        with suppress(Interrupted), self._service.pause.shift.entered():
            return self._review_some()
        return _SECONDS_BETWEEN_STEPS

    def _review_some(self) -> float:
        started = time.monotonic()
        with self._store.database.read() as db:
            if not (queues := work_queue.queues(db, [Stage.FACTS])):
                return _SECONDS_BETWEEN_STEPS
            with closing(work_queue.waiting(db, queues[0])) as waiting:
                work = list(islice(waiting, _ITEMS_AT_ONCE))
            # An item that was being read when the server died is tried alone.
            work = work[:1] if work[0].key in self._tries.suspects("queue") else work
            items = read_items(db, [each.item for each in work], text=False)
        self.poke()
        if not (attempt := self._tries.begin("queue", [each.key for each in work])):
            return 1
        is_done = False
        try:
            headers, deadline = dict[Work, Metadata](), time.monotonic() + _READING_SECONDS
            for each in work:
                item = None if attempt.is_hopeless else items.get(each.item)
                headers[each] = self._header(item) if item else {}
                if time.monotonic() > deadline:
                    break
            self._commit(queues[0], headers)
            self._progress.record_annotation(Stage.FACTS, len(headers), time.monotonic() - started)
            is_done = True
        except Exception as error:
            log.warning(
                "Deriving facts is paused: %s",
                faults.cause_of(error),
                exc_info=not isinstance(error, DiskFull),
            )
            return _SECONDS_AFTER_A_FAULT
        finally:
            self._tries.end(attempt, is_done=is_done)
        return _SECONDS_BETWEEN_STEPS

    def _header(self, item: Item) -> Metadata:
        """Returns what the item's file says of itself, or {} if its bytes cannot be reached or read."""
        name = item.origin.filename or ""
        if not item.origin.is_file or (item.origin.media[0].type == "text/plain" and name.endswith(".txt")):
            return {}
        try:
            path = self._service.locate(item.origin.media[0].sha256)
            found = formats.file_facts(path, name, self._service.limits)
        except Exception as error:
            if faults.is_the_machines(error) and not isinstance(error, Unavailable):
                raise
            return {}
        return found.about | ({"taken_at": found.taken_at} if found.taken_at else {})

    def _commit(self, queue: Queue, headers: dict[Work, Metadata]) -> None:
        with self._store.change() as change:
            db = change.db
            work = [each for each in headers if work_queue.requester_of(db, each.key) is not None]
            if not work or not (collection := catalog.by_key(db, queue.collection)):
                return
            writer = change.items(collection)
            items = read_items(db, [each.item for each in work if headers[each]], text=False)
            for each in (each for each in work if each.item in items):
                item = items[each.item]
                if facts := news(item, headers[each], edits.edited_facts(db, item)):
                    with suppress(InvalidInput):
                        values = check_metadata(
                            item.metadata | {"_file": item.about | facts}, self._service.limits
                        )
                        writer.set_metadata(each.item, values, keeps_version=True)
            writer.facts.refresh([each.item for each in work])
            work_queue.remove(db, [each.key for each in work])
            change.effects.touched_items.extend(each.item for each in work)


def news(item: Item, header: Metadata, edited: Container[str] | None) -> Metadata:
    """Returns the facts in `header` that the item lacks, or that an earlier reader got wrong."""
    is_new = partial(_is_new, item, header)
    return (
        {}
        if edited is None
        else {name: header[name] for name in header if name not in edited and is_new(name)}
    )


def _is_new(item: Item, header: Metadata, name: str) -> bool:
    """A stored value that no earlier reader could have given came from a client, and is kept."""
    about = item.about
    if name == "place" and {"lat", "lon"} <= header.keys():
        has_same_position = all(
            about.get(each, header[each]) in (header[each], abs(header[each])) for each in ("lat", "lon")
        )
        stored = about.get(name, {"country": ""})
        return (
            has_same_position and isinstance(stored, dict) and "country" in stored and stored != header[name]
        )
    if name not in about:
        return True
    stored, read = about[name], header[name]
    if name in ("lat", "lon"):  # Earlier readers missed a hemisphere that XMP gives in a field of its own.
        return isinstance(read, float) and stored == -read > 0
    if isinstance(stored, str | list) and stored != read and not str(stored).isascii():
        # Earlier readers took some tags for another code page, which changed only the letters outside ASCII.
        return _NOT_ASCII.sub("", "".join(strings_in(stored))) == _NOT_ASCII.sub(
            "", "".join(strings_in(read))
        )
    if name not in ("taken_at", "date") or not (
        (old := parsed(about[name])) and (new := parsed(header[name]))
    ):
        return False
    # Earlier readers lost time zones, and took a picture's day of scanning and a video's day of export for its own.
    was_later = new.first_day <= old.first_day and (new.is_partial or item.modality == "video")
    return old != new and (was_later or old.differs_only_in_zone(new))
