"""Chooses the next batches of parts for the worker to read or embed."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from app.ingest.pace import RELATIVE_COSTS
from app.models.embedder.interface import Embedder
from index.contract import Modality
from index.queue import work_queue
from index.queue.work_queue import Queue, Requester, Work
from index.records import catalog
from index.records.types import Collection, Stage
from index.storage.database import Connection

# How many batches of each stage run at once. With several, one slow file does not block all other work.
_AT_ONCE = {Stage.READ: 3, Stage.EMBED: 2}
_ITEMS_READ_IN_A_BATCH = 64
_CHEAP_FIRST: tuple[Modality, ...] = ("text", "image", "video", "audio")
# These are decoded from their start, so a job's batches must run one after another.
_RECORDINGS = ("video", "audio")


@dataclass(frozen=True, eq=False)
class Batch:
    queue: Queue
    collection: Collection
    parts: list[Work]
    is_second_try: bool


class BatchPicker:
    """Gives every second batch to the job with the least work left.

    The other batches go to each collection in turn, with the cheapest modality first.
    """

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._now = dict.fromkeys(_AT_ONCE, 1)  # A batch counter for each stage.
        # The counter's value at each collection's last turn.
        self._collections_served: dict[tuple[Stage, int], int] = {}
        self._jobs_served: dict[tuple[Stage, Requester], int] = {}

    def take(
        self, db: Connection, queues: Sequence[Queue], running: list[Batch], suspects: Container[int]
    ) -> list[Batch]:
        """Returns the batches to start beside the `running` ones. A part in `suspects` has failed before, so it runs alone."""
        jobs = {each.requester for each in queues}
        self._jobs_served = {key: when for key, when in self._jobs_served.items() if key[1] in jobs}
        taken: list[Batch] = []
        for stage, most in _AT_ONCE.items():
            while len(others := [batch for batch in running + taken if batch.queue.stage is stage]) < most:
                batches = (self._batch(db, each, others, suspects) for each in self._in_order(queues, stage))
                if (batch := next(filter(None, batches), None)) is None:
                    break
                taken.append(batch)
                now = self._now[stage]
                self._now[stage] = now + 1
                if not now % 2:
                    self._collections_served[stage, batch.queue.collection] = now
                self._jobs_served[stage, batch.queue.requester] = now
        return taken

    def _in_order(self, queues: Sequence[Queue], stage: Stage) -> Iterator[Queue]:
        left = Counter[tuple[int, Requester]]()
        for each in queues:
            left[each.collection, each.requester] += each.tokens * RELATIVE_COSTS[each.modality]

        def least_left(each: Queue) -> tuple[int, ...]:
            return (
                left[each.collection, each.requester],
                *_newest_first(each.requester),
                _CHEAP_FIRST.index(each.modality),
            )

        def in_rotation(each: Queue) -> tuple[int, ...]:
            # Jobs do not take turns for recordings: a recording that waits long for a batch must be decoded from its start
            # again.
            job_served = (
                0 if each.modality in _RECORDINGS else self._jobs_served.get((stage, each.requester), 0)
            )
            collection_served = self._collections_served.get((stage, each.collection), 0)
            return (
                collection_served,
                _CHEAP_FIRST.index(each.modality),
                job_served,
                *_newest_first(each.requester),
            )

        order = least_left if self._now[stage] % 2 else in_rotation
        return iter(sorted((each for each in queues if each.stage is stage), key=order))

    def _batch(
        self, db: Connection, wanted: Queue, others: list[Batch], suspects: Container[int]
    ) -> Batch | None:
        if any(_excludes(other, wanted) for other in others):
            return None
        # Equal inputs are embedded once, and that vector goes to all of their parts.
        under_way = {part.input or part.key for batch in others for part in batch.parts}
        parts: list[Work] = []
        for part in work_queue.waiting(db, wanted):
            if (part.input or part.key) in under_way:
                continue
            if parts and part.key in suspects:
                break
            parts.append(part)
            if part.key in suspects or self._is_full(wanted, parts):
                break
        collection = catalog.by_key(db, wanted.collection)
        return Batch(wanted, collection, parts, parts[0].key in suspects) if parts and collection else None

    def _is_full(self, wanted: Queue, parts: list[Work]) -> bool:
        workers = self._embedder.bulk_workers
        if wanted.stage is Stage.READ:
            return len(parts) >= _ITEMS_READ_IN_A_BATCH
        if wanted.modality == "text":
            return sum(part.tokens for part in parts) >= 4 * workers * self._embedder.batch_tokens
        return len(parts) >= (2 * workers if wanted.modality in _RECORDINGS else workers)


def _newest_first(requester: Requester) -> tuple[int, int, int]:
    """Returns a sort key that puts the newest job first, and watched folders after all jobs."""
    return -requester.job, requester.folder, requester.lane


def _excludes(running: Batch, wanted: Queue) -> bool:
    """Whether the `running` batch, of the same stage, must end before the queue `wanted` gets a batch."""
    other = running.queue
    if (other.collection, other.modality) != (wanted.collection, wanted.modality):
        return False
    if wanted.stage is Stage.READ:  # Reading a recording means decoding all of it.
        return other.requester == wanted.requester or wanted.modality in _RECORDINGS
    return running.is_second_try or (other.requester == wanted.requester and wanted.modality in _RECORDINGS)
