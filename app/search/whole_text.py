"""Joins all of an item's words into one readable text. These calls block."""

from dataclasses import dataclass

from app.runtime import spans
from index.ranking.selection import repeats
from index.ranking.surroundings import overlap
from index.records.snapshot import View, read_items, read_parts
from index.records.types import Item, Part


@dataclass(frozen=True)
class WholeText:
    item: Item
    parts: list[Part]
    text: str  # Has a marker such as [page 3] wherever the page, slide or time range changes.
    starts: list[int]  # The offset of each part in `text`.


def of(view: View, key: int) -> WholeText:
    item, parts = (
        read_items(view.db, [key])[key],
        read_parts(view.db, view.collection.key, key, vectors=False),
    )
    return WholeText(item, parts, *_joined(item, parts))


def _joined(item: Item, parts: list[Part]) -> tuple[str, list[int]]:
    texts, starts, length = [], [], 0
    place, last_text, last_end = "", "", 0
    for part in parts:
        starts.append(length)
        if part.is_repeat:
            origins = (n for n, other in enumerate(parts) if not other.is_repeat and repeats(other, part))
            starts[-1] = starts[next(origins, 0)]
        elif part.text:
            span = part.span or {}
            if "start" in span and item.text:
                text, last_end = item.text[last_end : int(span["end"])], int(span["end"])
            else:
                shared = overlap(last_text, part.text)
                text = part.text[shared:] if shared else f"\n\n{part.text}"
            if place != (place := spans.described(span, characters=False)):
                text = f"\n\n[{place}]\n{text.lstrip()}"
            texts.append(text := text if length else text.lstrip())
            length, last_text = length + len(text), part.text
    return "".join(texts) or item.text or "", starts
