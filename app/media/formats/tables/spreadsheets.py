"""Spreadsheets. calamine reads the cells' values, and each format's own module reads the rest of a sheet's layout."""

import io
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from app.media.child import allow_memory
from app.media.formats import packages
from app.media.formats.documents import properties
from app.media.formats.tables import ods, sheet_attachments, xls, xlsx
from app.media.formats.tables.sheet import Cells, Layout, Sheet, logging_faults
from app.media.formats.tables.workbook import Workbook
from app.media.reader import Facts, Member, Reader, Table
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput

# Memory allowed for each byte of the file. calamine holds a whole sheet, at 32 bytes a cell.
_MEMORY_A_BYTE = 60
# Excel encrypts a workbook that is only protected against changes with this password, which [MS-XLS] publishes.
_STANDARD_PASSWORD = "VelvetSweatshop"
_ENCRYPTED = "The spreadsheet is encrypted. Save a copy with no password."


class SheetReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        has_attachments = False
        with suppress(InvalidInput):  # Reading the table reports the fault.
            has_attachments = any(self.members(path, "", limits))
        return Facts(media_type, None, "text", 1, properties.of(path), has_attachments)

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        with _unlocked(path) as file:
            sheets = _of_zip(file, limits) if _is_zip(file) else _of_xls(file)
        if sheets and not any(sheet.has_content() for sheet in sheets):
            # A table needs a row, and a workbook may hold nothing but pictures.
            sheets[0].layout.texts += [member.name for member in self.members(path, "", limits)]
        return Workbook(sheets, limits, text_field, id_field)

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        with _unlocked(path) as file:
            yield from (sheet_attachments.of_zip if _is_zip(file) else sheet_attachments.of_xls)(file, limits)


@contextmanager
def _unlocked(path: Path) -> Iterator[BinaryIO]:
    """Opens a spreadsheet for a library, and decrypts it if Excel would do so without asking for a password."""
    allow_memory(_MEMORY_A_BYTE * size_of(path))
    with checked(path) as file, packages.reading("spreadsheet"):
        if _is_zip(file) or not xls.is_encrypted(file):
            yield file
            return
        import msoffcrypto

        plain = io.BytesIO()
        try:
            locked = msoffcrypto.OfficeFile(file)
            locked.load_key(password=_STANDARD_PASSWORD)
            locked.decrypt(plain)
        except Exception as error:
            raise InvalidInput(_ENCRYPTED) from error
        yield plain


def _is_zip(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(2) == b"PK"


def _of_xls(file: BinaryIO) -> list[Sheet]:
    with packages.reading("XLS file"):
        stream = xls.workbook_stream(file)
        if xls.is_old(stream):
            return xls.old_sheets(stream)
        layouts: dict[str, Layout] = {}
        with logging_faults("formats and notes"):
            layouts = xls.layouts(stream)
        del stream
        return _sheets(_opened(file), layouts, with_merges=True)


def _of_zip(file: BinaryIO, limits: Limits) -> list[Sheet]:
    layouts: dict[str, Layout] = {}
    with packages.open_zip(file) as zipped:
        names = zipped.namelist()
        kind = "ODS" if "content.xml" in names else "XLSB" if "xl/workbook.bin" in names else "XLSX"
        with packages.reading(f"{kind} file"):
            if kind == "ODS" and ods.is_encrypted(zipped):
                raise InvalidInput(_ENCRYPTED)
            try:
                book = _opened(file)
            except CalamineError:
                packages.check_markup(zipped, limits)
                book = _opened(_repacked(zipped))
            with logging_faults("formats and notes"):
                layouts = ods.layouts(zipped) if kind == "ODS" else xlsx.layouts(zipped)
            return _sheets(book, layouts, with_merges=kind != "ODS")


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


def _sheets(book: CalamineWorkbook, layouts: dict[str, Layout], *, with_merges: bool) -> list[Sheet]:
    """calamine cannot read the merged cells of an ODS file, so those are in `layouts` already."""
    sheets = []
    for each in book.sheets_metadata:
        sheet = Sheet(each.name, layout=layouts.get(each.name) or Layout())
        is_grid = each.typ == SheetTypeEnum.WorkSheet
        if is_grid and (cells := book.get_sheet_by_name(each.name, load_merged_cells=with_merges)).start:
            sheet.rows, sheet.left = partial(_rows, cells), cells.start[1]
            for (top, left), (bottom, right) in cells.merged_cell_ranges if with_merges else ():
                sheet.layout.add_merge(top + 1, left, bottom + 1, right)
        sheets.append(sheet)
    return sheets


def _rows(sheet: CalamineSheet) -> Iterator[Cells]:
    return enumerate(sheet.iter_rows(), 1)


READER = SheetReader()
