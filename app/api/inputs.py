"""Converts a request's inputs to content for the model: input objects, chat-style parts, token ids, media and vectors."""

import base64
import binascii
import math
import os
import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import msgspec
import numpy as np

from app.api import json_body
from app.api.compat import eg2
from app.api.schemas import InputObject, Message, NewItem
from app.media.formats import detection
from app.models.inference.content import FIELDS, Attachment, Content, Field, arranged
from app.runtime.blobs import Blob
from index.errors import InvalidInput, located, shown
from index.vectors import Floats

_LONGEST_PATH = 4096
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_PART_FIELDS: dict[str, Field] = {
    "image_url": "image",
    "audio_url": "audio",
    "input_audio": "audio",
    "video_url": "video",
}


def from_base64(text: str) -> bytes:
    """Decodes base64. Accepts line breaks, the URL-safe alphabet and missing padding, which are all in common use."""
    with suppress(ValueError):
        return msgspec.convert(text, bytes)  # Four times as quick as the standard library.
    bare = text.encode().translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    return base64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True)


def local_file(value: str, local_files: Path | None) -> Path | None:
    if local_files and len(value) <= _LONGEST_PATH:
        name = unquote(value.removeprefix("file://")) if value.startswith("file://") else value
        with suppress(OSError, ValueError, RuntimeError):
            # If the allowed folder is the root, a relative path starts from the working directory.
            path = (Path(name) if local_files == local_files.parent else local_files / name).resolve()
            if path.is_relative_to(local_files) and path.is_file() and os.access(path, os.R_OK):
                return path
    return None


def blob(value: str, local_files: Path | None) -> Blob:
    if value[:5].lower() == "data:":
        header, _, data = value.partition(",")
        if not header.lower().endswith(";base64"):
            return unquote_to_bytes(data)
        try:
            return from_base64(unquote(data))
        except binascii.Error:
            raise InvalidInput("The data URL's base64 is not valid.") from None
    if re.match(r"(?i)(https?|ftp|s3|gs)://", value):
        raise InvalidInput("The server fetches no URL. Send the bytes as base64 or a data URL.")
    if path := local_file(value, local_files):
        return path
    try:
        return from_base64(value)
    except binascii.Error:
        # The message is the same whether or not the file exists, so that it does not reveal which files exist.
        paths = (
            "a readable file under the allowed folder" if local_files else "(with --allow-local-files) a path"
        )
        raise InvalidInput(
            f"Media must be base64, a data URL, or {paths}; {shown(value[:200])} is none."
        ) from None


def _loose_blob(value: str, field: Field, local_files: Path | None) -> Blob:
    try:
        detection.expect(content := blob(value, local_files), field)
    except InvalidInput:
        if loose := eg2.loose_base64(value, field):
            return loose
        raise
    return content


def attachments(
    holder: InputObject | NewItem, local_files: Path | None, *, loose: bool = False
) -> list[Attachment]:
    media = []
    for field in FIELDS:
        values = getattr(holder, field)
        for number, value in enumerate([values] if isinstance(values, str) else values or []):
            param = field if isinstance(values, str) else f"{field}[{number}]"
            with located(param):
                content = _loose_blob(value, field, local_files) if loose else blob(value, local_files)
                media.append(Attachment(field, content, param))
    return media


def object_content(wire_input: InputObject, local_files: Path | None) -> Content:
    media = attachments(wire_input, local_files)
    if wire_input.content is None:
        if wire_input.text is None and not media:
            raise InvalidInput("An input object needs text, image, audio, video or content.")
        return arranged(wire_input.text, media)
    if wire_input.text is not None or media:
        raise InvalidInput("content stands by itself: put text and media in its parts.", "content")
    return _in_reading_order(_chat_parts(wire_input.content, "content", local_files))


def _embeddings_object(value: dict[str, Any], local_files: Path | None) -> Content:
    """Converts an input object as eg2_server.py does.

    The result has a text segment, and so gets the prompt, whenever `text` is not empty, even if it is only a media
    placeholder.
    """
    wire_input = json_body.convert(eg2.input_fields(value), InputObject)
    if wire_input.content is not None:
        return object_content(wire_input, local_files)
    content = arranged(wire_input.text, attachments(wire_input, local_files, loose=True), partly=True)
    if not wire_input.text:
        return tuple(segment for segment in content if isinstance(segment, Attachment))
    return content if any(isinstance(segment, str) for segment in content) else ("", *content)


def _chat_parts(content: list[dict[str, Any] | str] | str, param: str, local_files: Path | None) -> Content:
    if isinstance(content, str):
        return (content,)
    if not content:
        raise InvalidInput("content needs at least one part.", param)
    return tuple(_chat_part(part, f"{param}[{n}]", local_files) for n, part in enumerate(content))


def _in_reading_order(parts: Content) -> Content:
    """Moves the media to their placeholders, such as <|image|>, if the text has any. Otherwise the parts keep their order."""
    text = "".join(part for part in parts if isinstance(part, str))
    media = [part for part in parts if isinstance(part, Attachment)]
    return arranged(text, media) if media and any(f"<|{field}|>" in text for field in FIELDS) else parts


def _conversation(conversation: list[Any], local_files: Path | None) -> Content:
    """Joins the messages as the model's chat template does: system messages first, and no role markers."""
    messages = [(number, json_body.convert(message, Message)) for number, message in enumerate(conversation)]
    messages.sort(key=lambda numbered: numbered[1].role != "system")
    return _in_reading_order(
        tuple(part for n, m in messages for part in _chat_parts(m.content, f"[{n}].content", local_files))
    )


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def _is_message(value: Any) -> bool:
    """Whether the value is a chat message. `role` alone does not decide that, as a client may add that key to an input object."""
    if not isinstance(value, dict) or "role" not in value:
        return False
    return "content" in value or value.keys().isdisjoint(("text", *FIELDS))


def _chat_part(part: dict[str, Any] | str, param: str, local_files: Path | None) -> str | Attachment:
    if isinstance(part, str):
        return part
    kind = str(part.get("type") or next((key for key in part if key != "type"), ""))
    value = part.get(kind)
    if isinstance(value, dict):
        value = value.get("data" if kind == "input_audio" else "url")
    with located(param):
        if kind not in ("text", *_PART_FIELDS) or not isinstance(value, str):
            raise InvalidInput(
                f"A part is one of text, {', '.join(_PART_FIELDS)}, with a field of that name."
            )
        if extra := {key for key, field in part.items() if field is not None} - {"type", "uuid", kind}:
            raise InvalidInput(f"A {kind} part has no field {shown(min(extra))}.")
        return value if kind == "text" else Attachment(_PART_FIELDS[kind], blob(value, local_files), param)


def is_ids(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(token) is int for token in value)


def listed_inputs(inputs: Any, messages: list[Any] | None) -> dict[str, Any]:
    """Returns the inputs of an embeddings request, keyed by the `param` that an error would name, such as `input[2]`."""
    if (inputs is None) == (messages is None):
        raise InvalidInput(
            "The field 'input' is required: a string, an object or a list. Or give 'messages', but not both.",
            "input",
        )
    if messages is not None:
        if not _is_conversation(messages):
            raise InvalidInput("messages is a list of one or more {role, content}.", "messages")
        return {"messages": messages}
    if not isinstance(inputs, list) or is_ids(inputs) or _is_conversation(inputs):
        return {"input": inputs}
    if not inputs:
        raise InvalidInput("input is an empty list.", "input")
    return {f"input[{number}]": value for number, value in enumerate(inputs)}


def input_content(value: Any, local_files: Path | None, read_ids: Callable[[list[int]], str]) -> Content:
    if isinstance(value, str):
        return (value,)
    if is_ids(value):
        return (read_ids(value),)
    if _is_conversation(value):
        return _conversation(value, local_files)
    if isinstance(value, dict):
        return _embeddings_object(value, local_files)
    raise InvalidInput(f"An input is a string, an object or a list of token ids, not {shown(value)}.")


def unit_vector(vector: list[float] | str) -> Floats:
    with located("vector"):
        try:
            given = (
                np.frombuffer(from_base64(vector), "<f4") if isinstance(vector, str) else array("d", vector)
            )
        except ValueError:
            raise InvalidInput("A vector is a list of numbers, or base64 of little-endian float32.") from None
        values = np.asarray(given, np.float64)
        if not 1e-200 < (squares := np.vdot(values, values)) < 1e200:
            if not 0 < (largest := np.abs(values).max(initial=0)) < math.inf:
                raise InvalidInput("A vector must hold finite numbers, and not only zeros.")
            values /= largest  # So that the squares neither overflow nor vanish.
            squares = np.vdot(values, values)
        values /= math.sqrt(squares)
        return values.astype(np.float32)
