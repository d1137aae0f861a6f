"""The three towers on the CPU."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from app.models.embedder.devices.runner import Runner
from app.models.embedder.gemma import mel, patches, precision, rope, spec
from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.embedder import Choice, Parts
from app.models.embedder.gemma.graph_cache import cached_graph
from app.models.embedder.gemma.tokenizer_cache import compact_tokenizer
from app.models.embedder.inputs import IMAGE_BUDGETS
from app.models.embedder.interface import Lane
from app.models.embedder.kernels.library import Kernels
from app.models.embedder.kernels.runner import KernelRunner
from app.models.embedder.options import ModelOptions
from index.vectors import Floats, Ints

_WINDOW = 512
_LOCAL_TILE, _GLOBAL_TILE = 128, 512

# A token of sound depends only on the 181 before it, so a long sound can run in overlapping pieces with the same result.
_AUDIO_LEAD_IN, _AUDIO_PIECE = 16 * mel.BLOCK, 96 * mel.BLOCK


def _tiles(bounds: Sequence[int], size: int, window: int) -> Ints:
    tiles = []
    for start, end in pairwise(bounds):
        for first in range(start, end, size):
            last = min(first + size, end)
            tiles.append((first, last, max(start, first - window), min(end, last + window)))
    return np.array(tiles)


def attention_tiles(bounds: Sequence[int]) -> dict[str, Ints]:
    """Returns the portable text graph's inputs that say which tokens attend to which."""
    return {
        "local_tiles": _tiles(bounds, _LOCAL_TILE, _WINDOW),
        "global_tiles": _tiles(bounds, _GLOBAL_TILE, spec.MAX_TOKENS),
    }


class _LazyRunner(Runner, Protocol):
    @property
    def loaded(self) -> bool: ...


@dataclass(frozen=True)
class GraphSource:
    arithmetic: precision.Arithmetic
    path: Callable[[], Path]  # Builds the graph if need be.

    def runner(self, threads: int, *, background: bool) -> _LazyRunner:
        if self.arithmetic.kernels:
            return KernelRunner(self.path, Kernels(self.arithmetic.kernels), threads, resident=not background)
        from app.models.embedder.devices.cpu import OnnxRunner

        return OnnxRunner(self.path, threads, background=background)


class CpuText:
    device = "cpu"
    max_tokens = spec.MAX_TOKENS

    def __init__(self, graph: GraphSource, threads: int) -> None:
        self._arithmetic = graph.arithmetic
        # A batch that runs alone uses every core. Otherwise each batch uses one core, which is more efficient.
        # The kernels choose that for each call, but ONNX Runtime needs a session for each.
        self._shared = self._single = graph.runner(threads, background=False)
        if threads > 1 and not graph.arithmetic.kernels:
            self._single = graph.runner(1, background=True)

    def run(self, features: Sequence[Floats], lane: Lane) -> Floats:
        lengths = [len(rows) for rows in features]
        bounds = [0, *np.cumsum(lengths).tolist()]
        feed = {
            "rows": np.concatenate(features)[None],
            **rope.text_rotations(np.concatenate([np.arange(length) for length in lengths])),
            "bounds": np.array(bounds),
            **attention_tiles(bounds),
        }
        runner = self._shared if lane.urgent or lane.alone else self._single
        outputs = runner.run(feed, lane)["outputs"][0]
        return np.stack([outputs[start:end].mean(axis=0) for start, end in pairwise(bounds)])

    def status(self) -> dict[str, Any]:
        return {**self._arithmetic._asdict(), "loaded": self._shared.loaded or self._single.loaded}


class _MediaTower:
    device = "cpu"

    def __init__(self, graph: GraphSource, threads: int) -> None:
        self._runner = graph.runner(threads, background=True)
        self._arithmetic = graph.arithmetic
        self._bulk_turn = threading.Lock()

    def _turn(self, lane: Lane) -> AbstractContextManager[object]:
        """On ONNX Runtime, bulk calls run one at a time. Each uses every core, so a second would only use more memory."""
        return nullcontext() if lane.urgent or self._arithmetic.kernels else self._bulk_turn

    def _soft_tokens(self, feed: dict[str, Any], rows: int, lane: Lane) -> Floats:
        with self._turn(lane):
            tokens: Floats = self._runner.run(feed | {"bounds": np.array([0, rows])}, lane)["soft_tokens"][0]
        return tokens

    def status(self) -> dict[str, Any]:
        return {**self._arithmetic._asdict(), "loaded": self._runner.loaded}


class CpuVision(_MediaTower):
    max_tokens = max(IMAGE_BUDGETS)

    def __init__(self, graph: GraphSource, threads: int, checkpoint: Checkpoint) -> None:
        super().__init__(graph, threads)
        self._position_table = cache(partial(checkpoint.position_table, self.max_tokens * patches.POOL))

    def run(self, features: patches.Pixels, lane: Lane) -> Floats:
        feed = patches.feed(features, self._position_table())
        return self._soft_tokens(feed, feed["pixels"].shape[1], lane)


class CpuAudio(_MediaTower):
    max_tokens = spec.MAX_TOKENS

    def run(self, features: Floats, lane: Lane) -> Floats:
        total = mel.token_count(len(features))
        blocks = []
        for start in range(0, total, _AUDIO_PIECE):
            first, end = max(0, start - _AUDIO_LEAD_IN), min(total, start + _AUDIO_PIECE)
            feed = mel.feed(features[first * mel.FRAMES_PER_TOKEN : end * mel.FRAMES_PER_TOKEN])
            feed["allowed"] = mel.attention_mask(feed["mel"].shape[1])
            blocks.append(self._soft_tokens(feed, end - first, lane)[start - first : end - first])
        return np.concatenate(blocks)


def cpu_parts(checkpoint: Checkpoint, options: ModelOptions) -> Parts:
    def graph(tower: str) -> GraphSource:
        chosen = precision.chosen(options, tower)
        return GraphSource(chosen, partial(cached_graph, options.cache, checkpoint, tower, chosen))

    return Parts(
        checkpoint.name,
        checkpoint.revision,
        checkpoint.prompts,
        compact_tokenizer(options.cache, checkpoint.folder / "tokenizer.json"),
        checkpoint.token_table(),
        Choice(CpuText(graph("text"), options.threads)),
        Choice() if options.text_only else Choice(CpuVision(graph("vision"), options.threads, checkpoint)),
        Choice() if options.text_only else Choice(CpuAudio(graph("audio"), options.threads)),
    )
