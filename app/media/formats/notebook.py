"""Jupyter notebooks: each cell, with what it printed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from app.media import text
from app.media.formats.json import decoded
from app.media.formats.markdown import without_data
from app.media.formats.plain import PlainReader, numbered
from app.media.reader import Section
from app.runtime.limits import Limits
from index.errors import InvalidInput

_Text = str | list[str]


class _Data(msgspec.Struct):
    plain: _Text = msgspec.field(name="text/plain", default="")


class _Output(msgspec.Struct):
    text: _Text = ""
    data: _Data = msgspec.field(default_factory=_Data)
    ename: str = ""
    evalue: str = ""


class _Cell(msgspec.Struct):
    source: _Text = ""
    input: _Text = ""  # Replaces `source` in notebooks before version 4, which also have worksheets.
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell] = []
    worksheets: list["_Notebook"] = []


class NotebookReader(PlainReader):
    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        try:
            notebook: _Notebook = decoded(text.read_text(path, limits), _Notebook)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(f"The notebook is damaged or cut off: {error}.") from error
        return numbered(
            "cell", (_text(cell) for each in (notebook, *notebook.worksheets) for cell in each.cells)
        )


def _text(cell: _Cell) -> str:
    texts: list[Any] = [cell.source or cell.input]
    texts += [each.text or each.data.plain or f"{each.ename} {each.evalue}" for each in cell.outputs]
    return without_data("\n\n".join(map("".join, texts)))


READER = NotebookReader()
