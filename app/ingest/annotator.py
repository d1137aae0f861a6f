"""Runs OCR and speech recognition on a collection's pictures and recordings, once it has nothing to read or embed."""

import logging
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import structs
from PIL import Image

from app.ingest import faults
from app.ingest.corrections import revise
from app.ingest.progress import AnnotationWork, Progress
from app.media import formats, thumbnails
from app.media.in_place import Unavailable
from app.media.pixels import fitted_size
from app.models.embedder.interface import Embedder
from app.models.inference.model import space_of
from app.models.recogniser import Recogniser
from app.service import Service
from index.errors import InvalidInput
from index.queue.tries import SECONDS_BETWEEN_ASKING, Attempt, Work
from index.records import annotations, catalog, reuse, subtitles
from index.records.annotations import Task
from index.records.snapshot import read_items, read_parts
from index.records.types import Annotations, Collection, Item, Part, TimedText, box_of
from index.storage import originals

log = logging.getLogger(__name__)

# A function that adds one result of a model to an item's annotations.
_Finding = Callable[[Annotations], Annotations]

_SECONDS_BETWEEN_COMMITS = 10  # Or 20 times as long as the last commit took, if that is longer.
_SECONDS_BETWEEN_LOOKS = 2
_SHORTEST_REST = 0.05
_WORK: dict[Task, Work] = {Task.OCR: "ocr", Task.SPEECH: "speech", Task.REVISE: "revise"}
_DOING = {
    Task.OCR: "recognising the words in",
    Task.SPEECH: "transcribing",
    Task.REVISE: "updating the words of",
}
_OUT_OF_REACH = "Some watched files cannot be read just now, and so are not annotated."


class Annotator:
    """Runs a thread for each task, so that transcribing a long recording does not delay the OCR of pictures."""

    def __init__(
        self, service: Service, embedder: Embedder, recogniser: Recogniser, progress: Progress
    ) -> None:
        self._service, self._store, self._tries = service, service.store, service.store.tries
        self._embedder, self._recogniser, self._progress = embedder, recogniser, progress
        self._stop = threading.Event()
        self._wanted = {task: threading.Event() for task in Task}
        self._threads = [
            threading.Thread(target=self._run, args=(task,), name="annotate", daemon=True) for task in Task
        ]
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        for wanted in self._wanted.values():
            wanted.set()

    def close(self) -> None:
        self._stop.set()
        self.wake()
        self._recogniser.close()
        for thread in self._threads:
            thread.join()

    def _run(self, task: Task) -> None:
        # By collection: the item that was last skipped because its file was unavailable.
        passed: dict[int, int] = {}
        while not self._stop.is_set():
            self._wanted[task].clear()
            try:
                waiting, free = self._look(task)
                if any([self._take(collection, task, passed) for collection in free]):  # noqa: C419 - Each has a turn.
                    continue
            except Exception:
                log.exception("The annotations that are left could not be looked up")
                waiting = True
            self._stop.wait(_SHORTEST_REST)
            self._wanted[task].wait(_SECONDS_BETWEEN_LOOKS if waiting else None)

    def _look(self, task: Task) -> tuple[bool, list[Collection]]:
        """Returns whether any collection has items waiting for `task`, and which of them are neither busy nor paused."""
        with self._store.database.read() as db:
            waiting = [each for each in catalog.every(db) if annotations.next_waiting(db, each.key, task)]
            outlook = self._progress.at(db) if waiting and task is not Task.REVISE else None
        return bool(waiting), [
            each
            for each in waiting
            if not (outlook and outlook.is_busy(each.name))
            and not self._progress.seconds_to_wait(AnnotationWork(each.key, task))
        ]

    def _take(self, collection: Collection, task: Task, passed: dict[int, int]) -> bool:
        """Annotates the collection's next waiting item. Returns False if there was no item left to try."""
        work = AnnotationWork(collection.key, task)
        with self._store.database.read() as db:
            is_passing = collection.key in passed
            if not (
                waiting := annotations.next_waiting(
                    db, collection.key, task, passed.pop(collection.key, 2**62)
                )
            ):
                if is_passing:
                    self._progress.pause(work, _OUT_OF_REACH)
                return False
            item = read_items(db, [waiting.item])[waiting.item]
            item.parts = read_parts(db, collection.key, waiting.item, vectors=False)
        try:
            catalog.check_space(collection, space_of(self._embedder.info))
            started = time.monotonic()
            if self._try(collection, waiting.item, item, task):
                self._progress.record_annotation(task, waiting.parts, time.monotonic() - started)
                self._progress.resume(work)
        except Unavailable:
            passed[collection.key] = waiting.item
        except Exception as error:
            if (cause := faults.cause_of(error)) != self._progress.passing_cause(work):
                log.warning("Annotation is paused: %s", cause)
            self._progress.pause(work, cause)
        return True

    def _try(self, collection: Collection, key: int, item: Item, task: Task) -> bool:
        """Returns whether the item was annotated. Raises a fault of the machine."""
        if not (attempt := self._tries.begin(_WORK[task], [key])):
            self._stop.wait(SECONDS_BETWEEN_ASKING)
            return False
        is_done = False
        try:
            if attempt.is_hopeless:
                raise faults.killed_the_server(faults.name_of(item), _DOING[task])
            self._annotate(collection, key, item, task, attempt)
            is_done = not self._stop.is_set()
            return is_done
        except Exception as error:
            if self._stop.is_set():
                return False
            if message := faults.judge(attempt, key, error):
                with self._store.change() as change:
                    annotations.fail(change.db, key, task, message)
            is_done = True
            return False
        finally:
            self._tries.end(attempt, is_done=is_done)
            if attempt.to_retry:
                self._stop.wait(faults.SECONDS_BETWEEN_TRIES)

    def _annotate(self, collection: Collection, key: int, item: Item, task: Task, attempt: Attempt) -> None:
        findings: list[_Finding] = []
        due = time.monotonic() + _SECONDS_BETWEEN_COMMITS
        try:
            with closing(self._findings(collection, key, item, task)) as found:
                for finding in found:
                    findings.append(finding)
                    if self._stop.is_set():
                        return
                    if (now := time.monotonic()) > due:
                        some, findings = findings, []
                        if not self._commit(collection, key, task, some, is_last=False):
                            return
                        # End the attempt early if the item has used a try before, so that its progress resets its count, or
                        # if another item's last try is waiting to run alone. A new attempt resumes from this commit.
                        if attempt.used[key] or self._tries.is_way_wanted:
                            return
                        due = time.monotonic() + max(_SECONDS_BETWEEN_COMMITS, 20 * (time.monotonic() - now))
            some, findings = findings, []
            self._commit(collection, key, task, some, is_last=True)
        finally:
            if findings:  # Keep the results that were found before an error or a shutdown.
                self._commit(collection, key, task, findings, is_last=False)

    def _commit(
        self, collection: Collection, key: int, task: Task, findings: list[_Finding], *, is_last: bool
    ) -> bool:
        """Stores the findings, and returns whether the item still waits for `task`.

        Nothing is stored if the item has been deleted, or the setting has been turned off.
        """
        with self._store.change() as change:
            if not annotations.is_waiting(change.db, key, task):
                return False
            current = catalog.get(change.db, collection.name)
            item = read_items(change.db, [key])[key]
            for finding in findings:
                item.annotations = finding(item.annotations)
            if task is Task.REVISE:
                cues = subtitles.of(change.db, current.key, item, current.settings.language)
                item.annotations = structs.replace(item.annotations, subtitles=cues)
            revise(change, self._embedder, self._service.limits, current, key, item)
            if is_last and (task is Task.REVISE or not findings):
                annotations.finish(change.db, key, task)
            return annotations.is_waiting(change.db, key, task)

    def _findings(
        self, collection: Collection, key: int, item: Item, task: Task
    ) -> Generator[_Finding, None, None]:
        parts = [] if task is Task.REVISE else annotations.lacking(item, collection.settings, task)
        if not parts:
            return
        if item.error:
            raise InvalidInput(item.error)
        medium = item.origin.media[parts[0].medium or 0]
        with self._store.database.read() as db:
            known = reuse.annotations_of_copies(db, medium.sha256) if len(item.origin.media) == 1 else []
            if not item.origin.is_served and not originals.held_by(db, key):
                return
        if task is Task.OCR:
            for part in parts:
                place = annotations.position(part)
                text = next((copy.pictures[place] for copy in known if place in copy.pictures), None)
                yield partial(_with_picture, place, self._read(item, part) if text is None else text)
        elif heard := next((copy for copy in known if copy.is_heard), None):
            yield lambda found: structs.replace(found, speech=heard.speech, heard_s=0, is_heard=True)
        else:
            path, limits = self._service.locate(medium.sha256), self._service.limits
            language, from_s = collection.settings.language, item.annotations.heard_s
            with closing(self._recogniser.transcribe(path, limits, from_s, language)) as transcription:
                for heard_s, phrases in transcription:
                    yield partial(_with_speech, heard_s, tuple(phrases))
            yield lambda found: structs.replace(found, heard_s=0, is_heard=True)

    def _read(self, item: Item, part: Part) -> str:
        """Runs OCR on a picture or a page. The result includes any lines of the page's own text that OCR did not find."""
        medium = item.origin.media[part.medium or 0]
        picture = partial(self._picture, self._service.locate(medium.sha256), medium.type, part)
        is_page = not box_of(part.span) and (medium.modality == "text" or "page" in (part.span or ()))
        if not (text := self._recogniser.read(picture, is_page=is_page)):
            return ""
        own = [] if part.text_source else (part.text or "").splitlines()
        return "\n".join(
            [*(line for line in own if "".join(line.split()) not in "".join(text.split())), text]
        )

    def _picture(self, path: Path, media_type: str, part: Part, pixels: int) -> Image.Image:
        limits = self._service.limits
        if not box_of(part.span):
            return thumbnails.preview(path, limits, pixels, int((part.span or {}).get("page", 1)))
        with closing(formats.decoder(path, media_type, limits)) as decoder:
            figure = decoder.picture(part.span)
        return figure.resize(fitted_size(figure.size, pixels))


def _with_picture(place: str, text: str, found: Annotations) -> Annotations:
    return structs.replace(found, pictures=found.pictures | {place: text})


def _with_speech(heard_s: float, phrases: tuple[TimedText, ...], found: Annotations) -> Annotations:
    return structs.replace(found, speech=found.speech + phrases, heard_s=heard_s)
