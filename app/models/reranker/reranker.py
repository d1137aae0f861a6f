"""Runs the cross-encoder in a process of its own, which starts at its first use and ends when it is idle."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from app.media.isolation import ChildPool, Stopped
from app.models.embedder.download_progress import NotDownloaded, Steps, follow
from app.models.embedder.options import ModelOptions
from index.errors import NotReady, SetupError

if TYPE_CHECKING:
    from app.models.reranker.cross_encoder import CrossEncoder

_IDLE_SECONDS = 300
_Model = tuple[str, Path, int]


@cache
def _loaded(model: _Model) -> "CrossEncoder":
    from app.models.reranker.cross_encoder import CrossEncoder

    return CrossEncoder(*model)


def _scores(model: _Model, query: str, texts: Sequence[str]) -> list[tuple[float, int]]:
    return _loaded(model).scores(query, texts)


def _download(model: str) -> Steps:
    from app.models.reranker.cross_encoder import CROSS_ENCODER

    return CROSS_ENCODER.download(model)


class Reranker:
    def __init__(self, model: str, options: ModelOptions) -> None:
        self._model = model, options.cache, options.threads
        self._children = ChildPool(1, 4 << 30, 1800, _IDLE_SECONDS, downloads=True)
        self._turn = threading.Lock()  # Requests that come during the download wait for it.

    def scores(self, query: str, texts: Sequence[str]) -> list[tuple[float, int]]:
        """Returns each text's logit and token count. With no texts, it only loads the model and checks the query."""
        try:
            with self._turn:
                with suppress(NotDownloaded):
                    return self._children.run(_scores, self._model, query, texts)
                follow(self._children.stream(_download, self._model[0]))
                return self._children.run(_scores, self._model, query, texts)
        except SetupError as error:
            raise NotReady(error.message, code="reranker_unavailable") from error
        except Stopped as error:
            raise NotReady(f"The reranker {error}.", code="reranker_unavailable") from error

    def close(self) -> None:
        self._children.close()
