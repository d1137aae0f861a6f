"""Finds the pictures and drawings on a page of text."""

import ctypes
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pypdfium2 import raw

from app.media.formats.pdf.drawing import THIN, Shape
from app.media.formats.pdf.geometry import Box

_MOST_GROUPS, _MOST_FIGURES = 200, 12
_GAP = 6  # In points. Shapes that are closer than this belong to one figure.
_SMALLEST_SIDE, _SMALLEST_SHARE = 48, 0.015  # Anything smaller is an icon.
# Anything that covers more of the page is a background, or the scan that the text was read from.
_WHOLE_PAGE = 0.8
_SHAPES = 8  # Fewer shapes are only ruled lines and frames.
# In square points. A region with denser text is a table or a box of prose, and not a figure.
_POINTS_A_CHARACTER = 250
_GRID = 1000


class Figure(NamedTuple):
    box: Box  # Left, top, right and bottom, as fractions of the page as it is shown.
    fingerprint: int  # Equal for a figure that repeats on several pages, such as a letterhead.


@dataclass
class _Group:
    box: Box  # Left, bottom, right and top, in points.
    images: int
    shapes: int
    fingerprint: int


def figures(page: Any, shapes: list[Shape]) -> list[Figure]:
    width, height = page.get_size()
    groups: list[_Group] = []
    for group in _groups(shapes, width * height):
        while touched := [other for other in groups if _touch(group.box, other.box)]:
            groups = [other for other in groups if not any(other is each for each in touched)]
            group = _joined([group, *touched])
        groups = [*groups[-_MOST_GROUPS:], group]
    large = [
        group
        for group in groups
        if _SMALLEST_SHARE < _area(group.box) / (width * height or 1) < _WHOLE_PAGE
        and min(group.box[2] - group.box[0], group.box[3] - group.box[1]) >= _SMALLEST_SIDE
    ]
    found = [
        group
        for group in large
        if group.images or (group.shapes >= _SHAPES and not _is_wordy(page, group.box))
    ]
    largest = sorted(found, key=lambda group: -_area(group.box))[:_MOST_FIGURES]
    shown = (Figure(_as_shown(page, group.box), group.fingerprint) for group in largest)
    return sorted(
        (f for f in shown if f.box[0] < f.box[2] and f.box[1] < f.box[3]), key=lambda f: f.box[1::-1]
    )


def _groups(shapes: list[Shape], page_area: float) -> Iterator[_Group]:
    for is_image, box, handle, _ in shapes:
        if _area(box) > _WHOLE_PAGE * page_area:
            continue
        if is_image:
            data = ctypes.create_string_buffer(raw.FPDFImageObj_GetImageDataRaw(handle, None, 0))
            raw.FPDFImageObj_GetImageDataRaw(handle, data, len(data))
            yield _Group(box, 1, 0, zlib.crc32(data))
        elif min(box[2] - box[0], box[3] - box[1]) > THIN:
            # Thin lines are skipped, as they would join everything that they touch into one figure.
            yield _Group(box, 0, 1, hash(tuple(map(round, box))))


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _touch(one: Box, other: Box) -> bool:
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3]) < _GAP


def _joined(groups: list[_Group]) -> _Group:
    lefts, bottoms, rights, tops = zip(*(group.box for group in groups), strict=True)
    totals = (sum(getattr(group, name) for group in groups) for name in ("images", "shapes", "fingerprint"))
    return _Group((min(lefts), min(bottoms), max(rights), max(tops)), *totals)


def _is_wordy(page: Any, box: Box) -> bool:
    with closing(page.get_textpage()) as text_page:
        return len(text_page.get_text_bounded(*box)) * _POINTS_A_CHARACTER > _area(box)


def _as_shown(page: Any, box: Box) -> Box:
    xs, ys = [], []
    for corner in (box[:2], box[2:]):
        x, y = ctypes.c_int(), ctypes.c_int()
        raw.FPDF_PageToDevice(page, 0, 0, _GRID, _GRID, 0, *corner, x, y)
        xs.append(min(max(x.value / _GRID, 0), 1))
        ys.append(min(max(y.value / _GRID, 0), 1))
    return min(xs), min(ys), max(xs), max(ys)
