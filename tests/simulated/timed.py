"""Stands in for `axengine` in bench.card: it computes nothing, and sleeps for the card's published time.

A graph's file is JSON, with its seconds and its tensors' shapes. Beside the graphs goes `calls`,
which gains a line with the length of each call.
"""

import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A real card on this machine keeps its own lock.
os.environ["CROSSFIND_LOCK_FOLDER"] = str(Path(__file__).parent)


class NodeArg(NamedTuple):
    name: str
    shape: list[int]
    dtype: type = np.float32


def get_available_providers() -> list[str]:
    return ["AXCLRTExecutionProvider"]


class InferenceSession:
    def __init__(self, path: str, **_: object) -> None:
        self._graph = json.loads(Path(path).read_bytes())
        self._calls = Path(path).with_name("calls").open("ab", buffering=0)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(name, shape) for name, shape in self._graph["inputs"].items()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(name, shape) for name, shape in self._graph["outputs"].items()]

    def run(self, names: None, feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        # The real one also makes its outputs anew, on the host's time.
        outputs = [np.ones(node.shape, np.float32) for node in self.get_outputs()]
        seconds = self._graph["seconds"]
        time.sleep(seconds)
        # Not the clock's reading: waking late, or waiting for the interpreter, is the host's time.
        self._calls.write(f"{seconds}\n".encode())
        return outputs
