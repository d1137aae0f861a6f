"""Hits and items as short text for a model, with links to cite."""

import json
from typing import Any

from app.api.links import page_link
from app.api.search_schemas import SearchHit
from app.runtime import spans
from index.contract import about_of

_NAME_CHARACTERS, _FACT_CHARACTERS = 120, 200
_FACTS = ("date", "people", "sender", "author", "place", "tags", "skipped")


def shortened(text: str, most: int) -> str:
    """Shortens the text and puts it on one line, so that stored text cannot imitate one of the reply's own lines."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def name_of(item_id: str, title: str | None, metadata: dict[str, Any]) -> str:
    about = about_of(metadata)
    names = dict.fromkeys(str(name) for name in (title, about.get("name")) if name)
    return shortened(", ".join(names) or item_id, _NAME_CHARACTERS)


def facts(metadata: dict[str, Any]) -> str:
    about = about_of(metadata)
    shown = {f"_file.{name}": about[name] for name in _FACTS if name in about}
    shown |= {name: value for name, value in metadata.items() if name != "_file"}
    return shortened(json.dumps(shown, ensure_ascii=False), _FACT_CHARACTERS) if shown else ""


def _excerpt(text: str, highlights: list[tuple[int, int]], most: int) -> str:
    """Returns up to `most` characters from where the text has the most matches of the query's words."""
    starts = [start for start, _ in highlights[:200]]
    thickest = max(
        starts, key=lambda at: sum(at <= other < at + most * 3 // 4 for other in starts), default=0
    )
    start = max(0, min(thickest - most // 4, len(text) - most))
    return "…" * bool(start) + shortened(text[start : start + 4 * most], most)


def cited(number: int, hit: SearchHit, origin: str, room: int) -> str:
    place = [spans.described(hit.span, characters=False), " > ".join(hit.heading or ())]
    kind = f"{hit.modality}, relevance {hit.relevance:.2f}" + ", weak match" * (hit.weak is True)
    arguments = {"collection": hit.collection, "id": hit.id, "part": hit.part}
    source = ", ".join(filter(None, [name_of(hit.id, hit.title, hit.metadata), *place]))
    lines = [
        f"{number}. {shortened(source, 2 * _NAME_CHARACTERS)} ({kind})",
        f"link: {page_link(origin, hit.collection, hit.id, hit.part)}",
        f"read: {json.dumps(arguments, ensure_ascii=False)}",
        *([f"metadata: {known}"] if (known := facts(hit.metadata)) else []),
    ]
    if hit.similar:
        lines.append(f"similar files folded into this hit: {len(hit.similar)}")
    if hit.text:
        lines.append(
            f"> {_excerpt(hit.text, hit.highlights or [], max(160, room - sum(map(len, lines)) - 12))}"
        )
    return "\n".join(lines)
