"""Outlook's MSG files: messages, contacts, appointments and tasks. [MS-OXMSG] describes them."""

import io
import re
import struct
from email.message import Message
from pathlib import Path
from typing import Any

from app.media.formats.in_memory import content_of
from app.media.formats.mail import mapi
from app.media.formats.mail.eml import MailReader
from app.media.formats.mail.mapi import Key, Properties
from app.media.formats.mail.mapi_message import message_of
from app.media.formats.packages import open_ole, reading
from app.runtime.limits import Limits

_VALUE = re.compile(r"__substg1\.0_([0-9A-F]{4})(001E|001F|0102|000D)", re.IGNORECASE)
_FIRST_NAMED = 0x8000
_VARIABLE_TYPES = (mapi.NARROW, mapi.WIDE, mapi.BINARY, mapi.OBJECT)


class OutlookReader(MailReader):
    def message(self, path: Path, limits: Limits) -> Message:
        ole = open_ole(io.BytesIO(content_of(path, limits, "message")))
        with reading("MSG file"):
            return message_of(_File(ole).properties(ole.root, [], 32, None))


class _File:
    def __init__(self, ole: Any) -> None:
        self._ole = ole
        # Each file numbers its named properties in its own way. The first two sets are implied, and not needed.
        sets, entries = (self._stream("__nameid_version1.0", f"__substg1.0_000{n}0102") for n in (2, 3))
        self._named: dict[int, Key] = {
            _FIRST_NAMED + index: (int.from_bytes(sets[8 * (place - 6) :][:4], "little"), number)
            for number, place, index in struct.iter_unpack("<IHH", entries[: len(entries) // 8 * 8])
            if place >= 6 and not place & 1
        }

    def properties(self, storage: Any, path: list[str], skipped: int, outer: Properties | None) -> Properties:
        """Reads a storage. Its numbers and times are in one stream, after a header of `skipped` bytes."""
        found = Properties(outer)
        table = self._stream(*path, "__properties_version1.0")[skipped:]
        for kind, number, value in struct.iter_unpack("<HH4x8s", table[: len(table) // 16 * 16]):
            if kind not in _VARIABLE_TYPES:
                found.values[self._named.get(number, number)] = kind, value
        for entry in sorted(storage.kids, key=lambda entry: str(entry.name)):
            inside = [*path, entry.name]
            if entry.name.startswith("__recip"):
                found.recipients.append(self.properties(entry, inside, 8, found))
            elif entry.name.startswith("__attach"):
                found.attachments.append(self.properties(entry, inside, 8, found))
            elif named := _VALUE.fullmatch(entry.name):
                number, kind = int(named[1], 16), int(named[2], 16)
                if kind == mapi.OBJECT:
                    self._read_object(entry, inside, found)
                elif value := self._stream(*inside):
                    found.values[self._named.get(number, number)] = kind, value
        return found

    def _read_object(self, storage: Any, path: list[str], attachment: Properties) -> None:
        """An attached object is a message, or a picture or a document that was pasted into the text."""
        inner = self.properties(storage, path, 24, attachment)
        if inner.text(mapi.CLASS, mapi.SUBJECT, mapi.BODY):
            attachment.message = inner
        else:
            attachment.values[mapi.DATA] = (
                mapi.BINARY,
                self._stream(*path, "CONTENTS") or self._stream(*path, "Package"),
            )

    def _stream(self, *path: str) -> bytes:
        return bytes(self._ole.openstream(list(path)).read()) if self._ole.exists(list(path)) else b""


READER = OutlookReader()
