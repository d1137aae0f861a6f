"""The vision tower's front end: a picture becomes patches on a grid."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

PATCH = 16
POOL = 3
PATCHES_PER_TOKEN = POOL * POOL
PATCH_VALUES = PATCH * PATCH * 3
_TOKEN_SIDE = PATCH * POOL

Pixels = NDArray[np.uint8]  # [height, width, 3], with sides in whole tokens.


def token_grid(size: tuple[int, int], budget: int) -> tuple[int, int]:
    """The most columns and rows of tokens that keep the aspect and fit the budget."""
    width, height = size
    scale = math.sqrt(budget * _TOKEN_SIDE**2 / (width * height))
    columns, rows = (math.floor(scale * side / _TOKEN_SIDE) for side in size)
    if rows == 0:
        return min(width // height, budget), 1
    if columns == 0:
        return 1, min(height // width, budget)
    return columns, rows


def fitted(image: Image.Image, budget: int) -> Pixels:
    columns, rows = token_grid(image.size, budget)
    return np.asarray(image.resize((columns * _TOKEN_SIDE, rows * _TOKEN_SIDE), Image.Resampling.BICUBIC))


def token_count(pixels: Pixels) -> int:
    return int(pixels.shape[0] * pixels.shape[1]) // _TOKEN_SIDE**2


def feed(pixels: Pixels) -> dict[str, NDArray[Any]]:
    """The tower's inputs, ordered so that the nine patches of a token are neighbours."""
    rows, columns = pixels.shape[0] // _TOKEN_SIDE, pixels.shape[1] // _TOKEN_SIDE
    patches = pixels.reshape(rows, POOL, PATCH, columns, POOL, PATCH, 3).transpose(0, 3, 1, 4, 2, 5, 6)
    values = patches.reshape(1, -1, PATCH_VALUES).astype(np.float32)
    values *= 2 / 255
    values -= 1
    row, column, down, across = np.indices((rows, columns, POOL, POOL), np.int32).reshape(4, -1)
    return {"pixels": values, "columns": column * POOL + across, "rows": row * POOL + down}
