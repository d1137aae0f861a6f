"""Converts the requests that the card bundle's eg2_server.py accepts at /v1/embeddings, so that they fit our schema."""

import base64
import re
import string
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any

from app.api.schemas import EmbeddingsRequest
from app.media.formats import detection
from index.errors import InvalidInput, shown

MODEL = "embeddinggemma-2-axcl"

_MEDIA = ("image", "audio", "video")
_INPUT_FIELDS = ("text", *_MEDIA, "content")
_FORMATS = ("base64", "bytes", "bytes_only")


def _one_slip_from(word: str) -> set[str]:
    """Returns every spelling of the word with one character added, left out, replaced, or swapped with the next."""
    slips = set()
    for cut in range(len(word) + 1):
        head, tail = word[:cut], word[cut:]
        slips |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        for character in string.ascii_lowercase + string.digits + "_ ":
            slips |= {head + character + tail, head + character + tail[1:]}
    return slips


_MEANT = {slip: field for field in _MEDIA for slip in _one_slip_from(field) - {"audit", "radio"}}
# The misspellings of "text" are listed by hand, because too many real words differ from it by one character.
_MEANT |= dict.fromkeys(("text", "texts", "txt", "txet", "tetx", "etxt"), "text") | {"img": "image"}


_REQUEST_FIELDS = {field.replace("_", ""): field for field in EmbeddingsRequest.__struct_fields__}
# What other embeddings APIs call these fields, or how people shorten them.
_SYNONYMS = dict.fromkeys(
    ("dim", "dims", "ndims", "dimensionality", "outputdim", "outputdimension", "outputdimensionality"),
    "dimensions",
) | {"encoding": "encoding_format", "vocabulary": "token_vocabulary", "tokenvocab": "token_vocabulary"}
_MOST_FIELDS_COMPARED = 64


@cache
def _slips_of_request_fields() -> dict[str, str]:
    return {
        slip: field for bare, field in _REQUEST_FIELDS.items() for slip in _one_slip_from(bare)
    } | _SYNONYMS


def _check_near_misses(request: dict[str, Any]) -> None:
    """Refuses an unknown field that looks like a misspelling of a known field.

    Other unknown fields are ignored, because clients send their own. Ignoring a misspelt field would give a different vector.
    """
    unknown = (name for name in request if name not in EmbeddingsRequest.__struct_fields__)
    for number, name in enumerate(name for name in unknown if request[name] is not None):
        bare = re.sub("[-_ ]", "", name[:40].lower())
        meant = _slips_of_request_fields().get(bare)
        if not meant and number < _MOST_FIELDS_COMPARED:
            meant = next(map(_REQUEST_FIELDS.get, get_close_matches(bare, _REQUEST_FIELDS, 1, 0.85)), None)
        if meant and request.get(meant) != request[name]:  # Some clients send each spelling that they know.
            raise InvalidInput(f"Unknown field {shown(name)}. Did you mean {meant!r}?", name[:100])


def request_fields(request: dict[str, Any]) -> dict[str, Any]:
    """Normalises a request: an empty value means the default, `dimensions` may be a string, and an unknown format means floats."""
    _check_near_misses(request)
    fields: dict[str, Any] = request | {
        name: request.get(name) or None for name in ("dimensions", "input_type", "prompt_name")
    }
    with suppress(TypeError, ValueError):  # Schema validation then reports the bad value.
        fields["dimensions"] = int(fields["dimensions"])
    if fields["input_type"]:
        fields["prompt_name"] = None
    if fields.get("encoding_format") not in _FORMATS:
        fields["encoding_format"] = None
    if not isinstance(fields.get("model"), str):
        fields["model"] = None
    return fields


def input_fields(wire_input: dict[str, Any]) -> dict[str, Any]:
    """Returns the input object without empty media fields and unknown keys, but refuses a key that looks misspelt.

    An object with no known key is returned unchanged, so that validation refuses it.
    """
    for name in wire_input:
        if name not in _INPUT_FIELDS and (meant := _MEANT.get(name.lower())):
            raise InvalidInput(f"Unknown field {shown(name)}. Did you mean {meant!r}?", name)
    fields = {name: wire_input[name] for name in _INPUT_FIELDS if name in wire_input}
    if not fields:
        return wire_input
    return {name: value for name, value in fields.items() if value or name not in _MEDIA}


def loose_base64(value: str, field: str) -> bytes | None:
    """Decodes base64 leniently, skipping stray characters and any data URL's header.

    Returns None unless the result is the kind of medium that `field` names.
    """
    with suppress(ValueError, InvalidInput):
        content = base64.b64decode(value.partition(",")[2] if value.startswith("data:") else value)
        detection.expect(content, field)
        return content
    return None
