"""The interface between the service and whatever turns inputs into vectors."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from PIL import Image

from app.models.embedder.inputs import Input
from index.errors import InvalidInput, TooLong, nearest, shown
from index.vectors import Floats

_TASK_PROMPTS = {
    "sts": "STS",
    "classification": "Classification",
    "clustering": "Clustering",
    "code": "CodeRetrieval",
}
_UNTITLED = "title: none"


@dataclass(frozen=True)
class ModelInfo:
    name: str
    revision: str
    prompts: Mapping[str, str]
    dimensions: tuple[int, ...]  # Ascending; the last is the full width.
    modalities: tuple[str, ...]
    max_tokens: int
    image_budgets: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return self.dimensions[-1]

    @property
    def text_only(self) -> bool:
        return "image" not in self.modalities

    def prompt(self, task: str | None) -> str:
        if task is None:
            return ""
        name = task if task in self.prompts else _TASK_PROMPTS.get(task, task)
        if name in self.prompts:
            return self.prompts[name]
        if task in ("query", "document") or task in _TASK_PROMPTS:
            return ""  # This model was trained without a prompt for the task.
        known = ["query", "document", *_TASK_PROMPTS, *self.prompts]
        raise InvalidInput(f"Unknown task {shown(task)}. Did you mean {nearest(task, known)!r}?")

    def document_prompt(self, title: str | None) -> str:
        prompt = self.prompt("document")
        if not title:
            return prompt
        return prompt.replace(_UNTITLED, f"title: {title}") if _UNTITLED in prompt else f"{prompt}{title}\n"

    def too_long(self, tokens: str) -> TooLong:
        return TooLong(
            f"The input has {tokens} tokens, over the limit of {self.max_tokens}. "
            "Shorten it, set truncate_prompt_tokens, or add it to a collection, which splits it."
        )

    def check_dimensions(self, dimensions: int | None) -> None:
        if dimensions is not None and dimensions not in self.dimensions:
            sizes = ", ".join(map(str, reversed(self.dimensions)))
            raise InvalidInput(f"{self.name} has the sizes {sizes}, not {dimensions}.", "dimensions")

    def check_modality(self, modality: str) -> None:
        if modality not in self.modalities:
            raise InvalidInput(
                f"This server embeds only {', '.join(self.modalities)}, not {modality}. "
                "It was started with --text-only, or with a model or bundle that lacks that tower.",
                code="unsupported_modality",
            )

    def nearest_image_budget(self, wanted: int) -> int:
        return min(self.image_budgets or [wanted], key=lambda budget: abs(budget - wanted))

    def check_image_budget(self, budget: int | None) -> None:
        if budget is not None and self.image_budgets and budget not in self.image_budgets:
            budgets = ", ".join(map(str, self.image_budgets))
            raise InvalidInput(f"The image budgets here are {budgets}, not {budget}.", "image_tokens")


@dataclass(frozen=True)
class Prepared:
    """An input that has been tokenised and preprocessed, and is known to be within the limits."""

    key: bytes  # Equal keys give equal vectors.
    tokens: int
    has_media: bool
    payload: Any  # Data that only the embedder interprets.


class Abandoned(Exception):
    """Nobody waits for this batch any more."""


class Lane:
    """How one batch is to run."""

    def __init__(self, *, urgent: bool = True, alone: bool = True) -> None:
        self.urgent = urgent
        self.alone = alone  # No other work is waiting, so the batch may use every core.
        self._abandoned = threading.Event()
        self._interrupt: Callable[[], None] | None = None

    def abandon(self) -> None:
        self._abandoned.set()
        if self._interrupt:
            self._interrupt()

    def check(self, interrupt: Callable[[], None] | None = None) -> None:
        """Raise if the batch is abandoned. Should that happen later, `interrupt` is called."""
        self._interrupt = interrupt
        if self._abandoned.is_set():
            raise Abandoned


class Preparer(Protocol):
    """Tokenises and preprocesses inputs. It can be pickled, so that a cluster's front node can do this work."""

    def token_ids(self, text: str) -> list[int]: ...

    def token_starts(self, text: str) -> list[int]:
        """The character at which each token of `text` begins."""

    def prepare(self, item: Input) -> Prepared: ...


@runtime_checkable
class IdReader(Protocol):
    """A preparer that can read its model's token ids."""

    def text_from_ids(self, ids: list[int]) -> str:
        """The text that has exactly these ids."""


@runtime_checkable
class Fitter(Protocol):
    """A preparer that lets pictures be resized where they are decoded, so that no large one is passed on."""

    def fit(self, budget: int | None, *, is_frame: bool) -> Callable[[Image.Image], Image.Image] | None:
        """Returns a picklable function that resizes a picture as `prepare` would, or None if the runtime must resize it."""


class Embedder(Protocol):
    info: ModelInfo
    bulk_workers: int  # How many bulk batches are worth running at once.
    batch_tokens: int  # Texts are packed into batches of about this size.

    @property
    def preparer(self) -> Preparer: ...

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> Floats:
        """One full-width vector a row, not yet normalised. Called from several threads."""

    def status(self) -> dict[str, Any]:
        """`device`, `towers` and, while the device is failing, `fault`."""

    def close(self) -> None: ...
