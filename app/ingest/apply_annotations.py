"""Applies an item's annotations to its parts: text from OCR and speech recognition, subtitles, and the user's corrections."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.ingest.passages import Passages
from app.media.reader import time_span
from index.records import annotations
from index.records.types import Item, Part, TextSource, TimedText, is_figure

_PASSAGE_SECONDS, _PAUSE_SECONDS = 30, 5
_FEWEST_CHARACTERS = 12  # Shorter text, such as a street sign, means too little to be embedded as a passage.


def worded(item: Item, parts: Sequence[Part], passages: Passages) -> list[Part]:
    """Returns the parts with the annotations' text applied. Calling it again on the result changes nothing.

    The vector of a picture or a recording captures little of its words, so the words are also appended as extra passages.
    """
    # A passage of OCR's words is made here: either as a repeat, or from a video's screen.
    read = [
        part for part in parts if not part.is_repeat and (part.modality, part.text_source) != ("text", "ocr")
    ]
    own = list(_with_edited_text(item, read, passages))
    repeats = [
        repeat for part in own if part.modality == "image" for repeat in _word_picture(item, part, passages)
    ]
    return [*own, *_screens(item, own, passages), *repeats, *_word_recording(item, own, passages)]


def _page_of(part: Part) -> int | None:
    return None if is_figure(part.span) else int((part.span or {}).get("page", 1))


def _with_edited_text(item: Item, parts: list[Part], passages: Passages) -> Iterator[Part]:
    edits = item.annotations.edits
    if edits.text is not None:
        item.text = edits.text
        yield from (
            replace(part, medium=0, text_source="user") for part in passages.of(item.title, edits.text)
        )
        yield from (part for part in parts if part.modality != "text")
        return
    done = set()
    for part in parts:
        page = _page_of(part)
        if part.modality != "text" or page not in edits.pages:
            yield part
        elif page and page not in done:
            done.add(page)
            for new in passages.of(item.title, edits.pages[page], {"page": page}):
                yield replace(new, medium=part.medium, text_source="user")


def _word_picture(item: Item, part: Part, passages: Passages) -> Iterator[Part]:
    if (corrected := item.annotations.edits.pages.get(_page_of(part) or 0)) is not None:
        part.text, part.text_source = corrected or None, "user"
    elif recognised := item.annotations.pictures.get(annotations.position(part)):
        part.text, part.text_source = recognised, "ocr"
    elif part.text_source == "ocr":  # A later revision of OCR has taken the words back.
        part.text = part.text_source = None
    if (
        part.text_source
        and part.text
        and (part.text_source == "user" or len(part.text) >= _FEWEST_CHARACTERS)
    ):
        for repeat in passages.of(item.title, part.text):
            yield replace(
                repeat, span=part.span, medium=part.medium, text_source=part.text_source, is_repeat=True
            )


def _screens(item: Item, parts: list[Part], passages: Passages) -> Iterator[Part]:
    """Yields passages of a video's slides and screens. They are parts of their own, as a slide need not begin with a scene."""
    if scene := next((part for part in parts if part.modality == "video"), None):
        for screen in item.annotations.screens:
            for part in passages.of(item.title, screen.text, time_span(screen.start_s, screen.end_s)):
                yield replace(part, medium=scene.medium, text_source="ocr")


def _word_recording(item: Item, parts: list[Part], passages: Passages) -> Iterator[Part]:
    """Sets the transcript as the text of the recording's windows, and yields extra passages made from it.

    A segment goes to the first window that contains all of it, or else to each window that it overlaps.
    """
    timed = [part for part in parts if part.modality in ("audio", "video")]
    if not (windows := [part for part in timed if part.modality == "audio"] or timed):
        return
    transcript = sorted(annotations.transcript(item), key=lambda segment: segment.start_s)
    source: TextSource = "user" if annotations.is_transcribed_by_user(item) else "speech"
    starts = [(part.span or {}).get("start_s", 0) for part in windows]
    ends = [(part.span or {}).get("end_s", math.inf) for part in windows]
    said: list[list[str]] = [[] for _ in windows]
    for segment in transcript:
        last = min(bisect_left(ends, segment.end_s), len(windows) - 1)
        first = min(max(0, bisect_right(starts, segment.start_s) - 1), last)
        for number in range(first, last + 1):
            said[number].append(segment.text.strip())
    for part, texts in zip(windows, said, strict=True):
        part.text = " ".join(texts) or None
        part.text_source = source if part.text else None
    if item.origin.segments and item.annotations.edits.segments is None:
        return  # A transcript that the client sent with the add gets no extra passages.
    for run in _runs(transcript):
        span = time_span(run[0].start_s, max(segment.end_s for segment in run))
        if len(text := " ".join(segment.text.strip() for segment in run)) >= _FEWEST_CHARACTERS:
            for repeat in passages.of(item.title, text, span):
                yield replace(repeat, medium=windows[0].medium, text_source=source, is_repeat=True)


def _runs(transcript: Sequence[TimedText]) -> list[list[TimedText]]:
    runs: list[list[TimedText]] = []
    for segment in transcript:
        is_near = runs and segment.start_s - runs[-1][-1].end_s < _PAUSE_SECONDS
        if is_near and segment.end_s - runs[-1][0].start_s <= _PASSAGE_SECONDS:
            runs[-1].append(segment)
        else:
            runs.append([segment])
    return runs
