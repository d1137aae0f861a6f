"""Transcribes a recording: a child process cuts it into stretches of speech, and an engine turns each into phrases."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from app.media.formats import isolated
from app.media.isolation import ChildPool
from app.models.speech.engine import SpeechEngine
from app.runtime.child_process import give_way
from app.runtime.limits import Limits
from index.records.types import TimedText

if TYPE_CHECKING:
    from app.models.speech.stretches import Stretch

# Yields the seconds of the recording that are done, and the new phrases.
Transcription = Generator[tuple[float, list[TimedText]], None, None]

_MOST_IN_FLIGHT = 64


class Transcriber:
    def __init__(self, engine: SpeechEngine) -> None:
        self.engine = engine
        # Decoding is timed apart from the engine, so waiting for the engine is no sign of a hang.
        self._cutters = ChildPool(1, isolated.MEMORY_BYTES, 1800)

    def transcribe(self, path: Path, limits: Limits, from_s: float, language: str | None) -> Transcription:
        """Yields results in the recording's order, so that work can resume from the seconds that were yielded last."""
        hint = re.split("[-_]", language)[0].lower() if language else None
        waiting: deque[tuple[float, Future[list[TimedText]] | None]] = deque()
        threads = ThreadPoolExecutor(_MOST_IN_FLIGHT, "speech")
        try:
            with closing(self._stretches(path, limits, from_s)) as stretches:
                for done_s, stretch in stretches:
                    future = threads.submit(self.engine.transcribe, stretch, hint) if stretch else None
                    waiting.append((done_s, future))
                    yield from _oldest(waiting, leave=self.engine.workers - 1)
            yield from _oldest(waiting, leave=0)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._cutters.close()
        self.engine.close()

    def _stretches(
        self, path: Path, limits: Limits, from_s: float
    ) -> Generator[tuple[float, Stretch | None], None, None]:
        with isolated.blaming_the_file():
            yield from self._cutters.stream(
                _cut, path.absolute(), limits, from_s, self.engine.longest_seconds
            )


def _oldest(waiting: deque[tuple[float, Future[list[TimedText]] | None]], leave: int) -> Transcription:
    """Yields results until only `leave` stretches are in flight."""
    while waiting and (not waiting[0][1] or sum(bool(future) for _, future in waiting) > leave):
        done_s, future = waiting.popleft()
        yield done_s, future.result() if future else []


def _cut(
    path: Path, limits: Limits, from_s: float, longest_s: float
) -> Iterator[tuple[float, Stretch | None]]:
    """Runs in the child process."""
    give_way()
    from app.media.formats import audio
    from app.models.speech import stretches

    with closing(audio.samples(path, stretches.RATE, limits)) as blocks:
        yield from stretches.cut(blocks, from_s, longest_s)
