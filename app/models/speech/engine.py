"""What transcribes a stretch of a recording: the local models, a server, or a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from index.records.types import TimedText

if TYPE_CHECKING:
    from app.models.speech.stretches import Stretch


class SpeechEngine(Protocol):
    @property
    def workers(self) -> int:
        """How many stretches it takes at once."""

    @property
    def longest_seconds(self) -> float:
        """The longest stretch that it takes, from 15 to 30 seconds."""

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        """Returns the phrases, timed from the start of the recording. Raises SetupError while the engine is unavailable.

        `language` is a hint, as an ISO 639 code.
        """

    def close(self) -> None: ...
