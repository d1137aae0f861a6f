"""Cleans the metadata that files carry, such as titles and tags, for an item's `_file`."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

_LONGEST_TEXT, _LONGEST_TAG, _MOST_TAGS = 2000, 100, 100
_MOMENT = re.compile(
    r"\s*(\d{4})[-:/.](\d\d?)[-:/.](\d\d?)(?:[ T:]+(\d\d?)[:.-](\d\d)(?:[:.-](\d\d))?(?:[.,]\d+)?\s*(Z|[+-]\d\d:?\d\d)?)?"
)
# A year, or a year and a month. EXIF and IPTC fill what is unknown with zeros or spaces.
_PARTIAL = re.compile(r"\s*((?:1\d|20)\d\d)(?:[-:/.](0[1-9]|1[0-2]))?(?:[-:/.](?:00|  )(?:[-: T].*)?)?[\s:]*")


def as_line(text: str) -> str:
    return unicodedata.normalize(
        "NFC", " ".join(re.sub("[\0-\x1f\x7f\ud800-\udfff\ufeff]", " ", text).split())
    )


def _shortened(text: str, longest: int) -> str:
    line = as_line(text[: 4 * longest])
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def cleaned(**facts: str | Iterable[str] | None) -> dict[str, Any]:
    """Returns the facts that are not empty. A text or a list that is too long is cut, and ends in an ellipsis."""
    found: dict[str, Any] = {}
    for name, value in facts.items():
        if isinstance(value, str):
            found[name] = _shortened(value, _LONGEST_TEXT)
        elif value:
            tags = list(dict.fromkeys(filter(None, (_shortened(tag, _LONGEST_TAG) for tag in value))))
            found[name] = tags if len(tags) <= _MOST_TAGS else [*tags[:_MOST_TAGS], "…"]
    return {name: value for name, value in found.items() if value}


def split_tags(text: str | None) -> list[str]:
    return re.split("[,;]", text or "")


def position(latitude: float, longitude: float) -> dict[str, Any]:
    """Returns `lat` and `lon`, or {} if they are out of range or both zero, as a GPS receiver with no fix writes them."""
    is_real = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return {"lat": round(latitude, 6), "lon": round(longitude, 6)} if is_real else {}


def camera(make: str | None, model: str | None) -> str:
    """Joins a make and a model. Many models repeat the make, as "NIKON D750" does "NIKON CORPORATION"."""
    make, model = as_line(make or ""), as_line(model or "")
    is_repeated = model.lower().startswith(make.lower().partition(" ")[0])
    return model if is_repeated else f"{make} {model}".strip()


def moment(text: str | None) -> str | None:
    """Converts a date that begins with its year to ISO 8601, which may be partial: 1974-08. Returns None for any other text."""
    if found := _PARTIAL.fullmatch(text or ""):
        return "-".join(filter(None, found.groups()))
    if found := _MOMENT.match(text or ""):
        with suppress(ValueError):
            year, month, day, hour, minute, second = (int(number or 0) for number in found.groups()[:6])
            when = datetime(year, month, day, hour, minute, second).isoformat()
            zone = re.sub(r"(\d\d):?(\d\d)", r"\1:\2", found[7] or "").replace("Z", "+00:00")
            return when + zone if found[4] else when[:10]
    return None
