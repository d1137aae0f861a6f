"""What one vector is made from."""

from dataclasses import dataclass
from typing import Literal

from PIL import Image

from index.vectors import Floats

SAMPLE_RATE = 16_000
IMAGE_BUDGETS = (70, 140, 280, 560, 1120)
TOKEN_PIXELS = 48 * 48  # The pixels in one token of a resized picture.


@dataclass(frozen=True)
class Picture:
    pixels: Image.Image  # Upright RGB.
    budget: int | None = None  # The most tokens to spend on it; None is the model's default.
    appended: bool = False  # It was put after the text, because the text has no placeholder for it.
    is_fitted: bool = False  # It has been through the preparer's `fit`, and is not resized again.


@dataclass(frozen=True)
class Sound:
    samples: Floats  # Mono, at SAMPLE_RATE.
    appended: bool = False


@dataclass(frozen=True)
class Video:
    frames: tuple[Image.Image, ...]
    budget: int | None = None  # For each frame.
    is_fitted: bool = False


Segment = str | Picture | Sound | Video


@dataclass(frozen=True)
class Truncation:
    tokens: int
    side: Literal["left", "right"] = "right"  # The side that is dropped.


@dataclass(frozen=True)
class Input:
    segments: tuple[Segment, ...]
    prompt: str = ""
    truncation: Truncation | None = None
    task: str | None = None  # The client's name for the prompt, for a runtime that has prompts of its own.

    @property
    def prefix(self) -> str:
        """The prompt, which applies only where there is text."""
        return self.prompt if any(isinstance(segment, str) for segment in self.segments) else ""
