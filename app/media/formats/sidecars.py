"""Sidecars: the XMP files of photo programs, and the JSON files of Google Takeout, which each describe one photo or video."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from app.media import tags, text
from app.media.formats import detection, json
from app.media.formats.packages import reading
from app.media.reader import Facts, Reader, Section
from app.runtime.limits import Limits
from index.records.types import Metadata

_DECLARATIONS = re.compile(r"\A(<\?[^>]*>\s*)+")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class SidecarReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        taken_at, about = _date_and_facts(path, limits)
        return Facts(media_type, taken_at, "text", 1, about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        """Yields only what a person wrote. The rest of a sidecar is an editor's settings, addresses and counters."""
        about = _date_and_facts(path, limits)[1]
        words = dict.fromkeys([*about.get("people", ()), *about.get("tags", ())])
        lines = [about.get("title"), about.get("caption"), ", ".join(words)]
        yield Section("text", "\n".join(filter(None, lines)) or about.get("describes", ""))


def _date_and_facts(path: Path, limits: Limits) -> tuple[str | None, Metadata]:
    written = text.read_text(path, limits).strip()
    return _of_takeout(json.decoded(written, Any)) if detection.is_takeout(path) else _of_xmp(written)


def _of_xmp(written: str) -> tuple[str | None, Metadata]:
    from app.media.formats import photo_tags, xmp

    # The text is decoded already, so the declarations of its encoding no longer hold.
    markup = _DECLARATIONS.sub("", written)
    with reading("XMP sidecar"):
        found = xmp.read(markup.encode())
    taken_at, about = photo_tags.summary(found)
    return taken_at, {"sidecar": "xmp"} | tags.cleaned(describes=next(iter(found["describes"]), None)) | about


def _of_takeout(record: dict[str, Any]) -> tuple[str | None, Metadata]:
    """Fields of an unexpected type are ignored, as Google changes this format without notice."""

    def written(name: str) -> str | None:
        return value if isinstance(value := record.get(name), str) else None

    def names(field: str) -> list[str]:
        entries = value if isinstance(value := record.get(field), list) else []
        found = (entry.get("name") if isinstance(entry, dict) else entry for entry in entries)
        return [name for name in found if isinstance(name, str)]

    about = {"sidecar": "takeout"} | tags.cleaned(
        describes=written("title"), caption=written("description"), people=names("people"), tags=names("tags")
    )
    # `geoData` is read last, since it has the position that the user set or corrected.
    for field in ("geoDataExif", "geoData"):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            about |= tags.position(float(record[field]["latitude"]), float(record[field]["longitude"]))
    # `creationTime` is the time of the upload. The timestamps 0 and -1 stand for an unknown time.
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if (seconds := int(record["photoTakenTime"]["timestamp"])) not in (0, -1):
            return (_EPOCH + timedelta(seconds=seconds)).isoformat(), about
    return None, about


READER = SidecarReader()
