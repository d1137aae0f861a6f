"""A saved e-mail: its body is the text, and its attachments are members."""

import binascii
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
from urllib.parse import unquote_to_bytes

from app.media import charsets, tags, text
from app.media.formats.documents import html
from app.media.formats.in_memory import blocks_of, content_of
from app.media.formats.mail import signed
from app.media.formats.packages import reading
from app.media.formats.plain import spaced
from app.media.reader import Facts, Member, Reader, Section
from app.runtime.limits import Limits
from index.errors import InvalidInput

# An Outlook contact or appointment is converted into a message. These headers carry its kind and its start.
KIND_HEADER, START_HEADER = "X-Crossfind-Kind", "X-Crossfind-Start"

_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_ENVELOPES = ("application/pkcs7-mime", "application/x-pkcs7-mime")
_FORWARDED = ("message/rfc822", "message/global")
_WINMAIL = ("application/ms-tnef", "application/vnd.ms-tnef")
_PICTURE_URI = re.compile(
    rb"""(?i)<img\s[^<>]*?src\s*=\s*["']?data:image/(png|jpe?g|gif|webp|bmp|tiff|avif|heic);base64,([^"'<>]+)"""
)


class _Part(Message):
    def get_content_maintype(self) -> str:
        """An attached message in base64 or quoted-printable is kept from the parser, which would not decode it first."""
        is_encoded = self.get_content_type() in _FORWARDED and _encoding(self) in (
            "base64",
            "quoted-printable",
        )
        return "application" if is_encoded else super().get_content_maintype()


class _Policy(policy.Compat32):
    """The old parsing policy, with raw 8-bit headers decoded.

    The newer policies are many times slower, and raise on headers that real mail has.
    """

    def header_fetch_parse(self, name: str, value: str) -> str:
        is_raw = re.search("[\udc80-\udcff]", value)
        return text.decoded(value.encode("utf-8", "surrogateescape")) if is_raw else value


POLICY = _Policy(max_line_length=0, message_factory=_Part)


class MailReader(Reader):
    def message(self, path: Path, limits: Limits) -> Message:
        content = content_of(path, limits, "message")
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            content = content.decode("utf-16", "replace").encode()
        if b"\n" not in content:
            content = content.replace(b"\r", b"\n")
        with reading("message"):
            message = parsed(_without_apple_frame(content.removeprefix(codecs.BOM_UTF8).lstrip()))
        if not message.keys():
            raise InvalidInput("The file is not an e-mail, because it has no headers.")
        if _is_cut_off(message):
            raise InvalidInput("The message is cut off.")
        return message

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        message, date = self.message(path, limits), None
        with suppress(ValueError, OverflowError, TypeError):
            date = utils.parsedate_to_datetime(str(message["date"])).isoformat()
        subject, kind = _header(message["subject"]), message[KIND_HEADER]
        if _is_saved_page(message):
            about = tags.cleaned(kind="document", title=subject, created_at=date)
        elif kind == "contact":
            about = tags.cleaned(kind=kind, title=subject, people=[subject])
        else:
            sender = ", ".join(_people(message, "from"))
            about = tags.cleaned(
                subject=subject,
                sender=sender,
                author=sender,
                recipients=_people(message, "to", "cc", "bcc"),
                date=message[START_HEADER] or date,
                kind=kind if kind == "event" else None,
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
            parts = list(_leaves(message))
            attached = list(filter(_is_attachment, parts))
            if _is_saved_page(message):  # Its style sheets, scripts and fonts say nothing.
                attached = [p for p in attached if p.get_content_maintype() == "image" or p.get_filename()]
            attachments = [(_filename(part), _content(part)) for part in attached]
            # These come last, so that they never take the name of an attachment.
            attachments += dict.fromkeys(picture for part in parts for picture in _pictures_in_html(part))
        return (Member(name, partial(blocks_of, content)) for name, content in attachments)


def parsed(content: bytes) -> Message:
    return email.message_from_bytes(content, policy=POLICY)


def _without_apple_frame(content: bytes) -> bytes:
    """Apple Mail writes a message's length on a line before it, and a property list after it."""
    if not (length := re.match(rb"\d+ *\r?\n", content)):
        return content
    message, found, _ = content.rpartition(b"<?xml")
    return (message if found and content.rstrip().endswith(b"</plist>") else content)[length.end() :]


def _is_cut_off(message: Message) -> bool:
    """Some programs leave out the last boundary. Base64's padding then shows that the last part is whole."""
    if not any(isinstance(defect, errors.CloseBoundaryNotFoundDefect) for defect in message.defects):
        return False
    *_, last = message.walk()
    return not (_encoding(last) == "base64" and str(last.get_payload()).rstrip().endswith("="))


def _is_saved_page(message: Message) -> bool:
    """Whether it is MHTML, in which a browser or Word saves a web page with its pictures."""
    sender = str(message["from"] or "")
    is_unsent = "to" not in message and ("@" not in sender or "snapshot-content-location" in message)
    return message.get_content_type() == "multipart/related" and is_unsent


def _encoding(part: Message) -> str:
    return str(part.get("content-transfer-encoding", "")).strip().lower()


def _header(value: str | None) -> str:
    def word(encoded: re.Match[str]) -> str:
        with suppress(errors.HeaderParseError, ValueError):
            found = header.decode_header(encoded[0])
            return "".join(
                charsets.decoded(each, charset) if isinstance(each, bytes) else each
                for each, charset in found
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


def _is_envelope(part: Message) -> bool:
    """Whether the part is a whole message, signed or encrypted. A signed document that is attached has a name of its own."""
    name = (part.get_filename() or "").lower()
    return name == "smime.p7m" or (not name and part.get_content_type() in _ENVELOPES)


def _is_winmail(part: Message) -> bool:
    return part.get_content_type() in _WINMAIL or (part.get_filename() or "").lower() == "winmail.dat"


def _is_elsewhere(part: Message) -> bool:
    """In a .partial.emlx file, Apple Mail keeps only the headers of an attachment."""
    return "x-apple-content-length" in part and not _content(part).strip()


def _is_attachment(part: Message) -> bool:
    return not (_is_body(part) or part.get_content_type() in _SIGNATURES or _is_elsewhere(part))


def _children(part: Message) -> list[Any]:
    if part.get_content_type() == "multipart/encrypted":
        raise InvalidInput(signed.ENCRYPTED)
    if part.is_multipart():
        payload = part.get_payload()
        return payload if isinstance(payload, list) and part.get_content_maintype() == "multipart" else []
    if _is_envelope(part):
        return [parsed(signed.signed_content(_content(part)))]
    if _is_winmail(part):
        from app.media.formats.mail import tnef

        # A damaged winmail.dat stays an attachment, and so does an invitation, which has a date of its own.
        with suppress(InvalidInput):
            inner = tnef.unpacked(_content(part))
            return [] if inner[KIND_HEADER] else [inner]
    return []


def _texts(part: Message) -> list[str]:
    if _is_elsewhere(part):
        return [f"Attachment, not saved in this file: {_filename(part)}"]
    if part.get_content_type() == "multipart/alternative":
        versions = [_texts(child) for child in _children(part)]
        longest = max((sum(map(len, version)) for version in versions), default=0)
        # Very short versions are skipped, since the plain-text version may only say that there is an HTML version.
        return next((version for version in versions if 3 * sum(map(len, version)) >= longest), [])
    if not _is_body(part):
        texts: list[str] = []
        for child in _children(part):
            found = _texts(child)
            # A winmail.dat usually repeats the message's text, with formatting.
            texts += [] if _is_winmail(child) and _words(found) <= _words(texts) else found
        return texts
    body = text.normalised(charsets.decoded(_content(part), part.get_content_charset()))
    if part.get_content_subtype() == "html":
        return [html.text_of(body)]
    if str(part.get_param("format")).lower() == "flowed":
        body = re.sub(
            r"(?<!^--) \n", "" if str(part.get_param("delsp")).lower() == "yes" else " ", body, flags=re.M
        )
    return [body]


def _words(texts: list[str]) -> set[str]:
    return set(re.findall(r"[^\W_]+", " ".join(texts)))


def _leaves(part: Message) -> Iterator[Message]:
    if children := _children(part):
        for child in children:
            yield from _leaves(child)
    else:
        yield part


def _pictures_in_html(part: Message) -> Iterator[tuple[str, bytes]]:
    if _is_body(part) and part.get_content_subtype() == "html":
        for subtype, encoded in _PICTURE_URI.findall(_content(part)):
            with suppress(binascii.Error):
                yield (
                    f"picture.{subtype.decode().lower()}",
                    binascii.a2b_base64(unquote_to_bytes(encoded) + b"=="),
                )


def _content(part: Message) -> bytes:
    payload: Any = part.get_payload() if part.is_multipart() else None
    if payload is not None:  # A forwarded message, or a report.
        return b"\n".join(each.as_bytes(policy=POLICY) for each in payload)
    # Base64 has no colon. Some programs declare it for a forwarded message, and then do not encode that.
    if (
        part.get_content_type() in _FORWARDED
        and _encoding(part) == "base64"
        and ":" in str(part.get_payload())
    ):
        del part["content-transfer-encoding"]
    payload = part.get_payload(decode=True)
    return bytes(payload or b"")


def _filename(part: Message) -> str:
    name = _header(part.get_filename()).replace("/", "_").strip()
    if part.get_content_type() in _FORWARDED:
        return f"{name.removesuffix('.eml') or 'message'}.eml"
    return name or f"attachment{mimetypes.guess_extension(part.get_content_type()) or ''}"


READER = MailReader()
