"""The names and values that the index, the API and the commands agree on.

This module imports nothing heavy, as every command loads it before its first request.
"""

import os
import re
from typing import Any, Literal, get_args

from index.errors import InvalidInput, shown

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}"
Modality = Literal["text", "image", "audio", "video"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)  # Stored by position.
ReadingKind = Literal["date", "kind", "place", "person", "order", "exclude"]
DEFAULT_FLOOR = 0.5  # A hit with a lower relevance is weak.
ERRORS_KEPT = 20  # Of one file's failed items, for `crossfind add` to report.


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(
            f"{shown(name)} is not a collection name: use up to 63 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit.",
            "name",
        )
    return name


def id_of(path: os.PathLike[str] | str) -> str:
    """Returns the id of a watched file's item. Bytes that are not valid UTF-8 become backslash escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def about_of(metadata: dict[str, Any]) -> dict[str, Any]:
    """Returns the `_file` object, or {} if there is none. A client may have set `_file` to a value of any type."""
    return about if isinstance(about := metadata.get("_file"), dict) else {}
