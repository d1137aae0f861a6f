"""The vision tower's front end: a picture becomes patches on a grid."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.models.embedder.gemma.rope import frequencies
from index.vectors import Floats

PATCH = 16
POOL = 3
PATCHES_PER_TOKEN = POOL * POOL
PATCH_VALUES = PATCH * PATCH * 3
_TOKEN_SIDE = PATCH * POOL
# Half of a head is rotated by the patch's column, and half by its row.
_ROPE_FREQUENCIES = frequencies(32, base=100)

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


def resized(image: Image.Image, budget: int) -> Image.Image:
    """Resizes a picture to its grid of tokens. Call it only once for a picture, as a second call could choose another grid."""
    columns, rows = token_grid(image.size, budget)
    return image.resize((columns * _TOKEN_SIDE, rows * _TOKEN_SIDE), Image.Resampling.BICUBIC)


def fitted(image: Image.Image, budget: int) -> Pixels:
    return np.asarray(resized(image, budget))


def token_count(pixels: Pixels) -> int:
    return int(pixels.shape[0] * pixels.shape[1]) // _TOKEN_SIDE**2


def feed(pixels: Pixels, position_table: Floats, size: int | None = None) -> dict[str, Floats]:
    """The tower's inputs, padded to `size` patches. The nine patches of a token are neighbours."""
    rows, columns = pixels.shape[0] // _TOKEN_SIDE, pixels.shape[1] // _TOKEN_SIDE
    count = rows * columns * PATCHES_PER_TOKEN
    padding = (size or count) - count
    patches = pixels.reshape(rows, POOL, PATCH, columns, POOL, PATCH, 3).transpose(0, 3, 1, 4, 2, 5, 6)
    values = np.zeros((count + padding, PATCH_VALUES), np.float32)
    values[:count] = patches.reshape(count, PATCH_VALUES) * np.float32(2 / 255) - 1
    row, column, down, across = np.pad(
        np.indices((rows, columns, POOL, POOL)).reshape(4, -1), ((0, 0), (0, padding))
    )
    x, y = column * POOL + across, row * POOL + down
    angles = np.hstack([np.outer(axis.astype(np.float32), _ROPE_FREQUENCIES) for axis in (x, y)])
    inputs = {
        "pixels": values,
        "positions": position_table[0, x] + position_table[1, y],
        "cos": np.cos(angles),
        "sin": np.sin(angles),
    }
    return {name: np.asarray(array, np.float32)[None] for name, array in inputs.items()}
