"""The properties that Outlook saves, in an MSG file or a winmail.dat. [MS-OXPROPS] lists them."""

import locale
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from app.media import charsets

# A property's number, or for a named property, the first four bytes of its set's GUID and its number in that set.
Key = int | tuple[int, int]

NARROW, WIDE, BINARY, OBJECT, NUMBER, TIME = 0x1E, 0x1F, 0x102, 0x0D, 0x03, 0x40  # Types.
CLASS, SUBJECT, BODY, HTML, RTF, SENT = 0x001A, 0x0037, 0x1000, 0x1013, 0x1009, 0x0039
SENDER, SENDER_ADDRESS, NAME, FILENAME, DATA = 0x0C1A, 0x0C1F, 0x3001, 0x3704, 0x3701
CODE_PAGE, INTERNET_CODE_PAGE, _LANGUAGE = 0x3FFD, 0x3FDE, 0x3FF1
EPOCH = datetime(1601, 1, 1, tzinfo=UTC)

# For each code page of Windows: the languages that use it, and the internet code pages of the same script.
_WINDOWS_PAGES = {
    874: ("th", ()),
    932: ("ja", (50220, 50221, 50222, 51932, 20932)),
    936: ("zh_CN zh_SG", (52936, 54936)),
    949: ("ko", (50225, 51949)),
    950: ("zh", ()),
    1250: ("bs cs hr hu pl ro sk sl sq", (28592,)),
    1251: ("be bg kk ky mk mn ru tt uk", (866, 20866, 21866, 28595)),
    1252: ("af ca da de en es eu fi fo fr ga gl id is it ms nb nl nn pt sv sw", (28591, 28605)),
    1253: ("el", (28597,)),
    1254: ("tr", (28599,)),
    1255: ("he", (28598, 38598)),
    1256: ("ar fa ur", (28596,)),
    1257: ("et lt lv", (28594, 28603)),
    1258: ("vi", ()),
}
_BY_LANGUAGE = {name: page for page, (names, _) in _WINDOWS_PAGES.items() for name in names.split()}
_BY_INTERNET_PAGE = {other: page for page, (_, others) in _WINDOWS_PAGES.items() for other in (page, *others)}
_CHARSETS = {
    20127: "ascii", 20866: "koi8-r", 21866: "koi8-u", 38598: "iso8859-8", 50220: "iso2022_jp", 50221: "iso2022_jp_ext",
    51932: "euc_jp", 51949: "euc_kr", 54936: "gb18030", 65001: "utf-8",
    **{28590 + number: f"iso8859-{number}" for number in range(1, 16)},
}  # fmt: skip


@dataclass
class Properties:
    """A message, a recipient or an attachment."""

    outer: "Properties | None" = None
    values: dict[Key, tuple[int, bytes]] = field(default_factory=dict)  # Each with its type.
    recipients: list["Properties"] = field(default_factory=list)
    attachments: list["Properties"] = field(default_factory=list)
    message: "Properties | None" = None  # For an attachment that is a message.

    def binary(self, key: Key) -> bytes:
        return self.values.get(key, (0, b""))[1]

    def number(self, key: Key) -> int:
        return int.from_bytes(self.binary(key)[:4], "little")

    def time(self, *keys: Key) -> datetime | None:
        """Returns the first of these times that is set. Outlook writes the year 4501 for "none"."""
        for key in keys:
            with suppress(OverflowError, struct.error):
                (ticks,) = struct.unpack("<Q", self.binary(key))
                if ticks and (time := EPOCH + timedelta(microseconds=ticks // 10)).year < 4500:
                    return time
        return None

    def text(self, *keys: Key) -> str:
        """Returns the first of these texts that is not empty."""
        return next(filter(None, (self._text(key).rstrip("\0") for key in keys)), "")

    def is_of_class(self, pattern: str) -> bool:
        return bool(re.match(pattern, self.text(CLASS), re.IGNORECASE))

    def _text(self, key: Key) -> str:
        kind, value = self.values.get(key, (WIDE, b""))
        if kind == WIDE:
            return value.decode("utf-16-le", "replace")
        page = self.number(INTERNET_CODE_PAGE) if kind == BINARY else self._code_page()
        return charsets.decoded(value, _CHARSETS.get(page, f"cp{page}"))

    def _code_page(self) -> int:
        """The code page of texts that are not in Unicode. Many files only imply it."""
        language = locale.windows_locale.get(self.number(_LANGUAGE), "")
        own = _BY_LANGUAGE.get(language) or _BY_LANGUAGE.get(language[:2])
        sent_in = _BY_INTERNET_PAGE.get(self.number(INTERNET_CODE_PAGE))
        return (
            self.number(CODE_PAGE)
            # Outlook is used in English all over the world, so that language says little.
            or (sent_in or own if language.startswith("en") else own or sent_in)
            or (self.outer._code_page() if self.outer else 0)
        )
