"""The functions of PDFium that are called for each word or object on a page, with plain addresses in place of pointers.

Making and checking ctypes' pointers takes longer than these functions themselves.
"""

import ctypes
from ctypes import c_double, c_int, c_void_p
from typing import Any

from pypdfium2 import raw


def address(pointer: Any) -> int:
    return ctypes.addressof(pointer.contents)


def _plain(function: Any, result: Any, *arguments: Any) -> Any:
    return ctypes.cast(function, ctypes.PYFUNCTYPE(result, c_void_p, *arguments))


page_object = _plain(raw.FPDFPage_GetObject, c_void_p, c_int)
form_object = _plain(raw.FPDFFormObj_GetObject, c_void_p, ctypes.c_ulong)
object_type = _plain(raw.FPDFPageObj_GetType, c_int)
object_font = _plain(raw.FPDFTextObj_GetFont, c_void_p)
text_object = _plain(raw.FPDFText_GetTextObject, c_void_p, c_int)
unicode = _plain(raw.FPDFText_GetUnicode, ctypes.c_uint, c_int)
is_generated = _plain(raw.FPDFText_IsGenerated, c_int, c_int)
has_map_error = _plain(raw.FPDFText_HasUnicodeMapError, c_int, c_int)
font_size = _plain(raw.FPDFText_GetFontSize, c_double, c_int)
loose_box = _plain(raw.FPDFText_GetLooseCharBox, c_int, c_int, c_void_p)
matrix = _plain(raw.FPDFText_GetMatrix, c_int, c_int, c_void_p)
origin = _plain(raw.FPDFText_GetCharOrigin, c_int, c_int, c_void_p, c_void_p)
