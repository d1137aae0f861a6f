"""Rotary position angles, rounded as the reference rounds them."""

import numpy as np

from index.vectors import Floats


def frequencies(size: int, base: float) -> Floats:
    """[size / 2]: the angle by which each pair turns from one position to the next."""
    return np.asarray(1 / np.float32(base) ** (np.arange(0, size, 2, dtype=np.float32) / size), np.float32)
