"""Finds the vectors of parts: from the store if it has them, and otherwise from the model."""

from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from app.ingest.decoders import Decoders
from app.ingest.read import medium_param
from app.models.embedder.inputs import Input, Picture, Segment, Sound
from app.models.embedder.interface import Prepared
from app.models.embedder.scheduler import Priority, Scheduler
from app.models.inference import content
from app.models.inference.pipeline import Task, embedded
from app.runtime.threads import Pool
from app.service import Service
from index.errors import located, naming
from index.records import inputs, reuse
from index.records.types import Item, Part, Settings
from index.vectors import Floats


class EmbeddedInput(NamedTuple):
    input: bytes
    result: Floats | BaseException
    device_seconds: float  # 0 if a stored vector was reused.


@dataclass(frozen=True)
class PartEmbedder:
    service: Service
    scheduler: Scheduler
    settings: Settings
    decoders: Decoders
    pool: Pool

    async def embed(self, parts: Iterable[tuple[Item, Part]]) -> AsyncGenerator[list[EmbeddedInput], None]:
        """Yields lists of results in order as they become ready, one result per distinct input. `parts` is iterated in a
        thread.
        """
        async with aclosing(embedded(self.scheduler, self._tasks(parts), Priority.BULK, self.pool)) as runs:
            async for run in runs:
                yield [
                    EmbeddedInput(t.tag, t.result.exception() or t.result.result(), t.result.seconds)
                    for t in run
                ]

    def _tasks(self, parts: Iterable[tuple[Item, Part]]) -> Generator[Task[bytes], None, None]:
        seen: set[bytes] = set()
        for item, part in parts:
            assert part.input
            if part.input in seen:
                continue
            seen.add(part.input)
            task = Task(part.input)
            try:
                vector = self._known(part.input)
                if vector is None:
                    with naming(item.origin.filename):
                        prepared = self._prepare(item, part)
                    # Jobs in storage format 1 stored their vectors under this key.
                    vector = self._known(prepared.key + self.scheduler.embedder.info.revision.encode())
                if vector is None:
                    task.prepared = prepared
                else:
                    task.result.set_result(vector)
            except Exception as error:
                task.result.set_exception(error)
            yield task

    def _known(self, input_hash: bytes) -> Floats | None:
        width = self.scheduler.embedder.info.width
        with self.service.store.database.read() as db:
            vector = reuse.stored_vector(db, input_hash, width)
            return reuse.job_vector(db, input_hash, width) if vector is None else vector

    def _prepare(self, item: Item, part: Part) -> Prepared:
        embedder = self.scheduler.embedder
        prompt = embedder.info.document_prompt(item.title)
        if part.modality == "text" or part.medium is None:
            return embedder.preparer.prepare(Input((part.text or "",), prompt))
        budget = embedder.info.nearest_image_budget(inputs.image_budget(self.settings, item, part))
        if inputs.is_mixed(item):
            return embedder.preparer.prepare(Input(self._mixed(item, budget), prompt))
        media = item.origin.media
        with located(medium_param(media, part.medium)):
            embedder.info.check_modality(part.modality)
            with self.decoders.opened(media[part.medium], keep=part.span is not None) as decoder:
                segment: Segment
                if part.modality == "audio":
                    segment = Sound(decoder.sound(part.span))
                elif fit := content.fit_for(embedder, budget):
                    segment = Picture(decoder.from_picture(part.span, fit), budget, is_fitted=True)
                else:
                    segment = Picture(decoder.picture(part.span), budget)
            return embedder.preparer.prepare(Input((segment,), prompt))

    def _mixed(self, item: Item, budget: int) -> tuple[Segment, ...]:
        media, embedder = item.origin.media, self.scheduler.embedder
        attachments = []
        for number, medium in enumerate(media):
            field: content.Field = "image" if medium.field == "image" else "audio"
            embedder.info.check_modality(field)
            path = self.decoders.locate(medium.sha256)
            attachments.append(content.Attachment(field, path, medium_param(media, number)))
        return content.decoded(
            content.arranged(item.text, attachments), embedder, self.service.limits, budget
        )
