"""Runs `crossfind serve` on a free loopback port, with an empty data folder."""

import http.client
import json
import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
_START_SECONDS = 1800  # A first start downloads the model.


class Client:
    """One keep-alive connection. The standard library's client adds the least time of its own."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(HOST, port, timeout=600)

    def call(self, path: str, body: object = None) -> Any:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, path, data, {"Content-Type": "application/json"})
        reply = self._connection.getresponse()
        content = reply.read()
        if reply.status != 200:
            raise http.client.HTTPException(f"{path} gave {reply.status}: {content.decode()}")
        return json.loads(content)

    def connect(self) -> None:
        """Opens the connection ahead of a timed call; the server drops those that sit idle."""
        self.close()
        self._connection.connect()

    def close(self) -> None:
        self._connection.close()


@contextmanager
def serving(*flags: str) -> Iterator[int]:
    """Yields the port once the server is healthy."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    crossfind = Path(sysconfig.get_path("scripts")) / "crossfind"
    # The caller's own settings, such as a key, must not change what is measured.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CROSSFIND_")}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        command = [str(crossfind), "serve", "--port", str(port), "--data", folder, *flags]
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            if not _becomes_healthy(process, port):
                log.seek(0)
                sys.exit(f"crossfind did not start:\n{log.read().decode(errors='replace')}")
            yield port
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _becomes_healthy(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            with closing(Client(port)) as client:
                client.call("/health")
            return True
        except (OSError, http.client.HTTPException):
            time.sleep(0.02)
    return False
