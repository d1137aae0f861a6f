"""Reads a page's annotations: what is typed or ticked in its form, and its notes."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pypdfium2 import raw

from app.media.formats.pdf.geometry import Box, Frame, Run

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


def fields_and_notes(page: Any) -> tuple[list[Field], list[str]]:
    fields, notes, form = [], [], page.formenv.raw if page.formenv else None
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
            not state and string(raw.FPDFAnnot_GetFormFieldValue, form, widget) not in ("", "Off")
            and kind == raw.FPDF_FORMFIELD_CHECKBOX
        )
        name = f"{name}: {choice}" if kind == raw.FPDF_FORMFIELD_RADIOBUTTON else name
        return Field(box, "☑" if is_ticked else "☐", name)
    if kind < 0 and state:  # A box that the document's form does not list.
        return Field(box, "☐" if state == "Off" else "☑", string(raw.FPDFAnnot_GetStringValue, widget, b"T"))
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
    """Returns the page's runs, with a run for each field where the field stands."""
    printed, placed = runs, list[Run]()
    for number, field in enumerate(fields):
        left, top, right, bottom = frame.box(field.box)
        # The label of a tall field stands beside its first line.
        bottom = min(bottom, top + 2.4 * _FIELD_SIZE)
        level = [run for run in printed if top - 1 < run.middle < bottom + 1] if number < _MOST_PLACED else []
        label = min(level, key=lambda run: max(run.left - right, left - run.right, 0), default=None)
        is_box, text = field.text in ("☑", "☐"), field.text
        if label is None:
            text = f"{text} {field.name}".strip()
        size = label.size if label else _FIELD_SIZE
        baseline = label.baseline if label else (top + bottom) / 2 + 0.3 * size
        right = min(right, left + 0.5 * size * len(text)) if not is_box else right
        run = Run([(left, right, text)], baseline, size, label.order if label else -1)
        if label and label.left < left < label.right:
            # The field lies within a printed line, as in "Name: ______ Date: ______".
            is_inside = any(word[0] < left - size and word[1] > left and "_" not in word[2] for word in label.words)
            if is_inside and label.middle < (top + bottom) / 2 - 0.3 * size:
                run.baseline += size  # The label is printed in the top of the field.
            else:
                before, *after = label.cut(left + (size if is_box else 0) / 2)
                for other in after:
                    run = run.joined(other)
                printed = [each for each in printed if each is not label] + [before.joined(run)]
                continue
        elif label and is_box and 0 <= label.left - left < right - left + 2 * size:
            printed = [each for each in printed if each is not label] + [run.joined(label)]
            continue
        placed.append(run)
    return printed + placed
