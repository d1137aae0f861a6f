"""A server process to measure, and the memory that it and its children take."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from bench.server import HOST, free_port, memory_of, running
from bench.table import megabytes
from tests.servers import Client, crossfind

Rows = Iterator[tuple[str, str]]
_SAMPLE_SECONDS = 0.02


class Server(Client):
    def __init__(self, port: int, pid: int) -> None:
        super().__init__(f"http://{HOST}:{port}")
        self.timeout = None
        self.pid = pid

    def children_memory(self, measure: str) -> int:
        total = 0
        for child in psutil.Process(self.pid).children(recursive=True):
            with suppress(OSError, IndexError):  # It has just ended.
                total += memory_of(child.pid, measure)
        return total

    def memory(self) -> int:
        return memory_of(self.pid) + self.children_memory("VmRSS")

    def peak_memory(self, work: Callable[[], object]) -> str:
        """The server's own peak plus its children's, which need not fall at one moment: an upper bound."""
        before, children_peak, ended = self.memory(), 0, threading.Event()
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # Starts the peak afresh.

        def watch() -> None:
            nonlocal children_peak
            while not ended.wait(_SAMPLE_SECONDS):
                children_peak = max(children_peak, self.children_memory("VmHWM"))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            work()
        finally:
            ended.set()
            watcher.join()
        peak = memory_of(self.pid, "VmHWM") + max(children_peak, self.children_memory("VmHWM"))
        return f"{megabytes(peak - before)} ({megabytes(peak)} in all)"

    def queue_file(self, name: str, path: Path) -> str:
        with path.open("rb") as file:
            return self.ok("POST", f"/collections/{name}/add?wait=false", files={"file": file})["job"]

    def add_file(self, name: str, path: Path) -> Any:
        with path.open("rb") as file:
            return self.ok("POST", f"/collections/{name}/add", files={"file": file})

    def wait_for(self, job: str) -> None:
        while (state := self.ok("GET", f"/jobs/{job}?ids=false"))["status"] in ("queued", "running"):
            time.sleep(0.2)
        if state["status"] != "done" or state["failed"]:
            raise RuntimeError(f"The job did not succeed: {state}")


@contextmanager
def serving(*flags: str, fake: bool = True) -> Iterator[Server]:
    """It has added and found one text, so that what any first request loads is not counted."""
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        command = crossfind("serve", "--port", port, "--data", folder, *flags, fake=fake)
        with running(command, port, "/health") as process, Server(port, process.pid) as server:
            server.add("first", {"text": "A first text"})
            server.search("first", "text", mode="hybrid")
            yield server
