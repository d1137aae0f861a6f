"""Lists what is drawn on a page besides its text: pictures, shapes, the ruled lines of tables, and ticked boxes."""

import ctypes
import math
from collections.abc import Iterator
from heapq import nlargest
from itertools import islice, pairwise, repeat
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

from app.media.formats.pdf import quick_calls
from app.media.formats.pdf.geometry import Box, Frame, Rule, Rules

THIN = 2.5  # In points. A thinner shape is a line.
_MOST_OBJECTS, _MOST_SEGMENTS, _DEEPEST_FORM = 20_000, 20_000, 15
_SHORTEST_RULE = 6
_MOST_WALLS = 500  # Each line of text is compared with all the lines that run down the page.
_MOST_BOXES = 400  # More small shapes than this are the points of a chart.


class Shape(NamedTuple):
    """A path or a picture."""

    is_image: bool
    box: Box
    handle: Any
    matrix: Any  # From the coordinates of the form that it is in to the page's, or None outside a form.


def shapes_of(page: Any) -> list[Shape]:
    shapes, edges = [], [ctypes.c_float() for _ in range(4)]
    for handle, kind, matrix in islice(_objects(page.raw, None, 0), _MOST_OBJECTS):
        if kind in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH) and raw.FPDFPageObj_GetBounds(
            handle, *edges
        ):
            box = edges[0].value, edges[1].value, edges[2].value, edges[3].value
            box = box if matrix is None else matrix.on_rect(*box)
            shapes.append(Shape(kind == raw.FPDF_PAGEOBJ_IMAGE, box, handle, matrix))
    return [shape for shape in shapes if math.isfinite(sum(shape.box))]


def _objects(holder: Any, matrix: Any, depth: int) -> Iterator[tuple[Any, int, Any]]:
    """Yields the objects that are not text, each with its kind and the matrix of its form."""
    count = raw.FPDFFormObj_CountObjects(holder) if depth else raw.FPDFPage_CountObjects(holder)
    get = quick_calls.form_object if depth else quick_calls.page_object
    for address in map(get, repeat(quick_calls.address(holder)), range(count)):
        if (kind := quick_calls.object_type(address)) != raw.FPDF_PAGEOBJ_TEXT:
            yield (handle := ctypes.cast(address, raw.FPDF_PAGEOBJECT)), kind, matrix
            if kind == raw.FPDF_PAGEOBJ_FORM and depth < _DEEPEST_FORM:
                yield from _objects(handle, _own_matrix(handle, matrix), depth + 1)


def _own_matrix(handle: Any, outer: Any) -> Any:
    raw.FPDFPageObj_GetMatrix(handle, own := raw.FS_MATRIX())
    return PdfMatrix.from_raw(own) if outer is None else PdfMatrix.from_raw(own).multiply(outer)


def rules_of(shapes: list[Shape], frame: Frame) -> Rules:
    """Returns the straight lines. The top and bottom of a shaded band count too, as they set a table's rows apart."""
    across, down, bands, segments = [], [], list[Box](), 0
    fill, is_stroked = ctypes.c_int(), ctypes.c_int()
    for shape in shapes:
        boxes = [shape.box]
        if min(shape.box[2] - shape.box[0], shape.box[3] - shape.box[1]) > THIN:
            if shape.is_image or not raw.FPDFPath_GetDrawMode(shape.handle, fill, is_stroked):
                continue
            count = raw.FPDFPath_CountSegments(shape.handle)
            if count <= 5 and not is_stroked.value:
                bands.append(frame.box(shape.box))
                continue
            segments += count
            boxes = list(_segments(shape, count)) if segments < _MOST_SEGMENTS else []
        for left, top, right, bottom in map(frame.box, boxes):
            if bottom - top <= THIN and right - left > bottom - top:
                across.append(Rule(round((top + bottom) / 2), left, right))
            elif right - left <= THIN:
                down.append(Rule(round((left + right) / 2), top, bottom))
    outer = None
    for band in bands:
        # Word shades a cell, and then each line of text in it.
        is_inside = (
            outer
            and band[0] >= outer[0]
            and band[2] <= outer[2]
            and outer[1] <= band[1] <= band[3] <= outer[3]
        )
        if not (outer and is_inside and outer[3] - outer[1] < 200):
            outer = band
            across += [Rule(round(y), band[0], band[2]) for y in band[1::2]]
    longest = nlargest(_MOST_WALLS, _merged(down), key=lambda rule: rule.end - rule.start)
    return Rules(_merged(across), sorted(longest))


def drawn_boxes(shapes: list[Shape]) -> list[tuple[Box, bool]]:
    """Returns the boxes and radio buttons of a printed form, and whether each is ticked.

    They are told from other small shapes by a tick, a cross or a dot in at least one of them.
    """
    small = [
        shape
        for shape in shapes
        if not shape.is_image and 2 < min(_sides(shape.box)) <= max(_sides(shape.box)) < 20
    ]
    if not 1 < len(small) < _MOST_BOXES:
        return []
    ticks, squares = [], []
    for shape in small:
        count, (width, height) = raw.FPDFPath_CountSegments(shape.handle), _sides(shape.box)
        if count <= 12 and any(min(_sides(segment)) > 1 for segment in _segments(shape, count)):
            ticks.append(shape.box)
        elif abs(width - height) < 1:
            squares.append(shape.box)
    boxes: list[tuple[Box, bool]] = []
    for box in sorted(squares, key=_sides, reverse=True):
        side = _sides(box)[0]
        if side > 6 and not any(_is_inside(box, outer) for outer, _ in boxes):
            dots = [dot for dot in squares if 0.3 * side < _sides(dot)[0] < 0.7 * side]
            boxes.append((box, any(_is_inside(mark, box) for mark in ticks + dots)))
    sides = [_sides(box)[0] for box, is_ticked in boxes if is_ticked]
    return [pair for pair in boxes if any(abs(_sides(pair[0])[0] - side) < 1.5 for side in sides)]


def _sides(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def _is_inside(inner: Box, outer: Box) -> bool:
    return min(inner[0] - outer[0], inner[1] - outer[1], outer[2] - inner[2], outer[3] - inner[3]) > -2


def _segments(shape: Shape, count: int) -> Iterator[Box]:
    """Yields the box of each straight segment of a path."""
    matrix, x, y, points = _own_matrix(shape.handle, shape.matrix), ctypes.c_float(), ctypes.c_float(), []
    for index in range(count):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(shape.handle, index), x, y)
        is_straight = raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO
        points.append((*matrix.on_point(x.value, y.value), is_straight))
    for (x0, y0, _), (x1, y1, is_straight) in pairwise(points):
        if is_straight:
            yield min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def _merged(rules: list[Rule]) -> list[Rule]:
    """Joins the pieces of a line that is drawn cell by cell."""
    merged: list[Rule] = []
    for rule in sorted(rules):
        if merged and merged[-1].at == rule.at and rule.start < merged[-1].end + 4:
            merged[-1] = Rule(rule.at, merged[-1].start, max(merged[-1].end, rule.end))
        else:
            merged.append(rule)
    return [rule for rule in merged if rule.end - rule.start >= _SHORTEST_RULE]
