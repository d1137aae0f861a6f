"""The interface between the model and whatever executes its graphs."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from app.models.embedder.interface import Lane

Feed = Mapping[str, NDArray[Any]]


class Runner(Protocol):
    def run(self, feed: Feed, lane: Lane) -> Feed: ...
