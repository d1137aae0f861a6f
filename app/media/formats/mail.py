"""A saved e-mail: its body is the text, and its attachments are members."""

import codecs
import email
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email import errors, header, policy, utils
from email.message import Message
from functools import partial
from pathlib import Path
from typing import Any

from app.media import tags, text
from app.media.child import allow_memory
from app.media.formats import html
from app.media.formats.archives import BLOCK
from app.media.formats.packages import reading
from app.media.formats.plain import spaced
from app.media.reader import Facts, Member, Reader, Section
from app.runtime.blobs import opened, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge

_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_SEALED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
# Mail programs often declare the charset on the left, but write the wider charset on the right.
_WIDER = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


class _Policy(policy.Compat32):
    """The old parsing policy, with raw 8-bit headers decoded.

    The newer policies are many times slower, and raise on headers that real mail has.
    """

    def header_fetch_parse(self, name: str, value: str) -> str:
        is_raw = re.search("[\udc80-\udcff]", value)
        return text.decoded(value.encode("utf-8", "surrogateescape")) if is_raw else value


POLICY = _Policy(max_line_length=0)


class MailReader(Reader):
    def message(self, path: Path, limits: Limits) -> Message:
        content = content_of(path, limits)
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            content = content.decode("utf-16", "replace").encode()
        if b"\n" not in content:
            content = content.replace(b"\r", b"\n")
        with reading("message"):
            message = email.message_from_bytes(content.removeprefix(codecs.BOM_UTF8).lstrip(), policy=POLICY)
        if not message.keys():
            raise InvalidInput("It is no e-mail: it has no headers.")
        if any(isinstance(defect, errors.CloseBoundaryNotFoundDefect) for defect in message.defects):
            raise InvalidInput("The message is cut off.")
        return message

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        message, date = self.message(path, limits), None
        with suppress(ValueError, OverflowError, TypeError):
            date = utils.parsedate_to_datetime(str(message["date"])).isoformat()
        sender = ", ".join(_people(message, "from"))
        about = tags.cleaned(
            subject=_header(message["subject"]),
            sender=sender,
            author=sender,
            recipients=_people(message, "to", "cc", "bcc"),
            date=date,
        )
        return Facts(media_type, None, "text", 1, about, has_attachments=True)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        message = self.message(path, limits)
        with reading("message"):
            body = spaced("\n\n".join(_texts(message)))
        yield Section("text", body, title=tags.as_line(_header(message["subject"])) or None)

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        message = self.message(path, limits)
        with reading("message"):
            attachments = [(_filename(part), _content(part)) for part in _attachments(message)]
        return (Member(name, partial(_blocks, content)) for name, content in attachments)


def content_of(path: Path, limits: Limits) -> bytes:
    if (size := size_of(path)) > limits.json_bytes:
        raise TooLarge(f"The message has {size:,} bytes, {limits.over('json_bytes')}.")
    allow_memory(8 * size)
    with opened(path) as file:
        return file.read()


def _blocks(content: bytes) -> Iterator[bytes]:
    return (content[start : start + BLOCK] for start in range(0, len(content), BLOCK))


def _decoded(content: bytes, charset: str | None) -> str:
    with suppress(LookupError, ValueError):
        name = codecs.lookup(charset or "ascii").name
        return content.decode(_WIDER.get(name, name))
    return text.decoded(content)


def _header(value: str | None) -> str:
    def word(encoded: re.Match[str]) -> str:
        with suppress(errors.HeaderParseError, ValueError):
            found = header.decode_header(encoded[0])
            return "".join(
                _decoded(each, charset) if isinstance(each, bytes) else each for each, charset in found
            )
        return encoded[0]

    one = r"=\?[^?\s]+\?[bqBQ]\?[^?]*\?="
    return re.sub(rf"{one}(\s*{one})*", word, re.sub(r"\r?\n", "", value or "")[:20_000])


def _people(message: Message, *fields: str) -> list[str]:
    values = [str(value)[:20_000] for field in fields for value in message.get_all(field, ())]
    with suppress(RecursionError):
        pairs = utils.getaddresses(values)
        if pairs and all("@" in address for _, address in pairs):
            return [f"{_header(name)} <{address}>" if name else address for name, address in pairs]
    return list(map(_header, values))


def _is_body(part: Message) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and part.get_content_disposition() != "attachment" and not part.get_filename()


def _children(part: Message) -> list[Any]:
    payload = part.get_payload() if part.is_multipart() else None
    return payload if isinstance(payload, list) and part.get_content_maintype() == "multipart" else []


def _texts(part: Message) -> list[str]:
    if part.get_content_type() in _SEALED:
        raise InvalidInput("The message is encrypted, or signed so that only a mail program shows it.")
    if part.get_content_type() == "multipart/alternative":
        versions = [_texts(child) for child in _children(part)]
        longest = max((sum(map(len, version)) for version in versions), default=0)
        # Very short versions are skipped, since the plain-text version may only say that there is an HTML version.
        return next((version for version in versions if 3 * sum(map(len, version)) >= longest), [])
    if not _is_body(part):
        return [each for child in _children(part) for each in _texts(child)]
    body = text.normalised(_decoded(_content(part), part.get_content_charset()))
    if part.get_content_subtype() == "html":
        return [html.text_of(body)]
    if str(part.get_param("format")).lower() == "flowed":
        body = re.sub(
            r"(?<!^--) \n", "" if str(part.get_param("delsp")).lower() == "yes" else " ", body, flags=re.M
        )
    return [body]


def _attachments(part: Message) -> Iterator[Message]:
    if children := _children(part):
        for child in children:
            yield from _attachments(child)
    elif not _is_body(part) and part.get_content_type() not in (*_SIGNATURES, *_SEALED):
        yield part


def _content(part: Message) -> bytes:
    payload: Any = part.get_payload() if part.is_multipart() else None
    if payload is not None:  # A forwarded message, or a report.
        return b"\n".join(each.as_bytes(policy=POLICY) for each in payload)
    payload = part.get_payload(decode=True)
    return bytes(payload or b"")


def _filename(part: Message) -> str:
    name = _header(part.get_filename()).replace("/", "_").strip()
    if part.get_content_type() == "message/rfc822":
        return f"{name.removesuffix('.eml') or 'message'}.eml"
    return name or f"attachment{mimetypes.guess_extension(part.get_content_type()) or ''}"


READER = MailReader()
