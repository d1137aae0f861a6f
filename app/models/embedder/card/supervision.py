"""An Embedder that runs the card in a child process, and replaces that process if the card keeps failing.

Inputs are prepared in the parent.
"""

import atexit
import itertools
import logging
import pickle
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np

from app.models.embedder.card.card_process import Child
from app.models.embedder.card.child import URGENT, Description, serve
from app.models.embedder.devices.axcl import with_hex_codes
from app.models.embedder.interface import Abandoned, Embedder, Lane, Prepared, Preparer
from app.runtime.child_process import BROKEN
from index.errors import CrossfindError, DeviceFault, SetupError
from index.vectors import Floats

log = logging.getLogger(__name__)

# The process is replaced after this many. After the first fault the child only reloads its graphs, which is quicker.
_FAULTS_IN_A_ROW = 2
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60.0
# The time limit for a restart. The first start has none, as it may build the CPU's graphs.
_RESTART_SECONDS = 600
_ENDED = "The card's process has ended. Check axcl-smi and dmesg."


class _Process(Child):
    def __init__(self, load: Callable[[], Embedder], tokenizer_file: Path) -> None:
        super().__init__(serve, load, tokenizer_file, channels=len(URGENT))
        self.has_embedded = False
        self.fault: str | None = None  # Why it was asked to end.
        self._faults = 0
        self._numbers = itertools.count()
        self._free: dict[bool, LifoQueue[int]] = {True: LifoQueue(), False: LifoQueue()}
        for index, urgent in enumerate(URGENT):
            self._free[urgent].put(index)

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> tuple[Floats, dict[str, Any]]:
        index = self._free[lane.urgent].get()
        try:
            number = next(self._numbers)
            lane.check(interrupt=lambda: self.send((index, number)))
            self.channels[index].send((number, lane.alone, list(batch)))
            outcome, status = self.channels[index].receive()
        except BROKEN:
            self.ask_to_end()
            raise DeviceFault(self.fault or _ENDED) from None
        finally:
            self._free[lane.urgent].put(index)
        if isinstance(outcome, Abandoned):
            lane.check()
            raise DeviceFault(_ENDED)  # The parent did not abandon the batch, so the child is exiting.
        if isinstance(outcome, DeviceFault):
            outcome = DeviceFault(with_hex_codes(outcome.message))
            self._faults += 1
            if self._faults >= _FAULTS_IN_A_ROW:
                self.fault = outcome.message
                self.ask_to_end()
        if isinstance(outcome, Exception):
            raise outcome
        self._faults, self.has_embedded = 0, True
        return np.frombuffer(outcome, np.float32).reshape(len(batch), -1), status


class SupervisedEmbedder:
    """Embeds through the card's process.

    While it is down, every batch fails at once, so that callers pause and no work piles up.
    """

    def __init__(self, load: Callable[[], Embedder], tokenizer_file: Path) -> None:
        """`load` is pickled, and called in each new process."""
        self._arguments = load, tokenizer_file
        self._process = _Process(*self._arguments)
        try:
            description: Description = self._process.receive()
            self.preparer: Preparer = pickle.loads(description.pickled_preparer)
        except BaseException:
            self._process.close()
            raise
        self.info = description.info
        self.bulk_workers = description.bulk_workers
        self.batch_tokens = description.batch_tokens
        self._status = description.status
        self._fault: str | None = None
        self._restarts = 0
        self._replacing = threading.Lock()
        self._closing = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name="card", daemon=True)
        self._supervisor.start()
        atexit.register(self.close)

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> Floats:
        with self._replacing:
            process, fault = self._process, self._fault
        if fault:
            raise DeviceFault(fault)
        vectors, self._status = process.embed(batch, lane)
        return vectors

    def status(self) -> dict[str, Any]:
        fault = self._fault
        return self._status | {"restarts": self._restarts} | ({"fault": fault} if fault else {})

    def close(self) -> None:
        with self._replacing:
            self._closing.set()
            self._process.ask_to_end()
        self._supervisor.join()
        atexit.unregister(self.close)

    def _supervise(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                if self._fault:
                    self._replace()
                # A working process sends no more messages, so this waits until the process fails, and then raises.
                self._process.receive()
            except (CrossfindError, OSError) as error:
                cause = self._process.fault or str(error)
                self._fault = f"{cause} crossfind keeps trying to open the card again."
                if self._process.has_embedded:
                    pause, self._process.has_embedded = _FIRST_PAUSE_SECONDS, False
                if not self._closing.is_set():
                    log.error("%s A new process opens the card in %g s.", cause, pause)
            self._process.close()
            if self._closing.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _replace(self) -> None:
        with self._replacing:
            if self._closing.is_set():
                raise SetupError("The card has been closed.")
            self._process = _Process(*self._arguments)
        self._status = self._process.receive(_RESTART_SECONDS).status
        self._restarts += 1
        self._fault = None
        log.info("The card is open again, in a new process")
