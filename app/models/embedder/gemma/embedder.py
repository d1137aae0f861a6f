"""EmbeddingGemma 2 as an Embedder, on whichever devices its towers run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from app.models.embedder.gemma import mel, patches, spec
from app.models.embedder.gemma.checkpoint import TokenTable
from app.models.embedder.gemma.sequence import Sequencer, TokenSequence
from app.models.embedder.inputs import IMAGE_BUDGETS
from app.models.embedder.interface import Lane, ModelInfo, Prepared
from index.vectors import Floats

Features_contra = TypeVar("Features_contra", contravariant=True)
Features = TypeVar("Features")


class Tower(Protocol[Features_contra]):
    device: str
    max_tokens: int

    def run(self, features: Features_contra, lane: Lane) -> Floats: ...

    def status(self) -> dict[str, Any]: ...


class Choice(Generic[Features]):
    """The devices that can run one tower, best first. An input goes to the first device that takes its length."""

    def __init__(self, *towers: Tower[Features]) -> None:
        self.towers = towers
        self.max_tokens = max((tower.max_tokens for tower in towers), default=0)

    def fitting(self, tokens: int) -> Tower[Features]:
        return next(tower for tower in self.towers if tokens <= tower.max_tokens)

    def status(self) -> dict[str, Any]:
        first, *rest = ({"device": t.device, "max_tokens": t.max_tokens, **t.status()} for t in self.towers)
        return first | {"overflow": rest[0]} if rest else first


@dataclass(frozen=True)
class Parts:
    """Everything that the model is assembled from."""

    name: str
    revision: str
    prompts: dict[str, str]
    tokenizer_file: Path
    table: TokenTable
    text: Choice[Sequence[Floats]]  # Rows of several sequences in, a vector for each out.
    vision: Choice[patches.Pixels]
    audio: Choice[Floats]
    close: Callable[[], None] = lambda: None

    def info(self) -> ModelInfo:
        modalities = ["text"]
        modalities += ["image", "video"] if self.vision.towers else []
        modalities += ["audio"] if self.audio.towers else []
        budgets = tuple(budget for budget in IMAGE_BUDGETS if budget <= self.vision.max_tokens)
        return ModelInfo(
            self.name,
            self.revision,
            self.prompts,
            spec.DIMENSIONS,
            tuple(modalities),
            self.text.max_tokens,
            budgets,
        )


class GemmaEmbedder:
    def __init__(self, parts: Parts, *, bulk_workers: int, batch_tokens: int) -> None:
        self.info = parts.info()
        self.bulk_workers = bulk_workers
        self.batch_tokens = batch_tokens
        self._parts = parts
        short_sounds_only = parts.audio.max_tokens < parts.text.max_tokens
        max_frames = parts.audio.max_tokens * mel.FRAMES_PER_TOKEN if short_sounds_only else None
        self.preparer = Sequencer(parts.tokenizer_file, self.info, max_frames)

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> Floats:
        vectors = np.empty((len(batch), self.info.width), np.float32)
        chosen = [self._parts.text.fitting(prepared.tokens) for prepared in batch]
        for tower in self._parts.text.towers:
            if indexes := [index for index, choice in enumerate(chosen) if choice is tower]:
                vectors[indexes] = tower.run(
                    [self.rows(batch[index].payload, lane) for index in indexes], lane
                )
        return vectors

    def rows(self, sequence: TokenSequence, lane: Lane) -> Floats:
        """Returns the text tower's input: the tokens' embeddings, with the vision or audio tower's output in the places of
        media.
        """
        rows = self._parts.table.rows(sequence.ids)
        for medium in sequence.media:
            run = slice(medium.start, medium.start + medium.count)
            if medium.pixels is not None:
                rows[run] = self._parts.vision.fitting(medium.count).run(medium.pixels, lane)
            elif medium.mel is not None:
                rows[run] = self._parts.audio.fitting(medium.count).run(medium.mel, lane)
        return rows

    def status(self) -> dict[str, Any]:
        choices: dict[str, Choice[Any]] = {
            "text": self._parts.text,
            "vision": self._parts.vision,
            "audio": self._parts.audio,
        }
        towers = {name: choice.status() for name, choice in choices.items() if choice.towers}
        return {"device": towers["text"]["device"], "towers": towers}

    def close(self) -> None:
        self._parts.close()
