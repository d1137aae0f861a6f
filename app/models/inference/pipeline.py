"""Embeds inputs, one vector for each. It decodes a limited number of them ahead of the model, and keeps their order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from app.models.embedder.inputs import Input, Truncation
from app.models.embedder.interface import Embedder, Prepared
from app.models.embedder.scheduler import Priority, Result, Scheduler
from app.models.inference import content
from app.models.inference.content import Content
from app.runtime.limits import Limits
from app.runtime.threads import Pool, Pools
from index.errors import TooLong, located
from index.vectors import Floats

_SHORT_CHARACTERS = 512  # A text this short is tokenised in less time than it takes to wake a thread.
_QUERY_CHARACTERS = 4096

Tag = TypeVar("Tag")

_TASKS_AT_ONCE = 2048


@dataclass(frozen=True)
class Recipe:
    prompt: str = ""
    image_tokens: int | None = None
    truncation: Truncation | None = None
    is_query: bool = False
    task: str | None = None  # The client's name for the prompt.


async def embed(
    scheduler: Scheduler, pools: Pools, limits: Limits, inputs: Mapping[str, Content], recipe: Recipe
) -> tuple[Floats, int]:
    """`inputs` are keyed by their `param` in the request. Returns unit vectors in order, and the token count."""
    if len(inputs) == 1:
        ((param, segments),) = inputs.items()
        with located(param):
            return await _embed_lone(scheduler, pools, limits, segments, recipe)
    embedder = scheduler.embedder

    def prepare(param: str) -> Prepared:
        with located(param):
            return _prepared(embedder, limits, inputs[param], recipe)

    characters = sum(
        len(segment) for segments in inputs.values() for segment in segments if isinstance(segment, str)
    )
    texts = [
        param for param, segments in inputs.items() if all(isinstance(segment, str) for segment in segments)
    ]

    def check_all() -> dict[str, Prepared]:
        """Checks every input and prepares the texts, so that cheap faults are found before anything is embedded."""
        for param, segments in inputs.items():
            with located(param):
                content.check(segments, embedder.info, limits)
        return {param: prepare(param) for param in texts}

    urgent = recipe.is_query and len(texts) == len(inputs) and characters <= _QUERY_CHARACTERS
    pool = pools.query_decoding if urgent else pools.decoding
    ready = await pool.run(check_all)
    tasks = (Task(param, ready.pop(param, None) or prepare(param)) for param in inputs)
    vectors, tokens = [], 0
    async with aclosing(
        embedded(scheduler, tasks, Priority.QUERY if urgent else Priority.BULK, pool)
    ) as runs:
        async for run in runs:
            for task in run:
                with located(task.tag):
                    vectors.append(task.result.result())
                tokens += task.prepared.tokens if task.prepared else 0
    return np.stack(vectors), tokens


async def _embed_lone(
    scheduler: Scheduler, pools: Pools, limits: Limits, segments: Content, recipe: Recipe
) -> tuple[Floats, int]:
    """Embeds a single input.

    There is nothing to decode ahead, so it skips the pipeline and uses a worker thread at most once.
    """

    def prepare() -> Prepared:
        content.check(segments, scheduler.embedder.info, limits)
        return _prepared(scheduler.embedder, limits, segments, recipe)

    texts = [segment for segment in segments if isinstance(segment, str)]
    has_media = len(texts) < len(segments)
    if not has_media and sum(map(len, texts)) <= _SHORT_CHARACTERS:
        prepared, priority = prepare(), Priority.QUERY if recipe.is_query else Priority.SHORT
    elif recipe.is_query:
        pool = pools.media_query_decoding if has_media else pools.query_decoding
        prepared, priority = await pool.run(prepare), Priority.QUERY
    else:
        prepared, priority = await pools.decoding.run(prepare), Priority.BULK
    (result,) = scheduler.submit([prepared], priority)
    return (await asyncio.wrap_future(result))[None], prepared.tokens


def _prepared(embedder: Embedder, limits: Limits, segments: Content, recipe: Recipe) -> Prepared:
    decoded = content.decoded(segments, embedder, limits, recipe.image_tokens)
    # Content with nothing in it is the empty text, without a prompt.
    item = Input(decoded, recipe.prompt, recipe.truncation, recipe.task) if decoded else Input(("",))
    prepared = embedder.preparer.prepare(item)
    if prepared.tokens > limits.tokens:
        raise TooLong(f"The input has {prepared.tokens} tokens, {limits.over('tokens')}.")
    return prepared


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
