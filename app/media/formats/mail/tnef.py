"""The winmail.dat that Outlook packs a message's formatted text and attachments into. [MS-OXTNEF] describes it."""

import io
import struct
from datetime import UTC, datetime, timedelta
from email.message import Message
from pathlib import Path
from typing import Any

from app.media.formats.in_memory import content_of
from app.media.formats.mail import mapi
from app.media.formats.mail.eml import MailReader
from app.media.formats.mail.mapi import Key, Properties
from app.media.formats.mail.mapi_message import message_of
from app.media.formats.packages import reading
from app.runtime.limits import Limits

_SIGNATURE = b"\x78\x9f\x3e\x22"
_NEXT_ATTACHMENT, _RECIPIENTS, _SENDER, _SENT, _PROPERTY_LISTS = (
    0x9002,
    0x9004,
    0x8000,
    0x8005,
    (0x9003, 0x9005),
)
# Attributes that are an older way to write a property.
_AS_PROPERTY = {
    0x8004: (mapi.SUBJECT, mapi.NARROW),
    0x8008: (mapi.CLASS, mapi.NARROW),
    0x800C: (mapi.BODY, mapi.NARROW),
    0x800F: (mapi.DATA, mapi.BINARY),
    0x8010: (mapi.FILENAME, mapi.NARROW),
    0x9007: (mapi.CODE_PAGE, mapi.NUMBER),
}
# The bytes that a value of each type takes, with its padding. A value of any other type begins with its size.
_SIZES = dict.fromkeys((1, 2, 3, 4, 0x0A, 0x0B), 4) | dict.fromkeys((5, 6, 7, 0x14, 0x40), 8) | {0x48: 16}
_MULTIPLE, _FIRST_NAMED = 0x1000, 0x8000
_ATTRIBUTE_HEADER = struct.Struct("<BH2xI")


class TnefReader(MailReader):
    def message(self, path: Path, limits: Limits) -> Message:
        return unpacked(content_of(path, limits, "message"))


def unpacked(content: bytes) -> Message:
    with reading("winmail.dat"):
        return message_of(_message(content, None))


class _Stream(io.BytesIO):
    def take(self, size: int, alignment: int = 1) -> bytes:
        if len(found := self.read(size)) < size:
            raise EOFError("it ends too soon")
        self.read(-size % alignment)
        return found

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def number(self) -> int:
        return int.from_bytes(self.take(4), "little")


def _message(content: bytes, outer: Properties | None) -> Properties:
    stream, message = _Stream(content), Properties(outer)
    if stream.take(6)[:4] != _SIGNATURE:
        raise ValueError("it does not begin as one should")
    # A few bytes, such as a line end, may follow the last attribute.
    while len(header := stream.read(_ATTRIBUTE_HEADER.size)) == _ATTRIBUTE_HEADER.size:
        level, name, size = _ATTRIBUTE_HEADER.unpack(header)
        value = stream.take(size)
        stream.read(2)  # The checksum.
        if name == _NEXT_ATTACHMENT or (level == 2 and not message.attachments):
            message.attachments.append(Properties(message))
        _read_attribute(name, value, message.attachments[-1] if level == 2 else message)
    return message


def _read_attribute(name: int, value: bytes, owner: Properties) -> None:
    stream = _Stream(value)
    if name in _PROPERTY_LISTS:
        _read_properties(stream, owner)
    elif name == _RECIPIENTS:
        owner.recipients += [_read_properties(stream, Properties(owner)) for _ in range(stream.number())]
    elif name == _SENDER:
        sender, address = map(stream.take, stream.unpack("<4xHH"))
        owner.values.setdefault(mapi.SENDER, (mapi.NARROW, sender))
        owner.values.setdefault(mapi.SENDER_ADDRESS, (mapi.NARROW, address.rpartition(b":")[2]))
    elif name == _SENT and any(value):
        year, month, day, hour, minute, second = stream.unpack("<6H")
        since = datetime(year, month, day, hour, minute, second, tzinfo=UTC) - mapi.EPOCH
        owner.values.setdefault(
            mapi.SENT, (mapi.TIME, struct.pack("<Q", 10 * (since // timedelta(microseconds=1))))
        )
    elif name in _AS_PROPERTY:
        key, kind = _AS_PROPERTY[name]
        owner.values.setdefault(key, (kind, value))


def _read_properties(stream: _Stream, owner: Properties) -> Properties:
    for _ in range(stream.number()):
        kind, number = stream.unpack("<HH")
        key: Key = number
        if number >= _FIRST_NAMED:
            group, has_text_name, name = stream.unpack("<I12xII")
            if has_text_name:
                stream.take(name, 4)
            else:
                key = group, name
        size = _SIZES.get(kind & ~_MULTIPLE)
        count = stream.number() if kind & _MULTIPLE or not size else 1
        for _ in range(count):
            value = stream.take(size or stream.number(), 4)
            if kind != mapi.OBJECT:
                owner.values[key] = kind, value
            elif value.startswith(_SIGNATURE, 16):  # An object begins with the GUID of its interface.
                owner.message = _message(value[16:], owner)
            else:
                owner.values[key] = mapi.BINARY, value[16:]
    return owner


READER = TnefReader()
