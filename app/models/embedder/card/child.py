"""The card's embedder, in the process that owns the card."""

import io
import logging
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from app.models.embedder.card.card_process import Parent
from app.models.embedder.interface import Abandoned, Embedder, Lane, ModelInfo, Prepared
from app.runtime import memory
from app.runtime.child_process import BROKEN, Channel
from app.runtime.threads import yield_to_queries
from index.errors import CrossfindError, DeviceFault

log = logging.getLogger(__name__)

# For each channel, whether it carries queries. A batch has a channel and a thread to itself,
# so it waits only for its turn on the card.
URGENT = (True,) * 4 + (False,) * 4


@dataclass(frozen=True)
class Description:
    info: ModelInfo
    bulk_workers: int
    batch_tokens: int
    status: dict[str, Any]
    pickled_preparer: bytes


def _read_tokenizer(file: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _pickled(preparer: object, tokenizer_file: Path) -> bytes:
    """Pickles the preparer with its tokenizer replaced by a file name. The vocabulary would take far more time and memory."""

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            return (_read_tokenizer, (tokenizer_file,)) if isinstance(value, Tokenizer) else NotImplemented

    content = io.BytesIO()
    Pickler(content).dump(preparer)
    return content.getvalue()


class _Worker:
    """Embeds the batches of one channel, which come with rising numbers."""

    def __init__(self, embedder: Embedder, channel: Channel, urgent: bool) -> None:
        self._embedder = embedder
        self._channel = channel
        self._urgent = urgent
        self._lock = threading.Lock()
        self._lane, self._abandoned_up_to, self._number = Lane(), -1.0, -1
        threading.Thread(target=self._work, name="embed", daemon=True).start()

    def abandon(self, up_to: float) -> None:
        """Abandons the batches numbered up to `up_to`. This call may arrive before such a batch does."""
        with self._lock:
            self._abandoned_up_to = max(up_to, self._abandoned_up_to)
            if self._number <= up_to:
                self._lane.abandon()

    def _work(self) -> None:
        if not self._urgent:
            yield_to_queries()
        with suppress(*BROKEN):
            while True:
                number, alone, batch = self._channel.receive()
                with self._lock:
                    self._lane, self._number = Lane(urgent=self._urgent, alone=alone), number
                    if number <= self._abandoned_up_to:
                        self._lane.abandon()
                self._channel.send((self._embed(batch), self._embedder.status()))

    def _embed(self, batch: Sequence[Prepared]) -> bytes | Exception:
        """Returns the vectors as float32 bytes, which are quicker to pickle than an array, or returns the error."""
        try:
            return np.asarray(self._embedder.embed(batch, self._lane), np.float32).tobytes()
        except (Abandoned, CrossfindError) as error:
            return error
        except Exception as error:
            log.exception("The model failed")
            return DeviceFault(f"The model failed with {type(error).__name__}; see the log.")


def serve(parent: Parent, load: Callable[[], Embedder], tokenizer_file: Path) -> None:
    with closing(load()) as embedder:
        # The parent prepares the inputs, so this process can do without the tokenizer's memory.
        preparer = _pickled(vars(embedder).pop("preparer"), tokenizer_file)
        memory.trim()
        workers = [_Worker(embedder, *each) for each in zip(parent.channels, URGENT, strict=True)]
        try:
            parent.send(
                Description(
                    embedder.info, embedder.bulk_workers, embedder.batch_tokens, embedder.status(), preparer
                )
            )
            while True:
                channel, number = parent.messages.get()
                workers[channel].abandon(number)
        finally:
            for worker in workers:
                worker.abandon(float("inf"))
