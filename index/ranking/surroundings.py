"""Adds highlights, headings, line numbers and neighbouring passages to hits."""

import re
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import pairwise

import msgspec
import numpy as np

from index.keywords import words
from index.keywords.highlights import Highlighter
from index.ranking.headings import Outline, has_headings
from index.ranking.query import Hit, Query
from index.recent import Recent
from index.records.snapshot import View
from index.records.types import Item, Part, Span
from index.storage.database import scalar
from index.vectors import Ints

# How much of a query is highlighted. Only a vector search has no limit of its own.
_HIGHLIGHTED_CHARACTERS = 2000
_OUTLINES_KEPT = 64
_SHORTEST_OVERLAP = 8  # In characters. A shorter overlap may be a coincidence.
_TABLE_HEADER = re.compile(r".*\n(?=.*\|)[-:| \t]+\n")
# An item's media types: a note has none. The text of other files is extracted, so its lines are not the file's.
_LINED: tuple[list[str], ...] = ([], ["text/plain"], ["text/markdown"])

_outlines = Recent[Outline](_OUTLINES_KEPT)
_line_ends = Recent[Ints](_OUTLINES_KEPT)


def highlight(hits: Sequence[Hit], query: Query) -> None:
    worded = [hit for hit in hits if hit.part.text]
    phrases = words.terms(query.text[:_HIGHLIGHTED_CHARACTERS]) if worded and query.text else []
    for view in {hit.candidate.view for hit in worded}:
        own = [hit for hit in worded if hit.candidate.view is view]
        found: list[list[tuple[int, int]]] = [[] for _ in own]
        if phrases:
            # Any search but a vector search has just looked these words up, so they are cached.
            single = [phrase for phrase in phrases if " " not in phrase and query.mode != "vector"]
            terms = view.scorer.terms(view, single, corrects=query.mode == "auto")
            forms = (token for term in terms for token in term.tokens)
            found = Highlighter(view.scorer.stemmer, phrases, forms).ranges(
                [hit.part.text or "" for hit in own]
            )
        for hit, ranges in zip(own, found, strict=True):
            hit.highlights = ranges


def surround(hits: Sequence[Hit], query: Query) -> None:
    text_of = cache(_item_text)
    for hit in hits:
        view, key, span = hit.candidate.view, hit.candidate.item, hit.part.span or {}
        if hit.part.modality == "text":
            hit.heading = list(hit.part.heading or ())
            add_lines(view, key, hit.item, hit.part)
            if hit.part.text and not hit.part.is_repeat and has_headings(hit.item):
                if hit.item.part_count == 1:
                    hit.heading = Outline(hit.part.text).path_at(0)
                elif "start" in span:
                    hit.heading = _outline(view, key).path_at(int(span["start"]))
        if query.context and hit.part.text:
            passages = _neighbourhood(view, hit, query.context)
            if len(passages) > 1 and all("start" in own for own, _ in passages):
                hit.context = text_of(view, key)[int(passages[0][0]["start"]) : int(passages[-1][0]["end"])]
            else:
                hit.context = joined([text for _, text in passages])


def _item_text(view: View, key: int) -> str:
    return str(scalar(view.db, "SELECT text FROM items WHERE key = ?", key) or "")


def add_lines(view: View, key: int, item: Item, part: Part) -> None:
    """Adds the part's first and last line to its span, if those are the lines that an editor would show."""
    types, span = [medium.type for medium in item.origin.media], part.span or {}
    if part.modality != "text" or not part.text or part.is_repeat or types not in _LINED:
        return
    if item.part_count == 1 and types:
        last = part.text.rstrip().count("\n") + 1
        part.span = {"start": 0, "end": len(part.text), "start_line": 1, "end_line": last}
    elif "start" in span:
        ends = _line_ends.made(_version(view, key), lambda: _newlines(_item_text(view, key)))
        first, last = (1 + ends.searchsorted([span["start"], span["end"] - 1])).tolist()
        part.span = span | {"start_line": first, "end_line": last}


def _newlines(text: str) -> Ints:
    return np.flatnonzero(np.frombuffer(text.encode("utf-32-le"), "<u4") == ord("\n"))


def _version(view: View, key: int) -> Hashable:
    # An edited part gets a new key, so the highest key and the count of the parts change whenever the text does.
    sql = "SELECT max(key), count(*) FROM parts WHERE item = ? AND collection = ?"
    return view.collection.generation, key, *view.db.execute(sql, (key, view.collection.key)).fetchone()


def _outline(view: View, key: int) -> Outline:
    return _outlines.made(_version(view, key), lambda: Outline(_item_text(view, key)))


def _neighbourhood(view: View, hit: Hit, reach: int) -> list[tuple[Span, str]]:
    """Returns the hit's passage with up to `reach` passages on each side, in order."""

    def side(comparison: str, order: str) -> list[tuple[Span, str]]:
        sql = f"""SELECT span, text FROM parts WHERE item = ? AND collection = ? AND number {comparison} ?
            AND is_repeat = ? AND text != '' ORDER BY number {order} LIMIT ?"""
        parameters = hit.candidate.item, view.collection.key, hit.number, hit.part.is_repeat, reach
        return [(msgspec.json.decode(span or "{}"), text) for span, text in view.db.execute(sql, parameters)]

    return [*reversed(side("<", "DESC")), (hit.part.span or {}, hit.part.text or ""), *side(">", "ASC")]


def overlap(before: str, text: str) -> int:
    """Returns the length of the overlap between the end of `before` and the start of `text`.

    The texts must be compared, because pages and windows have no offsets into a common text.
    """
    if (header := _TABLE_HEADER.match(text)) and header[0] in before and "|" in before.rpartition("\n")[2]:
        return header.end() - 1  # A passage that continues a table repeats the header, and no rows.
    at = before.find(opening := text[:_SHORTEST_OVERLAP], max(0, len(before) - len(text)))
    while at >= 0 and not text.startswith(before[at:]):
        at = before.find(opening, at + 1)
    return 0 if at < 0 or len(opening) < _SHORTEST_OVERLAP else len(before) - at


def joined(texts: list[str]) -> str:
    shared = (overlap(*pair) for pair in pairwise(texts))
    return texts[0] + "".join(
        text[n:] if n else f"\n\n{text}" for text, n in zip(texts[1:], shared, strict=True)
    )
