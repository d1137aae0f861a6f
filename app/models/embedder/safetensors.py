"""Reads tensors from a safetensors file, one at a time."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from index.errors import SetupError
from index.vectors import Floats

_STORED_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def widened(stored: NDArray[np.generic]) -> Floats:
    if stored.dtype == np.uint16:  # bfloat16 is the top half of a float32.
        return np.asarray(stored.astype(np.uint32) << 16).view(np.float32)
    return np.asarray(stored, np.float32)


class Tensors:
    """The tensors of a safetensors file. Raises ValueError or KeyError if the file is damaged."""

    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            if length > size:
                raise ValueError(f"{path.name} has no header")
            self._header = json.loads(file.read(length))
        self._header.pop("__metadata__", None)
        self._header = {
            name: t
            for name, t in self._header.items()
            if not name.endswith((".position_ids", ".num_batches_tracked"))
        }
        self._start = 8 + length
        if self._start + max(tensor["data_offsets"][1] for tensor in self._header.values()) > size:
            raise ValueError(f"{path.name} is cut off")
        if other := {tensor["dtype"] for tensor in self._header.values()} - set(_STORED_TYPES):
            raise SetupError(f"{path} holds {min(other)} weights. Use bfloat16, float16 or float32.")

    def __getitem__(self, name: str) -> Floats:
        shape, (offset, stored_type) = self._header[name]["shape"], self.place(name)
        return widened(np.fromfile(self.path, stored_type, math.prod(shape), offset=offset)).reshape(shape)

    def place(self, name: str) -> tuple[int, str]:
        """A tensor's offset in the file, and NumPy's name for its type."""
        tensor = self._header[name]
        return self._start + tensor["data_offsets"][0], _STORED_TYPES[tensor["dtype"]]

    def fingerprint(self) -> str:
        """Hashes the start of every tensor. Hashing the whole file would add seconds to each start."""
        digest = hashlib.sha256()
        with self.path.open("rb", buffering=0) as file:
            for name, tensor in sorted(self._header.items()):
                start, end = tensor["data_offsets"]
                file.seek(self._start + start)
                digest.update(name.encode() + file.read(min(end - start, 1024)))
        return digest.hexdigest()[:40]
