"""Turns drafts into whole items, with a vector for every part."""

from bisect import bisect_left, bisect_right
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from app.embed.scheduler import Priority, Scheduler
from app.inference.pipeline import Step, embedded
from app.ingest.drafts import Draft, naming
from app.ingest.pieces import Cutter, Piece
from app.limits import Limits
from index.errors import InvalidInput, located
from index.records import Item, Part, Settings, TimedText
from index.vectors import Floats


@dataclass(frozen=True)
class Built:
    draft: Draft
    outcome: Item | InvalidInput


@dataclass
class Progress:
    finished: list[Built] = field(default_factory=list)
    # New vectors of the item that is still under way, by their input's key.
    unfinished: dict[bytes, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Builder:
    scheduler: Scheduler
    settings: Settings
    limits: Limits
    locate: Callable[[str], Path]
    known: Mapping[bytes, Floats] = field(default_factory=dict)  # Vectors from before a restart.

    async def build(self, drafts: Iterable[tuple[Draft, bool]]) -> AsyncGenerator[Progress, None]:
        """Each draft comes with whether its content is already stored. Items finish in order."""
        parts: list[Part] = []
        async with aclosing(embedded(self.scheduler, self._steps(drafts), Priority.BULK)) as runs:
            async for run in runs:
                progress = Progress()
                for step in run:
                    draft, event = step.tag
                    if isinstance(event, Piece):
                        key = self._key(event)
                        with located(f"items[{draft.index}]"):
                            vector = step.vector if step.prepared else self.known[key]
                        progress.unfinished[key] = vector
                        parts.append(Part(event.modality, vector, event.text, event.span, event.medium))
                        continue
                    if isinstance(event, Item) and event.parts == []:
                        event.parts = _completed(parts, event.source.segments)
                    progress.finished.append(Built(draft, event))
                    parts, progress.unfinished = [], {}
                yield progress

    def _key(self, piece: Piece) -> bytes:
        return piece.prepared.key + self.scheduler.embedder.info.revision.encode()

    def _steps(
        self, drafts: Iterable[tuple[Draft, bool]]
    ) -> Generator[Step[tuple[Draft, Piece | Item | InvalidInput]], None, None]:
        for draft, is_stored in drafts:
            body = draft.body
            source = body.source
            if source.media and source.kept != self.settings.keep_originals:
                source = msgspec.structs.replace(source, kept=self.settings.keep_originals)
            item = Item(draft.id, draft.digest, body.title, body.text, draft.metadata, source)
            try:
                if body.vector is not None and not is_stored:
                    item.parts = [Part("text", self._given_vector(body.vector), body.text)]
                elif not is_stored:
                    cutter = Cutter(body, self.locate, self.scheduler.embedder, self.settings, self.limits)
                    with naming(source.filename):
                        for piece in cutter:
                            yield Step(
                                (draft, piece), None if self._key(piece) in self.known else piece.prepared
                            )
                    item.title, item.text, item.parts = cutter.title, cutter.text, []
            except InvalidInput as error:
                yield Step((draft, error))
            else:
                yield Step((draft, item))

    def _given_vector(self, stored: bytes) -> Floats:
        vector = np.frombuffer(stored, "<f4")
        if len(vector) != (width := self.scheduler.embedder.info.width):
            raise InvalidInput(
                f"The vector has {len(vector)} values, but the full width is {width}.", "vector"
            )
        return vector


def _completed(parts: list[Part], transcript: Sequence[TimedText]) -> list[Part]:
    timed = [part for part in parts if part.span and "start_s" in part.span]
    _attach(transcript, [part for part in timed if part.modality == "audio"] or timed)
    if len(parts) == 1:
        parts[0].span = None
    return parts


def _attach(transcript: Sequence[TimedText], windows: list[Part]) -> None:
    """A segment goes to the first window that holds all of it, or else to each that it overlaps."""
    starts, ends = ([(part.span or {})[edge] for part in windows] for edge in ("start_s", "end_s"))
    said: list[list[str]] = [[] for _ in windows]
    for segment in sorted(transcript, key=lambda segment: segment.start_s) if windows else ():
        last = min(bisect_left(ends, segment.end_s), len(windows) - 1)
        first = min(max(0, bisect_right(starts, segment.start_s) - 1), last)
        for place in range(first, last + 1):
            said[place].append(segment.text.strip())
    for part, texts in zip(windows, said, strict=True):
        part.text = " ".join(texts) or None
