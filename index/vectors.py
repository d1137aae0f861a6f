"""Vector arithmetic shared by the model and the index."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def unit(vectors: Floats, dimensions: int | None = None) -> Floats:
    """Cut to a Matryoshka size, then normalise. A prefix of zeros stays zero."""
    cut = vectors[..., :dimensions]
    length = np.sqrt(np.einsum("...i,...i->...", cut, cut))[..., None]
    result: Floats = cut / np.maximum(length, np.float32(1e-30))
    return result
