"""The JSON that Telegram Desktop exports, of one chat or of a whole account."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from app.media import text
from app.media.child import allow_memory
from app.media.formats import json
from app.media.formats.archives import ArchiveReader
from app.media.formats.chats.conversation import Message, conversations
from app.media.formats.in_memory import blocks_of
from app.media.formats.packages import reading
from app.media.reader import Member
from app.runtime.blobs import size_of
from app.runtime.limits import Limits

_LISTS = ("chats", "left_chats")
# The fields of a message that say in words what was sent or done.
_DETAILS = (
    "action", "title", "members", "forwarded_from", "media_type", "sticker_emoji", "performer", "photo", "file_name", "file",
    "contact_information", "place_name", "address", "location_information", "poll",
)  # fmt: skip
_UNEXPORTED = "(File "  # How the note begins that stands in place of a file's path.


class _Chat(msgspec.Struct):
    id: int | str | None = None
    name: str | None = None
    # Each message is parsed when its turn comes, which keeps the memory near the size of the file.
    messages: list[msgspec.Raw] = []


class _ChatList(msgspec.Struct):
    chats: list[_Chat] = msgspec.field(default_factory=list, name="list")


class TelegramReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        allow_memory(12 * min(size_of(path), limits.json_bytes))
        written = text.read_text(path, limits)
        with reading("Telegram export"):
            fields = json.decoded(written, dict[str, msgspec.Raw])
            if "messages" in fields:
                chat = json.decoded(written, _Chat)
                yield from conversations(map(_message, chat.messages), chat.name or "")
                return
            for name in _LISTS:
                for chat in msgspec.json.decode(fields.pop(name, b"{}"), type=_ChatList).chats:
                    yield from conversations(
                        map(_message, chat.messages), chat.name or "", f"{chat.id or chat.name}/"
                    )
        fields.pop("about", None)
        if fields:  # The profile, the contacts and so on.
            yield Member("account.json", partial(blocks_of, msgspec.json.encode(fields)))


def _message(raw: msgspec.Raw) -> Message:
    fields = msgspec.json.decode(raw)
    sent, pieces = datetime.fromisoformat(fields["date"]), fields.get("text") or ""
    said = pieces if isinstance(pieces, str) else "".join(map(_piece, pieces))
    details = ", ".join(
        dict.fromkeys(word for name in _DETAILS if name in fields for word in _words(name, fields[name]))
    )
    said = f"[{details}] {said}" if details else said
    if fields.get("type") == "service":
        sender, said = "", f"{fields.get('actor') or ''} {said}"
    else:
        sender = fields.get("from") or ""
    return Message((sent.date(),), 60 * sent.hour + sent.minute, sender, said)


def _piece(piece: Any) -> str:
    if isinstance(piece, str):
        return piece
    return f"{piece['text']} ({piece['href']})" if "href" in piece else str(piece.get("text", ""))


def _words(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (word for inner, each in value.items() for word in _words(inner, each))
    elif isinstance(value, list):
        yield from (word for each in value for word in _words(name, each))
    elif isinstance(value, float):
        yield str(value)
    elif isinstance(value, str) and value:
        if name in ("action", "media_type"):
            yield value.replace("_", " ")
        elif name == "forwarded_from":
            yield f"forwarded from {value}"
        elif name in ("file", "photo"):
            yield name if value.startswith(_UNEXPORTED) else value.rpartition("/")[2]
        else:
            yield value


READER = TelegramReader()
