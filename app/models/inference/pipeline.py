"""Decodes a limited number of inputs ahead of the model, and hands back their vectors in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from app.models.embedder.interface import Prepared
from app.models.embedder.scheduler import Priority, Result, Scheduler
from app.runtime.threads import Pool

Tag = TypeVar("Tag")

_TASKS_AT_ONCE = 2048


@dataclass(slots=True)
class Task(Generic[Tag]):
    """An input to embed. With no `prepared`, the result is known already, and the task only holds its place in the order."""

    tag: Tag
    prepared: Prepared | None = None
    result: Result = field(default_factory=Result)


def _weight(task: Task[Tag], batch_tokens: int) -> int:
    return 0 if not task.prepared else 4 * batch_tokens if task.prepared.has_media else task.prepared.tokens


def _take(tasks: Generator[Task[Tag], None, None], batch_tokens: int) -> list[Task[Tag]]:
    taken, weight = [], 0
    for task in tasks:
        taken.append(task)
        weight += _weight(task, batch_tokens)
        if weight >= 4 * batch_tokens or len(taken) >= _TASKS_AT_ONCE:
            break
    return taken


async def embedded(
    scheduler: Scheduler, tasks: Generator[Task[Tag], None, None], priority: Priority, pool: Pool
) -> AsyncGenerator[list[Task[Tag]], None]:
    """Yields lists of finished tasks, in order.

    `tasks` is advanced in `pool`. Closing the generator cancels the unfinished tasks.
    """
    batch_tokens = scheduler.embedder.batch_tokens
    window = 4 * batch_tokens * (scheduler.embedder.bulk_workers + 1)
    ahead: deque[Task[Tag]] = deque()
    weight, more = 0, True
    try:
        while more or ahead:
            if more and weight < window and len(ahead) < _TASKS_AT_ONCE:
                taken = await pool.run(_take, tasks, batch_tokens)
                more = bool(taken)
                wanted = [task for task in taken if task.prepared]
                results = scheduler.submit([task.prepared for task in wanted if task.prepared], priority)
                for task, result in zip(wanted, results, strict=True):
                    task.result = result
                    weight += _weight(task, batch_tokens)
                ahead += taken
            else:
                with suppress(Exception):  # The error is raised when the caller asks for the task's result.
                    await asyncio.wrap_future(ahead[0].result)
            finished = []
            while ahead and ahead[0].result.done():
                finished.append(ahead.popleft())
                weight -= _weight(finished[-1], batch_tokens)
            if finished:
                yield finished
    finally:
        for task in ahead:
            task.result.cancel()
        tasks.close()
