"""The programs that are timed, behind one interface."""

import base64
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bench.embedding.workloads import Input, Workload
from bench.server import Client, serving


@dataclass(frozen=True)
class Turn:
    seconds: float
    vectors: NDArray[np.float32]
    tokens: int | None = None  # As a server counts them.


class Contender(Protocol):
    def embed(self, workload: Workload, inputs: list[Input]) -> Turn: ...


def _decoded(vectors: Iterable[str]) -> NDArray[np.float32]:
    return np.stack([np.frombuffer(base64.b64decode(vector), "<f4") for vector in vectors])


class OverHttp:
    """Timed at the client: JSON, HTTP and base64 are all counted."""

    def __init__(self, port: int, fields: Callable[[Workload, list[Input]], dict[str, Any]]) -> None:
        """`fields` spells a request for this server, before the clock starts."""
        self._port, self._fields = port, fields

    def embed(self, workload: Workload, inputs: list[Input]) -> Turn:
        requests = [[given] for given in inputs] if workload.client_each else [inputs]
        together = threading.Barrier(len(requests))

        def send(client: Client, batch: list[Input]) -> tuple[float, NDArray[np.float32], int, float]:
            body = self._fields(workload, batch) | {"encoding_format": "base64"}
            together.wait()
            start = time.perf_counter()
            reply = client.call("/v1/embeddings", body)
            vectors = _decoded(row["embedding"] for row in reply["data"])
            return start, vectors, reply["usage"]["prompt_tokens"], time.perf_counter()

        with ExitStack() as stack, ThreadPoolExecutor(len(requests)) as pool:
            clients = [stack.enter_context(closing(Client(self._port))) for _ in requests]
            for client in clients:
                client.connect()
            starts, vectors, tokens, ends = zip(*pool.map(send, clients, requests), strict=True)
        return Turn(max(ends) - min(starts), np.concatenate(vectors), sum(tokens))


class Peer:
    """Timed inside its worker, around the library's own call: our pipe costs it nothing."""

    def __init__(self, name: str, worker: subprocess.Popen[str]) -> None:
        self._name, self._worker = name, worker

    def embed(self, workload: Workload, inputs: list[Input]) -> Turn:
        assert self._worker.stdin
        request = {"inputs": inputs, "prompt_name": workload.prompt_name}
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        reply = self.read()
        return Turn(reply["seconds"], _decoded(reply["vectors"]))

    def read(self) -> Any:
        assert self._worker.stdout
        if not (line := self._worker.stdout.readline()):
            sys.exit(f"{self._name} stopped; its error is above. Does --peers-python have bench/peers.txt?")
        return json.loads(line)


@contextmanager
def crossfind(precision: str, kernels: str, checkout: Path | None = None) -> Iterator[Contender]:
    # Two versions must not replace each other's built graphs.
    cache = ["--cache", str(checkout.resolve() / ".bench_cache")] if checkout else []
    flags = "--device", "cpu", "--precision", precision, "--kernels", kernels
    with serving(*flags, *cache, checkout=checkout) as server:
        yield OverHttp(server.port, lambda work, inputs: {"input": inputs, "prompt_name": work.prompt_name})


@contextmanager
def peer(name: str, python: Path, model: Path) -> Iterator[Contender]:
    command = [str(python), str(Path(__file__).with_name("peer_worker.py")), name, str(model)]
    # Leaving the block closes the worker's input, which ends it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        contender = Peer(name, worker)
        contender.read()  # Its first line says that the model is loaded.
        yield contender


def versions(python: Path | str, *packages: str) -> str:
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    done = subprocess.run([python, "-c", script, *packages], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{python} lacks one of {', '.join(packages)}. `make bench` installs them.")
    return ", ".join(map(" ".join, zip(packages, done.stdout.split(), strict=True)))
