"""Spreadsheets. calamine reads the cells' values, and each format's own module reads the rest of a sheet's layout."""

import io
import shutil
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from app.media.child import allow_memory
from app.media.formats import ods, packages, properties, xls, xlsx
from app.media.grids import Cells, Grid, Layout, Workbook, optional
from app.media.reader import Facts, Reader, Table
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits

# Memory allowed for each byte of the file. calamine holds a whole sheet, at 32 bytes a cell.
_MEMORY_A_BYTE = 60


class SheetReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", 1, properties.of(path))

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        allow_memory(_MEMORY_A_BYTE * size_of(path))
        with checked(path) as file, packages.reading("spreadsheet"):
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            grids = _of_zip(file, limits) if is_zip else _of_xls(file)
        return Workbook(grids, limits, text_field, id_field)


def _of_xls(file: BinaryIO) -> list[Grid]:
    stream = xls.workbook_stream(file)
    if xls.is_old(stream):
        return xls.old_grids(stream)
    layouts: dict[str, Layout] = {}
    with optional("formats and notes"):
        layouts = xls.layouts(stream)
    del stream
    return _grids(_opened(file), layouts)


def _of_zip(file: BinaryIO, limits: Limits) -> list[Grid]:
    layouts: dict[str, Layout] = {}
    with packages.open_zip(file) as zipped:
        is_ods = "content.xml" in zipped.namelist()
        if is_ods:
            ods.check_not_encrypted(zipped)
        try:
            book = _opened(file)
        except CalamineError:
            packages.check_markup(zipped, limits)
            book = _opened(_repacked(zipped))
        with optional("formats and notes"):
            layouts = ods.layouts(zipped) if is_ods else xlsx.layouts(zipped)
    return _grids(book, layouts)


def _opened(file: BinaryIO) -> CalamineWorkbook:
    file.seek(0)
    return CalamineWorkbook.from_filelike(file)


def _repacked(zipped: zipfile.ZipFile) -> BinaryIO:
    """Returns a tidy copy of the ZIP. calamine refuses flaws that Excel lets pass, such as a name that is listed twice."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(zipped.namelist()):
            with zipped.open(name) as source, copy.open(name, "w") as target:
                shutil.copyfileobj(source, target)
    return file


def _grids(book: CalamineWorkbook, layouts: dict[str, Layout]) -> list[Grid]:
    grids = []
    for each in book.sheets_metadata:
        grid = Grid(each.name, layout=layouts.get(each.name) or Layout())
        if each.typ == SheetTypeEnum.WorkSheet and (sheet := book.get_sheet_by_name(each.name)).start:
            grid.rows, grid.left = partial(_rows, sheet), sheet.start[1]
            for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
                grid.layout.add_merge(top + 1, left, bottom + 1, right)
        grids.append(grid)
    return grids


def _rows(sheet: CalamineSheet) -> Iterator[Cells]:
    return enumerate(sheet.iter_rows(), 1)


READER = SheetReader()
