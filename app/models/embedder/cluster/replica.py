"""One replica: an embedder behind a scheduler of its own, so that queries go first here too, and OCR and speech engines."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from app.models.embedder.devices.card_access import CardTaken
from app.models.embedder.interface import Embedder, Prepared
from app.models.embedder.options import ModelOptions
from app.models.embedder.scheduler import Priority, Scheduler
from app.runtime.shifts import Interrupted, Shift
from index.errors import CrossfindError, SetupError
from index.vectors import Floats

CARD = "AXCL"  # The name of the custom Ray resource that counts cards.
Load = Callable[[ModelOptions], Embedder]
OpenEngine = Callable[[ModelOptions], Any]


def _alike_on_every_card(options: ModelOptions) -> ModelOptions:
    """Returns options under which either every replica uses the bundle's script, or none does.

    The front node prepares inputs in one way for all replicas, and a bundle's script can use only card 0.
    """
    import ray

    # Dead nodes count too, so that a replacement replica makes the same choice as the earlier replicas.
    if any(node["Resources"].get(CARD, 0) > 1 for node in ray.nodes()):
        return replace(options, bundle_script="never")
    if options.bundle_script == "auto":
        return replace(options, bundle_script="never" if options.text_only else "always")
    return options


def _on_a_free_card(load: Load, options: ModelOptions) -> Embedder:
    """Loads the model on the first card that is not locked. Ray's resource counts cards, but does not say which is free."""
    options = _alike_on_every_card(options)
    index = 0
    while True:
        try:
            return load(replace(options, device=f"axcl:{index}"))
        except CardTaken:
            index += 1


class Replica:
    """Embeds batches for the front node.

    Errors are returned and not raised, as Ray would bury them in tracebacks, and would retry a start that cannot work.
    """

    def __init__(self, load: Load, options: ModelOptions, own_cache: bool) -> None:
        options = replace(options, cache=ModelOptions().cache) if own_cache else options
        self._failure: CrossfindError | None = None
        self._has_told = False
        self._options = options
        self._engines: dict[str, Any] = {}
        try:
            self._scheduler = Scheduler(
                _on_a_free_card(load, options) if options.device == "axcl" else load(options)
            )
        except CrossfindError as error:
            self._failure = error

    def check_health(self) -> None:
        """Raises if the replica failed to start, so that Ray Serve replaces it, but only after the failure has been reported
        once.
        """
        if self._failure and self._has_told:
            raise self._failure

    def describe(self) -> tuple[Any, ...] | CrossfindError:
        if self._failure:
            return self._told()
        embedder = self._scheduler.embedder
        return (
            embedder.info,
            embedder.preparer,
            embedder.status(),
            embedder.bulk_workers,
            embedder.batch_tokens,
        )

    async def embed(self, batch: list[Prepared], urgent: bool) -> Floats | CrossfindError:
        if self._failure:
            return self._told()
        results = self._scheduler.submit(batch, Priority.QUERY if urgent else Priority.BULK)
        try:
            return np.stack(await asyncio.gather(*map(asyncio.wrap_future, results)))
        except CrossfindError as error:
            return error

    async def recognise(
        self, name: str, open_engine: OpenEngine, method: str, arguments: Sequence[object]
    ) -> Any:
        """Calls a method of the engine with this name. Each engine runs its model in a child process of the lowest priority."""
        if name not in self._engines:
            self._engines[name] = open_engine(self._options)
        shift = Shift()

        def call() -> Any:
            with suppress(Interrupted), shift.entered():
                return getattr(self._engines[name], method)(*arguments)

        try:
            return await asyncio.to_thread(call)
        except asyncio.CancelledError:
            shift.end()  # The front node has paused or stopped, so the model's process is killed.
            raise
        except Exception as error:
            return error

    def _told(self) -> CrossfindError:
        assert self._failure
        self._has_told = True
        return SetupError(f"A replica could not start. {self._failure.message}")

    def __del__(self) -> None:
        for engine in self._engines.values():
            engine.close()
        if not self._failure:
            self._scheduler.close()
