"""The towers as graphs of fixed shape: the host pads an input, and marks what is valid."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.embed.card.packing import plan_passes
from app.embed.devices.runner import Feed, Runner
from app.embed.embedder import Lane
from app.embed.gemma import mel, patches, spec
from app.embed.gemma.checkpoint import TokenTable
from index.vectors import Floats


def _valid(count: int, size: int) -> Floats:
    return (np.arange(size) < count).astype(np.float32)[None]


class _Tower:
    def __init__(self, device: str, max_tokens: int) -> None:
        self.device = device
        self.max_tokens = max_tokens

    def status(self) -> dict[str, Any]:
        return {}


class TextGraph(NamedTuple):
    runner: Runner
    slots: int  # The most texts in a pass. A graph with one has the published bundle's tensors.


class CardText(_Tower):
    def __init__(self, device: str, graphs: Mapping[int, TextGraph], table: TokenTable) -> None:
        """`graphs` are by length."""
        super().__init__(device, max(graphs))
        self.slots = {length: graph.slots for length, graph in graphs.items()}
        self.packs = max(self.slots.values()) > 1
        self._graphs = graphs
        # The compiler was calibrated on this row, not on zeros.
        self._padding = table.rows(np.array([spec.PAD]))

    def feed(self, texts: Sequence[Floats], length: int) -> Feed:
        counts = [len(rows) for rows in texts]
        padding = np.broadcast_to(self._padding, (length - sum(counts), spec.WIDTH))
        padded = np.concatenate([*texts, padding])[None]
        if self.slots[length] == 1:
            return {"inputs_embeds": padded, "valid": _valid(counts[0], length)}
        members = np.zeros((1, self.slots[length], length), np.float32)
        members[0, np.repeat(np.arange(len(texts)), counts), np.arange(sum(counts))] = 1
        return {"inputs_embeds": padded, "members": members}

    def run(self, features: Sequence[Floats], lane: Lane) -> Floats:
        vectors = np.empty((len(features), spec.DIMENSIONS[-1]), np.float32)
        for length, texts in plan_passes([len(rows) for rows in features], self.slots):
            feed = self.feed([features[text] for text in texts], length)
            vectors[texts] = self._graphs[length].runner.run(feed, lane)["embedding"][: len(texts)]
        return vectors

    def status(self) -> dict[str, Any]:
        return {"lengths": sorted(self._graphs), "packs": self.packs}


class CardVision(_Tower):
    """In stages, so that a query waits for a few layers and not for all."""

    def __init__(self, device: str, graphs: Mapping[int, Sequence[Runner]], position_table: Floats) -> None:
        """`graphs` are lists of stages, by the number of patches that they take."""
        super().__init__(device, max(graphs) // patches.PATCHES_PER_TOKEN)
        self._graphs = graphs
        self._position_table = position_table

    def run(self, features: patches.Pixels, lane: Lane) -> Floats:
        tokens = patches.token_count(features)
        count = tokens * patches.PATCHES_PER_TOKEN
        size = min(size for size in self._graphs if size >= count)
        stages = self._graphs[size]
        first = patches.feed(features, self._position_table, size)
        shared = {"cos": first.pop("cos"), "sin": first.pop("sin"), "valid": _valid(count, size)}
        carried: Feed = first
        for number, stage in enumerate(stages):
            outputs = stage.run({**carried, **shared}, lane)
            carried = outputs if number == len(stages) - 1 else {"hidden": outputs["encoded"]}
        soft_tokens: Floats = carried["soft_tokens"][0, :tokens]
        return soft_tokens

    def status(self) -> dict[str, Any]:
        return {"lengths": sorted(size // patches.PATCHES_PER_TOKEN for size in self._graphs)}


class CardAudio(_Tower):
    def __init__(self, device: str, graph: Runner, frames: int) -> None:
        super().__init__(device, frames // mel.FRAMES_PER_TOKEN)
        self._graph = graph
        self._frames = frames

    def run(self, features: Floats, lane: Lane) -> Floats:
        soft_tokens: Floats = self._graph.run(mel.feed(features, self._frames), lane)["soft_tokens"][0]
        return soft_tokens[: mel.token_count(len(features))]

    def status(self) -> dict[str, Any]:
        return {"max_seconds": self._frames / mel.FRAMES_PER_SECOND}
