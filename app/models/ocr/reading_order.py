"""Puts a picture's lines of text in reading order."""

from typing import Any, NamedTuple

import numpy as np

_COLUMN_LINES, _COLUMN_CHARACTERS = 4, 20  # Narrower columns belong to a table, and are read row by row.


class _Line(NamedTuple):
    left: float
    right: float
    middle: float
    height: float
    text: str


def _sides(boxes: Any) -> tuple[Any, Any]:
    """Each box's top edge, and its left edge."""
    return boxes[:, 1] - boxes[:, 0], boxes[:, 3] - boxes[:, 0]


def is_sideways(boxes: Any) -> bool:
    across, down = (np.linalg.norm(side, axis=1).sum() for side in _sides(boxes))
    return bool(down > 1.5 * across)


def in_reading_order(boxes: Any, texts: list[str], quarter_turns: int, *, is_right_to_left: bool) -> str:
    """Joins the lines in reading order. `quarter_turns` is how many anticlockwise turns make the picture upright."""
    along = _sides(boxes)[quarter_turns % 2].sum(axis=0) * (-1 if quarter_turns > 1 else 1)
    along /= np.linalg.norm(along) or 1
    xs, ys = boxes @ along, boxes @ np.array([-along[1], along[0]])
    xs = -xs if is_right_to_left else xs
    measures = zip(xs.min(axis=1), xs.max(axis=1), ys.mean(axis=1), np.ptp(ys, axis=1), texts, strict=True)
    lines = sorted(map(_Line._make, measures), key=lambda line: line.middle)
    return "\n".join(row for column in _columns(lines) for row in _rows(column))


def _columns(lines: list[_Line]) -> list[list[_Line]]:
    """Splits the lines into columns. A line that crosses the gutter, as a heading does, ends the columns above it."""
    long = [line for line in lines if len(line.text) >= _COLUMN_CHARACTERS]
    for gutter in sorted({line.left - line.height / 2 for line in long}):
        sides = (
            sum(line.right < gutter + line.height for line in long),
            sum(line.left > gutter for line in long),
        )
        if min(sides) >= _COLUMN_LINES and sum(sides) >= 0.75 * len(long) and max(sides) < len(long):
            break
    else:
        return [lines]
    columns: list[list[_Line]] = []
    left: list[_Line] = []
    right: list[_Line] = []
    for line in lines:
        if line.left > gutter or line.right < gutter + line.height:
            (right if line.left > gutter else left).append(line)
        else:
            columns += [left, *_columns(right), [line]]
            left, right = [], []
    return [*columns, left, *_columns(right)]


def _rows(lines: list[_Line]) -> list[str]:
    rows: list[list[_Line]] = []
    for line in lines:
        if rows and line.middle - rows[-1][0].middle < min(line.height, rows[-1][0].height) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [" ".join(line.text for line in sorted(row)) for row in rows]
