"""Decodes ahead of the model, but only so far, and hands back vectors in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from app.embed.embedder import Prepared
from app.embed.scheduler import Priority, Scheduler
from app.threads import DECODING, QUERY_DECODING
from index.vectors import Floats

Tag = TypeVar("Tag")

_STEPS_AT_ONCE = 2048


@dataclass(slots=True)
class Step(Generic[Tag]):
    """Something to embed or, with no `prepared`, a marker that keeps its place in the order."""

    tag: Tag
    prepared: Prepared | None = None
    result: Future[Floats] | None = None

    @property
    def vector(self) -> Floats:
        """Raises what the device raised."""
        assert self.result
        return self.result.result()


def _weight(step: Step[Tag], batch_tokens: int) -> int:
    return 0 if not step.prepared else 4 * batch_tokens if step.prepared.has_media else step.prepared.tokens


def _take(steps: Generator[Step[Tag], None, None], batch_tokens: int) -> list[Step[Tag]]:
    taken, weight = [], 0
    for step in steps:
        taken.append(step)
        weight += _weight(step, batch_tokens)
        if weight >= 4 * batch_tokens or len(taken) >= _STEPS_AT_ONCE:
            break
    return taken


async def embedded(
    scheduler: Scheduler, steps: Generator[Step[Tag], None, None], priority: Priority
) -> AsyncGenerator[list[Step[Tag]], None]:
    """Yields runs of finished steps. `steps` is advanced in a thread. Closing this drops the rest."""
    batch_tokens = scheduler.embedder.batch_tokens
    window = 4 * batch_tokens * (scheduler.embedder.bulk_workers + 1)
    pool = QUERY_DECODING if priority is Priority.QUERY else DECODING
    ahead: deque[Step[Tag]] = deque()
    weight, more = 0, True
    try:
        while more or ahead:
            if more and weight < window and len(ahead) < _STEPS_AT_ONCE:
                taken = await pool.run(_take, steps, batch_tokens)
                more = bool(taken)
                wanted = [step for step in taken if step.prepared]
                results = scheduler.submit([step.prepared for step in wanted if step.prepared], priority)
                for step, result in zip(wanted, results, strict=True):
                    step.result = result
                    weight += _weight(step, batch_tokens)
                ahead += taken
            elif ahead[0].result:
                with suppress(Exception):  # Raised to whoever asks for the vector.
                    await asyncio.wrap_future(ahead[0].result)
            finished = []
            while ahead and (ahead[0].result is None or ahead[0].result.done()):
                finished.append(ahead.popleft())
                weight -= _weight(finished[-1], batch_tokens)
            if finished:
                yield finished
    finally:
        for step in ahead:
            if step.result:
                step.result.cancel()
        steps.close()
