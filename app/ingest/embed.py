"""Finds the vectors of parts: from the store if it has them, and otherwise from the model."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from app.ingest.read import medium_param
from app.media import formats, thumbnails
from app.media.reader import Decoder
from app.models.embedder.inputs import Input, Picture, Segment, Sound
from app.models.embedder.interface import Prepared
from app.models.embedder.scheduler import Priority, Scheduler
from app.models.inference import content
from app.models.inference.pipeline import Task, embedded
from app.runtime.limits import Limits
from app.runtime.shifts import Shift
from app.runtime.threads import Pool
from app.service import Service
from index.errors import located, naming
from index.records import inputs, reuse
from index.records.types import Item, Medium, Part, Settings
from index.vectors import Floats

_MOST_OPEN = 4  # Each open decoder may hold a child process.


class Decoders:
    """Keeps files open between their parts, as a recording can only be decoded from its start."""

    def __init__(self, locate: Callable[[str], Path], limits: Limits) -> None:
        self.locate = locate
        self._limits = limits
        self._lock = threading.Lock()
        self._idle: list[tuple[Medium, Decoder]] = []  # Least recently used first.

    @contextmanager
    def opened(self, medium: Medium, *, keep: bool) -> Iterator[Decoder]:
        """Lends a decoder of `medium` to the calling thread alone. With `keep`, it stays open afterwards for the next part."""
        with self._lock:
            found = next((pair for pair in reversed(self._idle) if pair[0] == medium), None)
            if found:
                self._idle.remove(found)
        decoder = (
            found[1] if found else formats.decoder(self.locate(medium.sha256), medium.type, self._limits)
        )
        try:
            yield decoder
        except BaseException:
            decoder.close()
            raise
        if keep:
            with self._lock:
                self._idle.append((medium, decoder))
            self.close(leaving=_MOST_OPEN)
        else:
            decoder.close()

    def close(self, leaving: int = 0) -> None:
        with self._lock:
            surplus = max(0, len(self._idle) - leaving)
            closed, self._idle = self._idle[:surplus], self._idle[surplus:]
        for _, decoder in closed:
            decoder.close()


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
    shift: Shift = field(default_factory=Shift)  # Its end interrupts the decoding.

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
        store, info = self.service.store, self.scheduler.embedder.info
        for item, part in parts:
            assert part.input
            if part.input in seen:
                continue
            seen.add(part.input)
            task = Task(part.input)
            try:
                with store.database.read() as db:
                    vector = reuse.stored_vector(db, part.input, info.width)
                if vector is None:
                    with naming(item.origin.filename), self.shift.entered():
                        prepared = self._prepare(item, part)
                    vector = store.saved_vectors.find(
                        [part.input, prepared.key + info.revision.encode()], info.width
                    )
                if vector is None:
                    task.prepared = prepared
                else:
                    task.result.set_result(vector)
            except Exception as error:
                task.result.set_exception(error)
            yield task

    def _prepare(self, item: Item, part: Part) -> Prepared:
        embedder = self.scheduler.embedder
        prompt = embedder.info.document_prompt(inputs.embedded_title(item.title, part.heading))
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
                    segment = Picture(self._fitted(item, part, decoder, fit), budget, is_fitted=True)
                else:
                    segment = Picture(decoder.picture(part.span), budget)
            if isinstance(segment, Picture) and part.span is None:
                self._keep_tile(item, media[part.medium], segment.pixels)
            return embedder.preparer.prepare(Input((segment,), prompt))

    def _fitted(
        self, item: Item, part: Part, decoder: Decoder, fit: Callable[[Image.Image], Image.Image]
    ) -> Image.Image:
        """Returns the part's picture as `fit` resizes it. A photo that is slow to decode also leaves its glance."""
        store, medium = self.service.store, item.origin.media[part.medium or 0]
        if not (medium.type in thumbnails.SLOW_TYPES and item.origin.is_served and store.thumbnails.has_room):
            return decoder.from_picture(part.span, fit)
        picture, glance = decoder.from_picture(part.span, partial(thumbnails.with_glance, fit))
        store.thumbnails.put(medium.sha256, thumbnails.GLANCE_VARIANT, glance)
        # The item may have been deleted meanwhile, or belong to a request that has yet to store it.
        store.release_thumbnails({medium.sha256})
        return picture

    def _keep_tile(self, item: Item, medium: Medium, picture: Image.Image) -> None:
        """Makes a photo's tile now, since decoding the photo again would take much longer."""
        store = self.service.store
        # An item has no version until it is stored, and an add that waits embeds before it stores.
        is_wanted = item.version and item.origin.is_served and store.tiles.are_kept
        if is_wanted and not store.tiles.has(medium.sha256):
            store.tiles.put(medium.sha256, thumbnails.tile_of(picture))
            store.release_thumbnails({medium.sha256})

    def _mixed(self, item: Item, budget: int) -> tuple[Segment, ...]:
        media, embedder = item.origin.media, self.scheduler.embedder
        attachments = []
        for number, medium in enumerate(media):
            kind: content.Field = "image" if medium.field == "image" else "audio"
            embedder.info.check_modality(kind)
            path = self.decoders.locate(medium.sha256)
            attachments.append(content.Attachment(kind, path, medium_param(media, number)))
        return content.decoded(
            content.arranged(item.text, attachments), embedder, self.service.limits, budget
        )
