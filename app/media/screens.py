"""Picks the frames of a video that may show a new slide or screen, so that OCR need not look at the others."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from app.media.formats import video
from app.runtime.limits import Limits

# Frames are compared twice a second, in grey, as cells of 16 x 16 pixels.
_STEP_SECONDS = 0.5
_ROWS, _COLUMNS, _CELL = 23, 40, 16
_NOISE, _CONTRAST = 16, 32  # In levels of grey.
_FEWEST_CHANGED, _FEWEST_NEW_EDGES = (
    4,
    40,
)  # Pixels: for a cell to count as changed, and for a word to have appeared.
# A cell that changes in more than this share of recent steps shows something like the speaker, and is ignored.
_RESTLESS, _MEMORY = 0.35, 0.85
_EVEN_SHARE = 0.5  # A slide or a screen has at least this share of pixels that equal their neighbour.
# The least time between two frames that are not even, and between two frames of a picture that never rests.
_FILMED_SECONDS, _MOVING_SECONDS = 4, 10


class Still(NamedTuple):
    """What the video shows from `start_s` until the next Still. No picture means nothing that is worth reading."""

    start_s: float
    picture: Image.Image | None


def stills(path: Path, limits: Limits, from_s: float) -> Iterator[Still]:
    """Yields a Still whenever new detail has come to rest, and now and then while the picture moves. The last marks the end."""
    shown = before = blank = np.zeros((_ROWS * _CELL, _COLUMNS * _CELL), np.int16)
    restlessness = np.zeros((_ROWS, _COLUMNS))
    shown_s, before_s, end_s, is_showing = from_s - _FILMED_SECONDS, from_s, from_s, False
    for sample in video.samples(path, limits, _STEP_SECONDS):
        end_s = sample.end_s
        if sample.start_s < from_s:
            continue
        grey = sample.grey(_COLUMNS * _CELL, _ROWS * _CELL).astype(np.int16)
        moving = _cells(np.abs(grey - before) > _NOISE) >= _FEWEST_CHANGED
        is_held = sample.end_s - sample.start_s >= _STEP_SECONDS
        changed, edges = np.abs(grey - shown) > _CONTRAST, _edges(grey)
        calm = restlessness < _RESTLESS
        is_filmed = calm.mean() < 0.5
        counted, shown_edges = calm | is_filmed, _edges(shown)
        is_replaced = (
            shown is blank
            or 2 * _cells(changed & shown_edges)[counted].sum() > _cells(shown_edges)[counted].sum()
        )
        # After a cut from a moving picture to one that is wholly at rest, the earlier movement says nothing.
        resting = (~moving | is_held) & (calm | (is_filmed and moving.mean() < 0.01))
        has_new_detail = _cells(edges & (changed | (shown is blank)))[resting].sum() >= _FEWEST_NEW_EDGES
        waited = sample.start_s - shown_s
        if has_new_detail and (waited >= _FILMED_SECONDS or _is_even(grey)):
            start_s = sample.start_s if is_held else before_s
        elif is_replaced and waited >= _MOVING_SECONDS:
            start_s = sample.start_s
        else:
            start_s = None
        if start_s is not None:
            yield Still(start_s, sample.picture())
            shown, shown_s, is_showing = grey, sample.start_s, True
        elif is_showing and is_replaced:
            yield Still(sample.start_s, None)
            is_showing = False
        restlessness = _MEMORY * restlessness + (1 - _MEMORY) * (moving & (not is_held))
        before, before_s = grey, sample.start_s
    yield Still(end_s, None)


def _cells(marked: Any) -> Any:
    """Counts the marked pixels in each cell."""
    return marked.reshape(_ROWS, _CELL, _COLUMNS, _CELL).sum(axis=(1, 3))


def _edges(grey: Any) -> Any:
    return np.abs(np.diff(grey, axis=1, prepend=grey[:, :1])) > _CONTRAST


def _is_even(grey: Any) -> bool:
    return bool((np.diff(grey, axis=1) == 0).mean() >= _EVEN_SHARE)
