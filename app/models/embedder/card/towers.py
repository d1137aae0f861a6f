"""The towers as graphs of fixed shape: the host pads an input, and marks what is valid."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from app.models.embedder.devices.card_access import Turns
from app.models.embedder.devices.runner import Feed, Runner
from app.models.embedder.gemma import mel, patches, spec
from app.models.embedder.gemma.checkpoint import TokenTable
from app.models.embedder.interface import Lane
from index.vectors import Floats

# The seconds for one pass, by the graph's length, as published for the AX650. Padding takes as long as real tokens.
PASS_SECONDS = {128: 0.0154, 512: 0.0784, 1024: 0.2467}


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
    # The most texts in a pass. A graph with one slot takes `valid`, as in the published bundle, instead of `members`.
    slots: int


@dataclass(eq=False)
class _Text:
    rows: Floats
    vector: Floats | None = None


def _unfinished(texts: list[_Text]) -> list[_Text]:
    return [text for text in texts if text.vector is None]


class CardText(_Tower):
    def __init__(self, device: str, graphs: Mapping[int, TextGraph], table: TokenTable) -> None:
        """`graphs` is keyed by each graph's length in tokens."""
        super().__init__(device, max(graphs))
        self.slots = {length: graph.slots for length, graph in graphs.items()}
        self.packs = max(self.slots.values()) > 1
        self._graphs = graphs
        self._turns = Turns()
        self._lock = threading.Lock()
        self._waiting: dict[Lane, list[_Text]] = {}  # The batches that share passes.
        # Padding is the PAD token's row, because the compiler was calibrated with that and not with zeros.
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
        """Returns a vector for each text.

        Batches that are not urgent take turns, and each fills the spare room in its passes with the other batches' texts. If
        a pass fails or is abandoned, those extra texts are left for their own batch to run.
        """
        own, shares = [_Text(rows) for rows in features], self.packs and not lane.urgent
        with self._lock:
            self._waiting[lane] = own if shares else []
        try:
            while _unfinished(own):
                with self._turns.take(urgent=False) if shares else nullcontext():
                    if left := _unfinished(own):
                        self._run_pass(left, self._others(lane) if shares else [], lane)
        finally:
            with self._lock:
                self._waiting.pop(lane, None)
        return np.stack([text.vector for text in own if text.vector is not None])

    def _others(self, lane: Lane) -> list[_Text]:
        with self._lock:
            batches = [texts for other, texts in self._waiting.items() if other is not lane]
        return [text for texts in batches for text in _unfinished(texts)]

    def _run_pass(self, own: list[_Text], others: list[_Text], lane: Lane) -> None:
        length, chosen = next(plan_passes([len(text.rows) for text in own], self.slots))
        texts = [own[index] for index in chosen]
        room = length - sum(len(text.rows) for text in texts)
        for text in others:
            if len(text.rows) <= room and len(texts) < self.slots[length]:
                texts.append(text)
                room -= len(text.rows)
        outputs = self._graphs[length].runner.run(self.feed([text.rows for text in texts], length), lane)
        for text, vector in zip(texts, outputs["embedding"], strict=False):
            text.vector = vector

    def status(self) -> dict[str, Any]:
        return {"lengths": sorted(self._graphs), "packs": self.packs}


class CardVision(_Tower):
    """The vision tower on the card. It runs in stages, so that a query waits for a few layers and not for the whole tower."""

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


class Pass(NamedTuple):
    length: int  # The length of the graph that runs this pass, in tokens.
    texts: list[int]  # Indexes into the batch.


@cache
def pass_seconds(length: int) -> float:
    return float(np.interp(length, list(PASS_SECONDS), list(PASS_SECONDS.values())))


def plan_passes(tokens: Sequence[int], slots: Mapping[int, int]) -> Iterator[Pass]:
    """Yields passes that cover all texts. `slots` is the most texts that a pass takes, by its graph's length.

    The longest remaining text starts a pass, in the graph that then costs the least time for each real token.
    """
    left = sorted(range(len(tokens)), key=lambda text: -tokens[text])

    def filled(length: int) -> Pass:
        texts: list[int] = []
        room = length
        for text in left:
            if tokens[text] <= room and len(texts) < slots[length]:
                texts.append(text)
                room -= tokens[text]
        return Pass(length, texts)

    def seconds_a_token(candidate: Pass) -> float:
        return pass_seconds(candidate.length) / sum(tokens[text] for text in candidate.texts)

    while left:
        fitting = (length for length in sorted(slots) if length >= tokens[left[0]])
        best = min(map(filled, fitting), key=seconds_a_token)
        yield best
        taken = set(best.texts)
        left = [text for text in left if text not in taken]
