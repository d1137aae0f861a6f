"""The tool `read`. These calls block."""

import base64
import json
from typing import Any

from app.api import presenters
from app.api.links import Links
from app.api.mcp import citations
from app.api.mcp.definitions import Read
from app.runtime import spans
from app.search import media, whole_text
from app.search.whole_text import WholeText
from app.service import Service
from index.errors import CrossfindError, InvalidInput
from index.records.types import Part, box_of

_TEXT_CHARACTERS, _LEAD_IN = 8000, 1500
_PIXELS = 1_000_000  # MCP hosts would scale a larger picture down anyway.


def read(service: Service, links: Links, origin: str, name: str, wanted: Read) -> list[dict[str, Any]]:
    with service.store.view(name) as view:
        whole = whole_text.of(view, view.key(str(wanted.id)))
    item, number = whole.item, _chosen_part(whole, wanted)
    start = whole.starts[number] if whole.starts else 0
    if wanted.cursor is not None:
        if (start := int(wanted.cursor)) >= len(whole.text):
            raise InvalidInput("The cursor is past the end. Read again without it.")
    elif wanted.part is not None:
        start = _after_space(whole.text, max(0, min(start - _LEAD_IN, len(whole.text) - _TEXT_CHARACTERS)))
    end = start + _TEXT_CHARACTERS
    end = len(whole.text) if end >= len(whole.text) else _after_space(whole.text, end - 100)
    part = whole.parts[number] if whole.parts else None
    place = spans.described(part.span, characters=False) if part and wanted.cursor is None else ""
    lines = [", ".join(filter(None, (citations.name_of(item.id, item.title, item.metadata), place)))]
    lines.append(f"link: {citations.link(origin, name, item.id, number)}")
    lines += [f"file, for 12 hours: {origin}{url}"] if (url := presenters.item(links, item).media_url) else []
    lines += [f"metadata: {known}"] if (known := citations.facts(item.metadata)) else []
    if item.status != "ready":
        lines.append(f"It could not be read: {item.error}" if item.error else "It is still being indexed.")
    if len(whole.text) > end - start:
        lines.append(f"Characters {start:,} to {end:,} of {len(whole.text):,}.")
        lines += [f'For what comes before, read with "cursor": "{max(0, start - _TEXT_CHARACTERS)}".'] * bool(
            start
        )
        lines += [f'To go on, read with "cursor": {json.dumps(str(end))}.'] * (end < len(whole.text))
    pictures = []
    try:
        pictures = _picture(service, whole, part) if part and wanted.cursor is None else []
    except CrossfindError as error:
        lines.append(f"Its picture cannot be shown. {error.message}")
    text = whole.text[start:end].strip() or ("" if pictures else "It has no text.")
    return [{"type": "text", "text": "\n".join([*lines, "", text]).rstrip()}, *pictures]


def _after_space(text: str, at: int) -> int:
    """Moves a position to just after the next whitespace within 100 characters, so that no word is cut in two. 0 stays 0."""
    return at and next((n + 1 for n in range(at, min(at + 100, len(text))) if text[n].isspace()), at)


def _chosen_part(whole: WholeText, wanted: Read) -> int:
    if wanted.page is not None:
        pages = [(part.span or {}).get("page") or (part.span or {}).get("slide") or 0 for part in whole.parts]
        if not any(pages) and wanted.page > 1:
            raise InvalidInput(
                "It has no pages. Read without `page`, and go on with the cursor that is given."
            )
        if wanted.page > max(1, *pages, 1):
            raise InvalidInput(f"Its last page is {max(pages)}.")
        return next((number for number, page in enumerate(pages) if page >= wanted.page), 0)
    if wanted.part and wanted.part >= len(whole.parts):
        raise InvalidInput(
            f"It has {len(whole.parts)} parts, counted from 0. Search again, as it may have changed."
        )
    return wanted.part or 0


def _picture(service: Service, whole: WholeText, part: Part) -> list[dict[str, Any]]:
    if part.medium is None or not (part.modality in ("image", "video") or part.text_source == "ocr"):
        return []
    if not whole.item.origin.is_served:
        raise InvalidInput("Its collection does not keep originals.")
    span, sha256 = part.span or {}, whole.item.origin.media[part.medium].sha256
    box = ",".join(map(str, box_of(span)))
    jpeg = media.thumbnail(service, sha256, _PIXELS, int(span.get("page", 1)), span.get("start_s", 0), box)
    return [{"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(jpeg).decode()}]
