"""The towers as graphs of fixed shape: the host pads an input, and marks what is valid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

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


class CardText(_Tower):
    def __init__(self, device: str, graphs: Mapping[int, Runner], table: TokenTable) -> None:
        """`graphs` are by length."""
        super().__init__(device, max(graphs))
        self._graphs = graphs
        self._padding = table.rows(
            np.array([spec.PAD])
        )  # The compiler was calibrated on this row, not on zeros.

    def feed(self, rows: Floats, length: int) -> Feed:
        padded = np.concatenate([rows, np.broadcast_to(self._padding, (length - len(rows), spec.WIDTH))])
        return {"inputs_embeds": padded[None], "valid": _valid(len(rows), length)}

    def run(self, features: Sequence[Floats], lane: Lane) -> Floats:
        vectors = []
        for rows in features:
            length = min(length for length in self._graphs if length >= len(rows))
            vectors.append(self._graphs[length].run(self.feed(rows, length), lane)["embedding"][0])
        return np.stack(vectors)

    def status(self) -> dict[str, Any]:
        return {"lengths": sorted(self._graphs)}


class CardVision(_Tower):
    """In stages, so that a query waits for a few layers and not for all."""

    def __init__(self, device: str, stages: Sequence[Runner], size: int, position_table: Floats) -> None:
        super().__init__(device, size // patches.PATCHES_PER_TOKEN)
        self._stages = stages
        self._size = size
        self._position_table = position_table

    def run(self, features: patches.Pixels, lane: Lane) -> Floats:
        tokens = patches.token_count(features)
        first = patches.feed(features, self._position_table, self._size)
        shared = {"cos": first.pop("cos"), "sin": first.pop("sin")}
        shared["valid"] = _valid(tokens * patches.PATCHES_PER_TOKEN, self._size)
        carried: Feed = first
        for number, stage in enumerate(self._stages):
            outputs = stage.run({**carried, **shared}, lane)
            carried = outputs if number == len(self._stages) - 1 else {"hidden": outputs["encoded"]}
        soft_tokens: Floats = carried["soft_tokens"][0, :tokens]
        return soft_tokens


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
