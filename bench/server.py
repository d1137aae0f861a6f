"""Runs `crossfind serve` on a free loopback port, with an empty data folder."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

HOST = "127.0.0.1"
_START_SECONDS = 1800  # A first start downloads the model.
# The caller's own settings must not change what is measured. An installed package has its bytecode.
_SETTINGS = ("CROSSFIND_", "LLAMA_", "PYTHONDONTWRITEBYTECODE")


class Client:
    """One keep-alive connection. The standard library's client adds the least time of its own."""

    def __init__(self, port: int) -> None:
        self.url = f"http://{HOST}:{port}"
        self._connection = http.client.HTTPConnection(HOST, port, timeout=600)

    def call(self, path: str, body: object = None, method: str = "POST") -> Any:
        """Bytes in the body go as base64."""
        method, data = ("GET", None) if body is None else (method, msgspec.json.encode(body))
        return self._exchange(method, path, data, "application/json")

    def post_lines(self, path: str, lines: Sequence[object]) -> Any:
        return self._exchange(
            "POST", path, msgspec.json.Encoder().encode_lines(lines), "application/x-ndjson"
        )

    def _exchange(self, method: str, path: str, data: bytes | None, content_type: str) -> Any:
        self._connection.request(method, path, data, {"Content-Type": content_type})
        reply = self._connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise http.client.HTTPException(f"{path} gave {reply.status}: {content.decode()}")
        return msgspec.json.decode(content)

    def wait_until(self, path: str, condition: Callable[[Any], bool]) -> None:
        while not condition(self.call(path)):
            time.sleep(0.2)

    def connect(self) -> None:
        """Opens the connection ahead of a timed call; the server drops those that sit idle."""
        self.close()
        self._connection.connect()

    def close(self) -> None:
        self._connection.close()


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]
    data: Path

    def memory(self, measure: str = "VmRSS") -> int:
        return memory_of(self.process.pid, measure)

    def disk(self) -> int:
        return sum(path.stat().st_size for path in self.data.rglob("*") if path.is_file())


def memory_of(pid: int, measure: str = "VmRSS") -> int:
    """In bytes, from Linux: VmRSS is resident now, RssAnon leaves mapped files out, and VmHWM is the peak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{measure}:")[2].split()[0]) << 10


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(
    command: Sequence[object], port: int, health: str, checkout: Path | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Yields a server's process once it answers at `health`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    if checkout:
        environment["PYTHONPATH"] = str(checkout.resolve())
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=checkout, env=environment, stdout=log, stderr=log
        )
        try:
            if not _becomes_healthy(process, port, health):
                log.seek(0)
                sys.exit(f"{command[0]} did not start:\n{log.read().decode(errors='replace')}")
            yield process
        finally:
            process.terminate()
            try:
                process.wait(120)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def serving(*flags: str, data: Path | None = None, checkout: Path | None = None) -> Iterator[Server]:
    """With `checkout`, the code in that folder runs, on this environment's libraries."""
    with tempfile.TemporaryDirectory() as folder:
        port, data = free_port(), data or Path(folder)
        command = [sys.executable, "-m", "app", "serve", "--port", port, "--data", data, *flags]
        with running(command, port, "/health", checkout) as process:
            yield Server(port, process, data)


def _becomes_healthy(process: subprocess.Popen[bytes], port: int, health: str) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            with closing(Client(port)) as client:
                client.call(health)
            return True
        except (OSError, http.client.HTTPException):
            time.sleep(0.02)
    return False
