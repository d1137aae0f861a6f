"""Vector arithmetic shared by the model and the index."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def from_bytes(stored: object, width: int) -> Floats | None:
    """Decodes a stored vector. Returns None unless it is a unit vector of that width."""
    if not isinstance(stored, bytes) or len(stored) != 4 * width:
        return None
    vector = np.frombuffer(stored, "<f4")
    with np.errstate(all="ignore"):
        return vector if abs(np.einsum("i,i", vector, vector) - 1) < 2e-3 else None


def to_bytes(vector: Floats) -> bytes:
    return vector.astype("<f4", copy=False).tobytes()


def unit(vectors: Floats, dimensions: int | None = None) -> Floats:
    """Cut to a Matryoshka size, then normalise. A prefix of zeros stays zero."""
    cut = vectors[..., :dimensions]
    length = np.sqrt(np.einsum("...i,...i->...", cut, cut))[..., None]
    result: Floats = cut / np.maximum(length, np.float32(1e-30))
    return result


def distinct(*arrays: Ints) -> Ints:
    """Returns the arrays' different numbers, ascending. `np.unique` hashes them, which takes several times as long."""
    numbers = np.sort(np.concatenate(arrays))
    return np.concatenate([numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]]])
