"""Rotary position angles, rounded as the reference rounds them."""

import numpy as np

from index.vectors import Floats, Ints

_TEXT = {"local": (256, 1e4), "global": (512, 1e6)}  # The size of a head, and the base.


def frequencies(size: int, base: float) -> Floats:
    """[size / 2]: the angle by which each pair turns from one position to the next."""
    return np.asarray(1 / np.float32(base) ** (np.arange(0, size, 2, dtype=np.float32) / size), np.float32)


def text_rotations(positions: Ints) -> dict[str, Floats]:
    """The cosines and sines of the text tower's two kinds of layer, each [1, tokens, size / 2]."""
    rotations: dict[str, Floats] = {}
    for kind, (size, base) in _TEXT.items():
        angles = positions.astype(np.float32).reshape(1, -1, 1) * frequencies(size, base)
        rotations |= {f"{kind}_cos": np.cos(angles), f"{kind}_sin": np.sin(angles)}
    return rotations
