"""What is left to do, how long it will take, and why any of it is paused."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

from app.ingest.pace import Pace
from app.media.mounts import Mounts
from app.models.inference.model import ModelHost, space_of
from app.runtime.pause import Pause
from index.errors import CrossfindError
from index.queue import jobs, work_queue
from index.queue.jobs import Job
from index.queue.work_queue import Queue, Requester
from index.records import catalog, outdated_files
from index.records.types import ANNOTATION_STAGES, Collection, Stage
from index.storage.database import Connection

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 30.0
_RECENT = 0.98
_RECOGNISED_WORDS = Stage.EMBED, "text", Requester()


@dataclass(frozen=True)
class Pending:
    read: int = 0  # Items.
    embed: int = 0  # Parts.
    annotate: int = 0  # Parts.
    expected_parts: int = 0  # The parts left to embed, plus an estimate for the unread items.
    eta_s: float | None = 0
    paused: str | None = None


@dataclass(frozen=True)
class _Pause:
    cause: str
    seconds: float
    until: float
    absent: frozenset[int]  # The watched folders that were unavailable when the pause began.


_Work = Queue | Job
# The kinds of work that `Pending.annotate` counts. Files that are to be read again are not in the queue, so they have no stage.
Chore = Stage | Literal["reread"]


def subject(of: _Work) -> Hashable:
    """Returns the key under which this work is paused.

    A fault of the machine pauses one kind of work in a collection or a folder, or the final step of a reindex.
    """
    return (
        of.id if isinstance(of, Job) else (of.collection, of.stage, of.modality, of.requester._replace(job=0))
    )


def _needs_file(work: Queue) -> bool:
    """Whether the work needs the item's file. Embedding a passage does not, since its text is stored."""
    return work.stage is not Stage.EMBED or work.modality != "text"


def _awaited_file(db: Connection, work: Queue, cause: str) -> str:
    """Returns the message that names the unreadable watched file for which a reindex is waiting."""
    with closing(work_queue.waiting(db, work)) as parts:
        path, _ = work_queue.source_of(db, next(parts).item)
    others = " and other files" if work.parts > 1 and work.stage is Stage.READ else ""
    return (
        f"The reindex waits for {path}{others}. {cause} "
        "It goes on once the file can be read or has left the collection. Until then, searches work as before."
    )


class Progress:
    """The pauses and measured speeds of background work.

    The worker and the annotator each write the entries for their own work. Any thread may read them.
    """

    def __init__(self, model: ModelHost, mounts: Mounts, gate: Pause) -> None:
        self.pace = Pace()
        self.gate = gate
        self.started_jobs: set[int] = set()
        self._model = model
        self._mounts = mounts
        self._pauses: dict[Hashable, _Pause] = {}
        # Decaying sums of the parts annotated and the seconds taken.
        self._annotated: dict[Chore, tuple[float, float]] = {}

    def pause(self, work: _Work, cause: str) -> None:
        """Pauses the work, twice as long each time up to a limit. The cause is reported until the work has succeeded."""
        before = self._pauses.get(subject(work))
        seconds = min(2 * before.seconds, _LONGEST_PAUSE_SECONDS) if before else _FIRST_PAUSE_SECONDS
        self._pauses[subject(work)] = _Pause(
            cause, seconds, time.monotonic() + seconds, self._mounts.absent()
        )

    def _pause_of(self, work: _Work) -> _Pause | None:
        """A pause ends as soon as an absent folder returns, because the work may have been waiting for that folder."""
        pause = self._pauses.get(subject(work))
        return pause if pause and all(map(self._mounts.cause, pause.absent)) else None

    def resume(self, work: _Work) -> None:
        self._pauses.pop(subject(work), None)

    def record_annotation(self, stage: Chore, parts: int, seconds: float) -> None:
        former_parts, former_seconds = self._annotated.get(stage, (0, 0))
        self._annotated[stage] = _RECENT * former_parts + parts, _RECENT * former_seconds + seconds

    def annotation_seconds(self, stage: Chore, parts: int) -> float | None:
        """Estimates the seconds needed to annotate this many parts. Returns None until the speed has been measured."""
        done, seconds = self._annotated.get(stage, (0, 0))
        return parts * seconds / done if done else None

    def forget_all_but(self, work: Sequence[Queue | Job]) -> None:
        for gone in set(self._pauses) - set(map(subject, work)):
            self._pauses.pop(gone, None)
        self.started_jobs &= {each.requester.job for each in work if isinstance(each, Queue)}

    def seconds_to_wait(self, work: _Work) -> float:
        pause = self._pause_of(work)
        return max(0.0, pause.until - time.monotonic()) if pause else 0

    def passing_cause(self, work: _Work) -> str | None:
        pause = self._pause_of(work)
        return pause.cause if pause else None

    def obstacles(self, db: Connection, queues: Sequence[Queue]) -> dict[Hashable, str | None]:
        """Returns the reasons why this server cannot do some of the queues at all, keyed by `subject`.

        The reason is None where a reindex will do the work instead.
        """
        found: dict[Hashable, str | None] = {}
        if (scheduler := self._model.scheduler) is None:
            return found
        info = scheduler.embedder.info
        for key, work in {subject(each): each for each in queues}.items():
            collection = catalog.by_key(db, work.collection)
            if collection and collection.space != (space := space_of(info)):
                shadow = catalog.shadow(db, collection.name)
                remedy = "cancel the reindex" if collection.is_shadow else "reindex the collection"
                cause = f"This work needs {collection.space}, but the server has {space}. Start the server with that model, or {remedy}."
                found[key] = None if shadow and shadow.space == space else cause
            elif _needs_file(work) and (absence := self._mounts.cause(work.requester.folder)):
                found[key] = absence
            elif work.stage is Stage.EMBED:
                try:
                    info.check_modality(work.modality)
                except CrossfindError as error:
                    found[key] = error.message
        return found

    def at(self, db: Connection) -> "Outlook":
        return Outlook(self, db)


class Outlook:
    """The pending work and its estimated times in one database snapshot. Its cost does not depend on the number of items."""

    def __init__(self, progress: Progress, db: Connection) -> None:
        self._progress, self._db = progress, db
        # A pause that the owner has chosen is reported with the pending work, but is not among the `pause_causes`.
        self._chosen_pause = state.message if (state := progress.gate.state) else None
        self._by_name: dict[str, list[Queue]] = defaultdict(list)
        self._by_job: dict[int, list[Queue]] = defaultdict(list)
        self._causes: dict[Queue, str | None] = {}
        self._awaited: dict[str, str] = {}  # By collection: which file its reindex waits for.
        self._annotation = work_queue.queues(db, (*ANNOTATION_STAGES, Stage.FACTS))
        queues = work_queue.queues(db)
        obstacles, names, shadows = progress.obstacles(db, queues), {}, set[int]()
        for each in queues:
            if each.collection not in names and (collection := catalog.by_key(db, each.collection)):
                names[each.collection] = collection.name
                shadows |= {each.collection} if collection.is_shadow else set()
            if obstacles.get(subject(each), "") is not None:
                cause = self._causes[each] = obstacles.get(subject(each)) or progress.passing_cause(each)
                if cause and each.collection in shadows and each.requester.folder:
                    self._causes[each] = self._awaited[names[each.collection]] = _awaited_file(
                        db, each, cause
                    )
                self._by_name[names[each.collection]].append(each)
                self._by_job[each.requester.job].append(each)
        self._seconds_a_token = progress.pace.seconds_a_token()
        self._collection_seconds = [self._seconds(own) or 0 for own in self._by_name.values()]
        self._job_seconds = [self._seconds(own) or 0 for own in self._by_job.values()]

    def of_collection(self, name: str) -> Pending:
        own = self._by_name.get(name, [])
        cause = next(filter(None, map(self._causes.get, own)), None)
        return self._pending(own, self._collection_seconds, cause)

    def with_annotation(self, collection: Collection) -> Pending:
        """Returns the collection's pending work, including annotation. Annotation runs last, so its time is added."""
        pending = self.of_collection(collection.name)
        waiting = [each for each in self._annotation if each.collection == collection.key]
        paused = pending.paused or next(filter(None, map(self._progress.passing_cause, waiting)), None)
        chores: list[tuple[Chore, int]] = [(each.stage, each.parts) for each in waiting]
        if outdated := outdated_files.count_due(self._db, collection.name):
            chores.append(("reread", outdated))
        annotate = sum(count for _, count in chores)
        paused = paused or (self._chosen_pause if annotate else None)
        seconds = [self._progress.annotation_seconds(*chore) for chore in chores]
        # While there is something to embed, that time is a fair estimate even if annotation has no speed yet.
        is_unknown = pending.eta_s is None or paused or (None in seconds and not pending.read + pending.embed)
        eta_s = None if is_unknown else round((pending.eta_s or 0) + sum(filter(None, seconds)), 1)
        return replace(pending, annotate=annotate, eta_s=eta_s, paused=paused)

    def pause_causes(self, db: Connection, collection: Collection) -> list[str]:
        """Returns the faults that have paused any of the collection's work."""
        others: list[_Work] = [each for each in self._annotation if each.collection == collection.key]
        others += filter(None, [jobs.reindex_of(db, collection.name)])
        causes = [*map(self._causes.get, self._by_name.get(collection.name, ()))]
        return list(dict.fromkeys(filter(None, causes + list(map(self._progress.passing_cause, others)))))

    def is_busy(self, name: str) -> bool:
        """Whether the collection has something to read or embed that is not paused."""
        return any(not self._causes[each] for each in self._by_name.get(name, ()))

    def delays_annotation(self, name: str) -> bool:
        """Whether the collection is busy with work that goes before annotation.

        Passages that nobody asked for do not count. Most are recognised words, and annotation need not wait for its own results.
        """
        return any(
            not self._causes[each] and (each.stage, each.modality, each.requester) != _RECOGNISED_WORDS
            for each in self._by_name.get(name, ())
        )

    def of_job(self, job: Job) -> Pending:
        """Returns the job's pending work. The job counts as paused only when all of its queues are paused."""
        if not job.is_open:
            return Pending()
        own = self._by_job.get(job.key, [])
        if not own:  # A later job has taken over its items, or a reindex is about to switch.
            whole = self.of_collection(job.collection)
            awaited = self._awaited.get(job.collection) if job.kind == "reindex" else None
            paused = self._progress.passing_cause(job) or awaited or whole.paused or self._chosen_pause
            return Pending(eta_s=None if self._chosen_pause else whole.eta_s, paused=paused)
        causes = [self._causes[each] for each in own]
        return self._pending(own, self._job_seconds, causes[0] if all(causes) else None)

    def has_started(self, job: Job) -> bool:
        return bool(job.done) or job.key in self._progress.started_jobs

    def _seconds(self, queues: Sequence[Queue]) -> float | None:
        """Estimates the seconds that the unpaused queues would take with no other work running. None if no speed is known yet."""
        if queues and not self._seconds_a_token:
            return None
        return sum(q.tokens * self._seconds_a_token[q.modality] for q in queues if not self._causes[q])

    def _pending(self, own: Sequence[Queue], rivals_seconds: Sequence[float], cause: str | None) -> Pending:
        cause = cause or (self._chosen_pause if own else None)
        seconds = None if cause or any(self._causes[each] for each in own) else self._seconds(own)
        # Jobs and collections take turns, so each of the others runs for as long as this work does, or until it finishes.
        eta_s = None if seconds is None else round(sum(min(seconds, rival) for rival in rivals_seconds), 1)
        embed = sum(each.parts for each in own if each.stage is Stage.EMBED)
        read = sum(each.parts for each in own) - embed
        return Pending(read, embed, 0, sum(each.expected_parts for each in own), eta_s, cause)
