"""A mean to subtract from each channel of a linear layer's input, and a scale to divide it by, before quantisation.

The weights and a bias undo both, so any values give the same layer. Good values reduce the rounding error.
"""

from typing import NamedTuple

import numpy as np

from index.resources import bundled
from index.vectors import Floats


class Balance(NamedTuple):
    means: Floats
    scales: Floats


def neutral(width: int) -> Balance:
    return Balance(np.zeros(width, np.float32), np.ones(width, np.float32))


class Balances:
    """A tower's balances, stored in the order in which its linear layers first read each input."""

    def __init__(self, tower: str) -> None:
        path = bundled("app", "assets") / "balances" / f"{tower}.npy"
        self._rest = np.load(path).astype(np.float32) if path.exists() else None

    def take(self, width: int) -> Balance:
        if self._rest is None:
            return neutral(width)
        taken, self._rest = np.hsplit(self._rest, [width])
        return Balance(*taken)
