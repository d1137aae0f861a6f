"""Decodes text whose charset is declared beside it, as in mail, calendars and address books."""

import codecs
from contextlib import suppress

from app.media import text

# Programs often declare the charset on the left, but write the wider charset on the right.
_WIDER = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def decoded(content: bytes, charset: str | None) -> str:
    with suppress(LookupError, ValueError):
        name = codecs.lookup(charset or "ascii").name
        return content.decode(_WIDER.get(name, name))
    return text.decoded(content)
