"""Outlook's MSG files, turned into ordinary messages. [MS-OXMSG] describes them."""

import io
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email import utils
from email.message import Message
from pathlib import Path
from typing import Any

import anydoc
import compressed_rtf

from app.media import text
from app.media.formats import office
from app.media.formats.mail import POLICY, MailReader, content_of
from app.media.formats.packages import open_ole, reading
from app.runtime.limits import Limits
from index.errors import InvalidInput

_SUBJECT, _BODY, _HTML, _RTF, _CLASS = "0037", "1000", "1013", "1009", "001A"
_SENDER, _SENDER_SMTP, _SENDER_ADDRESS = "0C1A", "5D01", "0C1F"
_NAME, _SMTP, _ADDRESS = "3001", "39FE", "3003"
_LONG_FILENAME, _FILENAME, _DATA = "3707", "3704", "3701"
_SENT, _DELIVERED, _CODE_PAGE = 0x00390040, 0x0E060040, 0x3FFD0003


class OutlookReader(MailReader):
    def message(self, path: Path, limits: Limits) -> Message:
        ole = open_ole(io.BytesIO(content_of(path, limits)))
        with reading("MSG file"):
            return _message(_Storage(ole, ole.root, [], 32))


class _Storage:
    """A message, recipient or attachment. Its numeric properties are in one stream, after a header of `skipped` bytes."""

    def __init__(
        self, ole: Any, directory: Any, path: list[str], skipped: int, encoding: str | None = None
    ) -> None:
        self._ole, self._path = ole, path
        self._inside = {each.name: each for each in directory.kids}
        table = self.stream("__properties_version1.0")[skipped:]
        self.numbers = dict(struct.iter_unpack("<I4xQ", table[: len(table) // 16 * 16]))
        page = self.numbers.get(_CODE_PAGE, 0) & 0xFFFF
        self._encoding = f"cp{page}" if page else encoding

    def stream(self, name: str) -> bytes:
        return bytes(self._ole.openstream([*self._path, name]).read()) if name in self._inside else b""

    def binary(self, tag: str) -> bytes:
        return self.stream(f"__substg1.0_{tag}0102")

    def text(self, *tags: str) -> str:
        """Returns the first of these text properties that is not empty."""
        return next(filter(None, (self._text(tag).rstrip("\0") for tag in tags)), "")

    def storages(self, prefix: str, skipped: int) -> list["_Storage"]:
        names = sorted(name for name in self._inside if name.startswith(prefix))
        return [
            _Storage(self._ole, self._inside[n], [*self._path, n], skipped, self._encoding) for n in names
        ]

    def _text(self, tag: str) -> str:
        if not (narrow := self.stream(f"__substg1.0_{tag}001E")):
            return self.stream(f"__substg1.0_{tag}001F").decode("utf-16-le", "replace")
        with suppress(LookupError, ValueError):
            return narrow.decode(self._encoding or "ascii")
        return text.decoded(narrow)


def _part(media_type: str, content: bytes | list[Message], filename: str | None = None) -> Message:
    part = Message(POLICY)
    part["Content-Type"] = media_type
    if filename is not None:
        part.add_header("Content-Disposition", "attachment", filename=("utf-8", "", filename))
    if isinstance(content, list):
        for each in content:
            part.attach(each)
    else:
        part.set_payload(content, "utf-8")
    return part


def _person(name: str, address: str) -> str:
    """Formats a name and address, or only the name if the address is not ordinary, such as an Exchange directory path."""
    return utils.formataddr((name, address)) if "@" in address and address.isascii() else name


def _text_of_rtf(compressed: bytes) -> str:
    return office.text_of(anydoc.to_document(compressed_rtf.decompress(compressed), "rtf").blocks)


def _message(storage: _Storage) -> Message:
    if storage.text(_CLASS).upper() == "IPM.NOTE.SMIME":
        raise InvalidInput("The message is encrypted, or signed so that only a mail program shows it.")
    plain, html = storage.text(_BODY), storage.text(_HTML) or text.decoded(storage.binary(_HTML))
    if not plain.strip() and not html and (rtf := storage.binary(_RTF)):
        plain = _text_of_rtf(rtf)
    parts = [_part("text/plain" if plain.strip() else "text/html", (plain.strip() or html).encode())]
    for attachment in storage.storages("__attach_version1.0", 8):
        name = attachment.text(_LONG_FILENAME, _FILENAME, _NAME)
        inner = attachment.storages(f"__substg1.0_{_DATA}000D", 24)
        if inner and inner[0].text(_CLASS, _SUBJECT, _BODY):
            parts.append(_part("message/rfc822", [_message(inner[0])], name))
        else:
            parts.append(_part("application/octet-stream", attachment.binary(_DATA), name))
    # A fixed boundary, so that a message inside another gives the same bytes each time.
    message = _part(f'multipart/mixed; boundary="part-{len(storage._path)}-"', parts)
    recipients = (_person(r.text(_NAME), r.text(_SMTP, _ADDRESS)) for r in storage.storages("__recip", 8))
    headers = {
        "MIME-Version": "1.0",
        "Subject": storage.text(_SUBJECT),
        "From": _person(storage.text(_SENDER), storage.text(_SENDER_SMTP, _SENDER_ADDRESS)),
        "To": ", ".join(recipients),
    }
    with suppress(OverflowError):
        if ticks := storage.numbers.get(_SENT) or storage.numbers.get(_DELIVERED):
            sent = datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10)
            headers["Date"] = utils.format_datetime(sent)
    for name, value in headers.items():
        message[name] = " ".join(value.split())
    return message


READER = OutlookReader()
