"""Runs OCR and speech recognition on a collection's pictures and recordings, once it has nothing to read or embed."""

import logging
import threading
import time
from collections.abc import Generator, Hashable
from contextlib import closing
from dataclasses import replace
from itertools import chain

from msgspec import structs

from app.ingest import faults
from app.ingest.corrections import revise
from app.ingest.progress import Progress, subject
from app.ingest.recognition import Finding, Recognition
from app.media.in_place import Unavailable
from app.models.embedder.interface import Embedder
from app.models.inference.model import space_of
from app.models.recogniser import Recogniser
from app.runtime.shifts import Interrupted, current_shift
from app.service import Service
from index.errors import InvalidInput
from index.queue import work_queue
from index.queue.tries import SECONDS_BETWEEN_ASKING, Attempt
from index.queue.work_queue import Queue, Work
from index.records import annotations, catalog, reuse, subtitles
from index.records.snapshot import read_items, read_parts
from index.records.types import (
    ANNOTATION_STAGES,
    Collection,
    Item,
    Part,
    Settings,
    Stage,
)
from index.storage import originals

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COMMITS = 10  # Or 20 times as long as the last commit took, if that is longer.
_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_INSTALL_CHECKS = 2, 5
_SHORTEST_REST = 0.05
_DOING = {
    Stage.OCR: "recognising the words in",
    Stage.SPEECH: "transcribing",
    Stage.REVISE: "updating the words of",
}
_OUT_OF_REACH = "Some watched files cannot be read just now, so their OCR and transcripts must wait."


class Annotator:
    """Runs threads for each stage, so that transcribing a long recording does not delay the OCR of pictures.

    A stage has as many threads as the recogniser has workers for it. Each thread claims its item, so that no other takes it.
    """

    def __init__(
        self, service: Service, embedder: Embedder, recogniser: Recogniser, progress: Progress
    ) -> None:
        self._service, self._store, self._tries = service, service.store, service.store.tries
        self._embedder, self._recogniser, self._progress = embedder, recogniser, progress
        self._stop = threading.Event()
        self._install_check_due = 0.0
        self._lock = threading.Lock()
        self._threads: dict[Stage, list[threading.Thread]] = {stage: [] for stage in ANNOTATION_STAGES}
        self._wanted: list[threading.Event] = []  # One for each thread.
        self._claimed: set[tuple[Stage, int]] = set()  # Stages, and the items that they are working on.
        for stage in ANNOTATION_STAGES:
            self._start_threads(stage)

    def wake(self) -> None:
        for wanted in self._wanted:
            wanted.set()

    def close(self) -> None:
        with self._lock:
            self._stop.set()
        self.wake()
        self._recogniser.close()
        for thread in chain.from_iterable(self._threads.values()):
            thread.join()

    def _start_threads(self, stage: Stage) -> None:
        threads, count = self._threads[stage], 1 if stage is Stage.REVISE else self._recogniser.workers(stage)
        with self._lock:
            while len(threads) < max(1, count) and not self._stop.is_set():
                self._wanted = [*self._wanted, wanted := threading.Event()]
                thread = threading.Thread(
                    target=self._run, args=(stage, wanted), name="annotate", daemon=True
                )
                thread.start()
                threads.append(thread)

    def _run(self, stage: Stage, wanted: threading.Event) -> None:
        # By queue: the work that was last skipped because its file was unavailable.
        passed: dict[Hashable, int] = {}
        while not self._stop.is_set():
            wanted.clear()
            try:
                self._start_threads(stage)
                with self._service.pause.shift.entered():
                    awaits_install = stage is Stage.OCR and self._follow_installs()
                    waiting, free = self._look(stage)
                    if any([self._take(*each, passed) for each in free]):  # noqa: C419 - Each has a turn.
                        continue
            except Interrupted:  # The worker calls `wake` when the pause ends.
                waiting = awaits_install = False
            except Exception:
                log.exception("The annotations that are left could not be looked up")
                waiting = awaits_install = True
            self._stop.wait(_SHORTEST_REST)
            wanted.wait(_SECONDS_BETWEEN_LOOKS if waiting or awaits_install else None)

    def _follow_installs(self) -> bool:
        """Queues the work that waited for Tesseract again if more of it is installed. Returns whether any work had waited."""
        if time.monotonic() < self._install_check_due:
            return True
        with self._store.database.read() as db:
            if not (messages := work_queue.awaited_installs(db)):
                return False
        self._install_check_due = time.monotonic() + _SECONDS_BETWEEN_INSTALL_CHECKS
        if outdated := messages - {self._recogniser.lack()}:
            with self._store.change() as change:
                work_queue.retry_annotation(change.db, outdated)
        return True

    def _look(self, stage: Stage) -> tuple[bool, list[tuple[Collection, Queue]]]:
        """Returns whether any collection has work in this stage, and which of them are neither busy nor paused."""
        with self._store.database.read() as db:
            waiting = [(catalog.by_key(db, each.collection), each) for each in work_queue.queues(db, [stage])]
            outlook = self._progress.at(db) if waiting and stage is not Stage.REVISE else None
        return bool(waiting), [
            (collection, queue)
            for collection, queue in waiting
            if collection
            and not (outlook and outlook.delays_annotation(collection.name))
            and not self._progress.seconds_to_wait(queue)
        ]

    def _take(self, collection: Collection, queue: Queue, passed: dict[Hashable, int]) -> bool:
        """Annotates the queue's next item. Returns False if there was no item left to try."""
        current_shift().check()
        is_passing = subject(queue) in passed
        if not (work := self._claim(queue, passed.pop(subject(queue), None))):
            if is_passing:
                self._progress.pause(queue, _OUT_OF_REACH)
            return False
        try:
            catalog.check_space(collection, space_of(self._embedder.info))
            with self._store.database.read() as db:
                if not (item := read_items(db, [work.item]).get(work.item)):
                    return True
                item.parts = read_parts(db, collection.key, work.item, vectors=False)
            started = time.monotonic()
            if self._try(collection, work, item, queue.stage):
                seconds = (time.monotonic() - started) / len(self._threads[queue.stage])
                self._progress.record_annotation(queue.stage, work.parts, seconds)
                self._progress.resume(queue)
        except Unavailable:
            passed[subject(queue)] = work.key
        except Exception as error:
            if (cause := faults.cause_of(error)) != self._progress.passing_cause(queue):
                log.warning("Annotation is paused: %s", cause)
            self._progress.pause(queue, cause)
        finally:
            with self._lock:
                self._claimed.remove((queue.stage, work.item))
        return True

    def _claim(self, queue: Queue, after: int | None) -> Work | None:
        """Claims the first work that follows the key `after`, and that no other thread has claimed."""
        # The snapshot is taken inside the lock. An older one could still list work whose claim has ended since.
        with self._lock, self._store.database.read() as db:
            while work := work_queue.newest(db, queue, after):
                if (queue.stage, work.item) not in self._claimed:
                    self._claimed.add((queue.stage, work.item))
                    break
                after = work.key
            return work

    def _try(self, collection: Collection, work: Work, item: Item, stage: Stage) -> bool:
        """Returns whether the item was annotated. Raises a fault of the machine."""
        if not (attempt := self._tries.begin("queue", [work.key])):
            self._stop.wait(SECONDS_BETWEEN_ASKING)
            return False
        is_done = False
        try:
            if attempt.is_hopeless:
                raise faults.killed_the_server(faults.name_of(item), _DOING[stage])
            self._annotate(collection, work, item, stage, attempt)
            is_done = not self._stop.is_set()
            return is_done
        except Exception as error:
            if self._stop.is_set():
                return False
            if message := faults.judge(attempt, work.key, error):
                with self._store.change() as change:
                    work_queue.fail_annotation(change.db, work.key, message)
            is_done = True
            return False
        finally:
            self._tries.end(attempt, is_done=is_done)
            if attempt.to_retry:
                self._stop.wait(faults.SECONDS_BETWEEN_TRIES)

    def _annotate(
        self, collection: Collection, work: Work, item: Item, stage: Stage, attempt: Attempt
    ) -> None:
        findings: list[Finding] = []
        due = time.monotonic() + _SECONDS_BETWEEN_COMMITS
        try:
            with closing(self._findings(collection, work.item, item, stage)) as found:
                for finding in found:
                    findings.append(finding)
                    if self._stop.is_set():
                        return
                    current_shift().check()
                    if (now := time.monotonic()) > due:
                        some, findings = findings, []
                        if not self._commit(collection, work, stage, some, is_last=False):
                            return
                        # End the attempt early if the item has used a try before, so that its progress resets its count, or
                        # if another item's last try is waiting to run alone. A new attempt resumes from this commit.
                        if attempt.used[work.key] or self._tries.is_way_wanted:
                            return
                        due = time.monotonic() + max(_SECONDS_BETWEEN_COMMITS, 20 * (time.monotonic() - now))
            some, findings = findings, []
            self._commit(collection, work, stage, some, is_last=True)
        finally:
            if findings:  # Keep the results that were found before an error or a shutdown.
                self._commit(collection, work, stage, findings, is_last=False)

    def _commit(
        self, collection: Collection, work: Work, stage: Stage, findings: list[Finding], *, is_last: bool
    ) -> bool:
        """Stores the findings, and returns whether the item still waits for `stage`.

        Nothing is stored if the item has been deleted, or the setting has been turned off.
        """
        with self._store.change() as change:
            if work_queue.requester_of(change.db, work.key) is None:
                return False
            current = catalog.get(change.db, collection.name)
            item = read_items(change.db, [work.item])[work.item]
            for finding in findings:
                item.annotations = finding(item.annotations)
            if stage is Stage.REVISE:
                cues = subtitles.of(change.db, current.key, item, current.settings.language)
                item.annotations = structs.replace(item.annotations, subtitles=cues)
            revise(change, self._embedder, self._service.limits, current, work.item, item)
            is_hindered = is_last and stage is Stage.OCR and item.annotations.obstacles
            if is_hindered and (
                obstacle := _obstacle(
                    item, read_parts(change.db, current.key, work.item, vectors=False), current.settings
                )
            ):
                work_queue.fail_annotation(change.db, work.key, obstacle)
            elif is_last and (stage is Stage.REVISE or not findings):
                work_queue.remove(change.db, [work.key])
            return work_queue.requester_of(change.db, work.key) is not None

    def _findings(
        self, collection: Collection, key: int, item: Item, stage: Stage
    ) -> Generator[Finding, None, None]:
        parts = [] if stage is Stage.REVISE else annotations.lacking(item, collection.settings, stage)
        if not parts:
            return
        if item.error:
            raise InvalidInput(item.error)
        medium = item.origin.media[parts[0].medium or 0]
        with self._store.database.read() as db:
            known = reuse.annotations_of_copies(db, medium.sha256) if len(item.origin.media) == 1 else []
            has_bytes = item.origin.is_served or originals.held_by(db, key)
        recognition = Recognition(self._service, self._recogniser, item, known)
        if not has_bytes:
            if item.annotations.obstacles:  # Installing something would not help.
                yield lambda found: structs.replace(found, obstacles={})
        elif stage is Stage.OCR:
            with closing(recognition):
                yield from recognition.of_pictures(parts)
        else:
            yield from recognition.of_speech(parts[0], collection.settings.language)


def _obstacle(item: Item, parts: list[Part], settings: Settings) -> str | None:
    """Returns why OCR has left some of the item's lines unread, if it has."""
    unread = annotations.lacking(replace(item, parts=parts), settings, Stage.OCR)
    return next(
        filter(None, (item.annotations.obstacles.get(annotations.ocr_place(part)) for part in unread)), None
    )
