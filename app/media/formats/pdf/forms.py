"""Reads what is typed or ticked in a page's form, and the page's notes."""

import ctypes
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

from pypdfium2 import raw

from app.media.formats.pdf.drawing import Shape, drawn_boxes
from app.media.formats.pdf.geometry import Box, Frame, Run

TICKED, EMPTY = "☑", "☐"

_SILENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_BUTTONS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_MOST_PLACED = 1000  # Each field is compared with all the page's text.
_FIELD_SIZE = 10  # In points. The type size that a field's value is taken to have.


class Field(NamedTuple):
    box: Box
    text: str
    name: str = ""  # For a box to tick, what to call it if the page has no label beside it.


def annotations(page: Any) -> Iterator[Any]:
    """Yields the page's annotations. Each is valid until the next is asked for."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def fields_and_notes(page: Any, shapes: list[Shape]) -> tuple[list[Field], list[str]]:
    fields = [Field(box, TICKED if is_ticked else EMPTY) for box, is_ticked in drawn_boxes(shapes)]
    notes, form = [], page.formenv.raw if page.formenv else None
    for annotation in annotations(page):
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            fields.append(_field(form, annotation))
        elif kind not in _SILENT:
            notes.append(string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
    return [field for field in fields if field.text], [note for note in dict.fromkeys(notes) if note.strip()]


def _field(form: Any, widget: Any) -> Field:
    raw.FPDFAnnot_GetRect(widget, edges := raw.FS_RECTF())
    (x0, x1), (y0, y1) = sorted((edges.left, edges.right)), sorted((edges.bottom, edges.top))
    box, state = (x0, y0, x1, y1), string(raw.FPDFAnnot_GetStringValue, widget, b"AS")
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind in _BUTTONS:
        name = string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        name = name or string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        choice = string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)
        is_ticked = raw.FPDFAnnot_IsChecked(form, widget) or (
            not state
            and string(raw.FPDFAnnot_GetFormFieldValue, form, widget) not in ("", "Off")
            and kind == raw.FPDF_FORMFIELD_CHECKBOX
        )
        name = f"{name}: {choice}" if kind == raw.FPDF_FORMFIELD_RADIOBUTTON else name
        return Field(box, TICKED if is_ticked else EMPTY, name)
    if kind < 0 and state:  # A box that the document's form does not list.
        return Field(
            box, EMPTY if state == "Off" else TICKED, string(raw.FPDFAnnot_GetStringValue, widget, b"T")
        )
    if kind < 0:
        return Field(box, string(raw.FPDFAnnot_GetStringValue, widget, b"V").strip())
    value = string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    # A list stores a code for its choice, and shows the choice's label.
    options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
    chosen = [i for i in options if raw.FPDFAnnot_IsOptionSelected(form, widget, i)]
    labels = ", ".join(string(raw.FPDFAnnot_GetOptionLabel, form, widget, i) for i in chosen)
    return Field(box, (labels or value).strip())


def string(getter: Callable[..., int], *arguments: Any) -> str:
    """Calls one of PDFium's functions that write UTF-16 into a buffer."""
    buffer = ctypes.create_string_buffer(size := max(2, getter(*arguments, None, 0)))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "ignore")


def filled_in(runs: list[Run], fields: list[Field], frame: Frame) -> list[Run]:
    """Returns the page's runs, with each field's text where the field stands."""
    printed, placed = list(runs), list[Run]()
    for number, field in enumerate(fields):
        left, top, right, bottom = frame.box(field.box)
        bottom = min(
            bottom, top + 2.4 * _FIELD_SIZE
        )  # The label of a tall field stands beside its first line.
        is_box = field.text in (TICKED, EMPTY)
        level = [run for run in printed if top - 1 < run.middle < bottom + 1] if number < _MOST_PLACED else []
        # A box's label usually follows it.
        label = min(
            level,
            key=lambda run: max(run.left - right, (left - run.right) * (1 + 9 * is_box), 0),
            default=None,
        )
        if label is None:
            if field.name or not is_box:
                text = f"{field.text} {field.name}".strip()
                right = min(right, left + 0.5 * _FIELD_SIZE * len(text))
                placed.append(
                    Run([(left, right, text)], (top + bottom) / 2 + 0.3 * _FIELD_SIZE, _FIELD_SIZE, -1)
                )
            continue
        right = right if is_box else min(right, left + 0.5 * label.size * len(field.text))
        run = Run([(left, right, field.text)], label.baseline, label.size, label.order)
        if is_box and -label.size / 2 < label.left - left < right - left + 2 * label.size:
            printed[printed.index(label)] = run.joined(label)
        elif label.left < left + label.size and left < label.right:
            # The field lies within a printed line, as in "Name: ______ Date: ______", or its label is printed in its top.
            before, *after = label.cut(left + label.size / 2 if is_box or "_" in label.text else right)
            printed[printed.index(label)] = reduce(Run.joined, [before, run, *after])
        else:
            placed.append(run)
    return printed + placed
